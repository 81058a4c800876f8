//! After a swap has been undone, the workload waits before the next.

use serde::{Deserialize, Serialize};

use crate::api::units::Seconds;
use crate::model::hold::{Hold, Reason};
use crate::model::policy::Policy;
use crate::model::units::ServerTime;
use crate::text::truncate;

/// The causes that probably still apply while the workload waits. After any other it is held as `swap_undone`.
const LASTING_CAUSES: [Reason; 6] = [
    Reason::NoReplacement,
    Reason::DisruptionBudget,
    Reason::ConflictingBudgets,
    Reason::Denied,
    Reason::Unconfirmed,
    Reason::Spared,
];

/// The workload's last swap that was undone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UndoneSwap {
    pub at: ServerTime,
    /// How many in a row.
    pub count: u32,
    /// The name of the hold's reason.
    pub reason: String,
    pub cause: String,
    /// When this stops mattering.
    pub forget_at: ServerTime,
}

impl UndoneSwap {
    pub fn after(earlier: Option<&UndoneSwap>, hold: &Hold, policy: &Policy, at: ServerTime) -> UndoneSwap {
        let count =
            earlier.filter(|earlier| at < earlier.forget_at).map_or(1, |earlier| earlier.count.saturating_add(1));
        let longest = policy.spec.budget.ceiling().max(policy.replace_timeout());
        let (reason, cause) = (hold.reason.name().into(), truncate(&hold.detail, 300).into());
        UndoneSwap { at, count, reason, cause, forget_at: at + longest + longest + policy.replace_timeout() }
    }

    /// The wait starts at the time-out or the cooldown, whichever is longer, and doubles up to `maxCooldownSeconds`.
    pub fn allows(&self, policy: &Policy, now: ServerTime) -> Result<(), Hold> {
        let first = policy.replace_timeout().max(policy.spec.budget.cooldown_seconds);
        let wait =
            Seconds(first.0 << self.count.saturating_sub(1).min(20)).min(policy.spec.budget.ceiling().max(first));
        let (cause, next) = (self.cause.trim_end_matches('.'), self.at + wait);
        if now >= next {
            return Ok(());
        }
        let reason =
            LASTING_CAUSES.into_iter().find(|reason| reason.name() == self.reason).unwrap_or(Reason::SwapUndone);
        Err(Hold::new(reason, format!("{cause}; the swap was undone, and the next is at {next}"))
            .lapsing_in(next - now))
    }
}
