//! Node.js 20, 22, 24 and 26, read from V8's heap while it runs. All of V8's code keeps frame pointers, and a JavaScript frame has
//! its function just below that.

mod code;
mod heap;
mod maglev;
mod script;

use anyhow::{Context, Result, bail, ensure};

use self::code::{CodeReader, Place, compiled_code_at};
use self::heap::{Heap, Object};
use self::script::Scripts;
use super::frame::{Frame, Origin};
use super::native::NativeCode;
use super::registers::{Position, StackMemory, walk_samples};
use super::runtime::{Found, HotThread, Runtime};
use crate::binary::Binary;
use crate::process::{PodProcess, mapped_file};

/// The versions of V8 in those releases. Its layouts change between minor versions too.
const KNOWN_VERSIONS: [(u64, u64); 4] = [(11, 3), (12, 4), (13, 6), (14, 6)];
/// How many words below its frame pointer a frame has each of these. The last two are only in an interpreted frame.
const CONTEXT_SLOT: u64 = 1;
const FUNCTION_SLOT: u64 = 2;
const BYTECODE_SLOT: u64 = 4;
const BYTECODE_OFFSET_SLOT: u64 = 5;
/// Where a sample has the interpreter's bytecode and its offset in that.
const BYTECODE_REGISTERS: (usize, usize) = if cfg!(target_arch = "x86_64") { (13, 10) } else { (20, 19) };
/// A built-in function may have no frame of its own. Its return address is then among this many words of the stack.
const WORDS_OF_A_BUILT_IN: u64 = 8;

struct Node<'a> {
    heap: Heap<'a>,
    /// Of the program, or of `libnode`.
    binary: Binary,
    path: std::path::PathBuf,
}

pub fn find(process: &PodProcess) -> Found<'_> {
    let program = std::fs::read_link(process.path("exe")).ok()?;
    let of_program = || process.maps.iter().find(|map| mapped_file(map) == Some(&program));
    let map = process.find_mapped(|name| name.starts_with("libnode.")).or_else(of_program)?;
    let (binary, path) = (Binary::of(process, map).ok()?, mapped_file(map)?.into());
    binary.exported("v8dbg_SmiTag")?;
    let read = || {
        let number = |name: &str| process.number(binary.symbol(&format!("_ZN2v88internal7Version6{name}_E"))?.start, 4);
        let (major, minor) = number("major").zip(number("minor")).context("its Node.js does not give V8's version")?;
        ensure!(
            KNOWN_VERSIONS.contains(&(major, minor)),
            "the inspector knows Node.js 20, 22, 24 and 26, and this one has V8 {major}.{minor}"
        );
        let heap = Heap::read(process, &binary, major).context("its V8 has a layout that is not known")?;
        Ok(Box::new(Node { heap, binary, path }) as _)
    };
    Some(read())
}

impl Runtime for Node<'_> {
    fn stacks(&mut self, thread: &HotThread) -> Result<Vec<Vec<Frame>>> {
        let (process, mut native) = (self.heap.process, NativeCode::new(self.heap.process, true));
        let (mut code, mut scripts) = (CodeReader::new(&self.heap, &self.binary), Scripts::new(&self.heap));
        let mut in_doubt = Vec::new();
        let mut stacks = walk_samples(process, thread, |position, memory, frames| {
            // The C library and addons may not keep frame pointers.
            if process.map_at(position.instruction).and_then(mapped_file).is_some_and(|path| path != self.path) {
                return native.step(position, memory, frames);
            }
            let places = self.places(position, memory, &mut code).unwrap_or_default();
            let is_innermost = frames.iter().all(|frame| frame.origin != Origin::Own);
            let doubtful = places.first().filter(|place| place.may_be_a_callee && is_innermost);
            in_doubt.extend(doubtful.and_then(|place| scripts.frame(place)).filter(|it| it.origin == Origin::Own));
            frames.extend(places.iter().filter_map(|place| scripts.frame(place)));
            position.caller_by_frame_pointer(memory).filter(|caller| caller.stack > position.stack)
        });
        if let Some(frame) = in_doubt.first().filter(|_| 2 * in_doubt.len() > stacks.len()) {
            bail!("it runs in {frame} or in a function that was inlined there, and this Node.js does not record which");
        }
        stacks.retain(|frames| frames.iter().any(|frame| frame.origin != Origin::Runtime));
        Ok(stacks)
    }
}

impl Node<'_> {
    /// Innermost first, as all but the last were inlined. None unless it is the frame of a JavaScript function.
    fn places(&self, position: &Position, memory: &StackMemory, code: &mut CodeReader) -> Option<Vec<Place>> {
        let slot = |words: u64| memory.word(position.frame.checked_sub(8 * words)?);
        // Other frames have a number there, which says of what kind they are.
        Object::new(slot(CONTEXT_SLOT)?)?;
        let function = self.heap.shared_info_of(Object::new(slot(FUNCTION_SLOT)?)?)?;
        let on_stack = (0..WORDS_OF_A_BUILT_IN).filter_map(|index| memory.word(position.stack.checked_add(8 * index)?));
        let returns = [position.link]
            .into_iter()
            .chain(on_stack)
            .filter(|_| position.is_innermost)
            .map(|it| it.saturating_sub(1));
        if let Some(places) =
            [position.code_address()].into_iter().chain(returns).find_map(|at| code.places_at(at, function))
        {
            return Some(places);
        }
        let interpreted = || {
            let (bytecode, registers) = (slot(BYTECODE_SLOT)?, &memory.sample.registers);
            let is_in_register = position.is_innermost && registers[BYTECODE_REGISTERS.0] == bytecode;
            let offset =
                if is_in_register { registers[BYTECODE_REGISTERS.1] } else { slot(BYTECODE_OFFSET_SLOT)? >> 32 };
            code.position_in_bytecode(
                Object::new(bytecode)?,
                offset.checked_add(1)?.checked_sub(self.heap.bytecode_start)?,
            )
        };
        // A compiled frame may still have the place at which the interpreter left it.
        let is_compiled = compiled_code_at(self.heap.process, position.instruction).is_some();
        Some(vec![Place::new(function, interpreted().filter(|_| !is_compiled))])
    }
}
