//! The conditions in a policy's status.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::api::status::{Status, whole_second};
use crate::model::policy::Checked;

impl Status {
    pub fn observe(&mut self, policy: &Checked, generation: i64, now: Timestamp) {
        let mut findings = vec![match policy {
            Err(why) => ("Ready", false, "Invalid", why.clone()),
            Ok(policy) => match (policy.idle(), policy.spec.suspend, policy.spec.dry_run) {
                (Some(why), ..) => ("Ready", true, "Idle", why.into()),
                (_, true, _) => ("Ready", true, "Suspended", "it measures, and never acts".into()),
                (.., true) => ("Ready", true, "DryRun", "it reports what it would reap".into()),
                _ => ("Ready", true, "Enforcing", "it reaps pods that violate it".into()),
            },
        }];
        findings.extend(policy.iter().map(|policy| match policy.unreachable_threshold() {
            Some(why) => ("ThresholdReachable", false, "AboveLimit", why),
            None => ("ThresholdReachable", true, "WithinLimit", "a pod at its limit reaches the threshold".into()),
        }));
        let condition = |(kind, holds, reason, message): (&str, bool, &str, String)| {
            let status = if holds { "True" } else { "False" };
            let same = self.conditions.iter().find(|old| old.type_ == kind && old.status == status);
            Condition {
                type_: kind.into(),
                status: status.into(),
                reason: reason.into(),
                message,
                observed_generation: Some(generation),
                last_transition_time: same.map_or(Time(whole_second(now)), |old| old.last_transition_time.clone()),
            }
        };
        self.conditions = findings.into_iter().map(condition).collect();
        self.observed_generation = generation;
    }
}
