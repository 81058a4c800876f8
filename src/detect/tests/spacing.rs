//! A pod whose reads are spaced out, beside the same pod read in every sample.

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::fixtures::{Harness, container, seeded};
use crate::model::units::SECOND;

/// It is sampled as the agent does it.
struct Spaced {
    harness: Harness,
    reads: usize,
}

impl Spaced {
    fn new(limit: u64, spec: Value) -> Spaced {
        Spaced { harness: Harness::new(vec![container("app", limit, 100)], spec), reads: 0 }
    }

    /// Whether it violates.
    fn second(&mut self, millis: u64) -> bool {
        self.harness.advance(&[millis]);
        if self.harness.detector.entries[0].tracker.spacing.leave_unread() {
            return false;
        }
        self.reads += 1;
        let violates = self.harness.observe();
        self.harness.detector.entries[0].tracker.plan_next_read(SECOND);
        violates
    }

    /// In 100 s of this use, once it has settled.
    fn reads(&mut self, millis: u64) -> usize {
        assert!(!(0..40).any(|_| self.second(millis)));
        self.reads = 0;
        assert!(!(0..100).any(|_| self.second(millis)));
        self.reads
    }
}

fn against_its_request(window: u64, stretch: u64) -> Value {
    json!({"forSeconds": window, "checkIntervalSeconds": stretch, "requireLimits": false})
}

#[test]
fn a_pod_is_read_less_often_the_further_it_is_from_its_threshold_and_the_longer_its_window() {
    let reads = |window: u64, millis| Spaced::new(100, json!({"forSeconds": window})).reads(millis);
    assert_eq!([60, 99, 100, 200, 250, 86400].map(|window| reads(window, 0)), [100, 100, 50, 25, 20, 20]);
    assert_eq!([10, 14, 25, 35, 95].map(|millis| reads(300, millis)), [20, 33, 50, 100, 100]);
    assert_eq!(Spaced::new(100, json!({"forSeconds": 300, "thresholdPercent": 20})).reads(10), 100);
    assert_eq!(Spaced::new(0, json!({"forSeconds": 300, "thresholdCpu": "20m"})).reads(10), 100);
    assert_eq!(Spaced::new(100, json!({"podSelector": {"matchLabels": {"app": "other"}}})).reads(10), 20);
}

#[test]
fn a_pod_that_waits_for_a_cpu_is_read_in_every_sample() {
    let mut starved = Spaced::new(4000, json!({"forSeconds": 300, "onlyIfStuck": true}));
    assert_eq!(starved.reads(5), 20);
    starved.harness.reading(1).waited_nanos = Some(1);
    assert_eq!(starved.reads(5), 100);
}

#[test]
fn a_new_policy_has_the_pod_read_at_once_and_its_window_begins_after_that() {
    let mut pod = Spaced::new(100, json!({"forSeconds": 300}));
    pod.reads(5);
    while pod.harness.tracker().spacing.span() != 2 {
        pod.second(5);
    }
    pod.harness.set_policy(json!({"forSeconds": 3, "thresholdPercent": 1}));
    assert_eq!((1..20).find(|_| pod.second(5)), Some(4));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_runaway_is_reaped_at_most_two_percent_later(
        window in 50..400u64, stretch in 1..30u64, limit in prop_oneof![Just(0), Just(100u64)],
        calm in prop::collection::vec(0..20u64, 30..60), first in 0..100u64, height in 100..2000u64,
    ) {
        let load = || calm.iter().copied().chain([first]).chain([if limit > 0 { limit } else { height }; 500]);
        let [mut every, mut spaced] = [(); 2].map(|()| Spaced::new(limit, against_its_request(window, stretch)));
        let on_time = load().position(|millis| every.harness.second(&[millis])).unwrap();
        let later = load().position(|millis| spaced.second(millis)).unwrap();
        prop_assert!((on_time..=on_time + window as usize / 50).contains(&later), "{on_time}, {later}");
    }

    /// A window may then begin with the next pulse, which comes within a check interval.
    #[test]
    fn no_load_violates_earlier_and_pulses_are_at_most_a_stretch_later_still(
        window in 100..300u64, stretch in 2..30u64,
        phases in prop::collection::vec((1..320u64, 1..8u64, prop_oneof![0..30u64, 90..3000u64]), 1..6),
    ) {
        let [mut every, mut spaced] = [(); 2].map(|()| Spaced::new(0, against_its_request(window, stretch)));
        let pulses = |(seconds, period, height)| (0..seconds).map(move |at| if at % period == 0 { height } else { 0 });
        let mut due_since = None;
        for (second, millis) in (0..).zip(phases.into_iter().flat_map(pulses)) {
            let (on_time, later) = (every.harness.second(&[millis]), spaced.second(millis));
            prop_assert!(on_time || !later);
            let goes_on = !later && every.harness.tracker().policies[0].windows[0].streak.over() >= window * SECOND;
            due_since = due_since.or(on_time.then_some(second)).filter(|_| goes_on);
            prop_assert!(!on_time || due_since.is_none_or(|since| second - since <= window / 50 + stretch));
        }
    }
}
