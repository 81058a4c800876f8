//! The annotations `ignore`, `for-seconds` and `working-in` on a pod's controllers. No agent watches those, so an attempt
//! reads them.

use super::log::logged;
use crate::api::units::Seconds;
use crate::model::candidate::Candidate;
use crate::model::hold::{Hold, Reason};
use crate::model::pod::{Annotation, FOR_SECONDS_ANNOTATION, IGNORE_ANNOTATION, Protection, WORKING_IN_ANNOTATION};
use crate::model::units::SECOND;
use crate::remediate::cluster::reader::ClusterReader;

pub async fn workload_allows(cluster: &dyn ClusterReader, candidate: &Candidate) -> Result<(), Hold> {
    let protections = cluster.protections(&candidate.pod).await?;
    logged("workload's annotations", protection_hold(&protections, candidate).map_or(Ok(()), Err))
}

pub fn protection_hold(protections: &[Protection], candidate: &Candidate) -> Option<Hold> {
    exemption(protections).or_else(|| working_in_hold(protections, candidate)).or_else(|| {
        let (controller, wanted) = longest_for_seconds(protections)?;
        // The detector has waited that long already.
        if u64::from(wanted) * SECOND <= candidate.policy.timing(&candidate.pod).window {
            return None;
        }
        let stuck_for = candidate.stuck_for().filter(|_| candidate.policy.spec.is_only_if_stuck());
        for_seconds_hold(controller, wanted, stuck_for.unwrap_or(candidate.hot_for()))
    })
}

fn working_in_hold(protections: &[Protection], candidate: &Candidate) -> Option<Hold> {
    let diagnosis = candidate.evidence.diagnosis.as_ref().filter(|_| candidate.policy.spec.is_only_if_stuck())?;
    protections.iter().find_map(|Protection { controller, working_in, .. }| {
        let function =
            diagnosis.functions.iter().find(|function| working_in.value().is_some_and(|it| it.matches(function)))?;
        let detail =
            format!("it runs in {function}, which the annotation {WORKING_IN_ANNOTATION} of {controller} names");
        Some(Hold::new(Reason::WorkingIn, detail))
    })
}

/// The hold on the workload's pods, however long they stay hot.
pub fn exemption(protections: &[Protection]) -> Option<Hold> {
    protections.iter().find_map(|Protection { controller, ignore, for_seconds, working_in }| {
        if *ignore == Annotation::Set(true) {
            let detail = format!("{controller} has the annotation {IGNORE_ANNOTATION}");
            return Some(Hold::new(Reason::WorkloadIgnored, detail));
        }
        let values = [
            (IGNORE_ANNOTATION, ignore.unreadable()),
            (FOR_SECONDS_ANNOTATION, for_seconds.unreadable()),
            (WORKING_IN_ANNOTATION, working_in.unreadable()),
        ];
        let (key, value) = values.into_iter().find_map(|(key, value)| Some((key, value?)))?;
        let detail = format!("the annotation {key} of {controller} has the unreadable value {value:?}");
        Some(Hold::new(Reason::BadWorkloadAnnotation, detail))
    })
}

/// The longest `for-seconds`, and the name of the controller that has it.
pub fn longest_for_seconds(protections: &[Protection]) -> Option<(&str, u32)> {
    let set = protections.iter().filter_map(|protection| match protection.for_seconds {
        Annotation::Set(wanted) => Some((protection.controller.as_str(), wanted)),
        _ => None,
    });
    set.max_by_key(|(_, wanted)| *wanted)
}

/// `annotated` names the object that has the annotation.
pub fn for_seconds_hold(annotated: &str, wanted: u32, lasted: Seconds) -> Option<Hold> {
    let left = Seconds(i64::from(wanted) - lasted.0);
    let detail =
        format!("{annotated} has the annotation {FOR_SECONDS_ANNOTATION}: \"{wanted}\", and that time is not up");
    (left > Seconds(0)).then(|| Hold::new(Reason::ForSeconds, detail).lapsing_in(left))
}
