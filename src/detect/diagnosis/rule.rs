//! The signs of a stuck pod, and of a working one.
//!
//! Less output for more CPU is no sign: costlier requests look the same. Each sign of a stuck pod
//! is something that a program does not do while it makes progress, however slowly.

use super::connections::{FollowedConnection, MAX_UNFINISHED};
use super::hot_pace::MAX_HOT_GAP;
use super::stretch::{Calm, Rates, SHARE_OF_PRESENT_USE, SHORTEST, Stretch};
use super::threads::ThreadShare;
use crate::api::diagnosis::Verdict;
use crate::model::pod::Pod;
use crate::model::units::{SECOND, seconds};
use crate::text::span;

/// Segments a second that scrapes and heartbeats can account for, and those of one probe.
const BACKGROUND_SEGMENTS: f64 = 3.0;
const PROBE_SEGMENTS: f64 = 4.0;
/// Bytes a second that probes and scrapes can account for, where segments are not known.
const BACKGROUND_BYTES: f64 = 2000.0;
/// Bytes a second that a pod can receive from probes that need no answer.
const PROBE_BYTES: f64 = 300.0;
/// Traffic has risen once it is this many times what it was.
const RISEN: f64 = 1.5;
/// A program that hangs begins no more requests than a pool has threads.
const MAX_BEGUN: usize = 32;
/// No client is taken to have waited longer for an answer: two minutes, and the time until the next observation.
const MAX_CLIENT_TIMEOUT: u64 = 120 * SECOND + MAX_HOT_GAP;
/// An overloaded server that answers at all does so more often than this.
const LONG_SILENCE: u64 = 30 * SECOND;

/// With the sentence that justifies it.
pub(super) fn judge(hot: &Stretch, pod: &Pod) -> (Verdict, String) {
    let unknown = |reason: &str| (Verdict::Unknown, reason.to_owned());
    let Some(calm) = &hot.calm else {
        return unknown(match hot.history.was_reset {
            true => "its counters were reset, and it has not been seen calm since",
            false => "it has not been seen calm, so there is no past to compare with",
        });
    };
    let too_soon = "it has not been hot for long enough to tell";
    if hot.length == 0 {
        return unknown(too_soon);
    }
    let probes = f64::from(pod.probes_per_hour) / 3600.0;
    let answered = match calm.rates.written_segments {
        Some(segments) => segments > BACKGROUND_SEGMENTS + probes * PROBE_SEGMENTS,
        None => calm.rates.sent > BACKGROUND_BYTES,
    };
    let lacks_table = hot.points.iter().any(|point| point.traffic.tcp.is_some() && point.lasting_sockets.is_none());
    if answered && hot.length >= hot.needed && !lacks_table {
        let signs: &[fn(&Stretch, &Calm) -> Option<String>] = match calm.rates.written_segments {
            Some(_) => &[stopped_answering, crowded_out, request_never_ends, thread_never_waits],
            None => &[stopped_sending],
        };
        if let Some(reason) = signs.iter().find_map(|sign| sign(hot, calm)) {
            return (Verdict::Stuck, reason);
        }
    }
    match traffic_rose(hot, calm) {
        Some(reason) => (Verdict::Working, reason),
        None if !answered => {
            unknown("it sent no more while calm than probes would cause, which is too little to compare with")
        }
        None if lacks_table => unknown("it has too many sockets to read"),
        None if hot.length < hot.needed => unknown(too_soon),
        None => still_serving(hot, calm),
    }
}

/// Requests wait in its sockets, and the program neither reads one nor writes a byte.
fn stopped_answering(hot: &Stretch, _: &Calm) -> Option<String> {
    let (silent_since, connections) = (hot.history.silent_since, &hot.history.connections);
    let waiting = || connections.iter().filter_map(|connection| connection.waiting_since);
    let stopped = hot.has_lasted(silent_since, 1.0)
        && connections.last_taken_up.is_none_or(|at| hot.has_lasted(at, 1.0))
        && waiting().any(|since| hot.has_lasted(since, 0.5))
        && !is_swamped(hot);
    stopped.then(|| {
        let (silence, count) = (time_since(hot, silent_since), waiting().count());
        let waiting = if count == 1 { "a request waits".into() } else { format!("{count} requests wait") };
        format!("it used to answer, and has sent no answer for {silence} while {waiting} unread")
    })
}

