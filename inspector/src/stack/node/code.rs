//! Where in its source a function is, from its bytecode or from the machine code that V8 has compiled.

use std::cell::OnceCell;
use std::collections::HashMap;

use procfs::process::{MMPermissions, MemoryMap};

use super::heap::{CONTENTS, Heap, Object};
use super::maglev;
use crate::binary::Binary;
use crate::process::{PodProcess, mapped_file};

/// Machine code lies in an `InstructionStream`, whose start is searched for backwards.
const MAX_CODE_BYTES: u64 = 256 << 10;
const CODE_ALIGNMENT: u64 = 16;
const MAX_HEADER_BYTES: u64 = 128;
const MAX_INLINED: usize = 32;
/// It has the size of each bytecode, for each of three widths of operands.
const BYTECODE_SIZES_SYMBOL: &str = "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE";
/// The first bytecodes are prefixes, which give the next one wider operands.
const PREFIXES: u8 = 4;

#[derive(Clone)]
pub struct Place {
    /// Its `SharedFunctionInfo`.
    pub function: Object,
    /// In its script, counted in units of UTF-16.
    pub position: Option<u32>,
    /// Whether the code may be that of a function which was inlined into this one.
    pub may_be_a_callee: bool,
}

impl Place {
    pub fn new(function: Object, position: Option<u32>) -> Place {
        Place { function, position, may_be_a_callee: false }
    }
}

#[derive(Clone, Copy)]
struct Code {
    object: Object,
    start: u64,
    /// The bytecode that it was compiled from if it is baseline code, and else what V8 needs to deoptimize it.
    data: Object,
    /// For baseline code, the size of each bytecode's machine code. For optimized code, its source positions.
    table: Object,
}

pub struct CodeReader<'a> {
    heap: &'a Heap<'a>,
    binary: &'a Binary,
    by_address: HashMap<u64, Option<Code>>,
    bytecode_sizes: OnceCell<Vec<u8>>,
}

