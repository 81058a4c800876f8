//! A policy's `maxPerHour`, as agents share it.

use serde::{Deserialize, Serialize};

use crate::api::spec::Budget;
use crate::api::units::Seconds;
use crate::model::candidate::Candidate;
use crate::model::hold::{Hold, Reason};
use crate::model::units::ServerTime;
use crate::text::tag;

const HOUR: Seconds = Seconds(3600);
/// Past this many, an hour's reaps are stored in groups.
const MAX_CHARGES: usize = 128;

/// One use of the budget.
#[derive(Debug)]
pub struct Charge {
    /// The same for all charges of one namespace. It is empty under a namespaced policy.
    prefix: String,
    /// A pod is removed only once, but each of its swaps counts.
    name: String,
}

impl Charge {
    pub fn new(Candidate { pod, policy, .. }: &Candidate, swap_began: Option<ServerTime>) -> Charge {
        let prefix = if policy.id.is_cluster() { format!("{}/", tag(&pod.namespace)) } else { String::new() };
        let what = swap_began.map_or_else(|| pod.uid.to_string(), |began| format!("{}/{}", pod.uid, began.0));
        Charge { name: format!("{prefix}{}", tag(&what)), prefix }
    }
}

fn prefix_of(name: &str) -> &str {
    name.find('/').map_or("", |slash| &name[..=slash])
}

/// One policy's reaps in the last hour, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HourlyBudget {
    /// The time, the number of reaps, and the charge's name. Joined reaps have only their common prefix, if any.
    reaps: Vec<(ServerTime, u32, String)>,
}

impl HourlyBudget {
    /// Counts a reap at up to `at`. The same charge counts only once. Where the budget `is_shared` by several
    /// namespaces, none gets more than half of it.
    pub fn charge(
        &mut self,
        charge: &Charge,
        budget: &Budget,
        is_shared: impl FnOnce() -> bool,
        at: ServerTime,
        now: ServerTime,
    ) -> Result<(), Hold> {
        self.refund(charge);
        self.reaps.retain(|(at, ..)| *at + HOUR > now);
        let (most, in_all, in_namespace) = (budget.max_per_hour, self.spent(""), self.spent(&charge.prefix));
        let detail = if in_all >= most {
            format!("the policy has reaped or swapped {in_all} in the last hour, and budget.maxPerHour is {most}")
        } else if !charge.prefix.is_empty() && in_namespace * 2 >= most && is_shared() {
            format!(
                "the policy has reaped or swapped {in_namespace} in this namespace in the last hour, and one namespace gets half \
                 of budget.maxPerHour ({most})"
            )
        } else {
            self.add(charge, at);
            return Ok(());
        };
        // No countdown: a reap in progress on another node may yet be refunded.
        Err(Hold::new(Reason::HourlyBudget, detail))
    }

    fn spent(&self, prefix: &str) -> i64 {
        self.reaps.iter().filter(|(.., name)| name.starts_with(prefix)).map(|(_, count, _)| i64::from(*count)).sum()
    }

    pub fn add(&mut self, charge: &Charge, at: ServerTime) {
        self.reaps.push((at, 1, charge.name.clone()));
        self.reaps.sort();
        if self.reaps.len() > MAX_CHARGES {
            self.join_two();
        }
    }

    /// Joins the two older entries that are nearest in time, and of one namespace if there are such. They take the
    /// later time, which errs towards holding.
    fn join_two(&mut self) {
        let prefix = |index: usize| prefix_of(&self.reaps[index].2);
        let pairs = (1..MAX_CHARGES * 3 / 4)
            .map(|later| ((0..later).rfind(|earlier| prefix(*earlier) == prefix(later)).unwrap_or(later - 1), later));
        let cost = |(earlier, later): &(usize, usize)| {
            let (at, count, _) = self.reaps[*earlier];
            (prefix(*earlier) != prefix(*later), (self.reaps[*later].0 - at).0.saturating_mul(count.into()))
        };
        let (earlier, later) = pairs.min_by_key(cost).unwrap_or((0, 1));
        let common = if prefix(earlier) == prefix(later) { prefix(later).to_owned() } else { String::new() };
        let (_, count, _) = self.reaps.remove(earlier);
        let joined = &mut self.reaps[later - 1];
        (joined.1, joined.2) = (joined.1.saturating_add(count), common);
    }

    pub fn refund(&mut self, charge: &Charge) {
        self.reaps.retain(|(.., name)| *name != charge.name);
    }

    pub fn expires(&self) -> ServerTime {
        self.reaps.last().map_or(ServerTime(0), |(at, ..)| *at + HOUR)
    }
}
