//! The rule on made-up observations: the cases that the zoo's traces do not have.

use std::sync::Arc;

use crate::api::diagnosis::{Diagnosis, HotThread, Verdict};
use crate::api::evidence::Evidence;
use crate::detect::diagnosis::{Heat, History, HotGaps, Question, Schedule, diagnose};
use crate::fixtures::{Harness, container, policy, replica};
use crate::model::candidate::Candidate;
use crate::model::decision::{Decision, Outcome};
use crate::model::observation::ConnectionState::{Abandoned, Open, Queued};
use crate::model::observation::{Connection, ConnectionState, Observation, TcpCounters, ThreadDetails, ThreadReading};
use crate::model::pod::Pod;
use crate::model::units::SECOND;

/// A server with one thread and two clients, which has answered 20 requests a second for a calm minute.
struct Server {
    pod: Pod,
    history: History,
    latest: Observation,
    /// Turns its one thread into those that are observed.
    threads: Box<dyn Fn(ThreadReading) -> Vec<ThreadReading>>,
    has_calm_table: bool,
}

impl Server {
    fn new() -> Server {
        Server::with_sockets(&[(1, Open, 0), (2, Open, 0)])
    }

    fn with_sockets(calm: &[(u64, ConnectionState, u32)]) -> Server {
        Server::after_calm(calm, true)
    }

    fn after_calm(calm: &[(u64, ConnectionState, u32)], has_calm_table: bool) -> Server {
        let mut server = Server {
            pod: replica("web", 1),
            history: History::default(),
            latest: Observation::default(),
            threads: Box::new(|thread| vec![thread]),
            has_calm_table,
        };
        (0..5).for_each(|_| server.step(15, false, 20, calm));
        server
    }

    fn step(&mut self, seconds: u64, hot: bool, answers: u64, sockets: &[(u64, ConnectionState, u32)]) {
        let latest = &mut self.latest;
        (latest.at, latest.hot) = (latest.at + seconds * SECOND, hot);
        latest.used_nanos += seconds * SECOND / if hot { 10 } else { 100 };
        latest.traffic.sent_bytes += seconds * (answers * 2000 + 60);
        latest.traffic.received_bytes += seconds * (answers * 100 + 60);
        let tcp = latest.traffic.tcp.get_or_insert(TcpCounters::default());
        (tcp.written_segments, tcp.sockets) = (tcp.written_segments + seconds * answers, sockets.len() as u32);
        let table = sockets.iter().map(|&(id, state, unread)| Connection { id, state, unread });
        latest.connections = (hot || self.has_calm_table).then(|| table.collect());
        let details = Some(ThreadDetails { waits: Some(tcp.written_segments), ..ThreadDetails::default() });
        let thread = ThreadReading { user_millis: latest.used_nanos / 1_000_000, details, ..ThreadReading::default() };
        latest.threads = if hot { (self.threads)(thread) } else { Vec::new() };
        self.history.push(latest);
    }

    fn hot_for(&mut self, seconds: u64, answers: u64, sockets: &[(u64, ConnectionState, u32)]) -> &mut Server {
        (0..seconds / 3).for_each(|_| self.step(3, true, answers, sockets));
        self
    }

    /// From now on a second thread uses all of the CPU.
    fn hand_over_to_a_new_thread(&mut self) {
        let so_far = self.latest.used_nanos / 1_000_000;
        self.threads = Box::new(move |all| {
            let new = ThreadReading { host_id: 2, user_millis: all.user_millis - so_far, ..all.clone() };
            vec![ThreadReading { user_millis: so_far, ..all }, new]
        });
    }

    fn verdict(&self, for_seconds: u64) -> Verdict {
        diagnose(&self.history, &self.question(for_seconds)).verdict
    }

    fn question(&self, for_seconds: u64) -> Question<'_> {
        let (window, now) = (for_seconds * SECOND, self.latest.at);
        Question {
            pod: &self.pod,
            containers: &[0],
            hottest_container: Some(0),
            window,
            window_has_passed: true,
            now,
            sample_length: SECOND,
        }
    }
}

