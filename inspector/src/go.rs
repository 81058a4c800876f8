//! The table of functions and lines that the runtime of Go 1.18 to 1.26 keeps for its own use. Stripping a binary
//! leaves it there. The layouts are those of `moduledata`, `pcHeader`, `_func` and `inlinedCall` in Go's runtime.

use crate::binary::Binary;
use crate::process::PodProcess;

const MAGIC_OF_1_18: u64 = 0xffff_fff0;
const MAGIC_OF_1_20: u64 = 0xffff_fff1;
/// The table of names follows the header, which has about this size.
const HEADER_BYTES: std::ops::RangeInclusive<u64> = 64..=128;
const MAX_DATA_BYTES: usize = 16 << 20;
const MAX_VALUE_TABLE_BYTES: usize = 32 << 10;
const MAX_INLINED: usize = 32;
/// Go 1.27 moves fields of `moduledata`, and keeps the magic number.
const LATEST_KNOWN_MINOR: u32 = 26;
/// The runtime's first function is among this many, after those of the packages that it imports.
const FUNCTIONS_BEFORE_THE_RUNTIME: u64 = 2000;

/// Which words of `moduledata` hold what.
mod module {
    pub const NAMES: u64 = 1;
    pub const FILES_OF_UNITS: u64 = 4;
    pub const FILE_NAMES: u64 = 7;
    pub const VALUES: u64 = 10;
    pub const FUNCTIONS: u64 = 13;
    pub const INDEX: u64 = 16;
    pub const INDEX_LENGTH: u64 = 17;
    pub const TEXT: u64 = 22;
    pub const TEXT_END: u64 = 23;
    pub const FUNCTION_DATA_OF_1_18: u64 = 38;
    pub const FUNCTION_DATA_OF_1_20: u64 = 40;
}

/// Which 32-bit fields of `_func` hold what.
mod function {
    pub const NAME: u64 = 1;
    pub const FRAME_SIZES: u64 = 4;
    pub const FILES: u64 = 5;
    pub const LINES: u64 = 6;
    pub const MORE_TABLES: u64 = 7;
    pub const UNIT: u64 = 8;
    /// Among the tables that follow it, and among the data that follows those.
    pub const INLINED_CALL_TABLE: u64 = 2;
    pub const INLINED_CALLS: u64 = 3;
    /// Among its flags.
    pub const IS_OUTERMOST: u64 = 1;
    pub const WRITES_STACK_POINTER: u64 = 2;
}

pub struct GoTable<'a> {
    process: &'a PodProcess,
    module: Vec<u64>,
    is_before_1_20: bool,
    /// The size of the shortest instruction, in which distances are counted.
    step: u64,
    pub build: Build,
}

/// What `go version -m` shows.
#[derive(Default)]
pub struct Build {
    /// As `go1.26.1`.
    pub version: String,
    pub main_module: String,
}

impl Build {
    /// After a header come two texts, each with its length.
    fn read(binary: &Binary) -> Option<Build> {
        let mut bytes = binary.section(".go.buildinfo")?.1.get(32..)?.iter().copied();
        let mut text = || {
            let length = leb128(&mut bytes)?.min(1 << 16);
            Some(String::from_utf8_lossy(&Vec::from_iter(bytes.by_ref().take(length as usize))).into_owned())
        };
        let (version, modules) = (text()?, text().unwrap_or_default());
        let main_module = modules.lines().find_map(|line| line.strip_prefix("mod\t")?.split('\t').next());
        Some(Build { version: version.chars().take(40).collect(), main_module: main_module.unwrap_or_default().into() })
    }
}

pub struct Function {
    record: u64,
    entry: u64,
    /// Whether it has no caller, as a goroutine's first function has none.
    pub is_outermost: bool,
    pub switches_stacks: bool,
}

pub struct Call {
    pub function: String,
    pub file: String,
    pub line: Option<u32>,
}

