//! The reaps that have a series of their own for a while, so that each can fire an alert. A counter could not: its
//! first increase is not seen, and two reaps would be one alert.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::api::diagnosis::Verdict;
use crate::model::decision::Decision;
use crate::model::pod::{Uid, Workload};
use crate::model::units::Now;

/// Several scrapes at any usual interval.
const KEPT_FOR: Duration = Duration::from_secs(600);
const MAX_REAPS: usize = 256;

#[derive(Clone, Debug)]
pub struct RecentReap {
    pub namespace: String,
    pub workload: String,
    pub pod: String,
    /// A StatefulSet's pod has the name of the one that it replaces.
    pub uid: Uid,
    pub policy: String,
    pub diagnosis: Verdict,
    pub sign: String,
    pub location: String,
    pub dry_run: bool,
    pub at: Now,
}

/// Oldest first.
#[derive(Clone, Debug, Default)]
pub struct RecentReaps(Vec<RecentReap>);

impl RecentReaps {
    pub fn add(&mut self, decision: &Decision, now: Now) {
        let (candidate, dry_run) = (&decision.candidate, decision.dry_run);
        let pod = &candidate.pod;
        // A dry run can report the same pod again.
        self.0.retain(|reap| (&reap.uid, reap.dry_run) != (&pod.uid, dry_run));
        self.0.push(RecentReap {
            namespace: pod.namespace.clone(),
            workload: Workload::label(pod, decision.workload.as_ref()),
            pod: pod.name.clone(),
            uid: pod.uid.clone(),
            policy: candidate.policy.id.name.clone(),
            diagnosis: candidate.verdict(),
            sign: candidate.sign().into(),
            location: candidate.location().into(),
            dry_run,
            at: now,
        });
        self.expire(now);
        if self.0.len() > MAX_REAPS {
            self.drop_one();
        }
    }

    pub fn expire(&mut self, now: Now) {
        self.0.retain(|reap| now.mono < reap.at.mono + KEPT_FOR);
    }

    pub fn iter(&self) -> impl Iterator<Item = &RecentReap> {
        self.0.iter()
    }

    /// The oldest of the namespace that has the most, so that no namespace pushes out another's few.
    fn drop_one(&mut self) {
        let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
        self.0.iter().for_each(|reap| *counts.entry(&reap.namespace).or_default() += 1);
        let most = counts.values().max();
        if let Some(index) = self.0.iter().position(|reap| counts.get(reap.namespace.as_str()) == most) {
            self.0.remove(index);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use jiff::Timestamp;

    use super::*;
    use crate::model::candidate::Candidate;
    use crate::model::decision::Outcome;
    use crate::model::pod::Pod;
    use crate::model::policy::{Policy, PolicyId};

    fn reap(namespace: &str, number: usize) -> Decision {
        let pod = Pod { namespace: namespace.into(), uid: format!("{namespace}{number}").into(), ..Pod::default() };
        let policy = Policy::new(PolicyId::cluster("all"), "all".into(), serde_json::from_str("{}").unwrap()).unwrap();
        let candidate = Candidate {
            pod: Arc::new(pod),
            policy,
            violating: true,
            ending: None,
            is_also_enforced: false,
            evidence: Default::default(),
        };
        Decision { candidate, workload: None, dry_run: true, outcome: Outcome::WouldReap }
    }

    fn at(seconds: u64) -> Now {
        Now { mono: Duration::from_secs(seconds), wall: Timestamp::UNIX_EPOCH }
    }

    #[test]
    fn they_are_bounded_in_number_and_in_time_and_a_busy_namespace_loses_only_its_own() {
        let mut recent = RecentReaps::default();
        recent.add(&reap("quiet", 0), at(0));
        recent.add(&reap("quiet", 0), at(1));
        assert_eq!(recent.iter().count(), 1);
        (0..1000).for_each(|number| recent.add(&reap("busy", number), at(300)));
        let uids: Vec<&str> = recent.iter().map(|reap| &*reap.uid).collect();
        assert_eq!((uids.len(), uids[0], uids[MAX_REAPS - 1]), (MAX_REAPS, "quiet0", "busy999"));
        recent.expire(at(601));
        assert_eq!(recent.iter().count(), MAX_REAPS - 1);
        recent.expire(at(900));
        assert_eq!(recent.iter().count(), 0);
    }
}