/// It has all but stopped answering, and the CPU goes to threads that did not serve before, such as a garbage
/// collector's. The threads that do serve may still get to accept a request now and then.
fn crowded_out(hot: &Stretch, calm: &Calm) -> Option<String> {
    let silence = hot.end.saturating_sub(hot.history.silent_since);
    let waiting = || hot.history.connections.iter().filter_map(|connection| connection.waiting_since);
    // A last answer or two can still get through as the heap fills.
    let stopped = silence >= (hot.needed / 2).clamp(SHORTEST, LONG_SILENCE) && !still_writes(hot, calm, 0.01);
    // A collector works in rounds and waits between them. A thread with a backlog of requests does not.
    let working_in_rounds = hot.threads.iter().take(4).filter(|thread| thread.waits >= Some(10.0));
    let (now, before) =
        working_in_rounds.filter(|thread| thread.share >= 0.1).fold((0.0, 0.0), |(now, before), thread| {
            (now + thread.share, before + hot.share_before(thread, hot.onset, calm))
        });
    (stopped && waiting().any(|since| since < hot.end) && now >= 0.7 && before <= 0.3 && !is_swamped(hot)).then(|| {
        let silence = span(seconds(silence));
        format!(
            "it has sent no answer for {silence} while requests wait, and threads that did little before take the CPU"
        )
    })
}

/// Whether it has begun so many requests since it last answered that they may only be starving each other.
fn is_swamped(hot: &Stretch) -> bool {
    let is_begun = |connection: &&FollowedConnection| {
        connection.first_seen >= hot.history.silent_since.max(hot.onset.saturating_add(1))
            && connection.abandoned_since.is_some()
            && connection.latest.unread == 0
    };
    hot.history.connections.iter().filter(is_begun).count() > MAX_BEGUN
}

/// It read a request and never finished it, long after the client left, while it finishes others.
fn request_never_ends(hot: &Stretch, calm: &Calm) -> Option<String> {
    let connections = &hot.history.connections;
    let abandoned = || connections.iter().filter_map(|connection| Some((connection, connection.abandoned_since?)));
    // Under overload clients keep giving up, and the program keeps closing what they left.
    let overloaded = abandoned().any(|(_, since)| since < hot.end && !hot.has_lasted(since, 0.5))
        || connections.last_released.is_some_and(|at| !hot.has_lasted(at, 1.0));
    // A loop does not let the pod cool down, so a socket that outlasted a calm spell was only forgotten.
    let oldest = abandoned().map(|(_, since)| since).min()?;
    let leaks = abandoned().any(|(connection, _)| connection.leaked) || hot.has_cooled_since(oldest, calm);
    // One that was abandoned only just now may be about to be closed.
    let (unfinished, just_left): (Vec<_>, Vec<_>) =
        abandoned().filter(|(connection, _)| connection.latest.unread == 0).partition(|(_, since)| *since < hot.end);
    let few_and_old = unfinished.len().max(just_left.len()) <= MAX_UNFINISHED
        && unfinished.iter().all(|(connection, since)| request_has_lasted(hot, connection.first_seen, *since));
    let (first, abandoned_since) = *unfinished.iter().min_by_key(|(connection, _)| connection.first_seen)?;
    let may_have_leaked = hot.history.hot_since.is_some_and(|began| connections.may_have_leaked_before(began));
    if overloaded || leaks || may_have_leaked || !few_and_old || hot.rates.written_segments == Some(0.0) {
        return None;
    }
    let link = link_to_cpu_use(hot, calm, &unfinished, (first, abandoned_since))?;
    let left = time_since(hot, abandoned_since);
    Some(format!("it has not finished a request whose client left {left} ago, and {link}"))
}

