//! Which pods are updated so often that a request conditional on their resource version would fail.
//!
//! Such a failure is not free: an eviction spends the PodDisruptionBudget before its precondition is checked.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::model::pod::Uid;

/// Two updates within this time make a third one likely.
const RECENT: Duration = Duration::from_secs(30);

#[derive(Default)]
struct Updates {
    last_two: [Option<Instant>; 2],
    /// A request has already failed on its resource version.
    conflicted: bool,
}

#[derive(Default)]
pub struct PodUpdates(HashMap<Uid, Updates>);

impl PodUpdates {
    pub fn note_update(&mut self, uid: &Uid) {
        let last_two = &mut self.0.entry(uid.clone()).or_default().last_two;
        *last_two = [last_two[1], Some(Instant::now())];
    }

    pub fn note_conflict(&mut self, uid: &Uid) {
        self.0.entry(uid.clone()).or_default().conflicted = true;
    }

    pub fn forget(&mut self, uid: &str) {
        self.0.remove(uid);
    }

    pub fn keeps_changing(&self, uid: &str) -> bool {
        self.0.get(uid).is_some_and(|pod| pod.conflicted || pod.last_two[0].is_some_and(|at| at.elapsed() < RECENT))
    }
}
