//! What the diagnosis makes of the inspector's findings.

use super::scripted_pod::{PORT, Row, ScriptedPod};
use crate::api::diagnosis::Verdict;
use crate::detect::diagnosis::{Question, diagnose};
use crate::model::inspection::{Inspection, MAX_FRAME_BYTES, MAX_FRAMES, Repetition, Stack};
use crate::model::observation::ConnectionState::{Abandoned, Open, Outbound};
use crate::model::observation::ThreadReading;
use crate::model::units::SECOND;

const USUAL: &[Row] = &[(1, Open, 0), (2, Open, 0)];
const ONE_LEFT: &[Row] = &[(1, Open, 0), (2, Abandoned, 0)];

/// The pod is hot for 40 s, at 100m. `found` gets the seconds so far.
fn inspected(mut pod: ScriptedPod, segments: f64, rows: &[Row], found: impl Fn(u64) -> Inspection) -> ScriptedPod {
    pod.hot_with(40, segments, |pod, step| {
        pod.latest.inspection = Some(Box::new(found(step * 5)));
        rows.into()
    });
    pod
}

fn repeating(seconds: u64, share_percent: u64) -> Inspection {
    Inspection {
        repetition: Some(Repetition { millis: seconds * 1000, process: 0, share_percent }),
        ..Inspection::default()
    }
}

fn looping(seconds: u64) -> Inspection {
    repeating(seconds, 95)
}

#[test]
fn a_loop_that_repeats_for_all_of_for_seconds_is_stuck_even_beside_threads_that_serve() {
    assert_eq!(inspected(ScriptedPod::new(&[]), 0.0, &[], looping).verdict(30), "stuck repeats");
    assert_eq!(inspected(ScriptedPod::server(), 20.0, USUAL, looping).verdict(30), "stuck repeats");
    assert_eq!(inspected(ScriptedPod::new(&[]), 0.0, &[], looping).verdict(60), "unknown repeats");
    let begins_anew_between_two_steps = |seconds| looping(if seconds < 20 { seconds } else { seconds - 18 });
    assert_eq!(
        inspected(ScriptedPod::new(&[]), 0.0, &[], begins_anew_between_two_steps).verdict(30),
        "unknown repeats"
    );
    let no_longer_looks = |seconds: u64| looping(seconds.min(15));
    assert_eq!(inspected(ScriptedPod::new(&[]), 0.0, &[], no_longer_looks).verdict(30), "unknown repeats");
}

#[test]
fn on_a_full_node_cpu_time_from_before_a_repetition_began_anew_does_not_count() {
    // It gets 100m, and a third of 30 s at a whole core is 10 s.
    let verdict = |seconds: u64| {
        let mut pod = ScriptedPod::new(&[]);
        pod.hot_with(seconds, 0.0, |pod, step| {
            pod.latest.inspection = Some(Box::new(looping(if step < 18 { step * 5 } else { step * 5 - 88 })));
            Vec::new()
        });
        diagnose(&pod.history, &Question { wanted_cores: 1.0, ..pod.question(30) }).verdict
    };
    assert_eq!([verdict(150), verdict(200)], [Verdict::Unknown, Verdict::Stuck]);
}

#[test]
fn a_thread_that_may_be_waiting_for_other_work_is_not_stuck() {
    assert_eq!(inspected(ScriptedPod::new(&[]), 0.0, &[], |seconds| repeating(seconds, 50)).verdict(30), "unknown");
    let mut in_another_process = ScriptedPod::new(&[]);
    in_another_process.thread.process = 7;
    assert_eq!(inspected(in_another_process, 0.0, &[], looping).verdict(30), "unknown");
    assert_eq!(inspected(ScriptedPod::server(), 100.0, USUAL, looping).verdict(30), "working traffic_rose");
    let reads_a_file = |seconds| Inspection { file_bytes_per_cpu_second: 1 << 20, ..looping(seconds) };
    assert_eq!(inspected(ScriptedPod::new(&[]), 0.0, &[], reads_a_file).verdict(30), "working uses_files");
    assert_eq!(inspected(ScriptedPod::server().in_pool(0), 20.0, USUAL, looping).verdict(30), "working still_answers");
}

#[test]
fn a_pools_worker_is_not_stuck_while_one_client_waits_and_another_has_left() {
    let verdict = |rows| inspected(ScriptedPod::server().in_pool(0), 0.0, rows, looping).diagnosis(30).sign;
    assert_ne!(verdict(&[(1, Open, 0), (2, Abandoned, 0)]).as_deref(), Some("repeats"));
    let mut waits = ScriptedPod::server().in_pool(0);
    waits.waits = true;
    assert_eq!(inspected(waits, 0.0, &[], looping).verdict(30), "stuck repeats");
}

