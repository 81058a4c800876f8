//! V8's objects. Node.js exports the offsets of many fields and the numbers of the types, as `v8dbg_*`, for debuggers. The
//! collector moves objects while they are read, so each one's type is checked first.

use std::collections::BTreeMap;

use crate::binary::Binary;
use crate::process::PodProcess;

const MAX_NAME_UNITS: usize = 512;
const MAX_STRING_DEPTH: u32 = 16;
const MAX_TABLE_BYTES: u64 = 1 << 20;
/// Arrays and strings have their contents here, after their map and their length.
pub const CONTENTS: u64 = 16;
/// A scope with more variables than this keeps their names in a table of their own.
const MAX_NAMES_IN_A_SCOPE: u64 = 74;
/// The constructors of classes and of typed arrays have the types that follow that of a plain function.
const FUNCTION_TYPES: u64 = 17;

/// The bits of a string's type.
mod string {
    pub const FIRST_OTHER_TYPE: u64 = 128;
    pub const FORM: u64 = 7;
    pub const FLAT: u64 = 0;
    pub const JOINED: u64 = 1;
    pub const EXTERNAL: u64 = 2;
    pub const SLICE: u64 = 3;
    pub const FORWARDED: u64 = 5;
    pub const ONE_BYTE: u64 = 8;
    pub const DATA_NOT_CACHED: u64 = 16;
}

/// The address of an object.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Object(pub u64);

impl Object {
    /// None for a small integer. A pointer has its lowest bit set, and the next one too if it is weak.
    pub fn new(word: u64) -> Option<Object> {
        (word & 1 == 1).then_some(Object(word & !3))
    }
}

pub struct Heap<'a> {
    pub process: &'a PodProcess,
    /// V8's major version.
    pub version: u64,
    constants: BTreeMap<&'static str, u64>,
    pub bytecode_start: u64,
}

impl<'a> Heap<'a> {
    pub fn read(process: &'a PodProcess, binary: &Binary, version: u64) -> Option<Heap<'a>> {
        let mut heap = Heap { process, version, constants: binary.all_exported("v8dbg_").collect(), bytecode_start: 0 };
        heap.bytecode_start = heap.constant("class_BytecodeArray__data__")?;
        // With compressed pointers, as in Electron, a small integer has 31 bits and every field has another offset.
        (heap.constant("SmiShiftSize")? == 31).then_some(heap)
    }

    /// The first whose name begins so. A field's name ends with its C++ type, which changes between versions.
    pub fn constant(&self, start: &str) -> Option<u64> {
        let (_, address) = self.constants.range(start..).next().filter(|(name, _)| name.starts_with(start))?;
        self.process.number(*address, 4)
    }

    pub fn word(&self, object: Object, offset: u64) -> Option<u64> {
        self.process.word(object.0.checked_add(offset)?)
    }

    pub fn field(&self, object: Object, offset: u64) -> Option<Object> {
        Object::new(self.word(object, offset)?)
    }

    pub fn named_field(&self, object: Object, name: &str) -> Option<Object> {
        self.field(object, self.constant(&format!("class_{name}"))?)
    }

    /// A small integer is in the upper half of its word.
    pub fn integer(&self, object: Object, offset: u64) -> Option<u64> {
        Some(self.word(object, offset)? >> 32)
    }

    pub fn type_of_map(&self, map: Object) -> Option<u64> {
        self.process.number(map.0.checked_add(12)?, 2)
    }

    fn type_of(&self, object: Object) -> Option<u64> {
        self.type_of_map(self.field(object, 0)?)
    }

    /// The object, if it is of this class.
    pub fn as_a(&self, object: Object, class: &str) -> Option<Object> {
        (self.type_of(object)? == self.constant(&format!("type_{class}__"))?).then_some(object)
    }

    pub fn byte_array(&self, array: Object) -> Option<Vec<u8>> {
        let array = self.as_a(array, "ByteArray").or_else(|| self.as_a(array, "TrustedByteArray"))?;
        Some(self.process.bytes(array.0 + CONTENTS, self.integer(array, 8)?.min(MAX_TABLE_BYTES) as usize))
    }

    /// What all closures of one function share.
    pub fn shared_info_of(&self, function: Object) -> Option<Object> {
        self.type_of(function)?.checked_sub(self.constant("type_JSFunction__")?).filter(|it| *it < FUNCTION_TYPES)?;
        self.as_a(self.named_field(function, "JSFunction__shared__")?, "SharedFunctionInfo")
    }

    /// A function that has been compiled keeps its name in its scope, after the names and the details of its variables.
    pub fn function_name(&self, shared_info: Object) -> Option<String> {
        let name = self.named_field(shared_info, "SharedFunctionInfo__name_or_scope_info__")?;
        let Some(scope) = self.as_a(name, "ScopeInfo") else { return self.name(name) };
        let variables = self.integer(scope, 8 + 8 * self.constant("scopeinfo_idx_ncontextlocals")?)?;
        let names = if variables > MAX_NAMES_IN_A_SCOPE { 1 } else { variables };
        let first = 1 + self.constant("scopeinfo_idx_first_vars")? + names + variables;
        (first..first + 3).find_map(|index| self.name(self.field(scope, 8 * index)?))
    }

    /// None if it is empty.
    pub fn name(&self, string: Object) -> Option<String> {
        Some(String::from_utf16_lossy(&self.text(string, MAX_NAME_UNITS)?)).filter(|name| !name.is_empty())
    }

    /// In UTF-16, in which V8 counts positions. None if it is longer than `most`.
    pub fn text(&self, string: Object, most: usize) -> Option<Vec<u16>> {
        let length = self.process.number(string.0.checked_add(12)?, 4).filter(|length| *length <= most as u64)?;
        self.part(string, 0, length, MAX_STRING_DEPTH)
    }

    fn part(&self, string: Object, start: u64, length: u64, depth: u32) -> Option<Vec<u16>> {
        let (kind, depth) = (self.type_of(string).filter(|it| *it < string::FIRST_OTHER_TYPE)?, depth.checked_sub(1)?);
        let data = match kind & string::FORM {
            string::FLAT => string.0 + CONTENTS,
            string::EXTERNAL if kind & string::DATA_NOT_CACHED == 0 => self.word(string, 24)?,
            string::FORWARDED => return self.part(self.field(string, 16)?, start, length, depth),
            string::SLICE => {
                return self.part(self.field(string, 16)?, start + self.integer(string, 24)?, length, depth);
            }
            string::JOINED if start == 0 => {
                let first = self.field(string, 16)?;
                let of_first = self.process.number(first.0.checked_add(12)?, 4)?.min(length);
                let rest = self.part(self.field(string, 24)?, 0, length - of_first, depth)?;
                return Some([self.part(first, 0, of_first, depth)?, rest].concat());
            }
            _ => return None,
        };
        let width = if kind & string::ONE_BYTE != 0 { 1 } else { 2 };
        let bytes = self.process.bytes(data.checked_add(start * width)?, (length * width) as usize);
        let unit = |bytes: &[u8]| bytes.iter().rev().fold(0u16, |unit, byte| unit.wrapping_shl(8) | u16::from(*byte));
        Some(bytes.chunks(width as usize).map(unit).collect())
    }
}
