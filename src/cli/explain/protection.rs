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
    if policy.hold.is_none() && policy.would_hold.is_none() {
        policy.would_hold = exemption(protections).as_ref().map(IncidentHold::from);
    }
}