const IGNORED: &[(u64, ConnectionState, u32)] = &[(1, Open, 100), (2, Open, 100)];
const UNFINISHED: &[(u64, ConnectionState, u32)] = &[(1, Open, 0), (2, Open, 0), (3, Abandoned, 0)];

#[test]
fn a_late_stall_must_last_most_of_for_seconds_however_long_the_heat() {
    let mut server = Server::new();
    assert_eq!(server.hot_for(3000, 200, IGNORED).verdict(300), Verdict::Working);
    assert_ne!(server.hot_for(180, 0, IGNORED).verdict(300), Verdict::Stuck);
    assert_eq!(server.hot_for(60, 0, IGNORED).verdict(300), Verdict::Stuck);
    assert!(serde_json::to_vec(&server.history).unwrap().len() < 30_000);
    assert_ne!(server.hot_for(3, 1, IGNORED).verdict(300), Verdict::Stuck);
}

#[test]
fn a_gap_in_the_observations_does_not_shorten_for_seconds() {
    for gap in [Some("its processes ended".to_owned()), None] {
        let mut server = Server::new();
        server.hot_for(3000, 200, &UNFINISHED[..2]);
        match gap {
            Some(_) => server.history.push(&Observation { failure: gap, ..Observation::default() }),
            None => server.step(3, false, 200, &UNFINISHED[..2]),
        }
        assert_ne!(server.hot_for(180, 0, IGNORED).verdict(300), Verdict::Stuck);
        assert_eq!(server.hot_for(60, 0, IGNORED).verdict(300), Verdict::Stuck);
    }
}

#[test]
fn until_for_seconds_has_passed_the_time_that_the_pod_has_been_hot_stands_in_for_it() {
    let mut server = Server::new();
    let mut verdict_after = |seconds| {
        server.hot_for(seconds, 0, IGNORED);
        diagnose(&server.history, &Question { window_has_passed: false, ..server.question(300) }).verdict
    };
    assert_eq!([verdict_after(15), verdict_after(3)], [Verdict::Unknown, Verdict::Stuck]);
}

#[test]
fn one_cooler_sample_after_for_seconds_does_not_change_the_verdict() {
    let spec = serde_json::json!({"forSeconds": 300, "thresholdPercent": 90, "requireLimits": false});
    let mut harness = Harness::new(vec![container("app", 0, 100)], spec);
    assert!((0..310).map(|_| harness.second(&[100])).last().unwrap());
    // It has been observed hot, and silent, for only the last 30 s.
    let mut server = Server::new();
    server.step(205, false, 20, &UNFINISHED[..2]);
    harness.detector.entries[0].tracker.history = server.hot_for(30, 0, IGNORED).history.clone();
    for (millis, violates) in [(100, true), (50, false)] {
        assert_eq!(harness.second(&[millis]), violates);
        let diagnosis = harness.tracker().candidates().next().unwrap().evidence.diagnosis.unwrap();
        assert_eq!(diagnosis.verdict, Verdict::Unknown, "{}", diagnosis.reason);
    }
}

#[test]
fn silence_is_a_sign_only_while_requests_wait_and_none_is_taken_up() {
    assert_eq!(Server::new().hot_for(30, 0, IGNORED).verdict(30), Verdict::Stuck);
    assert_eq!(Server::new().hot_for(30, 0, &[(1, Open, 0), (2, Abandoned, 0)]).verdict(30), Verdict::Unknown);
    let begun = [IGNORED, &Vec::from_iter((10..60).map(|id| (id, Abandoned, 0)))].concat();
    assert_eq!(Server::new().hot_for(3, 0, IGNORED).hot_for(60, 0, &begun).verdict(30), Verdict::Unknown);
    let mut server = Server::new();
    for first in 10..20 {
        server.hot_for(3, 0, &Vec::from_iter((first..30).map(|id| (id, Queued, 100))));
    }
    assert_eq!(server.verdict(30), Verdict::Unknown);
}

