//! The signs of a stuck pod, and of a working one. Each has a file, with a function that looks for it in one step.
//!
//! Less output for more CPU is no sign, as costlier requests look the same.

mod own_io;
mod repeats;
mod request_never_ends;
mod retries_without_pause;
mod sign;
mod stopped_accepting;
mod stopped_answering;
mod stopped_consuming;
mod traffic_rose;
mod uses_files;
mod worker_never_waits;

pub(super) use self::sign::{ProgressSign, SignFinding, StuckSign};
pub(super) use self::stopped_answering::begins_without_answering;
use super::step::ObservedStep;

/// The likeliest cause comes first.
pub(super) fn stuck_signs(step: &ObservedStep) -> Vec<SignFinding> {
    let mut found = own_io::find(step);
    // Another thread may write what the hot thread computes.
    if uses_files::bytes_of_work(step).is_some() {
        found.retain(|finding| finding.sign != StuckSign::WithoutHandOver);
        return found;
    }
    found.extend(request_never_ends::on_the_stack(step));
    found.extend(repeats::find(step));
    // These signs count only from the time when the hot thread last read or wrote.
    let since_own_io = |finding: SignFinding| finding.not_before(step.last_own_io());
    found.extend(signs_in_the_sockets(step).into_iter().map(since_own_io));
    found
}

fn signs_in_the_sockets(step: &ObservedStep) -> Vec<SignFinding> {
    if !step.has_sockets() {
        return Vec::new();
    }
    let mut found = Vec::from_iter(retries_without_pause::find(step).into_iter().chain(stopped_answering::find(step)));
    // The time in which a pod was called working must not count towards `suspectForSeconds`.
    if progress_sign(step).is_none() {
        found.extend(stopped_accepting::find(step));
        found.extend(stopped_consuming::find(step));
        found.extend(worker_never_waits::find(step));
        found.extend(request_never_ends::in_the_sockets(step));
    }
    found
}

/// A sign of progress that can be seen from outside the pod, without the inspector.
pub(super) fn progress_sign(step: &ObservedStep) -> Option<ProgressSign> {
    uses_files::find(step).or_else(|| traffic_rose::find(step))
}
