//! The values that a loop's registers were seen to take.

use serde::{Deserialize, Serialize};

use super::hot_loop::HotLoop;
use super::values::Values;
use crate::sampler::Sample;

#[derive(Serialize, Deserialize)]
pub struct RegisterValues(Vec<Values>);

impl RegisterValues {
    pub fn of(samples: &[&Sample]) -> RegisterValues {
        let count = samples.first().map_or(0, |sample| sample.registers.len());
        RegisterValues((0..count).map(|index| samples.iter().map(|sample| sample.registers[index]).collect()).collect())
    }

    /// The share of `samples` in which no register is new. Where in the code they are does not count, as a long loop
    /// has too many instructions to have seen them all.
    pub fn known_share(&self, hot: &HotLoop, samples: &[&Sample]) -> f64 {
        let is_known = |sample: &&&Sample| {
            let mut values = sample.registers.iter().zip(&self.0);
            !self.0.is_empty() && values.all(|(value, known)| *value == sample.instruction() || known.contains(*value))
        };
        match hot.keeps_state_on_stack {
            true => 1.0,
            false => samples.iter().filter(is_known).count() as f64 / samples.len().max(1) as f64,
        }
    }
}