#[test]
fn traffic_that_probes_explain_is_no_past() {
    let mut server = Server::new();
    server.pod.probes_per_hour = 5 * 3600;
    assert_eq!(server.hot_for(30, 0, IGNORED).verdict(30), Verdict::Unknown);
}

#[test]
fn an_abandoned_socket_is_a_sign_only_if_it_came_with_the_heat() {
    assert_eq!(Server::new().hot_for(30, 20, UNFINISHED).verdict(30), Verdict::Stuck);
    assert_eq!(Server::with_sockets(UNFINISHED).hot_for(30, 20, UNFINISHED).verdict(30), Verdict::Working);
    let mut spiked = Server::new();
    spiked.hot_for(3, 20, &UNFINISHED[..2]).hot_for(3, 20, UNFINISHED);
    (0..4).for_each(|_| spiked.step(15, false, 20, UNFINISHED));
    assert_eq!(spiked.hot_for(30, 20, UNFINISHED).verdict(30), Verdict::Working);
    let (usual, new_client) = (&UNFINISHED[..2], [UNFINISHED, &[(4, Open, 0)]].concat());
    assert_eq!(Server::new().hot_for(60, 20, usual).hot_for(60, 20, UNFINISHED).verdict(30), Verdict::Unknown);
    assert_eq!(Server::new().hot_for(30, 20, &new_client).verdict(30), Verdict::Unknown);
}

#[test]
fn a_socket_that_may_have_leaked_unseen_is_no_sign() {
    let verdict = |mut server: Server, at_first: &[_]| {
        server.hand_over_to_a_new_thread();
        server.hot_for(3, 20, at_first).hot_for(27, 20, &[UNFINISHED, &[(4, Open, 0)]].concat()).verdict(30)
    };
    // Its table is read once, if at all. Its sockets are then only counted, for so many minutes.
    let server = |read: Option<&[_]>, counted: &[_], minutes: u64| {
        let mut server = Server::after_calm(read.unwrap_or(counted), read.is_some());
        server.has_calm_table = false;
        (0..minutes).for_each(|_| server.step(60, false, 20, counted));
        server
    };
    let (usual, still_open) = (&UNFINISHED[..2], &[(1, Open, 0), (2, Open, 0), (3, Open, 0)]);
    let open = |count: u64| Vec::from_iter((10..10 + count).map(|id| (id, Open, 0)));
    for (read, counted, minutes, why) in [
        (None, UNFINISHED, 1, "the table was never read"),
        (Some(&still_open[..]), UNFINISHED, 1, "its client left after the table was read"),
        (Some(&open(10)), UNFINISHED, 1, "it came after the table was read, and others went"),
        (Some(&open(3)), UNFINISHED, 10, "it took another's place, long after the table was read"),
        (Some(&open(257)), &open(257), 1, "the table was too long to remember"),
    ] {
        assert_eq!(verdict(server(read, counted, minutes), UNFINISHED), Verdict::Unknown, "{why}");
        assert_eq!(verdict(server(read, counted, minutes), still_open), Verdict::Stuck, "its client left in the heat");
    }
    for (calm, minutes) in [(usual, 10), (&open(256), 1)] {
        assert_eq!(verdict(server(Some(calm), calm, minutes), UNFINISHED), Verdict::Stuck, "it came after the calm");
    }
    let mut caught_early = Server { has_calm_table: true, ..server(None, usual, 1) };
    caught_early.step(1, false, 20, still_open);
    assert_eq!(verdict(caught_early, UNFINISHED), Verdict::Stuck, "its client was there just before the heat");
}

#[test]
fn a_failed_observation_does_not_make_an_unfinished_request_an_old_leak() {
    // Its usual clients' connections are not those that it had while calm.
    let mut server = Server::with_sockets(&[(8, Open, 0), (9, Open, 0)]);
    assert_eq!(server.hot_for(600, 20, UNFINISHED).verdict(30), Verdict::Stuck);
    server.history.push(&Observation { failure: Some("its processes ended".into()), ..Observation::default() });
    assert_eq!(server.hot_for(30, 20, UNFINISHED).verdict(30), Verdict::Stuck);
}

