//! A request that came with the heat is unfinished long after its client left, and the pod has no other new load.
//!
//! A socket can also be left open by mistake. So the request's client must have been seen as the pod turned hot, and
//! either its connection was new then, or the inspector finds that the request came then.
//!
//! If the pod was hot before the agent started, nobody saw how the heat began. Then either the inspector finds that a hot
//! thread was started for each request, or the pod has a hot worker for each, goes on answering, and at some moment has
//! no client.

use std::collections::BTreeSet;

use super::sign::{Finding, StuckSign};
use crate::detect::diagnosis::past::Rates;
use crate::detect::diagnosis::step::Step;
use crate::detect::diagnosis::threads::ThreadUse;
use crate::model::inspection::MAX_ABANDONED_SOCKETS;
use crate::model::observation::{Connection, ConnectionState};

/// A loop slows the other requests down by taking their CPU time. If fewer than this share of the usual answers are
/// left, those requests may themselves be the load.
const SHARE_OF_USUAL_SEGMENTS: f64 = 0.25;
/// A heat is first observed within this time of its cause.
const MILLIS_TO_NOTICE_A_HEAT: u64 = 3000;
/// A thread begins on its request within this time.
const MILLIS_TO_BEGIN_WORK: u64 = 2000;

/// The requests that are unfinished, and whose clients have left.
struct Requests<'a> {
    count: usize,
    /// In milliseconds. None unless the inspector found the age of every one.
    ages: Option<&'a [u64]>,
    /// Whether one had its client as the pod turned hot.
    had_client: bool,
    /// Whether one had lost its client before that.
    was_abandoned_before: bool,
}

pub(super) fn find(step: &Step) -> Option<Finding> {
    let unfinished = Vec::from_iter(step.abandoned().filter(|connection| connection.unread == 0));
    let was_reset = step.before.dead_sockets() > step.at_heat_start.dead_sockets;
    let count = unfinished.len().max(usize::from(was_reset) * step.at_heat_start.reset);
    let polls = step.standing_out().iter().any(|thread| thread.past.has_always_run);
    if !(1..=MAX_ABANDONED_SOCKETS).contains(&count) || step.has_more_traffic() || polls {
        return None;
    }
    let requests = Requests {
        count,
        ages: step.after.inspection.as_ref().map(|it| &it.unanswered_for_millis[..]).filter(|ages| ages.len() == count),
        had_client: step.at_heat_start.reset > 0
            || unfinished.iter().any(|it| step.at_heat_start.with_client.contains(&it.id)),
        was_abandoned_before: unfinished.iter().any(|it| step.at_heat_start.abandoned.contains(&it.id)),
    };
    match step.past.calm.zip(step.past.calm_sockets) {
        Some((calm, calm_sockets)) => after_calm(step, &requests, &calm, calm_sockets),
        None => with_no_calm_past(step, &requests),
    }
}

fn after_calm(step: &Step, requests: &Requests, calm: &Rates, calm_sockets: u32) -> Option<Finding> {
    // With no more sockets than while calm, it could be an old connection that leaked as its client left.
    let is_new = step.at_heat_start.sockets > calm_sockets;
    let came_with_heat = is_new || requests.ages.is_some_and(|ages| are_as_old_as_heat(step, ages));
    if !came_with_heat || !requests.had_client || requests.was_abandoned_before {
        return None;
    }
    let serves_as_before = step.rates.segments >= calm.segments * SHARE_OF_USUAL_SEGMENTS;
    // With no thread to spare, the answers come from a hot one.
    let has_a_spare_thread = step.thread_count > requests.count;
    let has_usual_clients = serves_as_before && has_a_spare_thread && sockets_in_use(step)? <= calm_sockets as usize;
    let has_no_other_load =
        (1..=requests.count).contains(&step.standing_out().len()) && (has_usual_clients || has_no_client(step));
    Some(Finding::new(StuckSign::RequestNeverEnds { requests: requests.count }, 0, has_no_other_load))
}

fn with_no_calm_past(step: &Step, requests: &Requests) -> Option<Finding> {
    // Nothing ties the requests to the start of the heat, so the sign begins anew when this thread changes.
    let first_hot_thread = step.threads.iter().take(requests.count).map(|thread| thread.host_id).min()?;
    let has_own_threads = requests.ages.is_some_and(|ages| have_a_hot_thread_each(step, ages));
    let workers = step.standing_out().iter().filter(|thread| thread.past.waited_for_work).count();
    let has_workers_and_no_load = workers == requests.count && step.rates.work(step.pod) > 0.0 && has_no_client(step);
    let sign = StuckSign::RequestNeverEnds { requests: requests.count };
    let finding = Finding::new(sign, first_hot_thread.into(), has_own_threads || has_workers_and_no_load);
    (has_own_threads || requests.was_abandoned_before).then_some(finding)
}

fn are_as_old_as_heat(step: &Step, request_ages: &[u64]) -> bool {
    let hot_millis = step.after.at.saturating_sub(step.hot_since) / 1_000_000;
    request_ages.iter().all(|age| age.abs_diff(hot_millis) <= MILLIS_TO_NOTICE_A_HEAT)
}

/// Whether a thread was started for each request, and has been busy since.
fn have_a_hot_thread_each(step: &Step, request_ages: &[u64]) -> bool {
    let age_if_busy = |thread: &ThreadUse| {
        let asleep = thread.details.as_ref()?.asleep_millis?;
        thread.age_millis.filter(|age| asleep <= age / 2)
    };
    let mut threads = Vec::from_iter(step.standing_out().iter().map(age_if_busy));
    let mut requests = request_ages.to_vec();
    threads.sort_unstable();
    requests.sort_unstable();
    let began_together = |(thread, request): (&Option<u64>, &u64)| {
        thread.is_some_and(|age| age.abs_diff(*request) <= MILLIS_TO_BEGIN_WORK)
    };
    threads.len() == requests.len() && threads.iter().zip(&requests).all(began_together)
}

/// Leaves out the unfinished requests, and new ones that have yet to be read: those take no CPU time.
fn sockets_in_use(step: &Step) -> Option<usize> {
    let unix = BTreeSet::from_iter(step.after.listeners.iter().filter(|it| it.port.is_none()).map(|it| it.id));
    let is_tcp = |connection: &&Connection| !unix.contains(&connection.listener);
    let unread = step.after.inbound().filter(|connection| is_new_and_unread(step, connection));
    Some(
        (step.after.traffic.tcp?.sockets as usize)
            .saturating_sub(step.abandoned().chain(unread).filter(is_tcp).count()),
    )
}

fn has_no_client(step: &Step) -> bool {
    step.after.inbound().all(|connection| step.is_abandoned(connection) || is_new_and_unread(step, connection))
}

fn is_new_and_unread(step: &Step, connection: &Connection) -> bool {
    (connection.unread > 0 || connection.state == ConnectionState::Queued)
        && step.before.connection(connection.id).is_none()
}
