//! The inspector has seen the hot threads themselves read and write nothing, or only log, or only try to connect.

use super::sign::{SignFinding, StuckSign};
use crate::detect::diagnosis::step::ObservedStep;

pub(super) fn find(step: &ObservedStep) -> Vec<SignFinding> {
    let Some(activity) = step.activity() else { return Vec::new() };
    let signs = [
        (StuckSign::NoInputOrOutput, true, activity.silent_millis),
        (StuckSign::WithoutWork, true, activity.without_work_millis),
        (StuckSign::WithoutHandOver, true, activity.without_hand_over_millis),
        (StuckSign::OnlyRetries, activity.retries_connecting, activity.without_work_millis),
        (StuckSign::FloodsLog, activity.floods_log, activity.without_work_millis),
    ];
    let present = signs.into_iter().filter(|(_, is_present, millis)| *is_present && *millis > 0);
    present.map(|(sign, _, millis)| SignFinding::new(sign).not_before(step.after.millis_before(millis))).collect()
}
