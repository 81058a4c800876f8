//! The CPU time of each of a pod's threads, and more about the hottest.

use std::cmp::Reverse;
use std::collections::HashMap;

use ::procfs::process::{Process, Schedstat, Stat, Status};
use ::procfs::{FromRead, ticks_per_second};

use super::files::read_text;
use super::processes::{ProcessList, numbered_entries};
use crate::model::inspection::{MAX_THREADS, SHARE_OF_A_HOT_THREAD};
use crate::model::observation::{Observation, Pool, ThreadDetails, ThreadReading};

/// The threads whose `status` and `schedstat` are read.
const DETAILED: usize = 8;

/// A process, with its container's index and id.
pub(super) type ContainerProcess<'a> = (u32, usize, &'a str);

/// Threads that were idle are left unread if the others account for this much of the pod's CPU time,
const EXPLAINED_PERCENT: u64 = 90;
/// but no more than this many times in a row.
const MAX_PARTIAL_READS: u8 = 3;

/// What is kept from one reading of a hot pod's threads to the next.
#[derive(Debug, Default)]
pub(super) struct ThreadReader {
    /// Each thread's last reading, and whether it was using CPU then.
    known: HashMap<u32, (ThreadReading, bool)>,
    /// By the id of the process.
    families: HashMap<u32, PoolKey>,
    used_nanos: u64,
    partial_reads: u8,
}

/// What the processes of one pool have in common.
#[derive(Debug, PartialEq)]
struct PoolKey {
    parent: u32,
    name: String,
    container: usize,
}

/// A thread that has just been read.
struct Fresh<'a> {
    reading: ThreadReading,
    name: String,
    parent: u32,
    member: &'a ContainerProcess<'a>,
    used_millis: u64,
    is_running: bool,
}

