//! A suggestion as it is shown.

use std::cmp::Ordering;

use anyhow::Result;
use serde::Serialize;

use super::choice::{Choice, CoveredEpisodes, EPISODES_TO_LOWER, Exception, Rationale};
use super::draft::Draft;
use super::trial::Promise;
use crate::model::policy::PolicyId;
use crate::replay::policy_warnings::obstacles;
use crate::text::{count, printable, span};

#[derive(Debug, Serialize)]
pub struct Suggestion {
    /// The given one, as `NAMESPACE/NAME`, `*/NAME` or `cluster/NAME`.
    pub policy: String,
    #[serde(flatten)]
    choice: Choice,
    #[serde(flatten)]
    promise: Promise,
    /// The policy, under comments that give the promise and the exceptions.
    pub yaml: String,
    #[serde(skip)]
    is_made_cluster_wide: bool,
    /// Whether it was replayed along with others.
    #[serde(skip)]
    is_one_of_several: bool,
    /// What the promise rests on, in whole sentences.
    #[serde(skip)]
    assumptions: Vec<String>,
    /// Why the policy may never reap.
    #[serde(skip)]
    obstacles: Vec<String>,
}

/// Any text as one line of comment in YAML.
pub fn comment(line: &str) -> String {
    // YAML takes these two for line breaks, and `printable` leaves them.
    format!("# {}\n", printable(line).replace(['\u{2028}', '\u{2029}'], " "))
}

impl Suggestion {
    /// `assumptions` says how the replay of a given policy chose its pods, if an agent would choose otherwise.
    pub fn all(
        drafts: Vec<Draft>,
        promises: Vec<Promise>,
        assumptions: impl Fn(&PolicyId) -> Vec<String>,
    ) -> Result<Vec<Suggestion>> {
        let is_one_of_several = drafts.len() > 1;
        let suggestion = |(draft, promise): (Draft, Promise)| {
            let manifest = serde_saphyr::to_string(&draft.manifest())?;
            let mut suggestion = Suggestion {
                policy: draft.given.id.to_string(),
                is_made_cluster_wide: draft.policy.id != draft.given.id,
                choice: draft.choice,
                promise,
                yaml: String::new(),
                is_one_of_several,
                assumptions: assumptions(&draft.given.id),
                obstacles: obstacles(&draft.given),
            };
            let exceptions = &suggestion.choice.exceptions;
            let heading = exceptions.first().map(|_| "Exceptions, with their pod templates' annotations:".into());
            let lines = exceptions.iter().flat_map(|Exception { name, annotation, .. }| {
                [format!("  {}/{}", name.namespace, name.workload), format!("    {annotation}")]
            });
            let comments = suggestion.promise().into_iter().chain(heading).chain(lines).map(|line| comment(&line));
            suggestion.yaml = comments.chain(manifest.lines().map(|line| printable(line) + "\n")).collect();
            Ok(suggestion)
        };
        drafts.into_iter().zip(promises).map(suggestion).collect()
    }

    /// Whether it reaped nothing, and has a setting that can explain that.
    fn is_obstructed(&self) -> bool {
        !self.obstacles.is_empty() && self.promise.caught + self.promise.undiagnosed == 0
    }

    /// As in `raise forSeconds from 60 to 420`.
    pub fn advice(&self) -> String {
        if self.is_obstructed() && !self.choice.changes_something() {
            return "correct this policy before you choose forSeconds, as it may never reap".into();
        }
        let (given, new) = (self.choice.given_for_seconds, self.choice.for_seconds);
        let change = match new.cmp(&given) {
            Ordering::Equal => format!("keep forSeconds at {given}"),
            Ordering::Greater => format!("raise forSeconds from {given} to {new}"),
            Ordering::Less => format!("forSeconds can go down from {given} to {new}"),
        };
        let spelt = if new < 60 { String::new() } else { format!(" ({})", span(new as f64)) };
        match self.choice.exceptions.len() {
            0 => format!("{change}{spelt}"),
            workloads => format!("{change}{spelt}, with an exception for {}", count(workloads, "workload")),
        }
    }

