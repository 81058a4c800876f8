//! The values that one register, or one word of memory, was seen to take.

use serde::{Deserialize, Serialize};

/// A counter that starts again and again, as the one with which Lua times its hook, has too many values to have seen
/// them all. It shows as at least so many values, in a range of at most this width.
const VALUES_OF_A_COUNTER: usize = 12;
const RANGE_OF_A_COUNTER: u64 = 1 << 18;

/// In order.
#[derive(Debug, Serialize, Deserialize)]
pub struct Values(Vec<u64>);

impl FromIterator<u64> for Values {
    fn from_iter<I: IntoIterator<Item = u64>>(values: I) -> Values {
        let mut values = Vec::from_iter(values);
        values.sort_unstable();
        values.dedup();
        Values(values)
    }
}

impl Values {
    /// A counter that only grows leaves its range by the next look.
    pub fn contains(&self, value: u64) -> bool {
        let Err(next) = self.0.binary_search(&value) else { return true };
        let near = self.0.partition_point(|it| *it < value.saturating_sub(RANGE_OF_A_COUNTER))
            ..self.0.partition_point(|it| *it <= value.saturating_add(RANGE_OF_A_COUNTER));
        near.len() >= VALUES_OF_A_COUNTER && near.start < next && next < near.end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_known_if_it_was_seen_or_lies_within_a_counters_range() {
        let few = Values::from_iter([7, 3, 7, 900]);
        assert_eq!([3, 4, 7, 899, 900].map(|value| few.contains(value)), [true, false, true, false, true]);
        let counter = Values::from_iter((1..=20).map(|step| step * 5000));
        assert_eq!([4999, 5001, 99_999, 100_001].map(|value| counter.contains(value)), [false, true, true, false]);
        let hashes = Values::from_iter((1..=600).map(|step| step * 7_000_000));
        assert!(!hashes.contains(70_000_001));
    }
}