impl ThreadReader {
    /// Fills in the threads, hottest first, and the age. Processes and threads that end meanwhile are left out.
    pub fn read(
        &mut self,
        list: &ProcessList,
        members: &[ContainerProcess],
        into: &mut Observation,
    ) -> Result<(), String> {
        let is_idle =
            |(_, id): &(&ContainerProcess, u32)| self.known.get(id).is_some_and(|(_, was_active)| !was_active);
        let (mut idle, active): (Vec<_>, Vec<_>) = thread_ids(list, members)?.into_iter().partition(is_idle);
        let mut fresh = self.read_each(list, &active);
        let explained = fresh.iter().fold(0u64, |sum, thread| sum.saturating_add(thread.used_millis));
        let used_nanos = into.used_nanos.saturating_sub(std::mem::replace(&mut self.used_nanos, into.used_nanos));
        self.partial_reads += 1;
        if explained <= used_nanos / 1_000_000 * EXPLAINED_PERCENT / 100 || self.partial_reads > MAX_PARTIAL_READS {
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
        self.update_families(&fresh);

        let uptime_millis = list.uptime_millis()?;
        let age_millis = |thread: &ThreadReading| uptime_millis.saturating_sub(millis(thread.started));
        let hot_processes = hot_processes(&fresh);
        for thread in fresh.iter_mut().take(DETAILED) {
            let details = self.details(list, thread, age_millis(&thread.reading))?;
            let is_in_hot_process = !is_first && hot_processes.contains(&details.process);
            thread.reading.details = Some(ThreadDetails { is_in_hot_process, ..details });
        }
        into.threads.extend(fresh.into_iter().map(|thread| thread.reading));
        into.threads.extend(unread.into_iter().map(|(reading, _)| reading));
        into.age_millis = into.threads.iter().map(age_millis).max();
        Ok(())
    }

    fn read_each<'a>(&self, list: &ProcessList, ids: &[(&'a ContainerProcess<'a>, u32)]) -> Vec<Fresh<'a>> {
        let mut threads = Vec::new();
        for of_one_process in ids.chunk_by(|a, b| a.0 == b.0) {
            let member @ (pid, _, container_id) = of_one_process[0].0;
            let Some(process) = list.open(*pid, container_id) else { continue };
            for (_, id) in of_one_process {
                let Some(stat) = stat(&process, &format!("task/{id}/stat")) else { continue };
                let reading = reading(*id, &stat);
                let before =
                    self.known.get(id).map(|(before, _)| before).filter(|before| before.key() == reading.key());
                threads.push(Fresh {
                    used_millis: reading.millis().saturating_sub(before.map_or(0, ThreadReading::millis)),
                    reading,
                    is_running: stat.state == 'R',
                    parent: stat.ppid.unsigned_abs(),
                    name: stat.comm,
                    member,
                });
            }
        }
        threads
    }

    /// A process has the id and the name of its first thread.
    fn update_families(&mut self, fresh: &[Fresh]) {
        self.families.retain(|pid, _| self.known.contains_key(pid));
        for Fresh { name, parent, member: (pid, container, _), .. } in
            fresh.iter().filter(|thread| thread.reading.host_id == thread.member.0)
        {
            self.families.insert(*pid, PoolKey { parent: *parent, name: name.clone(), container: *container });
        }
    }

    fn details(&self, list: &ProcessList, thread: &Fresh, age_millis: u64) -> Result<ThreadDetails, String> {
        let ((pid, container, container_id), id) = (*thread.member, thread.reading.host_id);
        let (name, is_running) = (thread.name.clone(), thread.is_running);
        let mut details = ThreadDetails { name, container, process: pid, is_running, ..ThreadDetails::default() };
        let Some(process) = list.open(pid, container_id) else { return Ok(details) };
        if let Some(status) = of_thread::<Status>(&process, id, "status")? {
            details.id_in_container = status.nspid.and_then(|ids| u32::try_from(*ids.last()?).ok());
            details.waits = status.voluntary_ctxt_switches;
        }
        if let Some(times) = of_thread::<Schedstat>(&process, id, "schedstat")? {
            let awake_millis = times.sum_exec_runtime.saturating_add(times.run_delay) / 1_000_000;
            details.asleep_millis = Some(age_millis.saturating_sub(awake_millis));
        }
        let family = self.families.get(&pid);
        let processes = self.families.values().filter(|other| Some(*other) == family).count();
        details.pool = (processes > 1).then_some(Pool { processes });
        Ok(details)
    }
}

fn hot_processes(threads: &[Fresh]) -> Vec<u32> {
    let mut used: HashMap<u32, f64> = HashMap::new();
    threads.iter().for_each(|thread| *used.entry(thread.member.0).or_default() += thread.used_millis as f64);
    let least = SHARE_OF_A_HOT_THREAD * used.values().sum::<f64>();
    used.into_iter().filter(|(_, millis)| *millis > least).map(|(process, _)| process).collect()
}

fn thread_ids<'a>(
    list: &ProcessList,
    members: &'a [ContainerProcess<'a>],
) -> Result<Vec<(&'a ContainerProcess<'a>, u32)>, String> {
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

pub(super) fn stat(process: &Process, path: &str) -> Option<Stat> {
    let text = read_text(process, path).ok()?;
    // The crate's parser panics on a line that is cut short around the name.
    let (id, rest) = text.trim().split_once(" (")?;
    let (_, counters) = rest.rsplit_once(") ")?;
    let is_whole = id.parse::<u32>().is_ok() && !counters.contains(')');
    is_whole.then(|| Stat::from_read(text.as_bytes()).ok())?
}

/// None if the thread has ended.
fn of_thread<T: FromRead>(process: &Process, id: u32, file: &str) -> Result<Option<T>, String> {
    match read_text(process, &format!("task/{id}/{file}")).and_then(|text| T::from_read(text.as_bytes())) {
        Ok(parsed) => Ok(Some(parsed)),
        Err(_) if stat(process, &format!("task/{id}/stat")).is_none() => Ok(None),
        Err(error) => Err(format!("a thread's {file} cannot be read: {error}")),
    }
}

fn millis(ticks: u64) -> u64 {
    ticks.saturating_mul(1000) / ticks_per_second()
}

fn reading(host_id: u32, stat: &Stat) -> ThreadReading {
    let (user_millis, system_millis) = (millis(stat.utime), millis(stat.stime));
    ThreadReading { host_id, started: stat.starttime, user_millis, system_millis, details: None }
}
