//! Where the cluster or the files deliver their changes, and say how they are doing.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use crate::model::change::Change;

#[derive(Clone, Debug, Default)]
pub struct Source {
    /// Whether it has ever been read whole.
    pub synced: bool,
    /// What is wrong with it now.
    pub fault: Option<String>,
    pub errors: u64,
}

pub struct Feed {
    deliver: Box<dyn Fn(Change)>,
    pub sources: RefCell<BTreeMap<&'static str, Source>>,
    /// Whether the pause switch was last seen to exist.
    pub paused: Cell<bool>,
}

impl Feed {
    pub fn new(sources: &[&'static str], deliver: impl Fn(Change) + 'static) -> Feed {
        let sources = sources.iter().map(|name| (*name, Source::default())).collect();
        Feed { deliver: Box::new(deliver), sources: RefCell::new(sources), paused: Cell::new(false) }
    }

    pub fn send(&self, change: Change) {
        (self.deliver)(change);
    }

    pub fn healthy(&self, name: &'static str) {
        let mut sources = self.sources.borrow_mut();
        let source = sources.entry(name).or_default();
        source.synced = true;
        if source.fault.take().is_some() {
            tracing::info!(source = name, "source recovered");
        }
    }

    /// Logs a cause once, however often it repeats.
    pub fn failed(&self, name: &'static str, cause: String) {
        let mut sources = self.sources.borrow_mut();
        let source = sources.entry(name).or_default();
        source.errors += 1;
        if source.fault.as_ref() != Some(&cause) {
            tracing::warn!(source = name, cause, "source failed; keeping what was last read");
            source.fault = Some(cause);
        }
    }

    /// The same for a source that the agent can do without, so that it is ready all the same.
    pub fn go_on_without(&self, name: &'static str, cause: String) {
        self.failed(name, cause);
        self.sources.borrow_mut().entry(name).or_default().synced = true;
    }

    /// A line for each source that has never been read.
    pub fn waiting_for(&self) -> Vec<String> {
        let sources = self.sources.borrow();
        let waiting = sources.iter().filter(|(_, source)| !source.synced);
        waiting
            .map(|(name, source)| format!("{name}: {}", source.fault.as_deref().unwrap_or("not listed yet")))
            .collect()
    }
}
