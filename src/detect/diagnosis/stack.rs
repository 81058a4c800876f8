//! Turns what the inspector found into evidence. The names come from a tenant's program, or from a recording.

use crate::api::stack::Stack;
use crate::model::inspection::{Inspection, MAX_FRAME_BYTES, MAX_FRAMES};
use crate::text::{printable, truncate};

const MAX_NOTE_BYTES: usize = 600;

/// None until the inspector has made its first look.
pub(super) fn evidence(inspection: &Inspection) -> Option<Stack> {
    let shown = |text: &String, bytes: usize| truncate(&printable(truncate(text, bytes)), bytes).to_owned();
    let found = inspection.stack.as_ref();
    let failure = inspection.failure.as_ref().map(|cause| match found {
        Some(_) => format!("A search for signs failed, as {cause}."),
        None => format!("There is no stack, as {cause}."),
    });
    let not_known = inspection.activity.as_ref().and_then(|activity| activity.not_known.as_ref());
    let not_known = not_known.map(|cause| format!("Its own input and output are not known, as {cause}."));
    let notes =
        Vec::from_iter([not_known, found.and_then(|stack| stack.advice.clone()), failure].into_iter().flatten());
    let frames = found.iter().flat_map(|stack| &stack.frames).take(MAX_FRAMES);
    let stack = Stack {
        location: found.and_then(|stack| stack.location.as_ref()).map(|frame| shown(frame, MAX_FRAME_BYTES)),
        frames: frames.map(|frame| shown(frame, MAX_FRAME_BYTES)).collect(),
        note: (!notes.is_empty()).then(|| shown(&notes.join(" "), MAX_NOTE_BYTES)),
    };
    (stack != Stack::default()).then_some(stack)
}
