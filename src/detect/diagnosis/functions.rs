//! The functions on a hot pod's stacks, for the annotations `stuck-in` and `working-in`.

use std::cmp::Reverse;

use super::stack;
use crate::model::function_names::FunctionNames;
use crate::model::inspection::{MAX_FRAMES, MAX_OTHER_FUNCTIONS};
use crate::model::observation::Observation;
use crate::model::units::MonoNanos;

const MAX_FUNCTIONS: usize = 2 * (MAX_FRAMES + MAX_OTHER_FUNCTIONS);

#[derive(Clone, Debug)]
struct Function {
    name: String,
    /// When the latest stack that has it was taken.
    last_seen: MonoNanos,
    /// Since when the function has been in every stack. None if it is not in the latest stack.
    in_every_stack_since: Option<MonoNanos>,
}

/// The most recently seen come first.
#[derive(Clone, Debug, Default)]
pub(super) struct Functions(Vec<Function>);

impl Functions {
    pub fn update(&mut self, seen: &Observation) {
        let Some(inspection) = &seen.inspection else { return self.note_gap() };
        let taken = seen.millis_before(inspection.stack_millis_ago);
        let names = stack::functions(inspection);
        for function in self.0.iter_mut().filter(|function| !names.contains(&function.name)) {
            function.in_every_stack_since = None;
        }
        for name in names {
            let earlier = self.0.iter().position(|function| function.name == name).map(|at| self.0.remove(at));
            let since = earlier.and_then(|function| function.in_every_stack_since).unwrap_or(taken);
            self.0.push(Function { name, last_seen: taken, in_every_stack_since: Some(since) });
        }
        self.0.sort_by_key(|function| Reverse(function.last_seen));
        self.0.truncate(MAX_FUNCTIONS);
    }

    pub fn note_gap(&mut self) {
        self.0.iter_mut().for_each(|function| function.in_every_stack_since = None);
    }

    /// The one of `names` that has been in every stack for longest, and since when. The latest stack must have been taken
    /// after `not_before`.
    pub fn in_every_stack(&self, names: &FunctionNames, not_before: MonoNanos) -> Option<(String, MonoNanos)> {
        let named = self.0.iter().filter(|function| function.last_seen >= not_before && names.matches(&function.name));
        let (since, name) =
            named.filter_map(|function| Some((function.in_every_stack_since?, &function.name))).min()?;
        Some((name.clone(), since))
    }

    /// The functions that are in the latest stack, or were in any stack taken after `since`.
    pub fn in_any_stack(&self, since: MonoNanos) -> impl Iterator<Item = &String> {
        self.0.iter().filter(move |it| it.last_seen >= since || it.in_every_stack_since.is_some()).map(|it| &it.name)
    }
}
