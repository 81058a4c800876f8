//! The values that a loop's registers were seen to take.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::hot_loop::HotLoop;
use crate::sampler::Sample;

/// The share of the samples that must have the same registers. The rest may be from handling a message.
const SHARE_OF_THE_ONE_STATE: f64 = 0.9;

#[derive(Serialize, Deserialize)]
pub struct RegisterValues {
    /// For each register.
    seen: Vec<BTreeSet<u64>>,
}

impl RegisterValues {
    pub fn of(samples: &[&Sample]) -> RegisterValues {
        let count = samples.first().map_or(0, |sample| sample.registers.len());
        let seen = (0..count).map(|index| samples.iter().map(|sample| sample.registers[index]).collect()).collect();
        RegisterValues { seen }
    }

    /// The share of `samples` in which no register is new. Where in the code they are does not count, as a long loop
    /// has too many instructions to have seen them all.
    pub fn known_share(&self, hot: &HotLoop, samples: &[&Sample]) -> f64 {
        let is_known = |sample: &&&Sample| {
            let is_old = |(value, seen): (&u64, &BTreeSet<u64>)| *value == sample.instruction() || seen.contains(value);
            !self.seen.is_empty() && sample.registers.iter().zip(&self.seen).all(is_old)
        };
        match hot.keeps_state_on_stack {
            true => 1.0,
            false => samples.iter().filter(is_known).count() as f64 / samples.len().max(1) as f64,
        }
    }
}

/// Whether nearly all samples have the same values, wherever in the code they are.
pub fn has_one_state(samples: &[&Sample]) -> bool {
    let mut counts = BTreeMap::new();
    for sample in samples {
        *counts.entry(sample.registers.map(|value| (value != sample.instruction()).then_some(value))).or_insert(0.0) +=
            1.0;
    }
    counts.values().any(|count| *count >= SHARE_OF_THE_ONE_STATE * samples.len() as f64)
}
