//! The rows of the table that need the inspector.

use super::scripted_pod::{Row, ScriptedPod};
use crate::api::diagnosis::Verdict;
use crate::detect::diagnosis::{PolicyView, diagnose};
use crate::model::function_names::FunctionNames;
use crate::model::inspection::{Activity, Inspection, MAX_FRAME_BYTES, MAX_FRAMES, Repetition, Request, Stack};
use crate::model::observation::ConnectionState::{Abandoned, Open, Outbound};
use crate::model::observation::{PageCache, ThreadReading};
use crate::model::pod::Annotation;

const USUAL: &[Row] = &[(1, Open, 0), (2, Open, 0)];
const IGNORED: &[Row] = &[(1, Open, 100), (2, Open, 100)];
const SILENT: &str = "suspect no_input_or_output";

/// The pod is hot for 40 s, at 100m. `found` gets the milliseconds so far.
fn inspected(mut pod: ScriptedPod, segments: f64, rows: &[Row], found: impl Fn(u64) -> Inspection) -> ScriptedPod {
    pod.hot_with(40, segments, |pod, step| {
        pod.latest.inspection = Some(Box::new(found(step * 5000)));
        rows.into()
    });
    pod
}

/// It goes on serving as it did while it was calm.
fn serving(found: impl Fn(u64) -> Inspection) -> ScriptedPod {
    inspected(ScriptedPod::server(), 20.0, USUAL, found)
}

fn with(mut inspection: Inspection, edit: impl FnOnce(&mut Activity)) -> Inspection {
    edit(inspection.activity.get_or_insert_default());
    inspection
}

fn silent(millis: u64) -> Inspection {
    with(Inspection::default(), |it| {
        (it.without_work_millis, it.without_hand_over_millis) = (millis, millis);
        (it.silent_millis, it.isolated_millis) = (millis, millis);
    })
}

fn logging(millis: u64) -> Inspection {
    with(Inspection::default(), |it| {
        (it.without_work_millis, it.without_hand_over_millis, it.log_millis_ago) = (millis, millis, Some(0))
    })
}

fn working(_: u64) -> Inspection {
    with(Inspection::default(), |it| it.work_millis_ago = Some(9000))
}

fn in_request(millis: u64) -> Inspection {
    with(silent(millis), |it| it.request = Some(Request { server: "gunicorn".into(), millis }))
}

fn repeating(millis: u64, share_percent: u64) -> Inspection {
    Inspection { repetition: Some(Repetition { millis, process: 0, share_percent }), ..silent(millis) }
}

fn looping(millis: u64) -> Inspection {
    repeating(millis, 95)
}

fn running_in(function: &str, inspection: Inspection) -> Inspection {
    let frames = vec![format!("{function} (shop.py:4)"), "handle (shop.py:18)".into()];
    Inspection { stack: Some(Stack { location: frames.first().cloned(), frames, ..Stack::default() }), ..inspection }
}

fn names(text: &str) -> Annotation<FunctionNames> {
    Annotation::Set(FunctionNames::parse(text).unwrap())
}

#[test]
fn a_hot_thread_that_reads_or_writes_is_working_whatever_the_sockets_show() {
    for rows in [USUAL, IGNORED, &[(3, Abandoned, 0)]] {
        for found in [working, logging] {
            assert_eq!(inspected(ScriptedPod::server(), 0.0, rows, found).verdict(30), "working reads_or_writes");
        }
    }
}

#[test]
fn silence_makes_a_suspect_and_is_stuck_only_with_more() {
    assert_eq!(serving(silent).verdict(30), SILENT);
    assert_eq!(serving(in_request).verdict(30), "stuck request_never_ends");
    assert_eq!(serving(looping).verdict(30), "stuck repeats");
    assert_eq!(inspected(ScriptedPod::server(), 0.0, IGNORED, silent).verdict(30), "stuck stopped_answering");
    assert_eq!(serving(in_request).verdict(60), "unknown request_never_ends");
    assert!(serving(silent).diagnosis(60).reason.ends_with("that counts as suspect after 1m"));
}

#[test]
fn a_log_flood_and_retries_make_a_suspect_even_inside_a_request() {
    let floods = |millis| with(logging(millis), |it| it.floods_log = true);
    let retries = |millis| with(in_request(millis), |it| it.retries_connecting = true);
    assert_eq!(serving(floods).verdict(30), "suspect floods_log");
    assert_eq!(serving(retries).verdict(30), "suspect retries_without_pause");
    let hung = inspected(ScriptedPod::server(), 0.0, IGNORED, |millis| floods(millis.saturating_sub(20_000)));
    assert_eq!(hung.verdict(30), "unknown floods_log");
    assert_eq!(serving(|_| with(working(0), |it| it.floods_log = true)).verdict(30), "working reads_or_writes");
}

