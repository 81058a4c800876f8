//! Each sign, beside the busy pods that are most like it. The zoo's recordings have the cases that real programs show.

use jiff::Timestamp;

use super::scripted_pod::{PORT, Row, ScriptedPod};
use crate::api::diagnosis::Verdict;
use crate::detect::diagnosis::{Question, diagnose};
use crate::fixtures::container;
use crate::model::observation::ConnectionState::{Abandoned, Open, Outbound, Queued};
use crate::model::observation::{Listener, PageCache};

const USUAL: &[Row] = &[(1, Open, 0), (2, Open, 0)];
const IGNORED: &[Row] = &[(1, Open, 100), (2, Open, 100)];
const WAITING: &[Row] = &[(1, Open, 0), (2, Open, 0), (3, Open, 0)];
const UNFINISHED: &[Row] = &[(1, Open, 0), (2, Open, 0), (3, Abandoned, 0)];
const BROKER: &[Row] = &[(1, Outbound, 0)];

#[test]
fn silence_is_a_sign_only_while_requests_wait_and_none_is_finished() {
    assert_eq!(ScriptedPod::server().hot(35, 0.0, IGNORED).verdict(30), "stuck stopped_answering");
    assert_eq!(ScriptedPod::server().hot(35, 0.0, USUAL).verdict(30), "unknown");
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
    assert_eq!(ScriptedPod::server().hot_with(35, 0.0, begins_every_request).verdict(30), "unknown");
    let falls_behind = |_: &mut _, step: u64| {
        let begun = (0..=step.min(1) * 50).map(|id| (10 + id, Abandoned, 0));
        Vec::from_iter(begun.chain([(5, Open, 100)]))
    };
    assert_eq!(ScriptedPod::server().hot_with(90, 0.0, falls_behind).verdict(30), "unknown");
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
    assert_eq!(verdict(0.05, 900, false), "unknown", "it has hardly sent anything");
    assert_eq!(verdict(5.0, 5, false), "unknown", "it has only downloaded, and never accepted");
    assert_eq!(verdict(5.0, 900, true), "unknown", "the totals may be those of the container before it");
}

#[test]
fn behind_a_proxy_a_listener_must_accept_nothing_and_serve_nobody() {
    // Each step adds 25 connections to the queue, which the proxy resets. The program takes `taken` of them.
    let verdict = |taken: u32, rows: &[Row]| {
        let step = |server: &mut ScriptedPod, _| {
            server.latest.listeners[0].queue += 25 - taken;
            let totals = server.totals();
            (totals.connects, totals.resets) = (totals.connects + 25, totals.resets + 50);
            totals.arrivals += 25;
            totals.dead_sockets += i64::from(25 - taken);
            rows.into()
        };
        ScriptedPod { segment_bytes: 200, ..ScriptedPod::server() }.hot_with(35, 10.0, step).verdict(30)
    };
    assert_eq!(verdict(0, &[]), "stuck stopped_accepting");
    assert_eq!([verdict(1, &[]), verdict(0, USUAL)], ["unknown"; 2]);
}

#[test]
fn a_unix_listener_must_still_hold_an_earlier_request() {
    let verdict = |rows: &[Row]| {
        let mut server = ScriptedPod::server();
        server.latest.listeners = vec![Listener { port: None, queue: 500, has_accepted: true, ..PORT }];
        server.hot(35, 10.0, rows).verdict(30)
    };
    assert_eq!(verdict(&UNFINISHED[2..]), "stuck stopped_accepting");
    assert!(!verdict(&[]).starts_with("stuck"), "it may answer first, and work afterwards");
}

#[test]
fn a_port_that_only_scrapes_wait_on_says_nothing_of_a_busy_program() {
    let mut server = ScriptedPod::server();
    server.pod.containers.push(container("sidecar", 0, 0));
    let scraped = |server: &mut ScriptedPod, step: u64| {
        server.latest.listeners[0].queue += 1;
        Vec::from_iter((0..=step).map(|id| (id, Queued, 100)))
    };
    assert!(!server.hot_with(60, 20.0, scraped).verdict(30).starts_with("stuck"));
}

