//! Where HotSpot keeps what. It exports a description of its own structures for debuggers, so no version's offsets
//! are written here.

use std::collections::HashMap;

use crate::binary::Binary;
use crate::process::PodProcess;

const MAX_ENTRIES: u64 = 4096;

pub struct Layout<'a> {
    pub process: &'a PodProcess,
    /// By `Type::field`: a field's offset, or the address of a static one.
    fields: HashMap<String, u64>,
    sizes: HashMap<String, u64>,
}

impl<'a> Layout<'a> {
    pub fn read(process: &'a PodProcess, binary: &Binary) -> Option<Layout<'a>> {
        let exported = |name: &str| process.word(binary.exported(&format!("gHotSpotVM{name}"))?);
        // Each table ends with an entry that has no name.
        let entries = |table: &str| {
            let (start, stride) = (exported(&format!("{table}s"))?, exported(&format!("{table}EntryArrayStride"))?);
            let name_at = exported(&format!("{table}EntryTypeNameOffset"))?;
            let entries = (0..MAX_ENTRIES).map(move |index| start.wrapping_add(index.wrapping_mul(stride)));
            Some(
                entries
                    .map_while(move |entry| Some((entry, process.string(process.word(entry.wrapping_add(name_at))?)?))),
            )
        };
        let [name_at, is_static_at, offset_at, address_at] =
            ["FieldName", "IsStatic", "Offset", "Address"].map(|part| exported(&format!("StructEntry{part}Offset")));
        let field = |(entry, owner): (u64, String)| {
            let name = process.string(process.word(entry.wrapping_add(name_at?))?)?;
            let is_static = process.number(entry.wrapping_add(is_static_at?), 4)? != 0;
            let place = process.word(entry.wrapping_add(if is_static { address_at? } else { offset_at? }))?;
            Some((format!("{owner}::{name}"), place))
        };
        let size_at = exported("TypeEntrySizeOffset")?;
        let size = |(entry, name): (u64, String)| Some((name, process.word(entry.wrapping_add(size_at))?));
        let (fields, sizes) =
            (entries("Struct")?.filter_map(field).collect(), entries("Type")?.filter_map(size).collect());
        Some(Layout { process, fields, sizes })
    }

    pub fn has(&self, field: &str) -> bool {
        self.fields.contains_key(field)
    }

    /// `names` are what the field is called in different versions, with `|` between them. A static field has the
    /// object 0.
    pub fn address(&self, object: u64, names: &str) -> Option<u64> {
        Some(object.wrapping_add(*names.split('|').find_map(|name| self.fields.get(name))?))
    }

    pub fn number(&self, object: u64, names: &str, length: usize) -> Option<u64> {
        self.process.number(self.address(object, names)?, length)
    }

    pub fn pointer(&self, object: u64, names: &str) -> Option<u64> {
        self.number(object, names, 8)
    }

    pub fn size(&self, name: &str) -> Option<u64> {
        self.sizes.get(name).copied()
    }

    /// Java's version, such as 17. Java 8 gives another number for its own, and is the last with one heap of code.
    pub fn version(&self) -> Option<u64> {
        if self.has("CodeCache::_heap") { Some(8) } else { self.number(0, "Abstract_VM_Version::_vm_major_version", 4) }
    }
}

/// Reads one of HotSpot's compressed numbers. A byte near the top of its range says that another follows, which counts
/// 64 times as much. From Java 20 on, no byte is 0.
pub fn compressed_number(bytes: &mut impl Iterator<Item = u8>, version: u64) -> Option<u32> {
    let mut number = 0u32;
    for place in 0..5 {
        let byte = bytes.next()?;
        number = number.wrapping_add(u32::from(byte.checked_sub(u8::from(version >= 20))?) << (6 * place));
        if byte < 192 {
            break;
        }
    }
    Some(number)
}