/// Observes a hot server on schedule up to `end`, and gives the verdict after each observation, with its second.
fn verdicts_on_schedule(
    mut server: Server,
    (for_seconds, end): (u64, u64),
    sockets_at: impl Fn(u64) -> Vec<(u64, ConnectionState, u32)>,
) -> Vec<(u64, Verdict)> {
    let (mut schedule, began) = (Schedule::default(), server.latest.at / SECOND + 1);
    let observe = |at: u64| {
        let heat = if at + 2 == for_seconds { Heat::AboutToViolate } else { Heat::Hot };
        schedule.due(heat, gaps(for_seconds), (began + at) * SECOND, 0, false)?;
        server.step(began + at - server.latest.at / SECOND, true, 20, &sockets_at(at));
        schedule.observed(&server.latest);
        Some((at, server.verdict(for_seconds)))
    };
    (0..end).filter_map(observe).collect()
}

#[test]
fn a_thread_that_may_have_been_hot_before_the_unfinished_request_came_is_no_sign() {
    let verdict = |comes_at: u64| {
        let mut server = Server::new();
        server.hand_over_to_a_new_thread();
        let sockets = |at| [&UNFINISHED[..if at < comes_at { 2 } else { 3 }], &[(4, Open, 0)]].concat();
        verdicts_on_schedule(server, (60, 60), sockets).last().unwrap().1
    };
    assert_eq!([0, 4, 10].map(verdict), [Verdict::Stuck, Verdict::Unknown, Verdict::Unknown]);
}

#[test]
fn an_unfinished_request_is_no_sign_while_other_sockets_are_closed_seconds_after_their_clients_left() {
    for for_seconds in [20, 60, 300] {
        // Another client leaves in each second.
        let verdicts = |closed_after: u64| {
            let left = |at: u64| Vec::from_iter((at..at + closed_after).map(|id| (100 + id, Abandoned, 0)));
            let sockets = |at| [UNFINISHED, &if at > 0 { left(at) } else { Vec::new() }].concat();
            verdicts_on_schedule(Server::new(), (for_seconds, 1000), sockets)
        };
        let (overloaded, stuck) = (verdicts(4), verdicts(1));
        let mut in_violation = overloaded.iter().filter(|(at, _)| at + 2 >= for_seconds);
        assert!(in_violation.all(|(_, verdict)| *verdict != Verdict::Stuck), "{for_seconds}: {overloaded:?}");
        assert!(stuck.contains(&(for_seconds - 2, Verdict::Stuck)), "{for_seconds}: {stuck:?}");
        assert!(overloaded.len() < 2 * 1000 / 15 + 5);
    }
}

#[test]
fn an_old_connection_is_not_taken_for_an_old_request() {
    // The pod is hot throughout. A client leaves its connection, and the program closes it so many seconds later.
    let is_ever_stuck = |leaves_at: u64, closed_after: u64| {
        let sockets = |at: u64| match at.checked_sub(leaves_at) {
            None => vec![(1, Open, 0), (2, Open, 0)],
            Some(since) if since < closed_after => vec![(1, Open, 0), (2, Abandoned, 0), (3, Open, 0)],
            Some(_) => vec![(1, Open, 0), (3, Open, 0)],
        };
        let verdicts = verdicts_on_schedule(Server::new(), (60, leaves_at + 300), sockets);
        verdicts.iter().any(|(_, verdict)| *verdict == Verdict::Stuck)
    };
    for leaves_at in 0..=120 {
        assert!(is_ever_stuck(leaves_at, u64::MAX), "a client that waited {leaves_at} s for the request that hangs");
    }
    for leaves_at in (60..120).chain(600..615) {
        assert!(!is_ever_stuck(leaves_at, 41), "a slow request at {leaves_at} s");
    }
    assert!(!is_ever_stuck(600, u64::MAX), "a socket that leaks long after the heat began");
}

