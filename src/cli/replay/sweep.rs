//! `replay --sweep`: the same history under a grid of thresholds and durations.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use serde::Serialize;

use crate::api::spec::Spec;
use crate::api::units::{Percent, Seconds};
use crate::model::policy::Policy;
use crate::replay::rehearsal::{Counts, Rehearsal};
use crate::text::span;

const MAX_CELLS: usize = 100;
const USUAL_DURATIONS: [i64; 4] = [30, 60, 300, 900];

#[derive(clap::Args)]
#[command(next_help_heading = "Sweeping")]
#[group(id = "sweeping")]
pub struct SweepFlags {
    /// Also count the reaps under other thresholds and durations, and suggest a policy
    #[arg(long)]
    sweep: bool,
    /// The thresholds to try, in percent [default: 80,90,100]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    sweep_threshold: Vec<i64>,
    /// The durations to try. A workload that needs more than the longest is suggested as an exception [default: 30s,1m,5m,15m]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = crate::cli::flags::duration)]
    sweep_for: Vec<Duration>,
}

impl SweepFlags {
    pub fn is_wanted(&self) -> bool {
        self.sweep || !self.sweep_threshold.is_empty() || !self.sweep_for.is_empty()
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cell {
    pub threshold_percent: i64,
    pub for_seconds: i64,
    pub reaps: usize,
    holds: usize,
    /// The pods that would be reaped too if they were found stuck.
    pub undiagnosed: usize,
    /// No pod could have violated, so the counts say nothing.
    pub longer_than_history: bool,
}

#[derive(Default)]
pub struct Sweep {
    pub columns: usize,
    /// Row by row.
    pub rehearsals: Vec<((i64, i64), Rehearsal)>,
}

impl Sweep {
    pub fn new(flags: &SweepFlags, policies: &[Arc<Policy>]) -> Result<Sweep> {
        if !flags.is_wanted() {
            return Ok(Sweep::default());
        }
        let or = |given: Vec<i64>, usual: &[i64]| if given.is_empty() { usual.to_vec() } else { given };
        let thresholds = or(flags.sweep_threshold.clone(), &[80, 90, 100]);
        let durations =
            or(flags.sweep_for.iter().map(|duration| duration.as_secs_f64().ceil() as i64).collect(), &USUAL_DURATIONS);
        ensure!(thresholds.len() * durations.len() <= MAX_CELLS, "a sweep has at most {MAX_CELLS} combinations");
        let cell = |(threshold_percent, for_seconds): (i64, i64)| {
            let vary = |policy: &Arc<Policy>| {
                let spec = Spec { threshold_percent: Percent(threshold_percent), ..policy.spec.clone() };
                policy.with_spec(spec.with_for_seconds(Seconds(for_seconds)))
            };
            let varied: Vec<Arc<Policy>> =
                policies.iter().map(vary).collect::<Result<_, _>>().map_err(|why| anyhow!("in the sweep, {why}"))?;
            Ok(((threshold_percent, for_seconds), Rehearsal::new(&varied)))
        };
        let grid = thresholds.iter().flat_map(|threshold| durations.iter().map(|duration| (*threshold, *duration)));
        Ok(Sweep { columns: durations.len(), rehearsals: grid.map(cell).collect::<Result<_>>()? })
    }

    /// The longest `forSeconds` that it tries, or would if it were asked to.
    pub fn longest(&self) -> i64 {
        let tried = self.rehearsals.iter().map(|((_, seconds), _)| *seconds).max();
        tried.unwrap_or(USUAL_DURATIONS[USUAL_DURATIONS.len() - 1])
    }

    pub fn lowest_threshold(&self) -> Option<i64> {
        self.rehearsals.iter().map(|((percent, _), _)| *percent).min()
    }

    /// A note, if it tries durations under `shortest`, which the history is too coarse for.
    pub fn coarseness(&self, shortest: Duration) -> Option<String> {
        let is_too_short = self.rehearsals.iter().any(|((_, seconds), _)| seconds.unsigned_abs() < shortest.as_secs());
        is_too_short
            .then(|| format!("the data is too coarse for the sweep's durations under {}", span(shortest.as_secs_f64())))
    }

    pub fn cells(&self) -> Vec<Cell> {
        let cell = |&((threshold_percent, for_seconds), ref rehearsal): &((i64, i64), Rehearsal)| {
            let Counts { reaps, holds, undiagnosed } = rehearsal.counts();
            let longer_than_history = reaps == 0 && rehearsal.seconds().is_none_or(|seconds| seconds < for_seconds);
            Cell { threshold_percent, for_seconds, reaps, holds, undiagnosed, longer_than_history }
        };
        self.rehearsals.iter().map(cell).collect()
    }
}