impl<'a> GoTable<'a> {
    /// `moduledata` has no symbol in a stripped binary. It begins with pointers to the header and to what follows that.
    pub fn find(process: &'a PodProcess) -> Option<GoTable<'a>> {
        let binary = Binary::program(process)?;
        let (addresses, in_file) = binary.section(".go.module").or_else(|| binary.section(".noptrdata"))?;
        let start = addresses.start.wrapping_add(binary.shift);
        let bytes = process.bytes(start, in_file.len().min(MAX_DATA_BYTES));
        let words = Vec::from_iter(bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)));
        words.windows(module::FUNCTION_DATA_OF_1_20 as usize + 1).find_map(|module| {
            let header = HEADER_BYTES.contains(&module[1].wrapping_sub(module[0])).then_some(module[0])?;
            let magic = process.number(header, 4).filter(|magic| [MAGIC_OF_1_18, MAGIC_OF_1_20].contains(magic))?;
            let step = process.number(header.wrapping_add(6), 1)?;
            let build =
                Build::read(&binary).unwrap_or(Build { version: "of no known version".into(), ..Build::default() });
            Some(GoTable { process, module: module.into(), is_before_1_20: magic == MAGIC_OF_1_18, step, build })
        })
    }

    /// If not, only the bounds and the names of its functions can be trusted.
    pub fn is_known(&self) -> bool {
        let minor =
            self.build.version.strip_prefix("go1.").and_then(|it| it.split(|c: char| !c.is_ascii_digit()).next());
        minor.and_then(|minor| minor.parse().ok()).is_some_and(|minor: u32| minor <= LATEST_KNOWN_MINOR)
    }

    /// The folder above that of the runtime's source files.
    pub fn standard_folder(&self) -> Option<String> {
        (0..FUNCTIONS_BEFORE_THE_RUNTIME).step_by(50).find_map(|index| {
            let entry = self.address(module::TEXT, self.field(self.address(module::INDEX, 0), 2 * index)?);
            let function =
                self.function_at(entry).filter(|it| self.name(it).is_some_and(|it| it.starts_with("runtime.")))?;
            let file = self.file_at(&function, entry)?;
            let (folder, name) = file.rsplit_once("runtime/")?;
            (!name.contains('/') && !folder.ends_with("internal/")).then(|| folder.into())
        })
    }

    fn address(&self, table: u64, offset: u64) -> u64 {
        self.module[table as usize].wrapping_add(offset)
    }

    fn field(&self, record: u64, index: u64) -> Option<u64> {
        self.process.number(record.wrapping_add(index.wrapping_mul(4)), 4)
    }

    fn fixed_fields(&self) -> u64 {
        if self.is_before_1_20 { 10 } else { 11 }
    }

    pub fn has_code_at(&self, address: u64) -> bool {
        (self.address(module::TEXT, 0)..self.address(module::TEXT_END, 0)).contains(&address)
    }

    /// The index has each function's start and record, in order, and ends with the end of the last.
    pub fn function_at(&self, address: u64) -> Option<Function> {
        let (offset, index) = (address.checked_sub(self.address(module::TEXT, 0))?, self.address(module::INDEX, 0));
        let (mut low, mut high) =
            (0, u64::from(u32::try_from(self.address(module::INDEX_LENGTH, 0)).ok()?.checked_sub(1)?));
        if offset >= self.field(index, 2 * high)? {
            return None;
        }
        while high - low > 1 {
            let middle = (low + high) / 2;
            *(if self.field(index, 2 * middle)? <= offset { &mut low } else { &mut high }) = middle;
        }
        let record = self.address(module::FUNCTIONS, self.field(index, 2 * low + 1)?);
        let flags = self.field(record, self.fixed_fields() - 1)? >> 8;
        let entry = self.address(module::TEXT, self.field(index, 2 * low)?);
        let has = |flag: u64| flags & flag != 0;
        Some(Function {
            record,
            entry,
            is_outermost: has(function::IS_OUTERMOST),
            switches_stacks: has(function::WRITES_STACK_POINTER),
        })
    }

    pub fn name(&self, function: &Function) -> Option<String> {
        self.process.string(self.address(module::NAMES, self.field(function.record, function::NAME)?))
    }

    pub fn frame_size(&self, function: &Function, address: u64) -> Option<u64> {
        self.value(function, function::FRAME_SIZES, address)
    }

    /// Innermost first. All but the last were inlined.
    pub fn calls_at(&self, function: &Function, mut address: u64) -> Vec<Call> {
        let mut calls = Vec::new();
        for _ in 0..MAX_INLINED {
            let (name, call_site) = self.inlined_at(function, address).unzip();
            let Some(name) = name.or_else(|| self.name(function)) else { break };
            let line = self.value(function, function::LINES, address).and_then(|line| line.try_into().ok());
            calls.push(Call { function: name, file: self.file_at(function, address).unwrap_or_default(), line });
            let Some(call_site) = call_site else { break };
            address = call_site;
        }
        calls
    }

    fn file_at(&self, function: &Function, address: u64) -> Option<String> {
        let index = self.field(function.record, function::UNIT)? + self.value(function, function::FILES, address)?;
        let offset = self.field(self.address(module::FILES_OF_UNITS, 0), index)?;
        self.process.string(self.address(module::FILE_NAMES, offset))
    }

    /// The name of the function that was inlined there, and an address that stands for the call of it.
    fn inlined_at(&self, function: &Function, address: u64) -> Option<(String, u64)> {
        let tables = self.field(function.record, function::MORE_TABLES)?;
        let table =
            (tables > function::INLINED_CALL_TABLE).then(|| self.fixed_fields() + function::INLINED_CALL_TABLE)?;
        let index = self.value(function, table, address)?;
        let (data, fields, name, call_site) = match self.is_before_1_20 {
            true => (module::FUNCTION_DATA_OF_1_18, 5, 3, 4),
            false => (module::FUNCTION_DATA_OF_1_20, 4, 1, 2),
        };
        let calls =
            self.address(data, self.field(function.record, self.fixed_fields() + tables + function::INLINED_CALLS)?);
        let name = self.process.string(self.address(module::NAMES, self.field(calls, index * fields + name)?))?;
        Some((name, function.entry.wrapping_add(self.field(calls, index * fields + call_site)?)))
    }

    /// A table of values has pairs of numbers: how the value changes, and for how many instructions it then holds.
    /// There is none where the value is negative.
    fn value(&self, function: &Function, table: u64, address: u64) -> Option<u64> {
        let offset = self.field(function.record, table).filter(|offset| *offset != 0)?;
        let mut bytes = self.process.bytes(self.address(module::VALUES, offset), MAX_VALUE_TABLE_BYTES).into_iter();
        let (mut value, mut end) = (-1i32, function.entry);
        while end <= address {
            let change = leb128(&mut bytes).filter(|change| *change != 0 || end == function.entry)?;
            value = value.wrapping_add(unzigzag(change));
            end = end.checked_add(u64::from(leb128(&mut bytes)?) * self.step)?;
        }
        value.try_into().ok()
    }
}

fn leb128(bytes: &mut impl Iterator<Item = u8>) -> Option<u32> {
    let mut number = 0;
    for shift in (0..32).step_by(7) {
        let byte = bytes.next()?;
        number |= u32::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// The lowest bit is the sign.
pub fn unzigzag(number: u32) -> i32 {
    (number >> 1) as i32 ^ -((number & 1) as i32)
}