#[test]
fn a_request_that_cuts_the_output_of_a_flood_is_a_sign_from_its_second_observation_on() {
    let mut server = Server::new();
    let flooded = Vec::from_iter((10..20).map(|id| (id, Open, 0)));
    [1, 6].into_iter().for_each(|seconds| server.step(seconds, true, 400, &flooded));
    (0..4).for_each(|_| server.step(15, true, 100, &[&flooded, &UNFINISHED[2..]].concat()));
    assert_eq!(server.verdict(60), Verdict::Stuck);
}

#[test]
fn a_change_that_comes_long_after_a_socket_was_left_open_is_no_sign() {
    // Ten minutes into a flood, a client leaves a socket that stays open. The change comes so many seconds later.
    let verdict = |change: fn(&mut Server) -> u64, was_kept_alive: bool, later: u64| {
        let (mut server, usual) = (Server::new(), &UNFINISHED[..2]);
        let before = [usual, if was_kept_alive { &[(3, Open, 0)] } else { &[] }].concat();
        (0..40).for_each(|_| server.step(15, true, 400, &before));
        (0..later / 15).for_each(|_| server.step(15, true, 400, UNFINISHED));
        let answers = change(&mut server);
        (0..5).for_each(|_| server.step(15, true, answers, UNFINISHED));
        server.verdict(60)
    };
    let output_falls = |_: &mut Server| 100;
    let another_thread_takes_over = |server: &mut Server| {
        server.hand_over_to_a_new_thread();
        400
    };
    for change in [output_falls, another_thread_takes_over] {
        for was_kept_alive in [false, true] {
            assert_eq!(verdict(change, was_kept_alive, 0), Verdict::Stuck);
            assert_ne!(verdict(change, was_kept_alive, 60), Verdict::Stuck);
            assert_ne!(verdict(change, was_kept_alive, 600), Verdict::Stuck);
        }
    }
}

#[test]
fn endless_system_calls_are_a_sign_only_in_the_thread_that_served() {
    const CALM_MILLIS: u64 = 750;
    fn in_kernel(host_id: u32, user_millis: u64, system_millis: u64) -> ThreadReading {
        let details = Some(ThreadDetails { waits: Some(7), ..ThreadDetails::default() });
        ThreadReading { host_id, user_millis, system_millis, details, ..ThreadReading::default() }
    }
    let verdict = |threads: fn(ThreadReading) -> Vec<ThreadReading>| {
        Server { threads: Box::new(threads), ..Server::new() }.hot_for(30, 20, &UNFINISHED[..2]).verdict(30)
    };
    assert_eq!(verdict(|all| vec![in_kernel(1, CALM_MILLIS, all.user_millis - CALM_MILLIS)]), Verdict::Stuck);
    let beside =
        |all: ThreadReading| vec![in_kernel(1, CALM_MILLIS, 0), in_kernel(2, 0, all.user_millis - CALM_MILLIS)];
    assert_eq!(verdict(beside), Verdict::Unknown);
}

#[test]
fn a_thread_is_new_only_if_it_began_well_after_those_that_did_the_work() {
    // A sidecar or a start script began at tick 0, and is idle now.
    let verdict = |sidecar_millis: u64, server_began: u64, worker_began: u64| {
        let threads = move |all: ThreadReading| {
            let hot_millis = all.user_millis - 750;
            let thread = |host_id, started, user_millis| ThreadReading { host_id, started, user_millis, ..all.clone() };
            let details = Some(ThreadDetails { waits: Some(7), ..ThreadDetails::default() });
            let worker = ThreadReading { details, ..thread(3, worker_began, hot_millis * 9 / 10) };
            vec![thread(1, 0, sidecar_millis), thread(2, server_began, 500 + hot_millis / 10), worker]
        };
        Server { threads: Box::new(threads), ..Server::new() }.hot_for(30, 20, &UNFINISHED[..2]).verdict(30)
    };
    for sidecar_millis in [250, 3_600_000] {
        assert_eq!([verdict(sidecar_millis, 0, 0), verdict(sidecar_millis, 3000, 3000)], [Verdict::Unknown; 2]);
        assert_eq!([verdict(sidecar_millis, 0, 3000), verdict(sidecar_millis, 3000, 6000)], [Verdict::Stuck; 2]);
    }
}

