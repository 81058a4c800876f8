//! An agent reads the annotations of a pod's workload only once the pod violates. `explain` reads them itself, so
//! that it can say in advance what they will do.

use crate::api::report::IncidentHold;
use crate::model::pod::Protection;
use crate::remediate::{exemption, longest_for_seconds};
use crate::telemetry::state::PolicyState;

pub fn add_protections(policy: &mut PolicyState, protections: &[Protection]) {
    if let Some((_, wanted)) = longest_for_seconds(protections) {
        policy.for_seconds = policy.for_seconds.max(wanted.into());
        policy.seconds_left = policy.seconds_left.map(|_| (policy.for_seconds - policy.over_seconds).max(0.0));
    }
    let is_news = |hold: &IncidentHold| policy.hold.as_ref().is_none_or(|shown| shown.reason != hold.reason);
    let exemption = exemption(protections).as_ref().map(IncidentHold::from).filter(is_news);
    policy.would_hold = policy.would_hold.take().or(exemption);
}
