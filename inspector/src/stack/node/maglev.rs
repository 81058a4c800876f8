//! Node.js 24 keeps no source positions for code that Maglev has compiled. For each call it does keep the place in the
//! bytecode at which the interpreter would go on if the code were discarded.

use super::heap::{CONTENTS, Heap, Object};

const HEADER_BYTES: u64 = 16;
const MAX_SAFEPOINTS: u64 = 4096;
/// After this index, the data for deoptimization has three numbers for each point: its bytecode offset, one that is not
/// needed here, and the offset of the machine code that deoptimizes.
const FIRST_POINT: u64 = 12;

/// The function's bytecode, and the offset in it of the call that returns to `return_offset` in the machine code. The code
/// must have inlined no other function, to which that offset might belong.
pub fn bytecode_at_call(
    heap: &Heap,
    code: Object,
    data: Object,
    return_offset: u64,
    function: Object,
) -> Option<(Object, u64)> {
    let item = |index: u64| heap.integer(data, CONTENTS + 8 * index);
    (heap.version == 13).then_some(())?;
    let (point, exit) = safepoint(heap, code, return_offset)?;
    (item(FIRST_POINT + 3 * point + 2)? == exit).then_some(())?;
    let of_function = heap.field(function, 8)?;
    let bytecode = heap.as_a(of_function, "Code").map_or(Some(of_function), |baseline| heap.field(baseline, 8))?;
    Some((bytecode, item(FIRST_POINT + 3 * point)?))
}

/// The index of that call's deoptimization point, and the offset of its exit. The table of safepoints follows the machine
/// code. Its header has the number of entries, and the sizes of an entry's fields.
fn safepoint(heap: &Heap, code: Object, return_offset: u64) -> Option<(u64, u64)> {
    let number = |address: u64, bytes: u64| heap.process.number(address, bytes as usize);
    let field = |name: &str| code.0.checked_add(heap.constant(name)?);
    let table = number(field("class_Code__instruction_start__")?, 8)?
        .checked_add(number(field("class_Code__instruction_size__")?, 4)?)
        .filter(|table| heap.process.map_at(*table).is_some())?;
    let (count, sizes) = (number(table + 4, 4)?, number(table + 8, 4).filter(|sizes| sizes & 1 == 1)?);
    let [registers, offset, index] = [1, 4, 7].map(|shift| sizes >> shift & 7);
    let mut entries =
        (0..count.min(MAX_SAFEPOINTS)).map(|at| table + HEADER_BYTES + at * (2 * offset + index + 1 + registers));
    let entry = entries.find(|entry| number(*entry, offset) == Some(return_offset))?;
    number(entry + offset, index)?.checked_sub(1).zip(number(entry + offset + index, offset)?.checked_sub(1))
}
