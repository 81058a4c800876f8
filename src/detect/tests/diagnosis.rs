//! How long a sign must hold, what is remembered of a pod, and when it is observed.

use serde_json::json;

use super::scripted_pod::{PORT, Row, ScriptedPod};
use crate::api::diagnosis::{Diagnosis, HotThread, Verdict};
use crate::api::evidence::Evidence;
use crate::detect::diagnosis::{Heat, History, ObservationSchedule, PolicyView, diagnose};
use crate::fixtures::{Harness, candidate, container, policy, replica};
use crate::model::candidate::Candidate;
use crate::model::candidate::HotPeriodEnding;
use crate::model::decision::{Decision, Outcome};
use crate::model::observation::ConnectionState::{Open, Outbound};
use crate::model::observation::Observation;
use crate::model::pod::{Exit, Pod};
use crate::model::units::{MonoNanos, SECOND};

const IGNORED: &[Row] = &[(1, Open, 100), (2, Open, 100)];
const STUCK: &str = "stuck stopped_answering";
const NOT_YET: &str = "unknown stopped_answering";

#[test]
fn a_sign_must_hold_for_all_of_for_seconds_however_long_the_heat() {
    let mut server = ScriptedPod::server();
    assert_eq!(server.hot(3000, 200.0, IGNORED).verdict(300), "working traffic_rose");
    assert_eq!(server.hot(295, 0.0, IGNORED).verdict(300), NOT_YET);
    assert!(server.diagnosis(300).reason.ends_with("for 4m55s with 2 requests waiting; that counts as stuck after 5m"));
    assert_eq!(server.hot(5, 0.0, IGNORED).verdict(300), STUCK);
    assert_eq!(server.hot(5, 0.2, IGNORED).hot(295, 0.0, IGNORED).verdict(300), NOT_YET);
    assert_eq!(ScriptedPod::server().hot(10, 0.0, IGNORED).verdict(1), NOT_YET);
}

#[test]
fn a_gap_in_the_observations_does_not_count() {
    let gaps: [fn(&mut ScriptedPod); 3] = [
        |it| it.history.push(&it.pod, &Observation { failure: Some("it ended".into()), ..Observation::default() }),
        |it| _ = it.calm(15, 0.0, IGNORED),
        |it| _ = it.observe(100, true, 0.0, IGNORED),
    ];
    for gap in gaps {
        let mut server = ScriptedPod::server();
        gap(server.hot(250, 0.0, IGNORED));
        assert_eq!(server.hot(250, 0.0, IGNORED).verdict(300), NOT_YET);
        assert_eq!(server.hot(55, 0.0, IGNORED).verdict(300), STUCK);
    }
}

#[test]
fn a_heat_that_follows_a_hot_start_has_the_time_between_as_its_past() {
    let mut server = ScriptedPod { has_idle_thread: true, ..ScriptedPod::new(&[PORT]) };
    server.hot(15, 0.0, &[]).observe(5, true, 20.0, &[(1, Open, 0)]);
    let first = Observation { begins_heat: true, ..server.advance(30, true, 20.0, &[(1, Open, 0), (2, Open, 0)]) };
    server.history.push(&server.pod, &first);
    assert_eq!(server.hot(35, 20.0, &[(1, Open, 0)]).diagnosis(30).calm_sent_bytes_per_second, Some(20 * 2066));
}

#[test]
fn a_new_hot_period_inherits_nothing_while_its_first_observation_is_late_or_has_failed() {
    let mut server = ScriptedPod::server();
    assert_eq!(server.hot(35, 0.0, IGNORED).verdict(30), STUCK);
    let question = server.question(30);
    let later = PolicyView { hot_since: question.now + 15 * SECOND, now: question.now + 45 * SECOND, ..question };
    assert_eq!(diagnose(&server.history, &later).verdict, Verdict::Unknown);

    let (mut schedule, first) =
        (ObservationSchedule::default(), Observation { hot: true, begins_heat: true, ..Default::default() });
    assert!(
        schedule.due_while_hot(MonoNanos::ORIGIN, 60 * SECOND, &[])
            && schedule.due_while_hot(MonoNanos(5 * SECOND), 60 * SECOND, &[])
    );
    schedule.observed(&Observation { failure: Some("it ended".into()), ..first.clone() });
    assert!(schedule.begins_heat());
    schedule.observed(&first);
    assert!(!schedule.begins_heat());
}

#[test]
fn old_observations_and_other_containers_threads_give_no_verdict() {
    let mut server = ScriptedPod::server();
    server.hot(35, 0.0, IGNORED);
    let question = server.question(30);
    let doubtful =
        [PolicyView { now: question.now + 100 * SECOND, ..question }, PolicyView { containers: &[1], ..question }];
    assert_eq!(doubtful.map(|question| diagnose(&server.history, &question).verdict), [Verdict::Unknown; 2]);
}