#[test]
fn a_recorded_history_without_a_calm_table_keeps_its_past() {
    let mut server = Server::new();
    let mut recorded = serde_json::to_value(&server.history).unwrap();
    recorded["connections"] = serde_json::json!({
        "byId": {}, "seenCalm": true, "lastTakenUp": null, "lastReleased": null, "lastRead": 75 * SECOND
    });
    server.history = serde_json::from_value(recorded).unwrap();
    assert_eq!(server.hot_for(30, 0, IGNORED).verdict(30), Verdict::Stuck);
}

#[test]
fn sockets_that_are_reset_and_never_closed_do_not_grow_the_history() {
    let mut server = Server::new();
    let mut size_after = |rounds: std::ops::Range<u64>| {
        for round in rounds {
            server.hot_for(6, 20, &Vec::from_iter((0..500).map(|id| (100_000 - round * 1000 + id, Abandoned, 0))));
            server.latest.traffic.tcp.as_mut().unwrap().other_sockets += 500;
            assert_ne!(server.verdict(20), Verdict::Stuck);
        }
        serde_json::to_vec(&server.history).unwrap().len()
    };
    assert!(size_after(1..5) * 3 / 2 > size_after(5..20));
}

#[test]
fn a_socket_that_was_reset_counts_until_the_program_closes_it() {
    for (other_sockets, is_stuck) in [(1, true), (0, false)] {
        let mut server = Server::new();
        server.hot_for(75, 20, UNFINISHED).latest.traffic.tcp.as_mut().unwrap().other_sockets = other_sockets;
        assert_eq!(server.hot_for(225, 20, &UNFINISHED[..2]).verdict(300) == Verdict::Stuck, is_stuck);
    }
}

#[test]
fn old_observations_and_other_containers_threads_give_no_verdict() {
    let mut server = Server::new();
    server.hot_for(30, 0, IGNORED);
    let question = server.question(30);
    for doubtful in
        [Question { now: question.now + 60 * SECOND, ..question }, Question { containers: &[1], ..question }]
    {
        assert_eq!(diagnose(&server.history, &doubtful).verdict, Verdict::Unknown);
    }
}

#[test]
fn a_hot_pod_is_observed_at_once_and_then_as_often_as_for_seconds_needs() {
    let observed = |for_seconds| observed_while_hot(&mut Schedule::default(), for_seconds, 1, 70);
    assert_eq!(observed(8), [0, 1, 4, 6, 21, 36, 51, 66]);
    assert_eq!(observed(20), [0, 3, 10, 18, 33, 48, 63]);
    assert_eq!(observed(60), [0, 6, 21, 36, 58]);
    assert_eq!(observed(600), [0, 6, 21, 36, 51, 66]);
    let mut schedule = Schedule::default();
    observed_while_hot(&mut schedule, 60, 1, 90);
    assert_eq!([95, 110].map(|at| schedule.due(Heat::Calm, gaps(60), at * SECOND, 0, true)), [None, Some(false)]);
}

#[test]
fn a_server_that_hangs_just_after_its_first_observation_is_stuck_when_for_seconds_ends() {
    // Under a shorter `forSeconds`, the 30% that a sign need not last is less than three samples.
    for (sample, shortest) in [(1, 10), (2, 20), (5, 50)] {
        for for_seconds in (shortest..=200).step_by(sample as usize) {
            let (mut server, mut last) = (Server::new(), None);
            for at in observed_while_hot(&mut Schedule::default(), for_seconds, sample, for_seconds - sample) {
                let since = last.replace(at);
                let answers = u64::from(since.is_none_or(|since| since == 0));
                server.step(since.map_or(1, |since| at - since), true, answers, IGNORED);
            }
            assert_eq!(server.verdict(for_seconds), Verdict::Stuck, "forSeconds: {for_seconds}, every {sample} s");
        }
    }
}

