//! Whether a dry run has anything to report about a pod that also violates an enforced policy.

use std::collections::HashMap;

use jiff::Timestamp;

use crate::model::candidate::Candidate;
use crate::model::pod::Uid;
use crate::remediate::guards::local::local_guards;

/// The violations of enforced policies, by pod.
pub struct EnforcedViolations<'a>(HashMap<&'a Uid, Vec<&'a Candidate>>);

impl<'a> EnforcedViolations<'a> {
    pub fn among(candidates: impl Iterator<Item = &'a Candidate>) -> EnforcedViolations<'a> {
        let mut by_pod: HashMap<_, Vec<_>> = HashMap::new();
        for candidate in candidates.filter(|it| it.violating && !it.policy.spec.dry_run && !it.policy.spec.suspend) {
            by_pod.entry(&candidate.pod.uid).or_default().push(candidate);
        }
        EnforcedViolations(by_pod)
    }

    /// Whether one of them comes at least as near to a reap as this dry run does.
    pub fn report_instead_of(&self, dry_run: &Candidate, now: Timestamp) -> bool {
        let is_protected = |it: &Candidate| local_guards(&it.pod, &it.policy, now).is_err();
        // A pod that the diagnosis does not hold ranks highest, then a stuck one, and then a suspect.
        let rank = |it: &Candidate| (it.diagnosis_hold().is_none(), it.is_stuck(), it.is_suspect());
        let would_reap = |it: &Candidate| it.diagnosis_hold().is_none() && !is_protected(it);
        let reports_instead = |enforced: &&Candidate| {
            would_reap(enforced)
                || (is_protected(dry_run) || !is_protected(enforced)) && rank(enforced) >= rank(dry_run)
        };
        self.0.get(&dry_run.pod.uid).is_some_and(|enforced| enforced.iter().any(reports_instead))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::diagnosis::Verdict::{Stuck, Suspect, Unknown};
    use crate::api::diagnosis::{Diagnosis, Verdict};
    use crate::fixtures::{candidate, policy, replica};
    use crate::model::pod::Pod;

    fn is_left_to(enforced: (Value, Verdict), dry_run: (Value, Verdict)) -> bool {
        let [enforced, dry_run] = [(enforced, false), (dry_run, true)].map(|((mut spec, verdict), is_dry_run)| {
            spec["dryRun"] = json!(is_dry_run);
            let mut made = candidate(Pod { local_storage: true, ..replica("web", 0) }, &policy(spec));
            made.evidence.diagnosis = Some(Diagnosis { verdict, ..Diagnosis::default() });
            made
        });
        EnforcedViolations::among([&enforced, &dry_run].into_iter()).report_instead_of(&dry_run, Timestamp::default())
    }

    #[test]
    fn a_dry_run_reports_unless_an_enforced_policy_comes_as_near_to_a_reap() {
        let if_stuck = |verdict| (json!({"onlyIfStuck": true, "spare": []}), verdict);
        let sparing = |verdict| (json!({"onlyIfStuck": true, "spare": ["LocalStorage"]}), verdict);
        let plain = |verdict| (json!({"spare": []}), verdict);
        assert!(is_left_to(if_stuck(Stuck), if_stuck(Stuck)) && is_left_to(if_stuck(Suspect), if_stuck(Suspect)));
        assert!(is_left_to(plain(Unknown), if_stuck(Stuck)) && is_left_to(if_stuck(Stuck), plain(Stuck)));
        assert!(is_left_to(sparing(Stuck), sparing(Stuck)));
        assert!(!is_left_to(sparing(Suspect), if_stuck(Suspect)), "a spared suspect has no report");
        assert!(!is_left_to(if_stuck(Unknown), if_stuck(Stuck)), "the enforced policy's window is longer");
        assert!(!is_left_to(if_stuck(Suspect), plain(Suspect)));
        assert!(!is_left_to((json!({"suspend": true}), Stuck), sparing(Stuck)));
    }
}