#[test]
fn a_gap_in_the_count_begins_the_window_anew() {
    let begins_anew_between_two_steps = |millis| in_request(if millis < 20_000 { millis } else { millis - 18_000 });
    let stalls = |millis: u64| in_request(millis.min(15_000));
    let verdicts = [serving(begins_anew_between_two_steps).verdict(30), serving(stalls).verdict(30)];
    assert_eq!(verdicts, ["unknown request_never_ends"; 2]);
}

#[test]
fn a_suspect_that_is_about_to_be_stuck_is_pending() {
    let request_since = |late: u64| {
        let request = |millis: u64| Some(Request { millis: millis.checked_sub(late)?, ..Request::default() });
        let diagnosis = serving(|millis| with(silent(millis), |it| it.request = request(millis))).diagnosis(30);
        (diagnosis.verdict, diagnosis.is_pending)
    };
    assert_eq!([request_since(10_000), request_since(32_000)], [(Verdict::Suspect, true), (Verdict::Suspect, false)]);
}

#[test]
fn a_silent_thread_is_only_a_suspect_if_others_may_give_its_output() {
    for found in [in_request, looping] {
        assert_eq!(inspected(ScriptedPod::server(), 100.0, USUAL, found).verdict(30), SILENT);
        let mut writes = ScriptedPod::server();
        writes.hot_with(40, 20.0, |pod, step| {
            pod.latest.page_cache = Some(PageCache { bytes: step << 20, ..PageCache::default() });
            pod.latest.inspection = Some(Box::new(found(step * 5000)));
            USUAL.into()
        });
        assert_eq!(writes.verdict(30), SILENT);
    }
    let never_seen_calm = |segments| inspected(ScriptedPod::new(&[]), segments, USUAL, in_request).verdict(30);
    assert_eq!([never_seen_calm(20.0), never_seen_calm(0.2)], [SILENT, "stuck request_never_ends"]);
}

#[test]
fn where_the_count_is_refused_the_evidence_says_why_and_a_repetition_only_makes_a_suspect() {
    let activity = Some(Activity { not_known: Some("the node has no tracefs".into()), ..Activity::default() });
    let server = serving(|millis| Inspection { activity: activity.clone(), ..looping(millis) });
    assert_eq!(server.verdict(30), "suspect repeats");
    assert!(server.diagnosis(30).to_string().ends_with("are not known, as the node has no tracefs."));
}

#[test]
fn a_process_with_under_a_tenth_of_the_cpu_time_does_not_stand_for_the_pod() {
    let mut pod = ScriptedPod::server();
    for millis in (0..40_000).step_by(5000) {
        let mut observation = pod.advance(5, true, 20.0, USUAL);
        observation.threads[0].user_millis /= 12;
        observation.inspection = Some(Box::new(in_request(millis)));
        pod.history.push(&pod.pod, &observation);
    }
    assert_eq!(pod.verdict(30), "unknown");
}

#[test]
fn stuck_in_needs_the_function_in_every_stack_and_no_more_than_log_lines() {
    let verdict = |found: &dyn Fn(u64) -> Inspection| {
        let mut server = serving(found);
        server.pod.stuck_in = names("validate_email, lookUp");
        server.verdict(30)
    };
    assert_eq!(verdict(&|millis| running_in("validate_email", silent(millis))), "stuck stuck_in");
    assert_eq!(verdict(&|millis| running_in("Shop.lookUp", logging(millis))), "stuck stuck_in");
    assert_eq!(verdict(&|millis| running_in("lookUp", working(millis))), "working reads_or_writes");
    assert_eq!(verdict(&|millis| running_in("render", silent(millis))), SILENT);
    assert_eq!(
        verdict(&|millis| running_in(if millis == 20_000 { "render" } else { "lookUp" }, silent(millis))),
        SILENT
    );
    let old_stack = |millis| Inspection { stack_millis_ago: millis + 9000, ..running_in("lookUp", silent(millis)) };
    assert_eq!(verdict(&old_stack), SILENT, "it was taken before the silence began");
}

#[test]
fn stuck_in_reaps_no_pod_whose_other_threads_may_give_the_output() {
    let wakes_another = |millis| with(running_in("lookUp", silent(millis)), |it| it.without_hand_over_millis = 900);
    let sends_more = inspected(ScriptedPod::server(), 100.0, USUAL, |millis| running_in("lookUp", silent(millis)));
    for mut server in [serving(wakes_another), sends_more] {
        server.pod.stuck_in = names("lookUp");
        assert_eq!(server.verdict(30), SILENT);
    }
}

#[test]
fn a_server_has_not_hung_while_another_of_its_threads_writes() {
    let last_wrote = |ago: fn(u64) -> u64| {
        let found = |millis| with(silent(millis), |it| it.process_write_millis_ago = Some(ago(millis)));
        inspected(ScriptedPod::server(), 0.0, IGNORED, found).verdict(30)
    };
    assert_eq!([last_wrote(|_| 9000), last_wrote(|millis| millis)], [SILENT, "stuck stopped_answering"]);
}

