//! A coarse picture of a window, for people. No decision reads it.

use super::units::Cpu;

const COLUMNS: usize = 30;
const UNKNOWN: u16 = u16::MAX;

#[derive(Clone, Debug)]
pub struct Plot {
    /// Percent of the basis, oldest first.
    columns: [u16; COLUMNS],
    /// The column being filled: its nanoseconds, and the CPU used in them unless some is unknown.
    length: u64,
    used: Option<u64>,
    column_nanos: u64,
}

impl Default for Plot {
    fn default() -> Plot {
        Plot { columns: [UNKNOWN; COLUMNS], length: 0, used: Some(0), column_nanos: 0 }
    }
}

impl Plot {
    pub fn push(&mut self, length: u64, used: Option<u64>, basis: Cpu, window: u64) {
        self.length += length;
        self.used = self.used.zip(used).map(|(sum, used)| sum.saturating_add(used));
        if self.length + length / 2 >= window / COLUMNS as u64 {
            let percent = |used: u64| (used as f64 * 1e8 / self.length as f64 / basis.0 as f64 + 0.5) as u16;
            self.columns.copy_within(1.., 0);
            self.columns[COLUMNS - 1] = self.used.map_or(UNKNOWN, |used| percent(used).min(UNKNOWN - 1));
            (self.column_nanos, self.length, self.used) = (self.length, 0, Some(0));
        }
    }

    pub fn columns(&self) -> Vec<Option<u16>> {
        self.columns.iter().map(|percent| (*percent != UNKNOWN).then_some(*percent)).collect()
    }

    /// The nanoseconds that all the columns cover.
    pub fn span(&self) -> u64 {
        self.column_nanos * COLUMNS as u64
    }
}
