//! The figures that the rule compares: the latest stretch of heat, and the calm before it.

use super::history::{History, Point, written};
use super::threads::{ThreadShare, ThreadUse};
use crate::model::units::{SECOND, seconds};

/// The signs of a stuck pod must have lasted this share of `forSeconds`. The rest allows for the
/// time until they show, and between observations.
const SHARE_OF_WINDOW: f64 = 0.7;
/// However short `forSeconds` is, they must have lasted this long.
pub(super) const SHORTEST: u64 = 5 * SECOND + SECOND / 2;
/// CPU use under this share of the present use is from before the rise.
pub(super) const SHARE_OF_PRESENT_USE: f64 = 0.6;
/// Less calm than this many samples is no past. A sample counts as at most a second.
const CALM_SAMPLES_NEEDED: u64 = 20;
/// Older calm is not looked at.
const CALM_USED: u64 = 40 * SECOND;

/// For each second.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rates {
    pub cores: f64,
    pub sent: f64,
    pub received: f64,
    pub written_segments: Option<f64>,
}

impl Rates {
    fn between(from: &Point, to: &Point) -> Rates {
        let rate = |then: u64, now: u64| now.saturating_sub(then) as f64 / seconds(length(from, to).max(1));
        Rates {
            cores: rate(from.used_nanos, to.used_nanos) / 1e9,
            sent: rate(from.traffic.sent_bytes, to.traffic.sent_bytes),
            received: rate(from.traffic.received_bytes, to.traffic.received_bytes),
            written_segments: written(&from.traffic).zip(written(&to.traffic)).map(|(then, now)| rate(then, now)),
        }
    }
}

fn length(from: &Point, to: &Point) -> u64 {
    to.at.saturating_sub(from.at)
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Calm {
    pub rates: Rates,
    pub fewest_sockets: u32,
    pub most_sockets: u32,
}

impl Calm {
    /// The latest calm among `points`. It takes medians, so that a download at the start is not taken for traffic.
    fn find(points: &[Point], hot_cores: f64, sample_length: u64) -> Option<Calm> {
        let is_calm = |pair: &&[Point]| match (pair[0].hot, pair[1].hot) {
            (false, false) => true,
            // The heat began somewhere in between.
            (false, true) => false,
            (true, _) => Rates::between(&pair[0], &pair[1]).cores <= hot_cores / 2.0,
        };
        let (mut steps, mut sockets, mut total) = (Vec::new(), Vec::new(), 0);
        for pair in points.windows(2).rev().filter(is_calm) {
            if total < CALM_USED {
                let counted = length(&pair[0], &pair[1]).min(CALM_USED - total);
                total += counted;
                steps.push((counted, Rates::between(&pair[0], &pair[1])));
                sockets.push(pair[1].traffic.tcp.map_or(0, |tcp| tcp.sockets));
            }
        }
        let median = |rate: fn(&Rates) -> Option<f64>| {
            let mut values: Vec<_> =
                steps.iter().map(|(length, rates)| Some((rate(rates)?, *length))).collect::<Option<_>>()?;
            values.sort_by(|a, b| b.0.total_cmp(&a.0));
            let mut covered = 0u64;
            values.into_iter().find_map(|(value, length)| {
                covered = covered.saturating_add(length);
                (covered >= total / 2).then_some(value)
            })
        };
        let rates = Rates {
            cores: median(|rates| Some(rates.cores))?,
            sent: median(|rates| Some(rates.sent))?,
            received: median(|rates| Some(rates.received))?,
            written_segments: median(|rates| rates.written_segments),
        };
        let (fewest_sockets, most_sockets) = (*sockets.iter().min()?, *sockets.iter().max()?);
        (total >= CALM_SAMPLES_NEEDED * sample_length.min(SECOND)).then_some(Calm {
            rates,
            fewest_sockets,
            most_sockets,
        })
    }
}

/// Times are in nanoseconds.
#[derive(Debug)]
pub(super) struct Stretch<'a> {
    pub history: &'a History,
    /// The observations that it is made of. There is at least one.
    pub points: &'a [Point],
    pub end: u64,
    pub length: u64,
    /// How long the signs of a stuck pod must have lasted.
    pub needed: u64,
    pub rates: Rates,
    /// Hottest first.
    pub threads: Vec<ThreadShare>,
    pub calm: Option<Calm>,
    /// The first observation after use rose to its present level.
    pub onset: u64,
    /// Where the heat begins among the history's points.
    first_hot: usize,
}

