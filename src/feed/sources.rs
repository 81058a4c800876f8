//! How each watch, writer and file is doing. Readiness and `cpu_reaper_source_up` come from this.

use std::cell::RefCell;
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default)]
pub struct SourceHealth {
    /// Whether it has ever been read whole.
    pub synced: bool,
    /// What is wrong with it now.
    pub fault: Option<String>,
    pub errors: u64,
}

pub struct Sources(RefCell<BTreeMap<&'static str, SourceHealth>>);

impl Sources {
    /// The agent is ready once each of these has been read.
    pub fn new(names: &[&'static str]) -> Sources {
        Sources(RefCell::new(names.iter().map(|name| (*name, SourceHealth::default())).collect()))
    }

    pub fn all(&self) -> BTreeMap<&'static str, SourceHealth> {
        self.0.borrow().clone()
    }

    pub fn is_synced(&self, name: &str) -> bool {
        self.0.borrow().get(name).is_some_and(|source| source.synced)
    }

    pub fn healthy(&self, name: &'static str) {
        let mut sources = self.0.borrow_mut();
        let source = sources.entry(name).or_default();
        source.synced = true;
        if source.fault.take().is_some() {
            tracing::info!(source = name, "source recovered");
        }
    }

    /// Logs a cause once, however often it repeats.
    pub fn failed(&self, name: &'static str, cause: String) {
        let mut sources = self.0.borrow_mut();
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
        self.0.borrow_mut().entry(name).or_default().synced = true;
    }

    /// A line for each source that has never been read.
    pub fn waiting_for(&self) -> Vec<String> {
        let sources = self.0.borrow();
        let waiting = sources.iter().filter(|(_, source)| !source.synced);
        waiting
            .map(|(name, source)| format!("{name}: {}", source.fault.as_deref().unwrap_or("not listed yet")))
            .collect()
    }
}
