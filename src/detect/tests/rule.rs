use proptest::prelude::*;
use serde_json::json;

use crate::api::evidence::Evidence;
use crate::detect::rule::{Streak, Threshold};
use crate::detect::series::{PodCounterSeries, Usage};
use crate::fixtures::{Harness, container, quota, seeded};
use crate::model::pod::Annotation;
use crate::model::policy::Timing;
use crate::model::reading::{CgroupReading, CounterDelta};
use crate::model::units::{MonoNanos, SECOND};

/// A 100m basis at 100%.
const THRESHOLD: Threshold =
    Threshold { unthrottled: 10_000_000, throttled: 9_600_000, credit: 20_000_000, counts_starvation: false };

/// The rule as the manual words it, over seconds of (milliseconds used, throttled).
fn as_documented(seconds: &[(u64, bool)], window: usize, stretch: usize) -> bool {
    let hot = |span: &[(u64, bool)], capped: bool| {
        let used: u64 = span.iter().map(|(used, _)| used).sum();
        let credit = if capped { used.min(20) } else { 20 };
        match span.iter().any(|(_, throttled)| *throttled) {
            true => used + credit >= 96 * span.len() as u64,
            false => used >= 100 * span.len() as u64,
        }
    };
    let Some(last) = seconds.len().checked_sub(window).map(|start| &seconds[start..]) else { return false };
    hot(last, true)
        && last.windows(stretch).all(|span| hot(span, false))
        && hot(&last[..1], false)
        && hot(&last[window - 1..], false)
}

/// Windows of (`forSeconds`, `checkIntervalSeconds`) over one series.
struct Windows {
    series: PodCounterSeries,
    streaks: Vec<(Timing, Streak)>,
    at: MonoNanos,
}

impl Windows {
    fn new(timings: &[(usize, usize)]) -> Windows {
        let timing = |(window, stretch)| Timing { window: window as u64 * SECOND, stretch: stretch as u64 * SECOND };
        let streaks = timings.iter().map(|seconds| (timing(*seconds), Streak::default())).collect();
        Windows { series: PodCounterSeries::default(), streaks, at: MonoNanos::ORIGIN }
    }

    /// Whether the first of them violates.
    fn second(&mut self, (used, throttled): (u64, bool)) -> bool {
        let delta = CounterDelta { used: used * 1_000_000, starved: 0, periods: 10, throttled: throttled.into() };
        for (timing, streak) in &mut self.streaks {
            let series = self.series.with_sample((&[1], false), self.at, Usage { length: SECOND, delta });
            streak.advance(series, &THRESHOLD, timing);
        }
        self.series.trim();
        self.at += SECOND;
        self.streaks[0].1.violating()
    }
}

fn verdicts(seconds: &[(u64, bool)], window: usize, stretch: usize) -> Vec<bool> {
    let mut windows = Windows::new(&[(window, stretch)]);
    seconds.iter().map(|second| windows.second(*second)).collect()
}

fn timing() -> impl Strategy<Value = (usize, usize)> {
    (1..25usize).prop_flat_map(|window| (Just(window), 1..=window))
}