/// A socket can also be left open by mistake, so some change must tie the unfinished requests to the CPU use. That
/// change must already show just after their clients left, as a later one has another cause.
///
/// Each connection comes with the time when it was first seen abandoned. `first` is the oldest of them.
fn link_to_cpu_use(
    hot: &Stretch,
    calm: &Calm,
    unfinished: &[(&FollowedConnection, u64)],
    (first, abandoned_since): (&FollowedConnection, u64),
) -> Option<&'static str> {
    let (rates_then, threads_then) = hot.just_after(unfinished.iter().map(|(_, since)| *since).max()?)?;
    let earliest_start = first.first_seen.max(abandoned_since.saturating_sub(MAX_CLIENT_TIMEOUT));
    let lasting = hot.points[1..].iter().filter_map(|point| point.lasting_sockets).min()?;
    let began_the_heat = earliest_start <= hot.onset
        && rates_then.cores >= hot.rates.cores * SHARE_OF_PRESENT_USE
        && (hot.history.connections.calm_table_is_current || abandoned_since > first.first_seen)
        && lasting <= calm.most_sockets
        && !has_more_traffic(hot, calm);
    let (top, rest) = hot.threads.split_at_checked(unfinished.len()).unwrap_or((&hot.threads, &[]));
    let next = rest.first().map_or(0.0, |thread| thread.share);
    let was_hot_then = |thread: &ThreadShare| {
        threads_then.iter().any(|then| then.key == thread.key && then.share >= thread.share / 2.0)
    };
    let took_over = hot.knows_threads_before(earliest_start)
        && top.iter().all(was_hot_then)
        && top.iter().map(|thread| thread.share).sum::<f64>() >= 0.4
        && top.iter().all(|thread| {
            thread.share >= 2.0 * next && thread.share >= 3.0 * hot.share_before(thread, earliest_start, calm)
        });
    let cut_the_output = hot.just_before(earliest_start).is_some_and(|(before, sockets)| {
        let part_left = |rates: Rates| (rates.sent / rates.cores) / (before.sent / before.cores);
        lasting <= sockets && part_left(hot.rates) <= 0.6 && part_left(rates_then) <= 0.75
    });
    match (began_the_heat, took_over, cut_the_output) {
        (true, ..) => Some("its CPU use rose when that request came"),
        (_, true, _) => Some("a thread that did little before it now takes the most CPU"),
        (.., true) => Some("it has sent far less for the same CPU since that request"),
        _ => None,
    }
}

/// A connection that was open for long may have carried many requests. Its last request is timed from when the client
/// left.
fn request_has_lasted(hot: &Stretch, first_seen: u64, abandoned_since: u64) -> bool {
    let was_open_for_long = abandoned_since.saturating_sub(first_seen) > hot.needed;
    hot.has_lasted(if was_open_for_long { abandoned_since } else { first_seen }, 1.0)
}

/// One thread takes the CPU without once waiting for input, and the pod serves just what it served before.
fn thread_never_waits(hot: &Stretch, calm: &Calm) -> Option<String> {
    let thread = hot.threads.first().filter(|thread| thread.share >= 0.7 && thread.waits == Some(0.0))?;
    // A thread with a backlog never waits either, but the clients behind a backlog hold connections.
    let fewest_sockets = hot.points.iter().filter_map(|point| Some(point.traffic.tcp?.sockets)).min()?;
    if fewest_sockets > calm.fewest_sockets || has_more_traffic(hot, calm) || !still_writes(hot, calm, 0.75) {
        return None;
    }
    let others_serve = hot.rates.cores * (1.0 - thread.share) >= calm.rates.cores / 4.0;
    // One that has been there from the start may be a worker to which the others hand their costly requests.
    let is_new = hot.history.threads.began_late(thread.key);
    let share_before = hot.share_before(thread, hot.onset, calm);
    // Beside the thread that serves, one that never leaves the kernel may be copying files.
    let served_before = share_before >= 0.5;
    let what = if others_serve && is_new && share_before <= 0.2 {
        "a new thread has run"
    } else if served_before && thread.system_share >= 0.6 && hot.rates.cores >= calm.rates.cores * 5.0 {
        "a thread has made system calls"
    } else {
        return None;
    };
    let length = span(seconds(hot.length));
    Some(format!("{what} for {length} without once waiting, and the pod has no more traffic or clients than before"))
}