    /// Whole sentences.
    pub fn reasons(&self) -> Vec<String> {
        let Choice { rationale, covered, ended_by_themselves, .. } = self.choice;
        let CoveredEpisodes { count: episodes, too_short_to_reap, longest_seconds: longest } = covered;
        let seen = match episodes {
            0 => "no episode that this policy could reap ended by itself".into(),
            1 => format!("one episode that this policy could reap ended by itself, after {}", span(longest as f64)),
            _ => format!(
                "{episodes} episodes that this policy could reap ended by themselves, the longest after {}",
                span(longest as f64)
            ),
        };
        let scope = if ended_by_themselves > episodes { "Apart from the exceptions," } else { "In this history," };
        let conclusion = match rationale {
            Rationale::NoEpisodes if self.is_obstructed() => "That does not show that the value is right.".into(),
            Rationale::NoEpisodes => "So there is no reason to change the value.".into(),
            Rationale::LittleEvidence => format!(
                "That is too little evidence to lower the value, which takes {EPISODES_TO_LOWER} episodes and a day of history."
            ),
            Rationale::Diagnosis => "A lower value would give the diagnosis less to go by.".into(),
            Rationale::NoRoom => "A lower value would leave too little margin, or be too short to test.".into(),
            Rationale::Margin => "The new value adds a margin of a quarter, and is rounded up.".into(),
            Rationale::Shortest => "The new value is the shortest that this replay can test.".into(),
        };
        let cluster_wide = self.is_made_cluster_wide.then(|| {
            "In place of -A, this policy is cluster-wide. It has one hourly budget, and leaves out kube-system and the agents' namespace.".into()
        });
        let uncounted = (too_short_to_reap > 0)
            .then(|| format!("That includes {} too short for a reap.", count(too_short_to_reap, "episode")));
        [format!("{scope} {seen}.")].into_iter().chain(uncounted).chain([conclusion]).chain(cluster_wide).collect()
    }

    /// What a replay of it gave, in whole sentences.
    pub fn promise(&self) -> Vec<String> {
        let Promise { caught, needless, working, undiagnosed, caught_with_exceptions, .. } = self.promise;
        let company = if self.is_one_of_several { " with the other suggested policies" } else { "" };
        let reaps = match (caught, undiagnosed) {
            (0, 1..) => format!("up to {}, if found stuck", count(undiagnosed, "pod")),
            _ => count(caught, "pod"),
        };
        let mut sentences = vec![format!("Replayed{company}, this policy reaps {reaps}.")];
        sentences.extend(self.obstacles.iter().map(|obstacle| format!("Warning: {obstacle}.")));
        let Choice { for_seconds, history, .. } = self.choice;
        sentences.extend((for_seconds > history).then(|| {
            format!("That proves nothing: the history has only {history} seconds, and forSeconds is {for_seconds}.")
        }));
        sentences.extend(
            (needless > 0).then(|| format!("Left alone, {needless} of them would have calmed down or finished.")),
        );
        sentences.extend((working > 0).then(|| {
            format!("The diagnosis found {working} of them working; set onlyIfStuck: true to hold such pods.")
        }));
        sentences.extend(
            (caught > 0 && undiagnosed > 0).then(|| format!("It reaps up to {undiagnosed} more, if found stuck.")),
        );
        sentences.extend(self.holds());
        let annotated = caught_with_exceptions.filter(|reaps| *reaps != caught || !self.choice.exceptions.is_empty());
        sentences.extend(annotated.map(|reaps| format!("Once the exceptions are annotated, it reaps {reaps}.")));
        sentences.extend(self.assumptions.iter().cloned());
        sentences
    }

    /// The pods that stayed hot under it and were not reaped, in whole sentences.
    fn holds(&self) -> impl Iterator<Item = String> {
        let Promise { held_by_hourly_budget: by_budget, held_as_suspects: suspects, held_otherwise: others, .. } =
            self.promise;
        let other = if by_budget + suspects > 0 { " for other reasons" } else { "" };
        let sentences = [
            (by_budget, format!("Its hourly budget holds {by_budget} more; raise budget.maxPerHour to reap them.")),
            (suspects, format!("It holds {}.", count(suspects, "suspect"))),
            (others, format!("It holds {}{other}.", count(others, "pod"))),
        ];
        sentences.into_iter().filter(|(pods, _)| *pods > 0).map(|(_, sentence)| sentence)
    }
}
