//! Samples the registers of a process's threads while they run. No thread is stopped for it.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use perf_event::data::Record;
use perf_event::events::Software;
use perf_event::{Builder, SampleFlag};
use rustix::event::{PollFd, PollFlags, poll};

use self::layout::{FIRST_ARGUMENT, FRAME_POINTER, INSTRUCTION_POINTER, LINK, STACK_POINTER};
pub use self::layout::{GOROUTINE, MASK};
use crate::goroutine::ThreadId;
use crate::process::PodProcess;

/// Which registers are sampled, and where they are in a sample.
#[cfg(target_arch = "x86_64")]
mod layout {
    /// rax, rbx, rcx, rdx, rsi, rdi, rbp, rsp, rip, and r8 to r15.
    pub const MASK: u64 = 0xff01ff;
    pub const FRAME_POINTER: usize = 6;
    pub const STACK_POINTER: usize = 7;
    pub const INSTRUCTION_POINTER: usize = 8;
    pub const GOROUTINE: usize = 15;
    pub const FIRST_ARGUMENT: Option<usize> = Some(5);
    pub const LINK: Option<usize> = None;
}

#[cfg(target_arch = "aarch64")]
mod layout {
    /// x0 to x30, sp and pc.
    pub const MASK: u64 = (1 << 33) - 1;
    pub const FRAME_POINTER: usize = 29;
    pub const STACK_POINTER: usize = 31;
    pub const INSTRUCTION_POINTER: usize = 32;
    pub const GOROUTINE: usize = 28;
    pub const FIRST_ARGUMENT: Option<usize> = None;
    pub const LINK: Option<usize> = Some(30);
}

/// The kernel lets the inspector lock only 516 KiB of buffers for each CPU.
const MAX_SAMPLED_THREADS: usize = 8;

pub struct Settings {
    /// Of a thread's CPU time.
    pub period: Duration,
    /// How much of the stack each sample copies.
    pub stack_bytes: u32,
    pub buffer_bytes: usize,
    /// The inspector wakes after this many samples of a thread.
    pub batch: usize,
}

pub struct Sample {
    /// Its place among the look's samples.
    pub number: usize,
    pub thread: i32,
    pub cpu: u32,
    pub registers: [u64; MASK.count_ones() as usize],
    /// From the stack pointer up.
    pub stack: Vec<u8>,
}

impl Sample {
    pub fn new(number: usize, thread: i32, found: &perf_event::data::Sample) -> Option<Sample> {
        let (cpu, registers) = (found.cpu()?, found.regs_user()?.regs.as_ref().try_into().ok()?);
        Some(Sample { number, thread, cpu, registers, stack: found.stack_user().unwrap_or_default().into() })
    }

    /// In Go code, the address of the running goroutine's record.
    pub fn goroutine(&self) -> u64 {
        self.registers[GOROUTINE]
    }

    /// The first argument of the system call that is returning, if a register still has it.
    pub fn first_argument(&self) -> Option<u64> {
        Some(self.registers[FIRST_ARGUMENT?])
    }

    /// The return address of a function that has not saved it, where a register has that.
    pub fn link(&self) -> Option<u64> {
        Some(self.registers[LINK?])
    }

    pub fn instruction(&self) -> u64 {
        self.registers[INSTRUCTION_POINTER]
    }

    pub fn stack_pointer(&self) -> u64 {
        self.registers[STACK_POINTER]
    }

    pub fn frame_pointer(&self) -> u64 {
        self.registers[FRAME_POINTER]
    }
}

pub struct Sampler {
    /// By the thread's id.
    buffers: Vec<(i32, perf_event::Sampler)>,
    taken: usize,
}