#[test]
fn an_abandoned_socket_is_a_sign_only_if_it_came_with_the_heat_and_nothing_else_did() {
    let verdict = |at_first: &[Row], segments: f64, later: &[Row]| {
        ScriptedPod::server().observe(1, true, 20.0, at_first).hot(35, segments, later).verdict(30)
    };
    assert_eq!(verdict(WAITING, 20.0, UNFINISHED), "stuck request_never_ends");
    assert_eq!(verdict(WAITING, 20.0, WAITING), "working still_answers", "its client still waits");
    assert_eq!(verdict(UNFINISHED, 20.0, UNFINISHED), "unknown", "it may have leaked before");
    assert_eq!(verdict(USUAL, 20.0, UNFINISHED), "unknown", "it leaked later");
    assert_eq!(verdict(WAITING, 20.0, &[UNFINISHED, &[(4, Open, 0)]].concat()), "unknown", "it has a new client");
    assert_eq!(verdict(USUAL, 20.0, &[(1, Open, 0), (2, Abandoned, 0)]), "unknown", "an old connection leaked");
    assert_eq!(verdict(WAITING, 2.0, UNFINISHED), "unknown", "its usual requests have turned costly");
    assert_eq!(verdict(WAITING, 200.0, UNFINISHED), "working traffic_rose");
    let mut polls = ScriptedPod::server();
    polls.thread.asleep_millis = Some(0);
    assert_eq!(polls.observe(1, true, 20.0, WAITING).hot(35, 20.0, UNFINISHED).verdict(30), "unknown");
    let mut event_loop = ScriptedPod { has_idle_thread: false, ..ScriptedPod::server() };
    let verdict = event_loop.observe(1, true, 20.0, WAITING).hot(35, 20.0, UNFINISHED).verdict(30);
    assert_eq!(verdict, "unknown", "its only thread goes on answering");
    let mut seen_as_its_use_jumped = ScriptedPod::server();
    seen_as_its_use_jumped.observe(1, false, 20.0, WAITING).observe(1, true, 20.0, UNFINISHED);
    assert_eq!(seen_as_its_use_jumped.hot(30, 20.0, UNFINISHED).verdict(30), "stuck request_never_ends");
}

#[test]
fn an_abandoned_socket_from_before_the_agent_needs_a_hot_worker_and_no_client() {
    let verdict = |asleep_millis: u64, segments: f64, rows: &[Row]| {
        let mut server = ScriptedPod::new(&[PORT]);
        server.thread.asleep_millis = Some(asleep_millis);
        server.observe(600, true, 20.0, rows).hot(30, segments, rows).verdict(30)
    };
    assert_eq!(verdict(60_000, 20.0, &UNFINISHED[2..]), "stuck request_never_ends");
    assert_eq!(verdict(60_000, 20.0, UNFINISHED), "unknown", "it may be serving those clients");
    assert_eq!(verdict(0, 20.0, &UNFINISHED[2..]), "unknown", "it has spun since its start");
    assert_eq!(verdict(60_000, 0.0, &UNFINISHED[2..]), "unknown", "nothing shows that it is a server at work");
}

#[test]
fn a_moment_with_no_client_counts_only_for_the_thread_that_was_hot_then() {
    let mut server = ScriptedPod::new(&[PORT]);
    server.observe(600, true, 20.0, &UNFINISHED[2..]).hot(5, 20.0, &UNFINISHED[2..]);
    for _ in 0..8 {
        let mut observation = server.advance(5, true, 20.0, UNFINISHED);
        observation.threads[0].host_id = 2;
        server.history.push(&server.pod, &observation);
    }
    assert_eq!(server.verdict(30), "unknown");
}

#[test]
fn a_request_whose_client_reset_counts_until_the_program_closes_it() {
    for (dead_sockets, expected) in [(1, "stuck request_never_ends"), (0, "working still_answers")] {
        let mut server = ScriptedPod::server();
        server.observe(1, true, 20.0, WAITING).totals().dead_sockets = dead_sockets;
        assert_eq!(server.hot(35, 20.0, USUAL).verdict(30), expected);
    }
}

#[test]
fn a_worker_is_stuck_only_if_it_shares_its_work_and_no_client_waits() {
    let verdict = |mut pod: ScriptedPod, rows: &[Row]| pod.hot(35, 4.0, rows).verdict(30);
    let (server, consumer) = (|| ScriptedPod::server().in_pool(0), |waits| ScriptedPod::consumer().in_pool(waits));
    let left = &UNFINISHED[2..];
    assert_eq!([verdict(server(), left), verdict(consumer(5000), BROKER)], ["stuck worker_never_waits"; 2]);
    let mut new_process = server();
    new_process.thread.asleep_millis = Some(0);
    let mut with_a_gpu = server();
    with_a_gpu.pod.has_device = true;
    for (pod, rows, why) in [
        (server(), &UNFINISHED[1..], "a client waits"),
        (server(), &[], "it has no request, and may have a queue of its own"),
        (ScriptedPod { waits: true, ..server() }, left, "it waits at times"),
        (ScriptedPod::server(), left, "it is no pool"),
        (new_process, left, "it never waited for work"),
        (with_a_gpu, left, "it may poll by design"),
        (consumer(10), BROKER, "it has a queue of its own"),
        (consumer(5000), &[(1, Outbound, 500)], "it has a backlog"),
    ] {
        assert!(!verdict(pod, rows).starts_with("stuck"), "{why}");
    }
}

#[test]
fn a_consumer_is_stuck_once_it_sends_nothing_but_heartbeats_and_reads_nothing() {
    let verdict = |segments: f64, segment_bytes: u64, received: i64| {
        let step = |consumer: &mut ScriptedPod, _| {
            consumer.totals().received_payload += received;
            BROKER.into()
        };
        ScriptedPod { segment_bytes, ..ScriptedPod::consumer() }.hot_with(35, segments, step).verdict(30)
    };
    assert_eq!([verdict(0.0, 0, 0), verdict(0.2, 8, 8)], ["stuck stopped_consuming"; 2]);
    let acknowledges = [verdict(0.2, 21, 0), verdict(0.2, 4, 0), verdict(2.0, 8, 0)];
    assert_eq!(acknowledges, ["working still_consumes"; 3], "it works on what it has fetched");
    assert_eq!(verdict(0.0, 0, 60), "unknown", "it reads");
    let dropped = ScriptedPod::consumer().hot(10, 0.0, BROKER).hot(300, 0.0, &[]).verdict(300);
    assert_eq!(dropped, "stuck stopped_consuming", "its broker has closed the connection since");
}

