//! Java, read from the memory of a running HotSpot. The JVM's own tools would need it to reach a safepoint,
//! which stops all of its threads, and for ever if the stuck one never gets there.

mod compiled;
mod layout;
mod method;

use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Context, Result, bail};

use self::layout::Layout;
use self::method::Method;
use super::frame::{Frame, Origin};
use super::native::NativeCode;
use super::registers::{Position, StackMemory, walk_samples};
use super::runtime::{Found, HotThread, Runtime, read_repeatedly};
use crate::binary::Binary;
use crate::process::PodProcess;

const MAX_HEAPS: u64 = 8;
const FREE_SEGMENT: u64 = 0xff;
const MAX_HOPS: usize = 4096;
/// How many words below its frame pointer an interpreted frame has its caller's stack pointer, and its method.
const CALLERS_STACK_SLOT: u64 = 1;
const METHOD_SLOT: u64 = 3;
/// One of these has its present bytecode, depending on the version and the architecture.
const BYTECODE_SLOTS: [u64; 4] = [8, 7, 9, 10];

/// How the names of the collectors' threads begin.
const COLLECTOR_THREADS: [&str; 8] =
    ["GC Thread", "GC task", "G1 ", "Gang worker", "ParGC", "Shenandoah", "ZWorker", "ZDriver"];

pub fn find(process: &PodProcess) -> Found<'_> {
    let binary = Binary::of(process, process.find_mapped(|name| name.starts_with("libjvm.so"))?);
    let jvm =
        binary.and_then(|binary| Jvm::read(process, &binary).context("its JVM is not HotSpot, or is still starting"));
    Some(jvm.map(|jvm| Box::new(jvm) as _))
}

impl Runtime for Jvm<'_> {
    fn stacks(&mut self, thread: &HotThread) -> Result<Vec<Vec<Frame>>> {
        let (process, mut native) = (self.layout.process, NativeCode::new(self.layout.process, true));
        let name = process.text(&format!("task/{}/comm", thread.id))?;
        if name.contains("CompilerThre") {
            bail!("its hot thread is the JIT compiler");
        }
        // The serial collector runs on the VM thread, which also does all else that needs a safepoint.
        let is_serial = name.starts_with("VM Thread") && self.is_collecting(thread);
        if is_serial || COLLECTOR_THREADS.iter().any(|start| name.starts_with(start)) {
            return Ok(vec![vec![garbage_collection()]]);
        }
        Ok(walk_samples(process, thread, |position, memory, frames| match self.has_code_at(position.code_address()) {
            true => self.step(position, memory, frames),
            false => native.step(position, memory, frames),
        }))
    }
}

fn garbage_collection() -> Frame {
    Frame::new("garbage collection", "", None)
}

struct Jvm<'a> {
    layout: Layout<'a>,
    heaps: Vec<CodeHeap>,
    /// By the address of the compiled code.
    names: HashMap<u64, Vec<Frame>>,
}

struct CodeHeap {
    addresses: Range<u64>,
    /// A byte for each segment, which says how many segments to go back towards the start of its block.
    segment_map: u64,
    segment_shift: u32,
}

