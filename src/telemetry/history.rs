//! What the agent remembers of its decisions: counts for the metrics, and the last reaps for `explain`.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::policies::policy_scopes;
use super::recent_reaps::RecentReaps;
use crate::api::spec::Action;
use crate::api::status::Reap;
use crate::detect::report::NodeReport;
use crate::model::decision::{Decision, Outcome};
use crate::model::policy::Policy;
use crate::model::units::Now;

const REAPS_REMEMBERED: usize = 100;
/// A policy leaves a node with the last pod of its namespace, often the very one that it reaped.
/// Its counters stay this much longer, so that they are scraped.
const COUNTS_KEPT_FOR: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PastReap {
    pub namespace: String,
    pub policy: String,
    #[serde(flatten)]
    pub reap: Reap,
}

#[derive(Clone, Debug, Default)]
pub struct ReapCounts {
    /// In the order of `ReapResult::ALL`.
    pub results: [u64; 4],
    pub replacements: u64,
    pub undone_swaps: u64,
    last_seen: Duration,
}

#[derive(Clone, Debug, Default)]
pub struct DecisionHistory {
    /// By the pod's namespace, the policy's name and its action.
    pub counts: BTreeMap<(String, String, Action), ReapCounts>,
    pub recent: RecentReaps,
    pub recent_restarts: RecentReaps,
    pub holds_begun: BTreeMap<&'static str, u64>,
    /// Newest first.
    pub reaps: VecDeque<Arc<PastReap>>,
    pub decisions: u64,
}

impl DecisionHistory {
    pub fn add(&mut self, decision: &Decision, node: &str, now: Now) {
        let policy = &decision.candidate.policy;
        self.decisions += 1;
        if let Some(hold) = decision.hold() {
            *self.holds_begun.entry(hold.reason.name()).or_default() += 1;
        }
        if let Some(result) = decision.result() {
            let counts = self.counts_of(&decision.candidate.pod.namespace, policy, now);
            counts.results[result as usize] += 1;
            counts.replacements += u64::from(decision.replacements_reaped().is_some());
        }
        if let Outcome::SwapUndone(_) = decision.outcome {
            self.counts_of(&decision.candidate.pod.namespace, policy, now).undone_swaps += 1;
        }
        if decision.is_restart() {
            self.recent_restarts.add(decision, now);
        }
        if let Some(reap) = decision.status_entry(node, now.wall) {
            let (namespace, name) = (decision.candidate.pod.namespace.clone(), policy.id.name.clone());
            if !decision.candidate.is_also_enforced {
                self.recent.add(decision, now);
            }
            self.reaps.truncate(REAPS_REMEMBERED - 1);
            self.reaps.push_front(Arc::new(PastReap { namespace, policy: name, reap }));
        }
    }

    /// Starts each policy's counters at zero, so that its first reap shows as an increase, and drops
    /// those of policies that have left.
    pub fn set_policies(&mut self, report: &NodeReport, now: Now) {
        for (namespace, policy) in policy_scopes(report).into_iter().filter(|(namespace, _)| !namespace.is_empty()) {
            self.counts_of(namespace, policy, now);
        }
        self.counts.retain(|_, counts| {
            let age = now.mono - counts.last_seen;
            age.is_zero() || (counts.results != [0; 4] || counts.undone_swaps > 0) && age < COUNTS_KEPT_FOR
        });
    }

    fn counts_of(&mut self, namespace: &str, policy: &Policy, now: Now) -> &mut ReapCounts {
        let counts = self.counts.entry((namespace.into(), policy.id.name.clone(), policy.spec.action)).or_default();
        counts.last_seen = now.mono;
        counts
    }
}