#[test]
fn working_in_holds_a_pod_whose_function_is_not_shown_or_whose_stack_is_missing() {
    let deep_in = |millis| {
        let mut found = running_in("sort", looping(millis));
        found.stack.as_mut().unwrap().other_functions = vec!["Index.rebuild".into()];
        found
    };
    let verdicts = [serving(deep_in), serving(looping)].map(|mut server| {
        server.pod.working_in = names("rebuild");
        server.verdict(30)
    });
    assert_eq!(verdicts, ["working working_in", "unknown"]);
}

#[test]
fn working_in_outranks_everything_if_any_stack_of_the_window_has_the_function() {
    let verdict = |at: u64, for_seconds: u64| {
        let mut server =
            serving(|millis| running_in(if millis == at { "rebuild" } else { "sort" }, in_request(millis)));
        (server.pod.working_in, server.pod.stuck_in) = (names("rebuild"), names("handle"));
        server.verdict(for_seconds)
    };
    assert_eq!([verdict(35_000, 30), verdict(10_000, 30)], ["working working_in"; 2]);
    assert_eq!(verdict(10_000, 20), "stuck stuck_in");
}

#[test]
fn on_a_full_node_cpu_time_from_before_a_repetition_began_anew_does_not_count() {
    // It gets 100m, and a third of 30 s at a whole core is 10 s.
    let verdict = |seconds: u64| {
        let mut pod = ScriptedPod::new(&[]);
        pod.hot_with(seconds, 0.0, |pod, step| {
            pod.latest.inspection = Some(Box::new(looping(1000 * if step < 18 { step * 5 } else { step * 5 - 88 })));
            Vec::new()
        });
        diagnose(&pod.history, &PolicyView { wanted_cores: 1.0, ..pod.question(30) }).verdict
    };
    assert_eq!([verdict(150), verdict(200)], [Verdict::Unknown, Verdict::Stuck]);
}

#[test]
fn a_thread_that_repeats_and_may_be_waiting_for_other_work_is_only_a_suspect() {
    assert_eq!(inspected(ScriptedPod::new(&[]), 0.0, &[], looping).verdict(30), "stuck repeats");
    assert_eq!(inspected(ScriptedPod::new(&[]), 0.0, &[], |millis| repeating(millis, 50)).verdict(30), SILENT);
    let mut in_another_process = ScriptedPod::new(&[]);
    in_another_process.thread.process = 7;
    assert_eq!(inspected(in_another_process, 0.0, &[], looping).verdict(30), SILENT);
    let in_a_pool = |rows| inspected(ScriptedPod::server().in_pool(), 20.0, rows, looping).verdict(30);
    assert_eq!([in_a_pool(&[(1, Open, 0), (2, Abandoned, 0)]), in_a_pool(&[])], [SILENT, "stuck repeats"]);
}

#[test]
fn a_program_that_may_poll_by_design_is_only_a_suspect() {
    assert_eq!(inspected(ScriptedPod::new(&[]), 0.0, &[(1, Outbound, 0)], looping).verdict(30), SILENT);
    let mut has_always_run = ScriptedPod::server();
    has_always_run.thread.asleep_millis = Some(0);
    assert_eq!(inspected(has_always_run, 0.0, USUAL, looping).verdict(30), SILENT);
    let mut has_a_worker = ScriptedPod::new(&[]);
    for millis in (0..40_000).step_by(5000) {
        let mut observation = has_a_worker.advance(5, true, 0.0, &[]);
        observation.threads.push(ThreadReading { host_id: 2, ..ThreadReading::default() });
        observation.inspection = Some(Box::new(looping(millis)));
        has_a_worker.history.push(&has_a_worker.pod, &observation);
    }
    assert_eq!(has_a_worker.verdict(30), SILENT);
    let mut has_a_gpu = ScriptedPod::new(&[]);
    has_a_gpu.pod.has_device = true;
    assert_eq!(inspected(has_a_gpu, 0.0, &[], looping).verdict(30), SILENT);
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
    let stack = Stack {
        frames: vec![name.clone(); 99],
        location: Some(name.clone()),
        advice: Some(name.clone()),
        ..Stack::default()
    };
    let request = |millis| with(silent(millis), |it| it.request = Some(Request { server: name.clone(), millis }));
    let diagnosis = serving(|millis| Inspection { stack: Some(stack.clone()), ..request(millis) }).diagnosis(30);
    assert!(diagnosis.to_string().starts_with(r"Diagnosis: stuck in \u{1b}[2J\n"), "{diagnosis}");
    assert!(!diagnosis.to_string().contains(char::is_control));
    let frames = diagnosis.stack.unwrap().frames;
    assert!(frames.len() == MAX_FRAMES && frames.iter().all(|it| it.len() <= MAX_FRAME_BYTES && !it.contains('\n')));
}