#[test]
fn a_pod_that_falls_silent_late_in_its_heat_is_observed_more_often_again() {
    let (mut schedule, mut seen) = (Schedule::default(), Observation { hot: true, ..Observation::default() });
    let mut is_observed = |second: &u64| {
        seen.at = second * SECOND;
        seen.traffic.tcp = Some(TcpCounters { written_segments: 50.min(*second) + 1, ..TcpCounters::default() });
        seen.connections = Some(vec![Connection { state: Abandoned, ..Connection::default() }]);
        schedule.due(Heat::Hot, gaps(20), seen.at, 0, false).inspect(|_| schedule.observed(&seen)).is_some()
    };
    assert_eq!(Vec::from_iter((0..120).filter(&mut is_observed)), [0, 3, 10, 18, 33, 48, 63, 78, 86, 94, 109]);
}

fn gaps(for_seconds: u64) -> HotGaps {
    HotGaps::new(for_seconds * SECOND, SECOND)
}

/// The seconds, up to `end`, at which a hot pod is observed. At second 0 it has been hot for one sample.
fn observed_while_hot(schedule: &mut Schedule, for_seconds: u64, sample: u64, end: u64) -> Vec<u64> {
    let heat = |second| if second + 2 * sample == for_seconds { Heat::AboutToViolate } else { Heat::Hot };
    let gaps = HotGaps::new(for_seconds * SECOND, sample * SECOND);
    let samples = (0..end).step_by(sample as usize);
    samples.filter(|at| schedule.due(heat(*at), gaps, at * SECOND, 0, false) == Some(true)).collect()
}

#[test]
fn a_calm_pod_is_observed_seldom_until_its_use_changes() {
    // It is idle for 20 rounds, serves for 40, and then serves three times as much.
    let (mut schedule, mut seen) = (Schedule::default(), Observation::default());
    let mut is_observed = |round: &u64| {
        let load = match round {
            ..20 => 0,
            20..60 => 1,
            _ => 3,
        };
        (seen.at, seen.used_nanos) = (round * 15 * SECOND, seen.used_nanos + load * 32_000_000);
        seen.traffic.sent_bytes += load * 100_000;
        schedule
            .due(Heat::Calm, gaps(60), seen.at, seen.used_nanos, true)
            .inspect(|_| schedule.observed(&seen))
            .is_some()
    };
    assert_eq!(Vec::from_iter((0..70).filter(&mut is_observed)), [0, 1, 2, 3, 11, 19, 20, 21, 22, 23, 55, 60]);
}

#[test]
fn a_minute_of_traffic_after_a_long_idle_time_is_a_past() {
    let mut server = Server::new();
    [(120, 0), (120, 0), (120, 1), (15, 20), (15, 20)]
        .into_iter()
        .for_each(|(seconds, answers)| server.step(seconds, false, answers, &[]));
    assert_eq!(server.hot_for(30, 0, IGNORED).verdict(30), Verdict::Stuck);
}

#[test]
fn the_verdict_and_the_hottest_thread_fit_an_event_whatever_the_names() {
    let mut server = Server::new();
    server.hot_for(30, 0, IGNORED);
    let question = server.question(30);
    let thread = HotThread { name: "\\u{1b}".repeat(15), id: Some(4_194_304), ..HotThread::default() };
    let found = diagnose(&server.history, &question);
    let diagnosis = Diagnosis { threads: vec![thread; 5], image: Some("i".repeat(1000)), ..found };
    let evidence = Evidence { diagnosis: Some(diagnosis), ..Evidence::default() };
    let pod = Arc::new(Pod { name: "p".repeat(253), ..replica("web", 1) });
    let candidate = Candidate { pod, policy: policy(serde_json::json!({})), violating: true, evidence };
    let decision = Decision { candidate, workload: None, dry_run: true, outcome: Outcome::WouldReap };
    let (_, message) = decision.event().unwrap();
    assert!(
        ["Diagnosis: stuck", "(id 4194304)", "image iii", "while hot"]
            .iter()
            .all(|part| message[..1024].contains(part))
    );
}
