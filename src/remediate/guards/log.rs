//! Each guard's answer, in the debug log.

use crate::model::hold::Hold;

/// Passes a guard's answer on, and shows it in the debug log.
pub fn logged<T>(guard: &'static str, answer: Result<T, Hold>) -> Result<T, Hold> {
    match &answer {
        Ok(_) => tracing::debug!(guard, "passed"),
        Err(hold) => tracing::debug!(guard, reason = hold.reason.name(), detail = hold.detail, "did not pass"),
    }
    answer
}