/// The nearest to `stopped_answering` that bytes alone can show.
fn stopped_sending(hot: &Stretch, calm: &Calm) -> Option<String> {
    let was_a_server = calm.rates.sent >= calm.rates.received / 2.0;
    // A pod whose clients have left still gets probes, and answers them. One that downloads receives more than before.
    let like_before = calm.rates.received * 0.05..calm.rates.received * RISEN;
    let is_still_asked = like_before.contains(&hot.rates.received)
        && hot.rates.received > PROBE_BYTES
        && hot.rates.received >= hot.rates.sent * 1.5;
    (was_a_server && is_still_asked && hot.rates.sent <= calm.rates.sent * 0.02).then(|| {
        "it used to answer and has all but stopped while traffic still arrives, going by its bytes alone".into()
    })
}

fn traffic_rose(hot: &Stretch, calm: &Calm) -> Option<String> {
    let rose = |now: f64, then: f64| now > BACKGROUND_BYTES && now >= then * RISEN;
    // Requests that pile up unread are traffic too, so what arrives counts only while none do.
    let reads =
        hot.history.connections.iter().filter_map(|connection| connection.waiting_since).all(|at| at == hot.end);
    let writes = hot.rates.written_segments != Some(0.0);
    if writes && rose(hot.rates.sent, calm.rates.sent) {
        Some("what it sends rose with its CPU use".into())
    } else {
        (reads && rose(hot.rates.received, calm.rates.received))
            .then(|| "what it receives rose with its CPU use".into())
    }
}

/// For a pod that shows no sign of being stuck, and whose traffic has not risen.
fn still_serving(hot: &Stretch, calm: &Calm) -> (Verdict, String) {
    let mut abandoned = hot.history.connections.iter().filter(|connection| !connection.leaked);
    let newcomer = hot.threads.first().filter(|thread| thread.share >= 0.7);
    let doubt = if !still_writes(hot, calm, 0.1) {
        "it sends far less than before, but nothing shows that it has stopped taking requests"
    } else if calm.rates.written_segments.is_none() {
        "it still sends, and bytes alone cannot show whether one of its threads is stuck"
    } else if abandoned.any(|connection| connection.abandoned_since.is_some_and(|since| hot.has_lasted(since, 0.5))) {
        "it still answers, but some clients have given up, as they also do under overload"
    } else if newcomer.is_some_and(|thread| hot.share_before(thread, hot.onset, calm) <= 0.2) {
        "it still answers, and a thread that did little before takes the CPU, which may be serving a costly client"
    } else {
        return (Verdict::Working, "it still answers, and leaves no request unfinished".into());
    };
    (Verdict::Unknown, doubt.into())
}

/// Whether it writes at least this part of what it wrote while calm.
fn still_writes(hot: &Stretch, calm: &Calm, part: f64) -> bool {
    let (now, then) =
        hot.rates.written_segments.zip(calm.rates.written_segments).unwrap_or((hot.rates.sent, calm.rates.sent));
    now >= then * part
}

fn has_more_traffic(hot: &Stretch, calm: &Calm) -> bool {
    hot.rates.sent > calm.rates.sent * RISEN || hot.rates.received > calm.rates.received * RISEN
}

fn time_since(hot: &Stretch, since: u64) -> String {
    span(seconds(hot.end.saturating_sub(since)))
}