impl<'a> CodeReader<'a> {
    pub fn new(heap: &'a Heap<'a>, binary: &'a Binary) -> CodeReader<'a> {
        CodeReader { heap, binary, by_address: HashMap::new(), bytecode_sizes: OnceCell::new() }
    }

    /// Innermost first. None unless compiled code of that function is there.
    pub fn places_at(&mut self, address: u64, function: Object) -> Option<Vec<Place>> {
        let heap = self.heap;
        let code = (*self.by_address.entry(address).or_insert_with(|| code_at(heap, address)))?;
        let offset = address.checked_sub(code.start)?;
        match heap.as_a(code.data, "BytecodeArray") {
            Some(bytecode) => {
                let offset = self.bytecode_offset(bytecode, code.table, offset);
                Some(vec![Place::new(function, offset.and_then(|it| self.position_in_bytecode(bytecode, it)))])
            }
            None => self.optimized(code, offset, function),
        }
    }

    pub fn position_in_bytecode(&self, bytecode: Object, offset: u64) -> Option<u32> {
        let heap = self.heap;
        heap.integer(heap.as_a(bytecode, "BytecodeArray")?, 8).filter(|length| offset < *length)?;
        let table = heap.field(bytecode, if heap.version == 11 { 32 } else { 24 })?;
        script_position(source_position(&heap.byte_array(table)?, offset, heap.version)?)
    }

    /// The first size in the table is that of the prologue.
    fn bytecode_offset(&self, bytecode: Object, table: Object, code_offset: u64) -> Option<u64> {
        let process = self.heap.process;
        let read = || {
            self.binary
                .symbol(BYTECODE_SIZES_SYMBOL)
                .map(|it| process.bytes(it.start, (it.end - it.start).min(1024) as usize))
        };
        let sizes = self.bytecode_sizes.get_or_init(|| read().unwrap_or_default());
        let length = self.heap.integer(bytecode, 8)?.min(MAX_CODE_BYTES);
        let bytecodes = process.bytes(bytecode.0 + self.heap.bytecode_start, length as usize);
        let mut table = self.heap.byte_array(table)?.into_iter();
        let (mut code_end, mut offset) = (varint(&mut table)?, 0);
        loop {
            code_end = code_end.checked_add(varint(&mut table)?)?;
            if code_end > code_offset {
                return Some(offset as u64);
            }
            let first = *bytecodes.get(offset)?;
            let (width, prefix) = if first < PREFIXES { (1 + usize::from(first % 2), 1) } else { (0, 0) };
            offset += prefix
                + usize::from(*sizes.get(width * sizes.len() / 3 + usize::from(*bytecodes.get(offset + prefix)?))?);
        }
    }

    /// A position can name an inlined call. Each of those has the position of the call, and its function's index among the
    /// code's literals.
    fn optimized(&self, code: Code, offset: u64, function: Object) -> Option<Vec<Place>> {
        let heap = self.heap;
        let item = |array: Object, index: u64| heap.field(array, CONTENTS + 8 * index);
        let data = |name: &str| item(code.data, heap.constant(&format!("DeoptimizationData{name}Index"))?);
        let own = data("SharedFunctionInfo").or_else(|| data("WrappedSharedFunctionInfo"))?;
        (own == function || heap.field(own, 8) == Some(function)).then_some(())?;
        let table = heap.byte_array(code.table)?;
        if table.is_empty() {
            if heap.integer(code.data, CONTENTS + 8 * heap.constant("DeoptimizationDataInlinedFunctionCountIndex")?)?
                > 0
            {
                return Some(vec![Place { may_be_a_callee: true, ..Place::new(function, None) }]);
            }
            let in_bytecode = maglev::bytecode_at_call(heap, code.object, code.data, offset + 1, function);
            let position = in_bytecode.and_then(|(bytecode, offset)| self.position_in_bytecode(bytecode, offset));
            return Some(vec![Place::new(function, position)]);
        }
        let mut position = source_position(&table, offset, heap.version).unwrap_or(0);
        let mut places = Vec::new();
        while let Some(inlined) = (position >> 31 & 0xffff).checked_sub(1).filter(|_| places.len() < MAX_INLINED) {
            let call = CONTENTS + 16 * inlined;
            let calls = data("InliningPositions")?;
            // A function that inlines itself has a negative index.
            let callee = match u64::try_from(heap.word(calls, call + 8)? as i32) {
                Ok(index) => heap.as_a(item(data("LiteralArray")?, index)?, "SharedFunctionInfo")?,
                Err(_) => function,
            };
            places.push(Place::new(callee, script_position(position)));
            position = heap.word(calls, call)?;
        }
        places.push(Place::new(function, script_position(position)));
        Some(places)
    }
}

/// The mapping at that address, if V8 compiles code into it.
pub fn compiled_code_at(process: &PodProcess, address: u64) -> Option<&MemoryMap> {
    process.map_at(address).filter(|map| map.perms.contains(MMPermissions::EXECUTE) && mapped_file(map).is_none())
}

fn code_at(heap: &Heap, address: u64) -> Option<Code> {
    let map = compiled_code_at(heap.process, address)?;
    let first = map.address.0.max(address.saturating_sub(MAX_CODE_BYTES)).next_multiple_of(CODE_ALIGNMENT);
    let (words, wanted) =
        (heap.process.words(first, address.checked_sub(first)? as usize), heap.constant("type_InstructionStream__")?);
    let mut starts = words.iter().enumerate().step_by(CODE_ALIGNMENT as usize / 8).rev();
    starts.find_map(|(index, word)| {
        let map = Object::new(*word).filter(|map| heap.process.map_at(map.0).is_some())?;
        let stream = (heap.type_of_map(map)? == wanted).then_some(Object(first + 8 * index as u64))?;
        Some(read_code(heap, stream))
    })?
}

/// The stream points to its `Code`, and that to the stream's first instruction.
fn read_code(heap: &Heap, stream: Object) -> Option<Code> {
    let code = (1..8).find_map(|index| heap.as_a(heap.field(stream, 8 * index)?, "Code"))?;
    let is_start = |word: &u64| (stream.0 + CODE_ALIGNMENT..=stream.0 + MAX_HEADER_BYTES).contains(word);
    let start = heap.process.words(code.0, 64).into_iter().find(is_start)?;
    let data_at = if heap.version == 11 { 16 } else { 8 };
    Some(Code { object: code, start, data: heap.field(code, data_at)?, table: heap.field(code, data_at + 8)? })
}

/// The position of the last entry at or before `offset`. An entry has two numbers: how far the code has moved on, and how the
/// position has changed. The first one's lowest bits are flags, and the second one's lowest bit is its sign.
fn source_position(table: &[u8], offset: u64, version: u64) -> Option<u64> {
    let flags = if version >= 14 { 2 } else { 1 };
    let mut bytes = table.iter().copied();
    let (mut after_code, mut position, mut found) = (0u64, 0u64, None);
    while let Some((step, change)) = varint(&mut bytes).zip(varint(&mut bytes)) {
        after_code = after_code.checked_add(step >> flags)?;
        if after_code > offset + 1 {
            break;
        }
        position = position.wrapping_add((change >> 1) ^ (change & 1).wrapping_neg());
        found = Some(position);
    }
    found
}

/// The lowest bit marks a position in V8's own source. The next 30 have the position in the script, plus one.
fn script_position(source_position: u64) -> Option<u32> {
    (source_position & 1 == 0).then_some((source_position >> 1) as u32 & 0x3fff_ffff)?.checked_sub(1)
}

fn varint(bytes: &mut impl Iterator<Item = u8>) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = bytes.next()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}
