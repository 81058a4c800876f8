//! A policy's `maxPerHour`, as agents share it.

use serde::{Deserialize, Serialize};

use crate::api::spec::Budget;
use crate::api::units::Seconds;
use crate::model::hold::{Hold, Reason};
use crate::model::pod::Pod;
use crate::model::units::ServerTime;
use crate::text::tag;

const HOUR: Seconds = Seconds(3600);
/// Past this many, an hour's reaps are stored in groups.
const MAX_CHARGES: usize = 128;

/// Names one use of the budget. A pod is removed only once, but each of its swaps counts.
#[derive(Debug)]
pub struct Charge(String);

impl Charge {
    pub fn new(pod: &Pod, swap_began: Option<ServerTime>) -> Charge {
        Charge(tag(&swap_began.map_or_else(|| pod.uid.to_string(), |began| format!("{}/{}", pod.uid, began.0))))
    }
}

/// One policy's reaps in the last hour, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HourlyBudget {
    /// The time, the number of reaps, and the name of the charge if it is one reap.
    reaps: Vec<(ServerTime, u32, String)>,
}

impl HourlyBudget {
    /// Counts a reap at up to `at`. The same charge counts only once.
    pub fn charge(&mut self, charge: &Charge, budget: &Budget, at: ServerTime, now: ServerTime) -> Result<(), Hold> {
        self.refund(charge);
        self.reaps.retain(|(at, ..)| *at + HOUR > now);
        let spent: i64 = self.reaps.iter().map(|(_, count, _)| i64::from(*count)).sum();
        if spent >= budget.max_per_hour {
            let detail = format!(
                "the policy has reaped {spent} in the last hour, and budget.maxPerHour is {}",
                budget.max_per_hour
            );
            // No countdown: a reap in progress on another node may yet be refunded.
            return Err(Hold::new(Reason::HourlyBudget, detail));
        }
        self.add(charge, at);
        Ok(())
    }

    pub fn add(&mut self, charge: &Charge, at: ServerTime) {
        self.reaps.push((at, 1, charge.0.clone()));
        self.reaps.sort();
        if self.reaps.len() > MAX_CHARGES {
            // Join the two older entries that are nearest in time. They take the later time, which errs towards holding.
            let delay = |index: &usize| {
                let (at, count, _) = self.reaps[index - 1];
                (self.reaps[*index].0 - at).0.saturating_mul(count.into())
            };
            let later = (1..MAX_CHARGES * 3 / 4).min_by_key(delay).unwrap_or(1);
            let (_, count, _) = self.reaps.remove(later - 1);
            let joined = &mut self.reaps[later - 1];
            (joined.1, joined.2) = (joined.1.saturating_add(count), String::new());
        }
    }

    pub fn refund(&mut self, charge: &Charge) {
        self.reaps.retain(|(.., name)| *name != charge.0);
    }

    pub fn expires(&self) -> ServerTime {
        self.reaps.last().map_or(ServerTime(0), |(at, ..)| *at + HOUR)
    }
}
