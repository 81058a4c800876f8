//! An episode's CPU use over time, for its chart. No decision reads it.

use crate::detect::plot::Plot;
use crate::model::units::{Cpu, Nanos, seconds};

/// A point averages this share of the time since the last change of state, so a week takes about 400 points.
const POINT_SHARE: f64 = 1.0 / 30.0;

#[derive(Clone, Copy, Debug)]
pub struct TracePoint {
    /// The seconds since the episode began.
    pub at: f32,
    /// The cores in use then.
    pub used: f32,
    /// The same with the cores that a full node withheld, if the policy counts those.
    pub counted: f32,
}

#[derive(Debug, Default)]
pub struct Trace {
    pub points: Vec<TracePoint>,
    /// The seconds at which the point that is being filled begins, and at which it ends so far.
    from: f64,
    to: f64,
    /// The seconds of CPU in that point, as used and as counted.
    used: f64,
    counted: f64,
    /// When the episode began or ended.
    changed: f64,
}

impl Trace {
    /// Begins with what `plot` has of the time before. The episode is `age` seconds old.
    pub fn new(plot: &Plot, basis: Cpu, age: f64) -> Trace {
        let columns = plot.columns();
        let width = seconds(plot.span()) / columns.len() as f64;
        let point = |(back, percent): (usize, &Option<u16>)| {
            let used = (f64::from((*percent)?) / 100.0 * basis.cores()) as f32;
            Some(TracePoint { at: (age - (back as f64 + 0.5) * width) as f32, used, counted: used })
        };
        let mut points = Vec::from_iter(columns.iter().rev().enumerate().map_while(point));
        points.reverse();
        Trace { points, from: age, to: age, ..Trace::default() }
    }

    /// Takes a sample's length and CPU time, in nanoseconds.
    pub fn push(&mut self, length: Nanos, used: Nanos, counted: Nanos) {
        self.counted += seconds(counted);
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
            let [used, counted] = [self.used, self.counted].map(|time| (time / (self.to - self.from)) as f32);
            self.points.push(TracePoint { at: self.from.midpoint(self.to) as f32, used, counted });
            (self.from, self.used, self.counted) = (self.to, 0.0, 0.0);
        }
    }
}