proptest! {
    #![proptest_config(seeded(400))]

    /// Under a quota, a hot sample is a whole one, and the two readings agree on every verdict.
    #[test]
    fn the_window_agrees_with_a_brute_force_reading(
        seconds in prop::collection::vec(prop_oneof![12 => (92..=104u64, Just(true)), 1 => (0..76u64, any::<bool>())], 1..150),
        (window, stretch) in timing(),
    ) {
        let expected: Vec<bool> = (1..=seconds.len()).map(|end| as_documented(&seconds[..end], window, stretch)).collect();
        prop_assert_eq!(verdicts(&seconds, window, stretch), expected);
    }

    /// With any load it is never harsher, and is later only where an edge sample was part idle.
    #[test]
    fn the_window_is_never_harsher_and_at_most_two_samples_late(
        seconds in prop::collection::vec(prop_oneof![12 => (100..900u64, any::<bool>()), 1 => (0..100u64, any::<bool>())], 1..150),
        (window, stretch) in timing(),
    ) {
        let documented: Vec<bool> = (1..=seconds.len()).map(|end| as_documented(&seconds[..end], window, stretch)).collect();
        for (index, verdict) in verdicts(&seconds, window, stretch).into_iter().enumerate() {
            prop_assert!(documented[index] || !verdict, "harsher at {index}");
            prop_assert!(verdict || index < 2 || documented[index - 2..=index].contains(&false), "late at {index}");
        }
    }

    #[test]
    fn other_windows_over_the_same_series_change_no_verdict(
        seconds in prop::collection::vec(prop_oneof![12 => (90..400u64, any::<bool>()), 1 => (0..100u64, any::<bool>())], 1..150),
        timings in prop::collection::vec(timing(), 2..6),
    ) {
        let mut windows = Windows::new(&timings);
        let shared: Vec<bool> = seconds.iter().map(|second| windows.second(*second)).collect();
        prop_assert_eq!(shared, verdicts(&seconds, timings[0].0, timings[0].1));
    }

    #[test]
    fn no_spike_shorter_than_for_seconds_is_reaped(
        window in 3..90u64, check in 1..120u64, height in 100..64_000u64, start in 0..5000u64, short_by in 20..3000u64,
    ) {
        let mut harness = Harness::new(vec![container("app", 0, 100)], json!({"forSeconds": window, "checkIntervalSeconds": check}));
        let end = start + window * 1000 - short_by;
        for second in 0..2 * window + 10 {
            let overlap = end.min(second * 1000 + 1000).saturating_sub(start.max(second * 1000));
            prop_assert!(!harness.second(&[height * overlap / 1000]), "reaped in second {second}");
        }
    }

    #[test]
    fn a_runaway_is_caught_within_two_samples(window in 1..200u32, check in 0..300u32, part in 0..=100u64) {
        let mut harness = Harness::new(vec![container("app", 100, 0)], json!({"forSeconds": window, "checkIntervalSeconds": check}));
        harness.second(&[0]);
        let after = if harness.second(&[part]) { 0 } else { harness.lasts(&[100]).unwrap() };
        prop_assert!((window - 1..=window + 1).contains(&after), "caught after {after}");
    }

    #[test]
    fn unknown_is_never_hot(before in 2..60u32, fault in 0..8) {
        let mut harness = Harness::new(vec![container("app", 100, 0)], json!({"forSeconds": 30}));
        (0..before).for_each(|_| _ = harness.second(&[100]));
        match fault {
            0 => harness.reading(1).used_nanos = 1,
            1 => harness.reading(1).epoch += 1,
            2 => harness.reading(1).quota = Some(quota(90)),
            3 => {
                harness.sample.at += 3 * SECOND;
                harness.reading(1).used_nanos += 300_000_000;
            }
            4 => harness.edit_pod(|pod| pod.containers[0].id = Some("restarted".into())),
            5 => harness.set_policy(json!({"forSeconds": 30, "thresholdPercent": 99})),
            _ => {
                let sound = std::mem::replace(&mut harness.sample.readings[1], if fault == 6 { CgroupReading::Unreadable } else { CgroupReading::Absent });
                prop_assert!(!harness.second(&[100]));
                harness.sample.readings[1] = sound;
            }
        }
        let after = harness.lasts(&[100]).unwrap();
        prop_assert!(after >= 30, "violated {after}s after the fault");
    }
}

#[test]
fn an_edit_that_does_not_change_the_measuring_keeps_the_window() {
    let mut harness = Harness::new(vec![container("app", 100, 0)], json!({"forSeconds": 30, "dryRun": true}));
    (0..20).for_each(|_| _ = harness.second(&[100]));
    harness.set_policy(json!({"forSeconds": 30, "action": "Delete"}));
    harness.edit_pod(|pod| pod.ready = false);
    assert_eq!(harness.lasts(&[100]), Some(10));
}

