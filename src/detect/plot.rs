//! A coarse picture of a window, for people. No decision reads it.

use crate::model::units::{Cpu, Nanos};

const COLUMNS: usize = 30;
const UNKNOWN: u16 = u16::MAX;

#[derive(Clone, Debug)]
pub struct Plot {
    /// Percent of the basis, oldest first. The last may still be filling.
    columns: [u16; COLUMNS],
    /// The last column's length, and the CPU time used in the part of that column that was measured.
    length: Nanos,
    measured: Nanos,
    used: Nanos,
    /// The nanoseconds in a full column.
    width: Nanos,
}

impl Default for Plot {
    fn default() -> Plot {
        Plot { columns: [UNKNOWN; COLUMNS], length: 0, measured: 0, used: 0, width: 0 }
    }
}

impl Plot {
    pub fn push(&mut self, length: Nanos, used: Option<Nanos>, basis: Cpu, window: Nanos) {
        self.width = length * ((window / COLUMNS as u64 + length / 2) / length).max(1);
        if self.length + length / 2 >= self.width {
            self.columns.copy_within(1.., 0);
            (self.columns[COLUMNS - 1], self.length, self.measured, self.used) = (UNKNOWN, 0, 0, 0);
        }
        self.length += length;
        if let Some(used) = used {
            (self.measured, self.used) = (self.measured + length, self.used.saturating_add(used));
            let percent = self.used as f64 * 1e8 / self.measured as f64 / basis.0 as f64;
            self.columns[COLUMNS - 1] = ((percent + 0.5) as u16).min(UNKNOWN - 1);
        }
    }

    pub fn columns(&self) -> Vec<Option<u16>> {
        self.columns.iter().map(|percent| (*percent != UNKNOWN).then_some(*percent)).collect()
    }

    /// The nanoseconds that all the columns cover.
    pub fn span(&self) -> Nanos {
        self.width * COLUMNS as u64
    }
}