impl Sampler {
    /// `only` names the threads to sample, unless it is empty or has a goroutine, which any thread can run.
    pub fn start(process: &PodProcess, only: &[ThreadId], settings: &Settings) -> Result<Sampler> {
        let mut builder = Builder::new(Software::TASK_CLOCK);
        builder.enabled(true).include_kernel().sample_period(settings.period.as_nanos().try_into()?);
        builder.sample(SampleFlag::CPU | SampleFlag::REGS_USER).sample_regs_user(MASK).wakeup_events(settings.batch);
        if settings.stack_bytes > 0 {
            builder.sample(SampleFlag::STACK_USER).sample_stack_user(settings.stack_bytes);
        }
        let (mut threads, mut failure) = (Vec::new(), anyhow!("its threads have ended"));
        let of_kernel = |id: &ThreadId| if let ThreadId::Kernel(id) = id { Some(*id) } else { None };
        let only: Option<Vec<i32>> = only.iter().map(of_kernel).collect();
        for id in only
            .filter(|ids| !ids.is_empty())
            .map_or_else(|| process.threads(), Ok)?
            .into_iter()
            .take(MAX_SAMPLED_THREADS)
        {
            match builder.observe_pid(id).build().map(|counter| counter.sampled(settings.buffer_bytes)) {
                // The thread may have ended, and its id have gone to another process, just before it was opened.
                Ok(Ok(buffer)) => threads.extend(process.has_thread(id).then_some((id, buffer))),
                Ok(Err(error)) => failure = anyhow!("the kernel gives no buffer for samples: {error}"),
                Err(error) => match refusal(&error) {
                    Some(cause) => bail!(cause),
                    None => failure = anyhow!("its threads cannot be sampled: {error}"),
                },
            }
        }
        if threads.is_empty() { Err(failure) } else { Ok(Sampler { buffers: threads, taken: 0 }) }
    }

    /// Takes about `wanted` samples, or as many as come within `patience`. `after_batch` is called whenever the
    /// process has run for a little while.
    pub fn take(&mut self, wanted: usize, patience: Duration, mut after_batch: impl FnMut()) -> Result<Vec<Sample>> {
        let (mut samples, deadline) = (Vec::new(), Instant::now() + patience);
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            let ended = self.wait(left)?;
            let before = samples.len();
            for (thread, buffer) in &mut self.buffers {
                while let Some(record) = buffer.next_record() {
                    if let Record::Sample(found) = record.parse_record()? {
                        samples.extend(Sample::new(self.taken + samples.len(), *thread, &found));
                    }
                }
            }
            self.buffers.retain(|(thread, _)| !ended.contains(thread));
            if samples.len() > before {
                after_batch();
            }
            if samples.len() >= wanted || self.buffers.is_empty() {
                break;
            }
        }
        self.taken += samples.len();
        Ok(samples)
    }

    /// Drops the samples that have not been taken.
    pub fn skip(&mut self) {
        self.buffers.iter_mut().for_each(|(_, buffer)| while buffer.next_record().is_some() {});
    }

    /// Gives the threads that have ended.
    fn wait(&self, most: Duration) -> Result<Vec<i32>> {
        // SAFETY: the descriptors belong to `self`, which outlives them here.
        let descriptor = |buffer: &perf_event::Sampler| unsafe { BorrowedFd::borrow_raw(buffer.as_raw_fd()) };
        let mut waits =
            Vec::from_iter(self.buffers.iter().map(|(_, it)| PollFd::from_borrowed_fd(descriptor(it), PollFlags::IN)));
        poll(&mut waits, Some(&most.try_into()?))?;
        let ended = waits.iter().zip(&self.buffers).filter(|(wait, _)| wait.revents().contains(PollFlags::HUP));
        Ok(ended.map(|(_, (thread, _))| *thread).collect())
    }
}

/// Whether this kernel lets the inspector sample at all.
pub fn try_on_self() -> Result<()> {
    let explained =
        |error| refusal(&error).map_or_else(|| anyhow!("the kernel cannot sample threads: {error}"), |it| anyhow!(it));
    Builder::new(Software::TASK_CLOCK).include_kernel().build().map(drop).map_err(explained)
}

/// A seccomp profile gives another error than the kernel's own check does.
fn refusal(error: &std::io::Error) -> Option<&'static str> {
    match error.raw_os_error()? {
        libc::EACCES => Some(
            "the kernel refuses perf_event_open, which needs PERFMON; on Debian and Ubuntu, also set the chart's \
             inspector.extraCapabilities to [SYS_ADMIN]",
        ),
        libc::EPERM | libc::ENOSYS => Some(
            "its seccomp profile refuses perf_event_open, as CRI-O's does; set the chart's inspector.seccompProfile.type to \
             Unconfined",
        ),
        _ => None,
    }
}
