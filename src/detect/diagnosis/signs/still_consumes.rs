//! A consumer with only one thread still sends, so that thread comes back from its work. It needs no past.
//!
//! With more threads, another one may be sending heartbeats for a consumer that is stuck.

use super::sign::ProgressSign;
use crate::detect::diagnosis::step::Step;

pub(super) fn find(step: &Step) -> Option<ProgressSign> {
    let is_connected = step.lasting().any(|(then, _)| !then.is_inbound());
    let talks = step.thread_count == 1 && step.written_segments() > 0 && is_connected && step.used_listeners.is_empty();
    talks.then_some(ProgressSign::StillConsumes)
}
