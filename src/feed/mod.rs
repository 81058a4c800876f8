//! Where the cluster or the files deliver their changes.

mod sources;

use std::cell::Cell;

pub use self::sources::{SourceHealth, Sources};
use crate::model::change::Change;

pub struct Feed {
    deliver: Box<dyn Fn(Change)>,
    pub sources: Sources,
    /// Whether the pause switch was last seen to exist.
    pub paused: Cell<bool>,
}

impl Feed {
    pub fn new(sources: &[&'static str], deliver: impl Fn(Change) + 'static) -> Feed {
        Feed { deliver: Box::new(deliver), sources: Sources::new(sources), paused: Cell::new(false) }
    }

    pub fn send(&self, change: Change) {
        (self.deliver)(change);
    }
}
