//! A pod's CPU use and throttling over the last hour, for `explain`. No decision reads it.

use serde::{Deserialize, Serialize};

use crate::model::reading::CounterDelta;
use crate::model::units::{MonoNanos, Nanos, SECOND};

const SHORTEST_SPAN: Nanos = 15 * SECOND;
const RECENT: Nanos = 60 * SECOND;
const KEPT_FOR: Nanos = 3600 * SECOND;
const MAX_SPANS: usize = 12;

/// The means over a span of time. `/v1/state` has this type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Load {
    /// How long ago the span began, and for how much of it the pod was measured.
    pub began_seconds_ago: u64,
    pub seconds: u64,
    pub usage_millicores: u64,
    /// The use of the container that was nearest to its CPU limit, in percent of that limit. Absent if none has a quota.
    pub limit_percent: Option<u64>,
    /// The share of its periods in which the most throttled container was throttled.
    pub throttled_percent: u64,
}

#[derive(Clone, Copy, Debug)]
struct LoadSpan {
    began: MonoNanos,
    measured: Nanos,
    used: Nanos,
    /// The sum of each sample's length times its share of the limit.
    limit_weighted_time: Option<Nanos>,
    periods: u64,
    throttled: u64,
}

impl LoadSpan {
    fn joined(self, later: &LoadSpan) -> LoadSpan {
        LoadSpan {
            began: self.began,
            measured: self.measured + later.measured,
            used: self.used.saturating_add(later.used),
            limit_weighted_time: self
                .limit_weighted_time
                .into_iter()
                .chain(later.limit_weighted_time)
                .reduce(Nanos::saturating_add),
            periods: self.periods.saturating_add(later.periods),
            throttled: self.throttled.saturating_add(later.throttled),
        }
    }

    fn is_recent(&self, now: MonoNanos) -> bool {
        now.since(self.began) <= RECENT
    }

    fn load(&self, now: MonoNanos) -> Load {
        Load {
            began_seconds_ago: now.since(self.began) / SECOND,
            seconds: self.measured / SECOND,
            usage_millicores: (self.used as f64 * 1000.0 / self.measured as f64).round() as u64,
            limit_percent: self
                .limit_weighted_time
                .map(|limit_weighted_time| (limit_weighted_time as f64 * 100.0 / self.measured as f64).round() as u64),
            throttled_percent: self.throttled.saturating_mul(100).checked_div(self.periods).unwrap_or(0).min(100),
        }
    }
}

/// Oldest first. Older spans are longer.
#[derive(Debug, Default)]
pub struct LoadHistory(Vec<LoadSpan>);

impl LoadHistory {
    /// Takes a sample that ended `now`. `deltas` are those of the pod's cgroups.
    pub fn push(
        &mut self,
        now: MonoNanos,
        length: Nanos,
        used: Nanos,
        share_of_limit: Option<f64>,
        deltas: &[Option<CounterDelta>],
    ) {
        let (throttled, periods) =
            deltas.iter().flatten().map(|it| (it.throttled, it.periods)).max().unwrap_or_default();
        let limit_weighted_time = share_of_limit.map(|share| (share * length as f64) as Nanos);
        let sample = LoadSpan {
            began: now.saturating_sub(length),
            measured: length,
            used,
            limit_weighted_time,
            periods,
            throttled,
        };
        if let Some(last) = self.0.last_mut().filter(|last| sample.began < last.began + SHORTEST_SPAN) {
            return *last = last.joined(&sample);
        }
        self.0.retain(|span| now.since(span.began) <= KEPT_FOR);
        if self.0.len() == MAX_SPANS {
            let length_for_its_age = |at: &usize| {
                (self.0[*at].measured + self.0[*at + 1].measured) * 1000 / now.since(self.0[*at].began).max(1)
            };
            let at = (0..MAX_SPANS - 1).min_by_key(length_for_its_age).unwrap_or(0);
            let later = self.0.remove(at + 1);
            self.0[at] = self.0[at].joined(&later);
        }
        self.0.reserve_exact(1);
        self.0.push(sample);
    }

    /// Of about the last minute.
    pub fn recent(&self, now: MonoNanos) -> Option<Load> {
        let spans = self.0.iter().filter(|span| span.is_recent(now)).copied();
        Some(spans.reduce(|all, later| all.joined(&later))?.load(now)).filter(|load| load.seconds > 0)
    }

    /// Of the oldest span, unless that is a part of the last minute.
    pub fn earliest(&self, now: MonoNanos) -> Option<Load> {
        self.0.first().filter(|span| !span.is_recent(now)).map(|span| span.load(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_the_last_minute_and_the_earliest_time_of_the_last_hour() {
        let mut history = LoadHistory::default();
        let mut after = |seconds: std::ops::RangeInclusive<u64>, millicores: u64, throttled: u64| {
            let delta = Some(CounterDelta { periods: 10, throttled, ..CounterDelta::default() });
            seconds.clone().for_each(|at| {
                history.push(
                    MonoNanos(at * SECOND),
                    SECOND,
                    millicores * 1_000_000,
                    Some(millicores as f64 / 200.0),
                    &[None, delta],
                )
            });
            assert!(history.0.len() <= MAX_SPANS);
            let now = MonoNanos(seconds.end() * SECOND);
            (history.recent(now).unwrap(), history.earliest(now))
        };
        assert_eq!(
            after(1..=30, 40, 0),
            (
                Load {
                    began_seconds_ago: 30,
                    seconds: 30,
                    usage_millicores: 40,
                    limit_percent: Some(20),
                    throttled_percent: 0
                },
                None
            )
        );
        after(31..=7000, 40, 0);
        let (recent, Some(earliest)) = after(7001..=7070, 200, 7) else { panic!("the past is lost") };
        assert_eq!((recent.usage_millicores, recent.throttled_percent, earliest.usage_millicores), (200, 70, 40));
        assert!(
            (30..=60).contains(&recent.seconds) && (1800..=3615).contains(&earliest.began_seconds_ago),
            "{earliest:?}"
        );
    }
}
