//! The kernel's events on one thread: where it runs, and which system calls it makes. They share one buffer.

use std::ffi::{CString, c_ulong};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use anyhow::{Result, ensure};
use perf_event::data::{Record, SampleRegsAbi};
use perf_event::events::{Breakpoint, Event, Software};
use perf_event::{Builder, Counter, SampleFlag};

use super::calls::{Call, filter_for_effects, filter_for_polling, filter_for_wake_ups};
use super::tracepoint::SystemCallExit;
use crate::sampler::{MASK, Sample};

/// Of a thread's CPU time. Each sample costs it about 15 µs in a virtual machine.
pub const SAMPLE_PERIOD: Duration = Duration::from_micros(7013);
const POLLS_SAMPLED_A_SECOND: u64 = 100;
/// These two events turn themselves off after so many reports, until the buffer is read. Each report costs the thread
/// some microseconds. Python wakes another thread up to 400 times a second, and Go preempts a goroutine 100 times.
const MOST_WAKE_UPS: u64 = 256;
const MOST_WATCHPOINT_HITS: u64 = 96;
/// The size of one report. Wake-ups and watchpoint hits may fill only half of a buffer, so that no other report is lost.
const BYTES_OF_A_WAKE_UP: usize = 200;
const BYTES_OF_A_HIT: usize = 400;
/// Enough for the frames of a write's nearest callers.
const STACK_BYTES_OF_A_HIT: u32 = 192;
/// `PERF_EVENT_IOC_REFRESH`, `PERF_EVENT_IOC_SET_OUTPUT` and `PERF_EVENT_IOC_SET_FILTER`, which the crate `perf_event` does not offer.
const REFRESH: c_ulong = 0x2402;
const SET_OUTPUT: c_ulong = 0x2405;
const SET_FILTER: c_ulong = 0x4008_2406;

pub enum Seen {
    /// The thread ran for one more `SAMPLE_PERIOD`.
    Running,
    Effect(Call),
    Poll(Call),
    /// It woke another thread. For a `futex`, the first argument is the address at which that thread waited.
    WakeUp(Call),
    /// It wrote to the address of `watch`.
    WatchpointHit,
}

/// What was missed since the buffer was last read.
#[derive(Default)]
pub struct Missed {
    /// The buffer was full.
    pub anything: bool,
    pub wake_ups: bool,
    pub watchpoint_hits: bool,
}

/// An event that turns itself off after `most` reports.
struct Limited {
    counter: Counter,
    most: u64,
    /// Its count when it was last renewed.
    count: u64,
}

impl Limited {
    fn start(counter: Counter, most: u64) -> io::Result<Limited> {
        control(&counter, REFRESH, most as usize).map(|()| Limited { counter, most, count: 0 })
    }

    /// Allows it `most` reports again, and says whether it had turned itself off.
    fn renew(&mut self) -> io::Result<bool> {
        let count = self.counter.read()?;
        let used = (count - std::mem::replace(&mut self.count, count)).min(self.most);
        if used > 0 {
            control(&self.counter, REFRESH, used as usize)?;
        }
        Ok(used == self.most)
    }
}

pub struct ThreadEvents {
    thread: i32,
    tracepoint: SystemCallExit,
    buffer: perf_event::Sampler,
    buffer_bytes: usize,
    effects: Counter,
    polls: Counter,
    wake_ups: Option<Limited>,
    watchpoint: Option<Limited>,
}

impl ThreadEvents {
    pub fn open(
        thread: i32,
        tracepoint: SystemCallExit,
        buffer_bytes: usize,
        with_wake_ups: bool,
    ) -> io::Result<ThreadEvents> {
        let mut clock = builder(thread, Software::TASK_CLOCK);
        clock.enabled(true).sample_period(SAMPLE_PERIOD.as_nanos() as u64).wakeup_watermark(buffer_bytes / 4);
        let buffer = clock.build()?.sampled(buffer_bytes)?;
        let filtered = |builder: &Builder, filter: String| {
            let (counter, filter) = (builder.build()?, CString::new(filter)?);
            control(&counter, SET_FILTER, filter.as_ptr() as usize)?;
            control(&counter, SET_OUTPUT, buffer.as_raw_fd() as usize).map(|()| counter)
        };
        let calls = || builder(thread, tracepoint.event());
        let mut effects = filtered(calls().sample_period(1), filter_for_effects())?;
        let mut polls = filtered(calls().sample_frequency(POLLS_SAMPLED_A_SECOND), filter_for_polling())?;
        effects.enable().and_then(|()| polls.enable())?;
        let most = MOST_WAKE_UPS.min((buffer_bytes / 2 / BYTES_OF_A_WAKE_UP) as u64);
        let wake_ups = || Limited::start(filtered(calls().sample_period(1), filter_for_wake_ups())?, most);
        let wake_ups = with_wake_ups.then(wake_ups).transpose()?;
        Ok(ThreadEvents { thread, tracepoint, buffer, buffer_bytes, effects, polls, wake_ups, watchpoint: None })
    }