#[test]
fn zero_means_one_check_and_ten_seconds() {
    let lasts = |spec| Harness::new(vec![container("app", 100, 0)], spec).lasts(&[100]);
    assert_eq!(lasts(json!({"forSeconds": 0, "checkIntervalSeconds": 4})), Some(4));
    assert_eq!(lasts(json!({"forSeconds": 0, "checkIntervalSeconds": 0})), Some(10));
    assert_eq!(lasts(json!({})), Some(60));
}

#[test]
fn the_startup_grace_does_not_count_and_begins_again_at_a_restart() {
    let mut harness =
        Harness::new(vec![container("app", 100, 0)], json!({"forSeconds": 10, "startupGraceSeconds": 20}));
    assert_eq!(harness.lasts(&[100]), Some(30));
    harness.edit_pod(|pod| pod.containers[0].id = Some("restarted".into()));
    assert_eq!(harness.lasts(&[100]), Some(30));
}

#[test]
fn a_pod_can_lengthen_its_window_under_every_policy_and_never_shorten_it() {
    for (allowed, wanted, expected) in [(true, 50, 50), (true, 5, 20), (false, 50, 50), (false, 5, 20)] {
        let mut harness =
            Harness::new(vec![container("app", 100, 0)], json!({"forSeconds": 20, "allowPodOverrides": allowed}));
        harness.edit_pod(|pod| pod.for_seconds = Annotation::Set(wanted));
        assert_eq!(harness.lasts(&[100]), Some(expected));
    }
}

#[test]
fn throttling_alone_is_no_violation() {
    assert!(!verdicts(&[(0, true); 20], 1, 1).contains(&true));
    assert!(!verdicts(&[(90, true); 60], 30, 10).contains(&true));
}

#[test]
fn a_day_long_window_is_small_punctual_and_restarted_by_one_dip() {
    let mut windows = Windows::new(&[(86_400, 10)]);
    let first = (1..200_000).find(|second| windows.second((if *second == 50_000 { 0 } else { 100 }, true)));
    assert!((136_400..=136_410).contains(&first.unwrap()), "{first:?}");
    for _ in 0..90_000 {
        assert!(windows.second((100, true)) && windows.series.points() <= 3072);
        let length = windows.streaks[0].1.usage().unwrap().length / SECOND;
        assert!((86_400..=86_400 + 86_400 / 256).contains(&length), "{length}");
    }
    (0..10).for_each(|_| assert!(!windows.second((0, false))));
    assert_eq!(windows.series.points(), 0, "a calm pod keeps nothing");
}

#[test]
fn a_short_window_stays_exact_while_a_long_one_has_the_series_thinned_out() {
    let mut random = fastrand::Rng::with_seed(7);
    let seconds: Vec<_> =
        (0..12_000).map(|_| (if random.u32(..300) == 0 { random.u64(..60) } else { 101 }, true)).collect();
    let (mut windows, mut violations) = (Windows::new(&[(320, 10), (86_400, 5000)]), 0);
    for end in 1..=seconds.len() {
        let expected = as_documented(&seconds[..end], 320, 10);
        assert_eq!(windows.second(seconds[end - 1]), expected, "at {end}");
        violations += usize::from(expected);
    }
    assert!((1000..11_000).contains(&violations) && windows.streaks[1].1.over() == 12_000 * SECOND, "{violations}");
}

#[test]
fn a_streak_that_begins_among_thinned_samples_is_never_counted_too_long() {
    for calm in [700, 3000, 5555] {
        let mut windows = Windows::new(&[(10_000, 10_000)]);
        windows.second((100, false));
        (0..calm).for_each(|_| _ = windows.second((0, false)));
        let after = (1..20_000).find(|_| windows.second((101, false))).unwrap();
        assert!((10_000..=10_080).contains(&after), "{after} after {calm}");
    }
}

