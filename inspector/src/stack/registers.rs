//! Where one frame is, and how to get from there to its caller on each architecture.

use super::frame::Frame;
use super::runtime::HotThread;
use crate::process::PodProcess;
use crate::sampler::Sample;

/// A regular expression can recurse thousands of calls deep.
const MAX_DEPTH: usize = 4096;

/// Walks the stack of each sample. `step` adds the functions that run at one position, which are several if some were
/// inlined, and gives their caller.
pub fn walk_samples(
    process: &PodProcess,
    thread: &HotThread,
    mut step: impl FnMut(&Position, &StackMemory, &mut Vec<Frame>) -> Option<Position>,
) -> Vec<Vec<Frame>> {
    let walk = |sample: &&Sample| {
        let (memory, mut frames, mut position) =
            (StackMemory { process, sample }, Vec::new(), Position::innermost(sample));
        for _ in 0..MAX_DEPTH {
            match process.map_at(position.instruction).and_then(|_| step(&position, &memory, &mut frames)) {
                Some(caller) if caller != position => position = caller,
                _ => break,
            }
        }
        frames
    };
    thread.samples.iter().map(walk).collect()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Position {
    pub instruction: u64,
    pub stack: u64,
    pub frame: u64,
    /// The return address that arm64 keeps in a register. It holds only in the innermost frame.
    pub link: u64,
    pub is_innermost: bool,
}

/// A thread's stack as it was when the sample was taken.
pub struct StackMemory<'a> {
    pub process: &'a PodProcess,
    pub sample: &'a Sample,
}

impl StackMemory<'_> {
    pub fn word(&self, address: u64) -> Option<u64> {
        let offset = address.checked_sub(self.sample.stack_pointer()).and_then(|offset| usize::try_from(offset).ok());
        let copied = offset.and_then(|offset| self.sample.stack.get(offset..)?.first_chunk());
        copied.map(|bytes| u64::from_le_bytes(*bytes)).or_else(|| self.process.word(address))
    }
}

impl Position {
    pub fn innermost(sample: &Sample) -> Position {
        Position {
            instruction: sample.instruction(),
            stack: sample.stack_pointer(),
            frame: sample.frame_pointer(),
            link: sample.link().unwrap_or(0),
            is_innermost: true,
        }
    }

    pub fn caller(instruction: u64, stack: u64, frame: u64) -> Position {
        Position { instruction, stack, frame, link: 0, is_innermost: false }
    }

    /// A return address is that of the instruction after the call, which may belong to another line.
    pub fn code_address(&self) -> u64 {
        self.instruction.saturating_sub(u64::from(!self.is_innermost))
    }

    /// For a frame that ends at `end` with its caller's frame pointer and the return address.
    pub fn caller_above(end: u64, memory: &StackMemory) -> Option<Position> {
        Some(Position::caller(memory.word(end.checked_sub(8)?)?, end, memory.word(end.checked_sub(16)?)?))
    }

    pub fn caller_by_frame_pointer(&self, memory: &StackMemory) -> Option<Position> {
        Position::caller_above(self.frame.checked_add(16)?, memory)
    }
}

#[cfg(target_arch = "x86_64")]
impl Position {
    pub fn for_framehop(&self) -> framehop::UnwindRegsNative {
        framehop::UnwindRegsNative::new(self.instruction, self.stack, self.frame)
    }

    pub fn from_framehop(instruction: u64, registers: &framehop::UnwindRegsNative) -> Position {
        Position::caller(instruction, registers.sp(), registers.bp())
    }

    /// `size` is how far the Go function has moved the stack pointer so far.
    pub fn go_caller(&self, size: u64, memory: &StackMemory) -> Option<Position> {
        let top = self.stack.checked_add(size)?;
        Some(Position::caller(memory.word(top)?, top.checked_add(8)?, self.frame))
    }

    /// For a Go function that has moved to another stack. Its frame pointer still leads back.
    pub fn go_caller_on_other_stack(&self, memory: &StackMemory) -> Option<Position> {
        self.caller_by_frame_pointer(memory)
    }
}

#[cfg(target_arch = "aarch64")]
impl Position {
    pub fn for_framehop(&self) -> framehop::UnwindRegsNative {
        let mask = framehop::aarch64::PtrAuthMask::from_max_known_address((1 << 48) - 1);
        framehop::UnwindRegsNative::new_with_ptr_auth_mask(mask, self.link, self.stack, self.frame)
    }

    pub fn from_framehop(instruction: u64, registers: &framehop::UnwindRegsNative) -> Position {
        Position::caller(instruction, registers.sp(), registers.fp())
    }

    /// `size` is how far the Go function has moved the stack pointer so far.
    pub fn go_caller(&self, size: u64, memory: &StackMemory) -> Option<Position> {
        let instruction = if size == 0 { self.link } else { memory.word(self.stack)? };
        Some(Position::caller(instruction, self.stack.checked_add(size)?, self.frame))
    }

    /// For a Go function that has moved to another stack. Its frame pointer still leads back, and a caller's is 8 bytes
    /// below its stack pointer.
    pub fn go_caller_on_other_stack(&self, memory: &StackMemory) -> Option<Position> {
        let caller = self.caller_by_frame_pointer(memory)?;
        Some(Position { stack: caller.frame.checked_add(8)?, ..caller })
    }
}