#[test]
fn on_a_full_node_a_sign_must_hold_until_the_pod_has_had_a_third_of_the_cpu_time_of_a_window() {
    // It gets 100m, and a third of 30 s at a whole core is 10 s.
    let after = |seconds: u64| {
        let mut consumer = ScriptedPod::consumer();
        consumer.hot(seconds, 0.0, &[(1, Outbound, 0)]);
        diagnose(&consumer.history, &Question { wanted_cores: 1.0, ..consumer.question(30) })
    };
    assert!(after(95).reason.ends_with("stuck after 1m40s, as it gets so little CPU time"), "{}", after(95).reason);
    assert_eq!([after(95).verdict, after(110).verdict], [Verdict::Unknown, Verdict::Stuck]);
}

#[test]
fn silence_is_no_sign_in_what_was_never_a_consumer_at_work() {
    let edited = |edit: fn(&mut ScriptedPod)| {
        let mut consumer = ScriptedPod::consumer();
        edit(&mut consumer);
        consumer
    };
    let mut never_acknowledges = ScriptedPod::new(&[]);
    never_acknowledges.calm(120, 0.2, BROKER);
    let never_ready = |it: &mut ScriptedPod| {
        (it.pod.unready_since, it.pod.containers[0].started) = (Some(Timestamp::MIN), Some(Timestamp::MAX))
    };
    for (mut pod, rows, why) in [
        (ScriptedPod::consumer(), &[][..], "it has closed its connections"),
        (never_acknowledges, BROKER, "it only ever sent heartbeats"),
        (edited(|it| it.thread.asleep_millis = Some(0)), BROKER, "its hot thread never waited for work"),
        (edited(|it| it.latest.listeners.push(PORT)), BROKER, "it listens, and may be loading"),
        (edited(never_ready), BROKER, "it has never been Ready"),
        (ScriptedPod::server(), &[(1, Open, 0), (5, Outbound, 0)], "nobody asks this server"),
    ] {
        assert_eq!(pod.hot(3000, 0.0, rows).verdict(30), "unknown", "{why}");
    }
}

#[test]
fn answers_to_probes_neither_hide_a_stuck_consumer_nor_a_slow_one() {
    let verdict = |segments: f64, has_tcp_probe: bool| {
        let mut consumer = ScriptedPod::consumer();
        (consumer.pod.probes_per_hour, consumer.pod.has_tcp_probe) = (720, has_tcp_probe);
        consumer.latest.listeners.push(PORT);
        let probed = |consumer: &mut ScriptedPod, _| {
            consumer.totals().arrivals += 1;
            BROKER.into()
        };
        consumer.hot_with(35, segments, probed).verdict(30)
    };
    assert_eq!(verdict(0.4, false), "stuck stopped_consuming");
    assert_eq!([verdict(0.6, false), verdict(0.4, true)], ["unknown"; 2]);
}

#[test]
fn retries_are_a_sign_only_if_all_fail_and_they_are_what_takes_the_cpu() {
    let verdict = |connects: i64, failed: i64, segments: f64, in_kernel: bool| {
        let mut pod = ScriptedPod::new(&[]);
        for _ in 0..7 {
            pod.totals().connects += connects;
            pod.totals().failed_connects += failed;
            let mut seen = pod.advance(5, true, segments, &[]);
            seen.threads[0].system_millis = if in_kernel { seen.threads[0].user_millis } else { 0 };
            pod.history.push(&pod.pod, &seen);
        }
        pod.verdict(30)
    };
    assert_eq!(verdict(5000, 5000, 0.0, true), "stuck retries_without_pause");
    let others = [
        (0, 5000, 0.0, true),
        (50, 50, 0.0, true),
        (5000, 4000, 0.0, true),
        (5000, 5000, 1.0, true),
        (5000, 5000, 0.0, false),
    ];
    assert_eq!(
        others.map(|(connects, failed, segments, in_kernel)| verdict(connects, failed, segments, in_kernel)),
        ["unknown"; 5]
    );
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
fn a_server_whose_answers_may_all_be_errors_is_not_working() {
    let verdict = |segments: f64, segment_bytes: u64| {
        ScriptedPod { segment_bytes, ..ScriptedPod::server() }.hot(35, segments, USUAL).verdict(30)
    };
    assert_eq!([verdict(20.0, 2000), verdict(200.0, 2000)], ["working still_answers", "working traffic_rose"]);
    assert_eq!([verdict(20.0, 90), verdict(2000.0, 90)], ["unknown"; 2]);
}
