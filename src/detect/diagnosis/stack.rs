//! Turns what the inspector found into evidence. The names come from a tenant's program, or from a recording.

use crate::api::stack::StackEvidence;
use crate::model::function_names::function_of;
use crate::model::inspection::{Inspection, MAX_FRAME_BYTES, MAX_FRAMES, MAX_OTHER_FUNCTIONS};
use crate::text::{printable, truncate};

const MAX_NOTE_BYTES: usize = 600;

/// None until the inspector has first examined the process.
pub(super) fn evidence(inspection: &Inspection) -> Option<StackEvidence> {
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
    let stack = StackEvidence {
        location: found.and_then(|stack| stack.location.as_ref()).map(|frame| shown(frame, MAX_FRAME_BYTES)),
        frames: frames.map(|frame| shown(frame, MAX_FRAME_BYTES)).collect(),
        note: (!notes.is_empty()).then(|| shown(&notes.join(" "), MAX_NOTE_BYTES)),
    };
    (stack != StackEvidence::default()).then_some(stack)
}

/// The names of all of the stack's functions, including those that the evidence has no room for.
pub(super) fn functions(inspection: &Inspection) -> Vec<String> {
    let Some(stack) = &inspection.stack else { return Vec::new() };
    let of_frames = stack.frames.iter().take(MAX_FRAMES).map(|frame| function_of(frame));
    let others = stack.other_functions.iter().take(MAX_OTHER_FUNCTIONS).map(String::as_str);
    of_frames.chain(others).map(|name| shown(name, MAX_FRAME_BYTES)).collect()
}

fn shown(text: &str, bytes: usize) -> String {
    truncate(&printable(truncate(text, bytes)), bytes).into()
}