#[test]
fn a_program_that_may_poll_by_design_is_not_stuck() {
    assert_eq!(inspected(ScriptedPod::new(&[]), 0.0, &[(1, Outbound, 0)], looping).verdict(30), "unknown");
    let mut has_always_run = ScriptedPod::server();
    has_always_run.thread.asleep_millis = Some(0);
    assert_eq!(inspected(has_always_run, 0.0, USUAL, looping).verdict(30), "unknown");
    let mut has_a_worker = ScriptedPod::new(&[]);
    for seconds in (0..40).step_by(5) {
        let mut observation = has_a_worker.advance(5, true, 0.0, &[]);
        observation.threads.push(ThreadReading { host_id: 2, ..ThreadReading::default() });
        observation.inspection = Some(Box::new(looping(seconds)));
        has_a_worker.history.push(&has_a_worker.pod, &observation);
    }
    assert_eq!(has_a_worker.verdict(30), "unknown");
    let mut has_a_gpu = ScriptedPod::new(&[]);
    has_a_gpu.pod.has_device = true;
    assert_eq!(inspected(has_a_gpu, 0.0, &[], looping).verdict(30), "unknown");
}

fn unanswered_for(seconds: u64) -> Inspection {
    Inspection { unanswered_for_millis: vec![seconds * 1000], ..Inspection::default() }
}

#[test]
fn a_request_on_an_old_connection_never_ends_only_if_it_came_with_the_heat() {
    let verdict = |found: &dyn Fn(u64) -> Inspection| {
        let mut server = ScriptedPod::server();
        server.observe(1, true, 20.0, USUAL);
        inspected(server, 20.0, ONE_LEFT, |seconds| found(seconds + 5)).verdict(30)
    };
    assert_eq!(verdict(&|seconds| unanswered_for(seconds + 1)), "stuck request_never_ends");
    assert_eq!(verdict(&|seconds| unanswered_for(seconds + 6)), "unknown", "it leaked before");
    assert_eq!(verdict(&|seconds| unanswered_for(seconds.saturating_sub(6))), "unknown", "it leaked later");
    assert_eq!(verdict(&|_| Inspection::default()), "unknown", "it was answered");
    let left_at_once = inspected(ScriptedPod::server(), 20.0, ONE_LEFT, unanswered_for);
    assert_eq!(left_at_once.verdict(30), "unknown", "its client may have wanted no answer");
}

#[test]
fn a_request_from_before_the_agent_never_ends_only_if_the_hot_thread_was_started_for_it() {
    // The hot thread starts when the pod is 500 s old, and the agent 100 s later.
    let verdict = |request_came: u64, asleep_seconds: u64, steps_with_it: u32| {
        let mut server = ScriptedPod::new(&[PORT]);
        server.thread.asleep_millis = Some(asleep_seconds * 1000);
        server.advance(600, true, 20.0, &[]);
        for step in 0..8 {
            let mut observation = server.advance(5, true, 20.0, &[USUAL, &[(3, Abandoned, 0)]].concat());
            let hot = &mut observation.threads[0];
            (hot.host_id, hot.started) = if step < steps_with_it { (3, 50_000) } else { (4, 61_000) };
            observation.threads.push(ThreadReading { host_id: 2, ..ThreadReading::default() });
            observation.inspection = Some(Box::new(unanswered_for(observation.at / SECOND - request_came)));
            server.history.push(&server.pod, &observation);
        }
        server.verdict(30)
    };
    assert_eq!(verdict(499, 3, 8), "stuck request_never_ends");
    assert_eq!(verdict(499, 3, 3), "unknown", "it ended, and other work followed");
    assert_eq!(verdict(495, 3, 8), "unknown", "a job began after a leak");
    assert_eq!(verdict(505, 3, 8), "unknown", "a socket leaked during a job");
    assert_eq!(verdict(500, 90, 8), "unknown", "it serves a connection that was opened along with the one that leaked");
}

#[test]
fn only_a_node_without_the_inspector_is_advised_to_turn_it_on() {
    let is_advised = |pod: &ScriptedPod| pod.diagnosis(30).advice.unwrap().starts_with("Turn on the inspector");
    assert!(is_advised(ScriptedPod::new(&[]).hot(40, 0.0, &[])));
    for failure in [None, Some("the kernel refuses".to_owned())] {
        let found = |_| Inspection { failure: failure.clone(), ..Inspection::default() };
        assert!(!is_advised(&inspected(ScriptedPod::new(&[]), 0.0, &[], found)));
    }
}

#[test]
fn a_stack_is_bounded_and_stays_text() {
    let name = "\x1b[2J\n".repeat(500);
    let stack = Stack { frames: vec![name.clone(); 99], location: Some(name.clone()), advice: Some(name) };
    let found = |seconds| Inspection { stack: Some(stack.clone()), ..looping(seconds) };
    let diagnosis = inspected(ScriptedPod::new(&[]), 0.0, &[], found).diagnosis(30);
    assert!(diagnosis.to_string().starts_with(r"Diagnosis: stuck in \u{1b}[2J\n"), "{diagnosis}");
    assert!(!diagnosis.to_string().contains(char::is_control));
    let frames = diagnosis.stack.unwrap().frames;
    assert!(frames.len() == MAX_FRAMES && frames.iter().all(|it| it.len() <= MAX_FRAME_BYTES && !it.contains('\n')));
}
