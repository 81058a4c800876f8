//! The CPU time of each of a pod's threads, and more about the hottest.

use std::cmp::Reverse;
use std::collections::HashMap;

use ::procfs::process::{Process, Stat, Status};
use ::procfs::{FromRead, ticks_per_second};

use super::processes::{ProcessList, numbered_entries};
use super::read_text;
use crate::model::observation::{ThreadDetails, ThreadReading};

/// A pod with more threads, in all of its processes, is not diagnosed.
pub(super) const MAX_THREADS: usize = 2000;
/// The threads whose `status` is read.
const DETAILED: usize = 8;

/// A process, with its container's index and id.
pub(super) type Member<'a> = (u32, usize, &'a str);

/// Each thread's milliseconds at the last reading.
pub(super) type Totals = HashMap<(u32, u64), u64>;

/// Processes and threads that end meanwhile are left out.
pub(super) fn read(list: &ProcessList, members: &[Member], totals: &mut Totals) -> Result<Vec<ThreadReading>, String> {
    let too_many = || format!("it has more than {MAX_THREADS} threads, which is too many to read");
    let mut ids = Vec::new();
    let mut room = MAX_THREADS;
    for (pid, ..) in members {
        let entries = numbered_entries(&list.folder(*pid).join("task")).into_iter().flatten();
        let found: Vec<u32> = entries.map(|(id, _)| id).take(room + 1).collect();
        room = room.checked_sub(found.len()).ok_or_else(too_many)?;
        ids.push(found);
    }
    let mut threads = Vec::new();
    for (member @ (pid, _, container_id), ids) in members.iter().zip(ids) {
        let Some(process) = list.open(*pid, container_id) else { continue };
        for id in ids {
            threads.extend(stat(&process, &format!("task/{id}/stat")).map(|stat| (reading(id, &stat), stat, member)));
        }
    }
    // With no earlier reading to go by, the threads that run right now are the likeliest to be hot.
    threads.sort_by_cached_key(|(thread, stat, _)| {
        let used = thread.millis().saturating_sub(totals.get(&thread.key()).copied().unwrap_or(0));
        Reverse((totals.is_empty() && stat.state == 'R', used))
    });
    *totals = threads.iter().map(|(thread, ..)| (thread.key(), thread.millis())).collect();
    for (thread, stat, (pid, container, container_id)) in threads.iter_mut().take(DETAILED) {
        let status = list.open(*pid, container_id).and_then(|process| status(&process, thread.host_id));
        let innermost_id = status.as_ref().and_then(|status| status.nspid.as_ref()?.last().copied());
        thread.details = Some(ThreadDetails {
            name: std::mem::take(&mut stat.comm),
            container: *container,
            id_in_container: innermost_id.and_then(|id| id.try_into().ok()),
            waits: status.and_then(|status| status.voluntary_ctxt_switches),
        });
    }
    Ok(threads.into_iter().map(|(thread, ..)| thread).collect())
}

pub(super) fn stat(process: &Process, path: &str) -> Option<Stat> {
    let text = read_text(process, path).ok()?;
    // The crate's parser panics on a line that is cut short around the name.
    let (id, rest) = text.trim().split_once(" (")?;
    let (_, counters) = rest.rsplit_once(") ")?;
    let is_whole = id.parse::<u32>().is_ok() && !counters.contains(')');
    is_whole.then(|| Stat::from_read(text.as_bytes()).ok())?
}

fn status(process: &Process, id: u32) -> Option<Status> {
    Status::from_read(read_text(process, &format!("task/{id}/status")).ok()?.as_bytes()).ok()
}

fn reading(host_id: u32, stat: &Stat) -> ThreadReading {
    let millis = |ticks: u64| ticks.saturating_mul(1000) / ticks_per_second();
    let (user_millis, system_millis) = (millis(stat.utime), millis(stat.stime));
    ThreadReading { host_id, started: stat.starttime, user_millis, system_millis, details: None }
}