#[test]
fn the_observations_that_begin_a_recording_bring_back_the_past() {
    let mut server = ScriptedPod::server();
    let (live, mut replayed) = (server.hot(600, 0.0, IGNORED).diagnosis(30), History::default());
    server.history.observations().for_each(|observation| replayed.push(&server.pod, observation));
    server.history = replayed;
    let again = server.hot(35, 0.0, IGNORED).diagnosis(30);
    assert_eq!((again.verdict, again.calm_sent_bytes_per_second), (Verdict::Stuck, live.calm_sent_bytes_per_second));
}

/// The seconds, up to `end`, at which a hot pod is observed, if a sign begins at `sign_since`.
fn observed_while_hot(for_seconds: u64, sign_since: Option<u64>, end: u64) -> Vec<u64> {
    let (mut schedule, deadline) =
        (ObservationSchedule::default(), sign_since.map(|since| MonoNanos((since + for_seconds) * SECOND)));
    (0..end)
        .filter(|at| schedule.due_while_hot(MonoNanos(at * SECOND), for_seconds * SECOND, deadline.as_slice()))
        .collect()
}

#[test]
fn a_hot_pod_is_observed_at_once_then_less_often_and_as_a_sign_has_held_long_enough() {
    assert_eq!(observed_while_hot(600, None, 70), [0, 5, 14, 32, 50, 68]);
    assert_eq!(observed_while_hot(60, None, 70), [0, 5, 14, 32, 50, 68]);
    assert_eq!(observed_while_hot(60, Some(5), 70), [0, 5, 14, 32, 50, 65]);
    assert_eq!(observed_while_hot(40, None, 60), [0, 5, 14, 24, 34, 44, 54]);
    assert_eq!(observed_while_hot(20, None, 70), [0, 5, 10, 15, 20, 25, 30, 35, 40, 58]);
    assert_eq!(observed_while_hot(1, None, 30), [0, 2, 11, 29]);
}

#[test]
fn a_short_pause_does_not_end_a_heat() {
    let mut schedule = ObservationSchedule::default();
    schedule.due_while_hot(MonoNanos::ORIGIN, 60 * SECOND, &[]);
    assert_eq!([5, 20].map(|at| schedule.due_while_calm(Heat::Calm, MonoNanos(at * SECOND), 0, true)), [false, true]);
}

#[test]
fn a_calm_pod_is_observed_seldom_until_its_use_changes() {
    // It is idle for 20 rounds, serves for 40, and then serves three times as much.
    let (mut schedule, mut seen) = (ObservationSchedule::default(), Observation::default());
    let mut is_observed = |round: &u64| {
        let load = match round {
            ..20 => 0,
            20..60 => 1,
            _ => 3,
        };
        (seen.at, seen.used_nanos) = (MonoNanos(round * 15 * SECOND), seen.used_nanos + load * 32_000_000);
        seen.traffic.sent_bytes += load * 100_000;
        let is_due = schedule.due_while_calm(Heat::Calm, seen.at, seen.used_nanos, true);
        if is_due {
            schedule.observed(&seen);
        }
        is_due
    };
    assert_eq!(Vec::from_iter((0..70).filter(&mut is_observed)), [0, 1, 2, 3, 11, 19, 20, 21, 22, 23, 39, 55, 60]);
}

/// A pod that has just been called stuck, after 35 s at its limit.
fn stuck_pod() -> Harness {
    let mut harness = Harness::new(vec![container("app", 100, 0)], json!({"forSeconds": 30, "onlyIfStuck": true}));
    (0..60).for_each(|_| _ = harness.second(&[10]));
    harness.detector.entries[0].tracker.history = ScriptedPod::server().hot(35, 0.0, IGNORED).history.clone();
    (0..35).for_each(|_| _ = harness.second(&[100]));
    assert!(harness.tracker().candidates().any(|candidate| candidate.is_stuck()));
    harness
}

/// For how long it had been stuck, in each of the next 60 samples in which it is shown as recovered.
fn recoveries(mut harness: Harness, millis: u64) -> Vec<i64> {
    let mut recovered = |_| {
        harness.second(&[millis]);
        Some(harness.tracker().candidates().find(|it| it.ending == Some(HotPeriodEnding::Recovered))?.stuck_for()?.0)
    };
    (0..60).filter_map(&mut recovered).collect()
}

#[test]
fn a_stuck_pod_has_recovered_only_if_it_calms_down_by_itself() {
    assert_eq!(recoveries(stuck_pod(), 10), [35; 5]);
    assert_eq!(recoveries(stuck_pod(), 70), [0; 0], "it only gets less of the CPU");
    let edits: [fn(&mut Pod); 2] = [|pod| pod.terminating = true, |pod| pod.containers[0].id = Some("new".into())];
    for edit in edits {
        let mut harness = stuck_pod();
        harness.edit_pod(edit);
        assert_eq!(recoveries(harness, 10), [0; 0]);
    }
}

