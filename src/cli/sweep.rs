//! `replay --sweep`: the same history under a grid of thresholds and durations.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use serde::Serialize;

use super::output::{Table, Tone};
use crate::api::spec::Spec;
use crate::api::units::{Percent, Seconds};
use crate::model::policy::Policy;
use crate::replay::rehearsal::Rehearsal;
use crate::text::span;

const MAX_CELLS: usize = 100;

#[derive(clap::Args)]
#[command(next_help_heading = "Sweeping")]
#[group(id = "sweeping")]
pub struct Flags {
    /// Also count the reaps under other thresholds and durations
    #[arg(long)]
    sweep: bool,
    /// The thresholds to try, in percent [default: 80,90,100]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    sweep_threshold: Vec<i64>,
    /// The durations to try [default: 30s,1m,5m,15m]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = super::flags::duration)]
    sweep_for: Vec<Duration>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cell {
    threshold_percent: i64,
    for_seconds: i64,
    reaps: usize,
    holds: usize,
    /// The pods that would be reaped too if they were found stuck.
    undiagnosed: usize,
}

#[derive(Default)]
pub struct Sweep {
    columns: usize,
    /// Row by row.
    pub rehearsals: Vec<((i64, i64), Rehearsal)>,
}

impl Sweep {
    pub fn new(flags: &Flags, policies: &[Arc<Policy>]) -> Result<Sweep> {
        if !flags.sweep && flags.sweep_threshold.is_empty() && flags.sweep_for.is_empty() {
            return Ok(Sweep::default());
        }
        let or = |given: Vec<i64>, usual: &[i64]| if given.is_empty() { usual.to_vec() } else { given };
        let thresholds = or(flags.sweep_threshold.clone(), &[80, 90, 100]);
        let durations = or(
            flags.sweep_for.iter().map(|duration| duration.as_secs_f64().ceil() as i64).collect(),
            &[30, 60, 300, 900],
        );
        ensure!(thresholds.len() * durations.len() <= MAX_CELLS, "a sweep has at most {MAX_CELLS} combinations");
        let cell = |(threshold_percent, for_seconds): (i64, i64)| {
            let vary = |policy: &Arc<Policy>| {
                policy.with_spec(Spec {
                    threshold_percent: Percent(threshold_percent),
                    for_seconds: Seconds(for_seconds),
                    ..policy.spec.clone()
                })
            };
            let varied: Vec<Arc<Policy>> =
                policies.iter().map(vary).collect::<Result<_, _>>().map_err(|why| anyhow!("in the sweep, {why}"))?;
            Ok(((threshold_percent, for_seconds), Rehearsal::new(&varied)))
        };
        let grid = thresholds.iter().flat_map(|threshold| durations.iter().map(|duration| (*threshold, *duration)));
        Ok(Sweep { columns: durations.len(), rehearsals: grid.map(cell).collect::<Result<_>>()? })
    }

    /// A note, if it tries durations under `shortest`, which the history is too coarse for.
    pub fn coarseness(&self, shortest: Duration) -> Option<String> {
        let is_too_short = self.rehearsals.iter().any(|((_, seconds), _)| seconds.unsigned_abs() < shortest.as_secs());
        is_too_short
            .then(|| format!("the data is too coarse for the sweep's durations under {}", span(shortest.as_secs_f64())))
    }

    pub fn cells(&self) -> Vec<Cell> {
        let cell = |((threshold_percent, for_seconds), Rehearsal { findings, .. }): &((i64, i64), Rehearsal)| Cell {
            threshold_percent: *threshold_percent,
            for_seconds: *for_seconds,
            reaps: findings.reaps.len(),
            holds: findings.holds.len(),
            undiagnosed: findings.undiagnosed().len(),
        };
        self.rehearsals.iter().map(cell).collect()
    }

    pub fn table(&self) -> Option<Table> {
        let cells = self.cells();
        let mut rows = cells.chunks(self.columns.max(1)).peekable();
        let headings = rows.peek()?.iter().map(|cell| format!("FOR {}", span(cell.for_seconds as f64)));
        let mut table = Table::new(["THRESHOLD".to_owned()].into_iter().chain(headings));
        for row in rows {
            let counts = row.iter().map(|cell| match cell.undiagnosed {
                0 => cell.reaps.to_string(),
                undiagnosed => format!("{} (+{undiagnosed} undiagnosed)", cell.reaps),
            });
            table.row(Tone::Plain, [format!("{}%", row[0].threshold_percent)].into_iter().chain(counts));
        }
        Some(table)
    }
}
