//! Makes one stack of many, and chooses its location.

use std::collections::{BTreeMap, BTreeSet};

use super::frame::{Frame, Origin, location_in};
use crate::inspection::{MAX_FRAMES, MAX_OTHER_FUNCTIONS, Stack};
use crate::process::PodProcess;

/// The commonest chain of functions, with its commonest lines. A recursion's frames are given once.
pub fn commonest(mut stacks: Vec<Vec<Frame>>) -> Option<Vec<Frame>> {
    for stack in &mut stacks {
        let mut seen = BTreeSet::new();
        stack.retain(|frame| seen.insert(frame.clone()));
    }
    // A sample that was taken just as a function began or ended may have lost its callers.
    let has_own_frame = |stack: &Vec<Frame>| stack.iter().any(|frame| frame.is_named && frame.origin == Origin::Own);
    let needs_own = stacks.iter().filter(|stack| has_own_frame(stack)).count() * 4 >= stacks.len();
    stacks.retain(|stack| !stack.is_empty() && (has_own_frame(stack) || !needs_own));
    // The calls into libraries can differ in every sample, so the location is chosen first: its function, and then its line.
    let location = |stack: &Vec<Frame>| location_in(stack).map(|at| stack[at].clone());
    let function = most_frequent(stacks.iter().map(|stack| location(stack).map(|frame| frame.function)))?;
    stacks.retain(|stack| location(stack).map(|frame| frame.function) == function);
    let line = most_frequent(stacks.iter().filter_map(|stack| location(stack)?.line));
    stacks.retain(|stack| location(stack).and_then(|frame| frame.line) == line);
    most_frequent(stacks.into_iter())
}

pub fn most_frequent<T: Ord>(items: impl Iterator<Item = T>) -> Option<T> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_insert(0) += 1);
    counts.into_iter().max_by_key(|(_, count)| *count).map(|(item, _)| item)
}

/// With a `cause`, the frames are not those of the program's own language, so none of them is the location.
pub fn shown(process: &PodProcess, mut frames: Vec<Frame>, cause: Option<anyhow::Error>) -> Stack {
    // What lies outside the program's own frames only started the thread.
    frames.truncate(
        frames.iter().rposition(|frame| frame.origin != Origin::Runtime).map_or(frames.len(), |last| last + 1),
    );
    let at = location_in(&frames).filter(|_| cause.is_none());
    let location = at.map(|at| &frames[at]).filter(|frame| frame.is_named);
    let advice = match (cause, at, location.map(|frame| frame.origin)) {
        (Some(cause), ..) => Some(format!("There is no location, as {cause:#}.")),
        (_, None, _) => Some(
            "There is no location, as its hot thread runs mostly the runtime's own code, such as an event loop.".into(),
        ),
        (_, _, None) => {
            let id = process.id_in_container(process.id).unwrap_or(1);
            Some(format!(
                "For names, build with symbols, or run gdb -p {id} -batch -ex 'thread apply all bt' in a kept pod."
            ))
        }
        (_, _, Some(origin)) => {
            (origin != Origin::Own).then(|| "All of this code is in installed packages or libraries.".into())
        }
    };
    // A library can be many calls deep, and the program's own frames matter more.
    let left_out = at.unwrap_or(0).saturating_sub(MAX_FRAMES / 2);
    let shown = left_out..frames.len().min(left_out + MAX_FRAMES);
    let others = frames[shown.end..]
        .iter()
        .chain(&frames[..shown.start])
        .filter(|it| it.is_named && it.origin != Origin::Runtime);
    let mut others = Vec::from_iter(others);
    others.sort_by_key(|frame| frame.origin);
    Stack {
        location: location.map(Frame::to_string),
        frames: frames[shown].iter().map(Frame::to_string).collect(),
        other_functions: others.iter().take(MAX_OTHER_FUNCTIONS).map(|frame| frame.function.clone()).collect(),
        advice,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_commonest_own_function_wins_though_each_of_its_stacks_is_rare() {
        let frame = |name: &str| {
            Frame::new(name, "", None).of_runtime_if(name.starts_with("std")).of_dependency_if(name == "dep")
        };
        let stack = |names: &str| Vec::from_iter(names.split(' ').map(frame));
        let stacks = ["std1 main", "dep main", "std2 drain drain main", "dep drain main", "std4 drain main", "std5"];
        assert_eq!(commonest(stacks.map(stack).into()), Some(stack("std4 drain main")));
    }
}