impl Stretch<'_> {
    /// The error says why there is none. An observation from before `oldest` is out of date.
    pub fn latest(history: &History, window: u64, sample_length: u64, oldest: u64) -> Result<Stretch<'_>, String> {
        if let Some(cause) = &history.failure {
            return Err(cause.clone());
        }
        let all = &history.points;
        let last = all.last().ok_or("there are no readings of its threads or its traffic")?;
        let first_hot = all.iter().position(|point| Some(point.at) == history.hot_since && last.at >= oldest);
        let first_hot = first_hot.ok_or("its threads and its traffic have not been read since it turned hot")?;
        let heat = &all[first_hot..];
        let needed = needed_for(window);
        let start = heat.iter().rposition(|point| length(point, last) >= needed).unwrap_or(0);
        let points = &heat[start..];
        let rates = Rates::between(&points[0], last);
        let is_lower = |pair: &[Point]| Rates::between(&pair[0], &pair[1]).cores < rates.cores * SHARE_OF_PRESENT_USE;
        let onset = first_hot + heat[..=start].windows(2).rposition(is_lower).map_or(0, |lower| lower + 1);
        Ok(Stretch {
            history,
            points,
            end: last.at,
            length: length(&points[0], last),
            needed,
            rates,
            threads: shares(points),
            calm: Calm::find(&all[..=onset], rates.cores, sample_length),
            onset: all[onset].at,
            first_hot,
        })
    }

    /// Whether something that was first seen at `since` has lasted for this part of the time needed.
    pub fn has_lasted(&self, since: u64, part: f64) -> bool {
        self.end.saturating_sub(since) as f64 >= self.needed as f64 * part
    }

    /// Whether its use has been back near that of the calm at any time since `time`.
    pub fn has_cooled_since(&self, time: u64, calm: &Calm) -> bool {
        let calm_cores = (calm.rates.cores * 1.5).min(self.rates.cores / 2.0);
        let mut steps = self.history.points.windows(2).filter(|pair| pair[0].at >= time);
        steps.any(|pair| Rates::between(&pair[0], &pair[1]).cores <= calm_cores)
    }

    /// The observations of this heat from before `time`.
    fn earlier(&self, time: u64) -> &[Point] {
        let heat = &self.history.points[self.first_hot..];
        &heat[..heat.partition_point(|point| point.at < time)]
    }

    /// The rates and the lasting sockets just before `time`, if the pod was already hot then.
    pub fn just_before(&self, time: u64) -> Option<(Rates, u32)> {
        let (from, to) = match self.earlier(time) {
            [.., from, _, to] => (from, to),
            [from, to] if length(from, to) >= SHORTEST => (from, to),
            _ => return None,
        };
        Some((Rates::between(from, to), to.lasting_sockets?))
    }

    /// The rates and the hottest threads between the observation at `time` and the next.
    pub fn just_after(&self, time: u64) -> Option<(Rates, Vec<ThreadShare>)> {
        let pair = self.history.points.windows(2).find(|pair| pair[1].at > time)?;
        Some((Rates::between(&pair[0], &pair[1]), shares(pair)))
    }

    /// Whether it is known what the threads did just before `time`. The first gap of a heat may hide that.
    pub fn knows_threads_before(&self, time: u64) -> bool {
        match self.earlier(time) {
            [only] => time.saturating_sub(only.at) <= SHORTEST,
            _ => true,
        }
    }

    /// A thread's share of the CPU time before `time`: earlier in this heat if that was observed, or else before it.
    pub fn share_before(&self, thread: &ThreadShare, time: u64, calm: &Calm) -> f64 {
        let (before, heat) = self.history.points.split_at(self.first_hot);
        let earlier = self.earlier(time);
        if earlier.len() > 1 {
            return shares(earlier).iter().find(|then| then.key == thread.key).map_or(0.0, |then| then.share);
        }
        let early_millis = before.last().zip(heat.first()).map_or(0.0, |(from, to)| {
            let extra_cores = Rates::between(from, to).cores - calm.rates.cores;
            // The first observation comes within seconds. More than that is calm work that grew.
            (extra_cores * seconds(length(from, to))).clamp(0.0, self.rates.cores * 3.0) * 1000.0
        });
        self.history.threads.past_share(thread.key, early_millis)
    }
}

/// How long the signs of a stuck pod must have lasted.
pub(super) fn needed_for(window: u64) -> u64 {
    ((window as f64 * SHARE_OF_WINDOW) as u64).max(SHORTEST)
}

fn shares(points: &[Point]) -> Vec<ThreadShare> {
    let [first, .., last] = points else { return Vec::new() };
    let uses = ThreadUse::hottest(points[1..].iter().flat_map(|point| &point.threads));
    ThreadShare::list(uses, last.used_nanos.saturating_sub(first.used_nanos) as f64 / 1e6)
}
