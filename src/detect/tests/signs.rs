//! Each sign that needs no inspector, beside the busy pods that are most like it. The zoo's recordings have the cases that real programs show.

use super::scripted_pod::{PORT, Row, ScriptedPod};
use crate::api::diagnosis::Verdict;
use crate::detect::diagnosis::{PolicyView, diagnose};
use crate::model::observation::ConnectionState::{Abandoned, Open, Outbound, Queued};
use crate::model::observation::{Listener, PageCache};

const USUAL: &[Row] = &[(1, Open, 0), (2, Open, 0)];
const IGNORED: &[Row] = &[(1, Open, 100), (2, Open, 100)];
const UNFINISHED: &[Row] = &[(1, Open, 0), (2, Open, 0), (3, Abandoned, 0)];
const BROKER: &[Row] = &[(1, Outbound, 0)];

#[test]
fn silence_is_a_sign_only_while_requests_wait_and_none_is_finished() {
    assert_eq!(ScriptedPod::server().hot(35, 0.0, IGNORED).verdict(30), "stuck stopped_answering");
    assert_eq!(ScriptedPod::server().hot(35, 0.0, USUAL).verdict(30), "unknown");
    assert_eq!(ScriptedPod::server().hot(35, 0.0, UNFINISHED).verdict(30), "suspect request_never_ends");
    let reads_a_stream = |_: &mut _, step: u64| vec![(1, Open, 9000 - step as u32)];
    assert_eq!(ScriptedPod::server().hot_with(35, 0.0, reads_a_stream).verdict(30), "unknown");
    let drops_new_connections = |server: &mut ScriptedPod, _| {
        server.totals().received_payload += 8 * 50_000;
        server.latest.traffic.received_bytes += 74 * 50_000;
        IGNORED.into()
    };
    assert_eq!(ScriptedPod::server().hot_with(35, 0.0, drops_new_connections).verdict(30), "stuck stopped_answering");
    let keeps_its_buffer_full = |server: &mut ScriptedPod, _| {
        server.totals().received_payload += 100_000;
        IGNORED.into()
    };
    assert_eq!(ScriptedPod::server().hot_with(35, 0.0, keeps_its_buffer_full).verdict(30), "unknown");
    let begins_every_request = |_: &mut _, step| Vec::from_iter((0..=step * 10).map(|id| (10 + id, Abandoned, 0)));
    assert!(!ScriptedPod::server().hot_with(35, 0.0, begins_every_request).verdict(30).starts_with("stuck"));
    let falls_behind = |_: &mut _, step: u64| {
        let begun = (0..=step.min(1) * 50).map(|id| (10 + id, Abandoned, 0));
        Vec::from_iter(begun.chain([(5, Open, 100)]))
    };
    assert!(!ScriptedPod::server().hot_with(90, 0.0, falls_behind).verdict(30).starts_with("stuck"));
    let closes_reset_ones = |server: &mut ScriptedPod, _| {
        server.totals().arrivals += 1;
        IGNORED.into()
    };
    assert_eq!(ScriptedPod::server().hot_with(35, 0.0, closes_reset_ones).verdict(30), "unknown");
}

#[test]
fn answers_to_probes_are_no_past_and_rare_answers_need_a_longer_silence() {
    let mut probed = ScriptedPod::server();
    probed.pod.probes_per_hour = 7 * 3600;
    assert_eq!(probed.hot(35, 0.0, IGNORED).verdict(30), "unknown");
    let mut quiet = ScriptedPod::new(&[PORT]);
    quiet.calm(60, 0.1, USUAL).hot(35, 0.0, IGNORED);
    assert_eq!(quiet.verdict(30), "unknown stopped_answering");
    assert_eq!(quiet.hot(180, 0.0, IGNORED).verdict(30), "stuck stopped_answering");
}

#[test]
fn traffic_that_began_after_the_last_calm_observation_is_a_past() {
    let mut server = ScriptedPod::new(&[PORT]);
    server.pod.probes_per_hour = 360;
    server.calm(600, 0.2, &[]).observe(90, true, 5.0, IGNORED).hot(30, 0.0, IGNORED);
    assert_eq!(server.verdict(30), "stuck stopped_answering");
    assert_eq!(server.diagnosis(30).calm_sent_bytes_per_second, Some(5 * 2066));
}

#[test]
fn a_pod_that_was_hot_before_the_agent_is_judged_by_its_totals() {
    let verdict = |segments: f64, arrivals: i64, has_restarted: bool| {
        let mut server = ScriptedPod::new(&[Listener { queue: 5, ..PORT }]);
        (server.totals().arrivals, server.pod.containers[0].has_restarted) = (arrivals, has_restarted);
        server.observe(600, true, segments, &[]).hot(30, 0.0, &[]).verdict(30)
    };
    assert_eq!(verdict(5.0, 900, false), "stuck stopped_answering");
    assert_eq!(verdict(0.05, 900, false), "suspect stopped_accepting", "it has hardly sent anything");
    assert_eq!(verdict(5.0, 5, false), "unknown", "it has only downloaded, and never accepted");
    assert_eq!(verdict(5.0, 900, true), "unknown", "the totals may be those of the container before it");
}