#[test]
fn many_hot_containers_share_a_pods_points_and_are_still_caught_on_time() {
    let containers = (0..128).map(|index| container(&format!("c{index}"), 100, 0)).collect();
    let mut harness = Harness::new(containers, json!({"scope": "Container", "forSeconds": 250, "thresholdCpu": "50m"}));
    assert_eq!(harness.lasts(&[100; 128]), Some(250));
    assert!((128..=3072).contains(&harness.tracker().series.points()));
    assert!(!harness.second(&[0; 128]));
}

#[test]
fn periods_that_arrive_late_do_not_dilute_the_throttling_in_the_evidence() {
    let mut harness = Harness::new(vec![container("app", 100, 0)], json!({"forSeconds": 5}));
    harness.reading(1).periods += 500;
    assert_eq!(harness.lasts(&[100]), Some(5));
    assert_eq!(harness.tracker().candidates().next().unwrap().evidence.throttled_percent, 100);
}

/// The evidence of a violation, if a container that is throttled now and then gets there with this use.
fn evidence_when_throttled(limit: u64, spec: serde_json::Value, millis: u64) -> Option<Evidence> {
    let mut harness = Harness::new(vec![container("app", limit, 0)], spec);
    let violates = (0..20).any(|_| {
        harness.reading(1).throttled_periods += 1;
        harness.second(&[millis])
    });
    harness.tracker().candidates().next().filter(|_| violates).map(|candidate| candidate.evidence)
}

#[test]
fn the_evidence_names_an_allowance_that_decided_the_verdict() {
    let evidence = |spec, millis| evidence_when_throttled(100, spec, millis).unwrap().to_string();
    let by_percent = json!({"thresholdPercent": 80, "forSeconds": 1});
    assert!(evidence(by_percent.clone(), 85).starts_with("used 85m, 85% of its 100m quota, for 1s (threshold 80%)"));
    assert!(evidence(by_percent, 68).starts_with(
        "used 68m, which counts as 88% of its 100m quota with the allowance for throttling, for 1s (threshold 80%)"
    ));
    assert!(
        evidence(json!({"thresholdCpu": "50m", "forSeconds": 1}), 40).starts_with("used 40m, which counts as 60m with")
    );
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn the_evidence_of_a_violation_meets_its_threshold(
        limit in prop::sample::select(vec![10u64, 50, 100, 1000]),
        (threshold, short_by, seconds) in (40..=100u64, 0..15u64, 1..10),
    ) {
        let spec = json!({"thresholdPercent": threshold, "forSeconds": seconds});
        if let Some(evidence) = evidence_when_throttled(limit, spec, limit * (threshold - short_by) / 100) {
            prop_assert!(evidence.usage_percent >= evidence.threshold_percent, "{evidence}");
        }
    }
}

#[test]
fn under_only_if_stuck_a_container_that_waits_much_counts_as_wanting_one_core() {
    let lasts = |limit, only_if_stuck: bool, waits_millis: &[u64]| {
        let spec = json!({"forSeconds": 30, "onlyIfStuck": only_if_stuck});
        let mut harness = Harness::new(vec![container("app", limit, 0)], spec);
        harness.reading(1).waited_nanos = Some(0);
        harness.observe();
        waits_millis.iter().cycle().take(100).position(|millis| {
            *harness.reading(1).waited_nanos.as_mut().unwrap() += millis * 1_000_000;
            harness.second(&[200])
        })
    };
    let as_the_kernel_gives_it = [330, 520, 290, 490, 200];
    assert_eq!(lasts(1000, true, &as_the_kernel_gives_it), Some(29));
    assert_eq!(lasts(1000, false, &as_the_kernel_gives_it), None);
    assert_eq!(lasts(2000, true, &as_the_kernel_gives_it), None);
    assert_eq!(lasts(1000, true, &[100]), None);
}