    /// Reports the thread's writes to one byte, through a debug register. That changes nothing in the process.
    pub fn watch(&mut self, address: u64) -> io::Result<()> {
        self.watchpoint = None;
        let mut builder = builder(self.thread, Breakpoint::write(address, 1));
        let counter = builder.exclude_kernel(true).sample_period(1).sample_stack_user(STACK_BYTES_OF_A_HIT).build()?;
        control(&counter, SET_OUTPUT, self.buffer.as_raw_fd() as usize)?;
        let most = MOST_WATCHPOINT_HITS.min((self.buffer_bytes / 2 / BYTES_OF_A_HIT) as u64);
        self.watchpoint = Some(Limited::start(counter, most)?);
        Ok(())
    }

    pub fn end_watch(&mut self) {
        self.watchpoint = None;
    }

    /// It is readable once the buffer is a quarter full.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        // SAFETY: the descriptor belongs to `self`.
        unsafe { BorrowedFd::borrow_raw(self.buffer.as_raw_fd()) }
    }

    /// Empties the buffer into `seen`.
    pub fn read(&mut self, seen: &mut Vec<(Seen, Sample)>) -> Result<Missed> {
        let (clock, mut bytes, mut missed) = (self.buffer.id(), 0, Missed::default());
        // A thread can fill the buffer as fast as it is read.
        while bytes < self.buffer_bytes
            && let Some(record) = self.buffer.next_record()
        {
            bytes += record.len();
            let Record::Sample(found) = record.parse_record()? else {
                missed.anything = true;
                continue;
            };
            let is_64_bit = found.regs_user().is_some_and(|registers| registers.abi == SampleRegsAbi::ABI_64);
            ensure!(is_64_bit, "it is a 32-bit program, whose system calls have other numbers");
            let Some(sample) = Sample::new(0, self.thread, &found) else { continue };
            let call = found.raw().and_then(|raw| self.tracepoint.number_and_result(raw));
            let call = call.map(|(number, result)| Call { number, result, first_argument: sample.first_argument() });
            let what = match (found.id(), call) {
                (Some(id), _) if id == clock => Seen::Running,
                (Some(id), Some(call)) if id == self.effects.id() => Seen::Effect(call),
                (Some(id), Some(call)) if id == self.polls.id() => Seen::Poll(call),
                (_, Some(call)) => Seen::WakeUp(call),
                (_, None) => Seen::WatchpointHit,
            };
            seen.push((what, sample));
        }
        if bytes > 0 {
            missed.wake_ups = self.wake_ups.as_mut().map_or(Ok(false), Limited::renew)?;
            missed.watchpoint_hits = self.watchpoint.as_mut().map_or(Ok(false), Limited::renew)?;
            self.watchpoint.take_if(|_| missed.watchpoint_hits);
        }
        Ok(missed)
    }
}

/// All events in a buffer must have the same fields.
fn builder(thread: i32, event: impl Event) -> Builder<'static> {
    let mut builder = Builder::new(event);
    builder.observe_pid(thread).include_kernel().sample_regs_user(MASK);
    builder.sample(SampleFlag::ID | SampleFlag::CPU | SampleFlag::RAW | SampleFlag::REGS_USER | SampleFlag::STACK_USER);
    // With a size of 0, the kernel writes a record that is longer than it says.
    builder.sample_stack_user(8);
    builder
}

fn control(counter: &Counter, request: c_ulong, argument: usize) -> io::Result<()> {
    // SAFETY: the argument is a number, or a string that outlives the call.
    let result = unsafe { libc::ioctl(counter.as_raw_fd(), request as _, argument) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
