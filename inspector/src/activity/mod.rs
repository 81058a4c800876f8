//! Counts the input and output of the threads and goroutines that take a process's CPU time.
//!
//! This runs in a child process for as long as the pod is hot, and reports about once a second.

mod calls;
mod counter;
mod events;
mod go_threads;
mod process_writes;
mod runtime_locks;
mod tally;
mod tracepoint;

use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::time::{ClockId, clock_gettime};

use self::counter::Counter;
use self::process_writes::ProcessWrites;
pub use self::tally::Report;
pub use self::tracepoint::SystemCallExit;
use crate::process::PodProcess;

const REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// A descriptor is looked up this soon after a call, at the latest.
const READ_INTERVAL: Duration = Duration::from_millis(250);
/// While any thread is counted, every system call on the node takes a little longer. So once the hottest thread has
/// worked in this many reports, nothing is counted for a while.
const REPORTS_OF_WORK: u32 = 2;
const PAUSE_AFTER_WORK: Duration = Duration::from_secs(10);
/// With less CPU time than this, chance decides which threads seem hot.
const LEAST_CPU_TIME: Duration = Duration::from_millis(70);
/// A pause is at least this many times the CPU time of the step before it. That is 4 millicores for listing threads,
/// and 5 for reading their events.
const PAUSE_AFTER_LISTING: u32 = 250;
const PAUSE_AFTER_READING: u32 = 200;
/// Opening the events of many threads is costly once. A longer pause after that would leave the reports out of date.
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

/// It ends only with an error, as when the process has ended.
pub fn count(
    process: &PodProcess,
    tracepoint: SystemCallExit,
    mut send: impl FnMut(Report) -> Result<()>,
) -> Result<()> {
    // When the hottest thread last worked. This is kept while counting is paused.
    let mut last_work: Option<Instant> = None;
    let mut writes = ProcessWrites::default();
    loop {
        // The process may have mapped other files meanwhile.
        let process = process.reopen()?;
        let (mut counter, mut reports_of_work) = (Counter::new(&process, tracepoint), 0);
        while reports_of_work < REPORTS_OF_WORK {
            let (report, cost) = with_cpu_time(|| counter.report());
            process.check_unchanged()?;
            if let Some(mut report) = report?.filter(|_| counter.cpu_time() >= LEAST_CPU_TIME) {
                let worked_at = report.activity.work_millis_ago.map(|ago| Instant::now() - Duration::from_millis(ago));
                if report.is_hottest_working && worked_at > last_work.map(|at| at + READ_INTERVAL) {
                    (last_work, reports_of_work) = (worked_at, reports_of_work + 1);
                }
                report.activity.work_millis_ago = worked_at.max(last_work).map(|at| at.elapsed().as_millis() as u64);
                report.activity.process_write_millis_ago =
                    writes.latest(&process).map(|at| at.elapsed().as_millis() as u64);
                send(report)?;
            }
            if reports_of_work < REPORTS_OF_WORK {
                read_for(&mut counter, (cost * PAUSE_AFTER_LISTING).clamp(REPORT_INTERVAL, LONGEST_PAUSE))?;
            }
        }
        drop(counter);
        std::thread::sleep(PAUSE_AFTER_WORK);
    }
}

fn read_for(counter: &mut Counter, time: Duration) -> Result<()> {
    let end = Instant::now() + time;
    while let Some(left) = end.checked_duration_since(Instant::now()) {
        let began = Instant::now();
        let (read, cost) = with_cpu_time(|| counter.wait(left.min(READ_INTERVAL)).and_then(|()| counter.read()));
        read?;
        std::thread::sleep((cost * PAUSE_AFTER_READING).min(LONGEST_PAUSE).saturating_sub(began.elapsed()));
    }
    Ok(())
}

fn with_cpu_time<T>(step: impl FnOnce() -> T) -> (T, Duration) {
    let used = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
    let before = used();
    (step(), used().saturating_sub(before))
}
