//! How much time one query asks about.

use super::client::is_too_large;
use crate::remediate::ApiError;

/// After a refusal, this many answers must come before the span grows again.
const ANSWERS_AFTER_REFUSAL: u32 = 4;

/// It doubles while answers are small, and halves when a query is refused. All times are in milliseconds.
pub struct QuerySpan {
    length: i64,
    shortest: i64,
    longest: i64,
    answers_awaited: u32,
}

impl QuerySpan {
    pub fn new(shortest: i64, first: i64, longest: i64) -> QuerySpan {
        QuerySpan { length: first, shortest, longest, answers_awaited: 0 }
    }

    pub fn length(&self) -> i64 {
        self.length
    }

    pub fn answered(&mut self, was_small: bool) {
        self.answers_awaited = self.answers_awaited.saturating_sub(1);
        if was_small && self.answers_awaited == 0 {
            self.length = self.longest.min(self.length * 2);
        }
    }

    /// Gives the error back, unless a query of less than the `asked` length may succeed.
    pub fn refused(&mut self, asked: i64, error: ApiError) -> Result<(), ApiError> {
        if !is_too_large(&error) || asked <= self.shortest {
            return Err(error);
        }
        (self.length, self.answers_awaited) = (self.shortest.max(asked / 2), ANSWERS_AFTER_REFUSAL);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_halves_when_refused_and_then_grows_back() {
        let mut span = QuerySpan::new(10, 80, 80);
        for (asked, code) in [(80, 503), (40, 504), (20, 422)] {
            span.refused(asked, ApiError::with_code(code, "")).unwrap();
        }
        assert!(span.refused(10, ApiError::with_code(503, "")).is_err());
        assert!(span.refused(80, ApiError::with_code(403, "")).is_err());
        let lengths = [(); 7].map(|()| {
            span.answered(true);
            span.length()
        });
        assert_eq!(lengths, [10, 10, 10, 20, 40, 80, 80]);
    }
}
