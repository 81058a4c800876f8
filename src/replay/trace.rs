//! An episode's CPU use over time, for its chart. No decision reads it.

use crate::detect::plot::Plot;
use crate::model::units::{Cpu, Nanos, seconds};

/// A point averages this share of the time since the last change of state, so a week takes about 400 points.
const POINT_SHARE: f64 = 1.0 / 30.0;

#[derive(Debug, Default)]
pub struct Trace {
    /// The seconds since the episode began, and the cores in use then.
    pub points: Vec<(f32, f32)>,
    /// The seconds at which the point that is being filled begins, and at which it ends so far.
    from: f64,
    to: f64,
    /// The seconds of CPU in that point.
    used: f64,
    /// When the episode began or ended.
    changed: f64,
}

impl Trace {
    /// Begins with what `plot` has of the time before. The episode is `age` seconds old.
    pub fn new(plot: &Plot, basis: Cpu, age: f64) -> Trace {
        let columns = plot.columns();
        let width = seconds(plot.span()) / columns.len() as f64;
        let point = |(back, percent): (usize, &Option<u16>)| {
            let cores = f64::from((*percent)?) / 100.0 * basis.cores();
            Some(((age - (back as f64 + 0.5) * width) as f32, cores as f32))
        };
        let mut points = Vec::from_iter(columns.iter().rev().enumerate().map_while(point));
        points.reverse();
        Trace { points, from: age, to: age, ..Trace::default() }
    }

    /// Takes a sample's length and CPU time, in nanoseconds.
    pub fn push(&mut self, length: Nanos, used: Nanos) {
        (self.to, self.used) = (self.to + seconds(length), self.used + seconds(used));
        if self.to - self.from >= (self.from - self.changed) * POINT_SHARE {
            self.finish_point();
        }
    }

    /// The next points are short again, so that a fall shows where it happened.
    pub fn mark_change(&mut self) {
        self.finish_point();
        self.changed = self.to;
    }

    /// The seconds since the last change.
    pub fn since_change(&self) -> f64 {
        self.to - self.changed
    }

    fn finish_point(&mut self) {
        if self.to > self.from {
            self.points.push((self.from.midpoint(self.to) as f32, (self.used / (self.to - self.from)) as f32));
            (self.from, self.used) = (self.to, 0.0);
        }
    }
}
