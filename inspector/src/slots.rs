//! Limits how many looks run at once. They start in the order in which they asked, so that no pod has to wait for ever.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

pub struct Slots {
    at_once: u64,
    counts: Mutex<Counts>,
    freed: Condvar,
}

struct Counts {
    asked: u64,
    ended: u64,
}

/// It is free again once this is dropped.
pub struct Slot<'a>(&'a Slots);

impl Slots {
    pub const fn new(at_once: u64) -> Slots {
        Slots { at_once, counts: Mutex::new(Counts { asked: 0, ended: 0 }), freed: Condvar::new() }
    }

    pub fn take(&self) -> Slot<'_> {
        let mut counts = lock(&self.counts);
        let ahead = counts.asked;
        counts.asked += 1;
        drop(self.freed.wait_while(counts, |counts| ahead >= counts.ended + self.at_once));
        Slot(self)
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        lock(&self.0.counts).ended += 1;
        self.0.freed.notify_all();
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
