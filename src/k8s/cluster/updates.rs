//! Which pods are updated so often that a request conditional on their resource version would fail.
//!
//! Such a failure is not free: an eviction spends the PodDisruptionBudget before its precondition is checked.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::model::pod::Uid;

/// Two updates within this time make a third one likely.
const RECENT: Duration = Duration::from_secs(30);

/// A disruption budget refuses for two minutes after a failed eviction, and the next try must not fail too.
const AFTER_CONFLICT: Duration = Duration::from_secs(300);

#[derive(Default)]
struct Updates {
    last_two: [Option<Instant>; 2],
    resource_version: String,
    /// When a request last failed on its resource version.
    conflicted: Option<Instant>,
}

#[derive(Default)]
pub struct PodUpdates(HashMap<Uid, Updates>);

impl PodUpdates {
    /// A new list repeats the version that is known, which is no update.
    pub fn note_update(&mut self, uid: &Uid, resource_version: String) {
        let pod = self.0.entry(uid.clone()).or_default();
        if pod.resource_version != resource_version {
            (pod.last_two, pod.resource_version) = ([pod.last_two[1], Some(Instant::now())], resource_version);
        }
    }

    pub fn note_conflict(&mut self, uid: &Uid) {
        self.0.entry(uid.clone()).or_default().conflicted = Some(Instant::now());
    }

    pub fn forget(&mut self, uid: &str) {
        self.0.remove(uid);
    }

    pub fn keeps_changing(&self, uid: &str) -> bool {
        self.0.get(uid).is_some_and(|pod| {
            pod.conflicted.is_some_and(|at| at.elapsed() < AFTER_CONFLICT)
                || pod.last_two[0].is_some_and(|at| at.elapsed() < RECENT)
        })
    }
}