impl<'a> Jvm<'a> {
    fn read(process: &'a PodProcess, binary: &Binary) -> Option<Jvm<'a>> {
        let layout = Layout::read(process, binary)?;
        let addresses = match layout.pointer(0, "CodeCache::_heaps") {
            Some(array) => {
                let length = layout.number(array, "GrowableArrayBase::_len|GenericGrowableArray::_len", 4)?;
                let data = layout.pointer(array, "GrowableArray<int>::_data")?;
                (0..length.min(MAX_HEAPS)).filter_map(|index| process.word(data.wrapping_add(8 * index))).collect()
            }
            None => vec![layout.pointer(0, "CodeCache::_heap")?],
        };
        let heap = |heap: u64| {
            let (memory, map) =
                (layout.address(heap, "CodeHeap::_memory")?, layout.address(heap, "CodeHeap::_segmap")?);
            Some(CodeHeap {
                addresses: layout.pointer(memory, "VirtualSpace::_low")?
                    ..layout.pointer(memory, "VirtualSpace::_high")?,
                segment_map: layout.pointer(map, "VirtualSpace::_low")?,
                segment_shift: layout.number(heap, "CodeHeap::_log2_segment_size", 4)?.min(32) as u32,
            })
        };
        let heaps = addresses.into_iter().filter_map(heap).collect();
        Some(Jvm { layout, heaps, names: HashMap::new() })
    }

    fn is_collecting(&self, thread: &HotThread) -> bool {
        let heap = self.layout.pointer(0, "Universe::_collectedHeap");
        let is_active =
            || self.layout.number(heap?, "CollectedHeap::_is_stw_gc_active|CollectedHeap::_is_gc_active", 1);
        let read = || Ok(Vec::from_iter((is_active() == Some(1)).then(garbage_collection)));
        read_repeatedly(self.layout.process, thread, read).is_ok_and(|stacks| !stacks.is_empty())
    }

    fn has_code_at(&self, address: u64) -> bool {
        self.heaps.iter().any(|heap| heap.addresses.contains(&address))
    }

    /// Adds the methods that run at `position`, and gives their caller.
    fn step(&mut self, position: &Position, memory: &StackMemory, frames: &mut Vec<Frame>) -> Option<Position> {
        let (layout, address) = (&self.layout, position.code_address());
        let blob = self.blob_at(address)?;
        let kind = layout.process.string(layout.pointer(blob, "CodeBlob::_name")?)?;
        if kind == "Interpreter" {
            return self.interpreted(position, memory, frames);
        }
        if kind.ends_with("nmethod") {
            let start = (layout.pointer(blob, "CodeBlob::_code_begin"))
                .or_else(|| Some(blob.wrapping_add(layout.number(blob, "CodeBlob::_code_offset", 4)?)))?;
            let named = || compiled::frames(layout, blob, address.wrapping_sub(start));
            frames.extend_from_slice(self.names.entry(address).or_insert_with(named));
        } else if frames.iter().any(|frame| frame.origin == Origin::Own) {
            // This is where the JVM's own code called Java.
            return None;
        }
        // Its length in words has 32 bits in some versions and 16 in others. No frame needs more than 16.
        match layout.number(blob, "CodeBlob::_frame_size", 2)? {
            0 => position.caller_by_frame_pointer(memory),
            words => Position::caller_above(position.stack.checked_add(8 * words)?, memory),
        }
    }

    fn interpreted(&self, position: &Position, memory: &StackMemory, frames: &mut Vec<Frame>) -> Option<Position> {
        let slot = |words: u64| memory.word(position.frame.checked_sub(8 * words)?);
        let method = Method::at(&self.layout, slot(METHOD_SLOT)?)?;
        // The innermost frame has it in a register, and its slot is out of date.
        let in_registers = memory.sample.registers.into_iter().rev().filter(|_| position.is_innermost);
        let bytecode =
            in_registers.chain(BYTECODE_SLOTS.into_iter().filter_map(slot)).find(|it| method.code.contains(it));
        frames.push(method.frame(bytecode.map(|address| address - method.code.start))?);
        Some(Position { stack: slot(CALLERS_STACK_SLOT)?, ..position.caller_by_frame_pointer(memory)? })
    }

    /// A `CodeBlob` is one piece of generated code, with its description.
    fn blob_at(&self, address: u64) -> Option<u64> {
        let heap = self.heaps.iter().find(|heap| heap.addresses.contains(&address))?;
        let mut segment = (address - heap.addresses.start) >> heap.segment_shift;
        for _ in 0..MAX_HOPS {
            match self.layout.process.number(heap.segment_map.wrapping_add(segment), 1)? {
                0 => {
                    return (heap.addresses.start + (segment << heap.segment_shift))
                        .checked_add(self.layout.size("HeapBlock")?);
                }
                FREE_SEGMENT => break,
                back => segment = segment.checked_sub(back)?,
            }
        }
        None
    }
}