#[test]
fn a_container_that_is_killed_while_hot_leaves_its_evidence_and_one_that_is_deleted_or_done_does_not() {
    let shown = |hot_seconds: usize, calm_seconds: usize, edit: fn(&mut Pod)| {
        let mut harness = Harness::new(vec![container("app", 100, 0)], json!({"forSeconds": 600, "dryRun": true}));
        (0..=hot_seconds).for_each(|_| _ = harness.second(&[100]));
        (0..calm_seconds).for_each(|_| _ = harness.second(&[0]));
        harness.edit_pod(|pod| {
            pod.containers[0].id = Some("new".into());
            pod.containers[0].last_exit = Some(Exit { code: 137, is_out_of_memory: false });
            edit(pod);
        });
        let hot_for = |_| {
            harness.second(&[100]);
            Some(harness.tracker().candidates().find(|it| it.ending.is_some() && !it.violating)?.hot_for().0)
        };
        Vec::from_iter((0..30).filter_map(hot_for))
    };
    assert_eq!([shown(20, 0, |_| {}), shown(20, 3, |pod| pod.runs_to_completion = true)].map(|it| it.len()), [5, 5]);
    assert!(shown(20, 0, |_| {}).iter().all(|seconds| (19..=21).contains(seconds)));
    let succeeds =
        |pod: &mut Pod| (pod.runs_to_completion, pod.containers[0].last_exit) = (true, Some(Exit::default()));
    let others =
        [shown(2, 0, |_| {}), shown(20, 8, |_| {}), shown(20, 0, |pod| pod.terminating = true), shown(20, 0, succeeds)];
    assert_eq!(others, [[0; 0]; 4]);
}

#[test]
fn time_spent_waiting_on_a_full_node_is_heat_only_under_only_if_stuck() {
    let evidence = |only_if_stuck: bool, is_throttled: bool| {
        let spec = json!({"forSeconds": 30, "onlyIfStuck": only_if_stuck});
        let mut harness = Harness::new(vec![container("app", 100, 0)], spec);
        for second in 0..35 {
            let waited = second * SECOND * 98 / 100;
            harness.reading(1).waited_nanos = Some(waited);
            harness.reading(1).throttled_nanos = if is_throttled { waited } else { 0 };
            harness.second(&[18]);
        }
        harness.tracker().candidates().find(|candidate| candidate.violating).map(|it| it.evidence.to_string())
    };
    let expected =
        "used 18m, which counts as 100% of its 100m quota with up to 82m more that it waited for on a full node,";
    assert!(evidence(true, false).unwrap().starts_with(expected), "{:?}", evidence(true, false));
    assert_eq!([evidence(false, false), evidence(true, true)], [None, None]);
}

#[test]
fn the_verdict_and_the_hottest_thread_fit_an_event_whatever_the_names() {
    let mut server = ScriptedPod::server();
    let thread = HotThread { name: "\\u{1b}".repeat(15), id: Some(4_194_304), ..HotThread::default() };
    let found = server.hot(35, 0.0, IGNORED).diagnosis(30);
    let diagnosis = Diagnosis { threads: vec![thread; 5], image: Some("i".repeat(1000)), ..found };
    let evidence = Evidence { diagnosis: Some(diagnosis), ..Evidence::default() };
    let pod = Pod { name: "p".repeat(253), ..replica("web", 1) };
    let candidate = Candidate { evidence, ..candidate(pod, &policy(json!({}))) };
    let decision = Decision { candidate, workload: None, dry_run: true, outcome: Outcome::WouldReap };
    let (_, message) = decision.event().unwrap();
    assert!(
        ["Diagnosis: stuck", "(id 4194304)", "image iii", "while hot"]
            .iter()
            .all(|part| message[..1024].contains(part))
    );
}

#[test]
fn a_silent_consumer_that_waits_for_a_cpu_is_a_suspect_only_if_its_thread_wants_a_core() {
    // For each second: how long its thread sleeps, and how often it goes to sleep. It uses 100 ms.
    let is_suspect = |sleeps_millis: u64, waits: u64| {
        let mut consumer = ScriptedPod::consumer();
        let spec = json!({"onlyIfStuck": true, "forSeconds": 20});
        let mut harness = Harness::new(vec![container("app", 1000, 0)], spec);
        harness.sample.at = consumer.latest.at;
        (1..=120).any(|second| {
            harness.reading(1).waited_nanos = Some(second * SECOND * 35 / 100);
            if second % 5 == 0 {
                consumer.thread.asleep_millis = consumer.thread.asleep_millis.map(|it| it + 5 * sleeps_millis);
                consumer.thread.waits = consumer.thread.waits.map(|it| it + 5 * waits);
                consumer.observe(5, true, 0.0, &[(1, Outbound, 0)]);
                harness.detector.entries[0].tracker.history = consumer.history.clone();
            }
            harness.second(&[100]) && harness.tracker().candidates().any(|candidate| candidate.is_suspect())
        })
    };
    assert!(is_suspect(0, 0) && is_suspect(50, 20));
    assert_eq!([is_suspect(550, 100), is_suspect(300, 10), is_suspect(100, 100)], [false; 3]);
}
