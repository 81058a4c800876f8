//! The CPU time of each of a pod's threads, and more about the hottest.

use std::cmp::Reverse;
use std::collections::HashMap;

use ::procfs::process::{Process, Stat, Status};
use ::procfs::{FromRead, ticks_per_second};

use super::files::read_text;
use super::processes::{ProcessList, numbered_entries};
use crate::model::observation::{ThreadDetails, ThreadReading};

/// A pod with more threads, in all of its processes, is not diagnosed.
pub(super) const MAX_THREADS: usize = 2000;
/// The threads whose `status` is read.
const DETAILED: usize = 8;

/// A process, with its container's index and id.
pub(super) type Member<'a> = (u32, usize, &'a str);

/// Threads that were idle are left unread if the others account for this much of the pod's CPU time,
const EXPLAINED_PERCENT: u64 = 90;
/// but no more than this many times in a row.
const MAX_PARTIAL_READS: u8 = 3;

/// What is kept from one reading of a hot pod's threads to the next.
#[derive(Debug, Default)]
pub(super) struct ThreadReader {
    /// Each thread's last reading, and whether it was using CPU then.
    known: HashMap<u32, (ThreadReading, bool)>,
    used_nanos: u64,
    partial_reads: u8,
}

/// A thread that has just been read.
struct Fresh<'a> {
    reading: ThreadReading,
    name: String,
    member: &'a Member<'a>,
    used_millis: u64,
    is_running: bool,
}

impl ThreadReader {
    /// `used_nanos` is the pod's CPU time. Processes and threads that end meanwhile are left out.
    pub fn read(
        &mut self,
        list: &ProcessList,
        members: &[Member],
        used_nanos: u64,
    ) -> Result<Vec<ThreadReading>, String> {
        let is_idle = |(_, id): &(&Member, u32)| self.known.get(id).is_some_and(|(_, was_active)| !was_active);
        let (mut idle, active): (Vec<_>, Vec<_>) = thread_ids(list, members)?.into_iter().partition(is_idle);
        let mut fresh = self.read_each(list, &active);
        let explained = fresh.iter().fold(0u64, |sum, thread| sum.saturating_add(thread.used_millis));
        let used_millis = used_nanos.saturating_sub(std::mem::replace(&mut self.used_nanos, used_nanos)) / 1_000_000;
        self.partial_reads += 1;
        if explained <= used_millis * EXPLAINED_PERCENT / 100 || self.partial_reads > MAX_PARTIAL_READS {
            fresh.extend(self.read_each(list, &std::mem::take(&mut idle)));
            self.partial_reads = 0;
        }
        // With no earlier reading to go by, the threads that run right now are the likeliest to be hot.
        let is_first = self.known.is_empty();
        fresh.sort_by_key(|thread| Reverse((is_first && thread.is_running, thread.used_millis)));
        let unread: Vec<_> = idle.iter().filter_map(|(_, id)| self.known.remove(id)).collect();
        let is_active = |thread: &Fresh| thread.is_running || !is_first && thread.used_millis > 0;
        let read = fresh.iter().map(|thread| (thread.reading.clone(), is_active(thread)));
        self.known = read.chain(unread.iter().cloned()).map(|known| (known.0.host_id, known)).collect();
        for thread in fresh.iter_mut().take(DETAILED) {
            thread.reading.details = Some(details(list, thread));
        }
        Ok(fresh
            .into_iter()
            .map(|thread| thread.reading)
            .chain(unread.into_iter().map(|(reading, _)| reading))
            .collect())
    }

    fn read_each<'a>(&self, list: &ProcessList, ids: &[(&'a Member<'a>, u32)]) -> Vec<Fresh<'a>> {
        let mut threads = Vec::new();
        for of_one_process in ids.chunk_by(|a, b| a.0 == b.0) {
            let member @ (pid, _, container_id) = of_one_process[0].0;
            let Some(process) = list.open(*pid, container_id) else { continue };
            for (_, id) in of_one_process {
                let Some(stat) = stat(&process, &format!("task/{id}/stat")) else { continue };
                let reading = reading(*id, &stat);
                let before =
                    self.known.get(id).map(|(before, _)| before).filter(|before| before.key() == reading.key());
                let used_millis = reading.millis().saturating_sub(before.map_or(0, ThreadReading::millis));
                threads.push(Fresh { reading, is_running: stat.state == 'R', name: stat.comm, member, used_millis });
            }
        }
        threads
    }
}

fn thread_ids<'a>(list: &ProcessList, members: &'a [Member<'a>]) -> Result<Vec<(&'a Member<'a>, u32)>, String> {
    let of_each = members.iter().flat_map(|member| {
        let entries = numbered_entries(&list.folder(member.0).join("task")).into_iter().flatten();
        entries.map(move |(id, _)| (member, id))
    });
    let ids: Vec<_> = of_each.take(MAX_THREADS + 1).collect();
    match ids.len() > MAX_THREADS {
        true => Err(format!("it has more than {MAX_THREADS} threads, which is too many to read")),
        false => Ok(ids),
    }
}

fn details(list: &ProcessList, thread: &Fresh) -> ThreadDetails {
    let (pid, container, container_id) = *thread.member;
    let status = list.open(pid, container_id).and_then(|process| status(&process, thread.reading.host_id));
    let innermost_id = status.as_ref().and_then(|status| status.nspid.as_ref()?.last().copied());
    ThreadDetails {
        name: thread.name.clone(),
        container,
        id_in_container: innermost_id.and_then(|id| id.try_into().ok()),
        waits: status.and_then(|status| status.voluntary_ctxt_switches),
    }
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