#[test]
fn a_listener_that_accepts_nothing_while_the_pod_still_sends_makes_a_suspect() {
    let verdict = |accepts: bool, clients: &[Row]| {
        let step = |server: &mut ScriptedPod, step: u64| {
            server.latest.listeners[0].queue += 1;
            let state = |id| if accepts && id < step { Abandoned } else { Queued };
            Vec::from_iter((0..=step).map(|id| (10 + id, state(id), 100)).chain(clients.iter().copied()))
        };
        ScriptedPod::server().hot_with(35, 10.0, step).verdict(30)
    };
    assert_eq!(verdict(false, &[]), "suspect stopped_accepting");
    assert_eq!([verdict(true, &[]), verdict(false, USUAL)], ["unknown"; 2]);
}

#[test]
fn a_connection_that_stays_open_after_its_client_left_makes_a_suspect_unless_the_traffic_rose() {
    assert_eq!(ScriptedPod::server().hot(35, 20.0, UNFINISHED).verdict(30), "suspect request_never_ends");
    assert_eq!(ScriptedPod::server().hot(35, 200.0, UNFINISHED).verdict(30), "working traffic_rose");
    let each_is_closed = |_: &mut _, step: u64| vec![(10 + step, Abandoned, 0), (11 + step, Abandoned, 0)];
    assert_eq!(ScriptedPod::server().hot_with(60, 20.0, each_is_closed).verdict(30), "unknown request_never_ends");
    let mut reset = ScriptedPod::server();
    reset.totals().dead_sockets = 1;
    assert_eq!(reset.hot(35, 20.0, USUAL).verdict(30), "suspect request_never_ends");
}

#[test]
fn a_worker_that_used_to_wait_and_now_never_does_is_a_suspect() {
    let verdict = |mut pod: ScriptedPod| pod.hot(35, 20.0, &[]).verdict(30);
    assert_eq!(verdict(ScriptedPod::server().in_pool()), "suspect worker_never_waits");
    let mut new_process = ScriptedPod::server().in_pool();
    new_process.thread.asleep_millis = Some(0);
    let waits = ScriptedPod { waits: true, ..ScriptedPod::server().in_pool() };
    assert_eq!([new_process, waits, ScriptedPod::server()].map(verdict), ["unknown"; 3]);
}

#[test]
fn a_consumer_that_falls_silent_is_a_suspect() {
    let verdict = |segments: f64| ScriptedPod::consumer().hot(35, segments, BROKER).verdict(30);
    assert_eq!([0.0, 0.2].map(verdict), ["suspect stopped_consuming", "unknown"]);
    let dropped = ScriptedPod::consumer().hot(10, 0.0, BROKER).hot(300, 0.0, &[]).verdict(300);
    assert_eq!(dropped, "suspect stopped_consuming", "its broker has closed the connection since");
    let nobody_asks = ScriptedPod::server().hot(3000, 0.0, &[(1, Open, 0), (5, Outbound, 0)]).verdict(30);
    assert_eq!(nobody_asks, "unknown");
}

#[test]
fn on_a_full_node_a_sign_must_hold_until_the_pod_has_had_a_third_of_the_cpu_time_of_a_window() {
    // It gets 100m, and a third of 30 s at a whole core is 10 s.
    let after = |seconds: u64| {
        let mut server = ScriptedPod::server();
        server.hot(seconds, 0.0, IGNORED);
        diagnose(&server.history, &PolicyView { wanted_cores: 1.0, ..server.question(30) })
    };
    assert!(after(95).reason.ends_with("stuck after 1m40s, as it gets so little CPU time"), "{}", after(95).reason);
    assert_eq!([after(95).verdict, after(110).verdict], [Verdict::Unknown, Verdict::Stuck]);
}

#[test]
fn retries_make_a_suspect_only_if_there_are_many_and_all_fail() {
    let verdict = |(connects, failed): (i64, i64)| {
        let tries = |pod: &mut ScriptedPod, _| {
            pod.totals().connects += connects;
            pod.totals().failed_connects += failed;
            pod.latest.traffic.received_bytes += 54 * failed as u64;
            Vec::new()
        };
        ScriptedPod::new(&[]).calm(60, 0.0, &[]).hot_with(35, 0.0, tries).verdict(30)
    };
    assert_eq!(verdict((5000, 5000)), "suspect retries_without_pause");
    assert_eq!([(50, 50), (5000, 4000)].map(verdict), ["unknown", "working traffic_rose"]);
}

#[test]
fn a_pod_that_writes_more_than_a_log_is_working_whatever_else_it_shows() {
    for (bytes, expected) in [(1_000_000, "working uses_files"), (10_000, "stuck stopped_answering")] {
        let writes = |server: &mut ScriptedPod, step| {
            server.latest.page_cache = Some(PageCache { bytes: step * bytes, ..PageCache::default() });
            IGNORED.into()
        };
        assert_eq!(ScriptedPod::server().hot_with(35, 0.0, writes).verdict(30), expected);
    }
}

#[test]
fn the_advice_says_that_the_load_has_risen_only_if_more_comes_in() {
    let advice = |received_bytes: u64| {
        let asked = |server: &mut ScriptedPod, _| {
            server.latest.traffic.received_bytes += received_bytes;
            USUAL.into()
        };
        let diagnosis = ScriptedPod::server().hot_with(35, 200.0, asked).diagnosis(30);
        assert_eq!(diagnosis.verdict, Verdict::Working);
        diagnosis.advice
    };
    assert!(advice(1_000_000).unwrap().contains("Its load has risen"));
    assert_eq!(advice(0), None);
}
