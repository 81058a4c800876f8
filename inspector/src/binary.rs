//! An ELF file that a process has mapped.

use std::fs::File;
use std::ops::Range;

use memmap2::Mmap;
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol};
use procfs::process::{MMPermissions, MemoryMap};

use crate::process::{PodProcess, mapped_file};

pub struct Binary {
    pub file: File,
    elf: ElfFile64<'static>,
    /// What to add to an address in the file to get the one in the process.
    pub shift: u64,
}

impl Binary {
    /// The process's program.
    pub fn program(process: &PodProcess) -> Option<Binary> {
        let path = std::fs::read_link(process.path("exe")).ok()?;
        Binary::of(process, process.maps.iter().find(|map| mapped_file(map) == Some(&path))?)
    }

    /// The file of which `map` is a part.
    pub fn of(process: &PodProcess, map: &MemoryMap) -> Option<Binary> {
        let path = mapped_file(map)?;
        // The program can be opened even after it was deleted.
        let is_program = std::fs::read_link(process.path("exe")).is_ok_and(|program| program == path);
        let file = File::open(process.path(&if is_program { "exe".into() } else { format!("root{}", path.to_str()?) }))
            .ok()?;
        // SAFETY: a tenant can change the file meanwhile. The parser checks its bounds, and a crash ends only this look.
        let data: &'static Mmap = Box::leak(Box::new(unsafe { Mmap::map(&file) }.ok()?));
        let elf = ElfFile64::parse(&data[..]).ok()?;
        let is_code = |it: &&MemoryMap| mapped_file(it) == Some(path) && it.perms.contains(MMPermissions::EXECUTE);
        let code = process.maps.iter().find(is_code)?;
        let text = elf.segments().find(|segment| segment.permissions().executable())?;
        let in_file = text.address().wrapping_sub(text.file_range().0).wrapping_add(code.offset);
        Some(Binary { file, elf, shift: code.address.0.wrapping_sub(in_file) })
    }

    /// Its addresses in the file, and its bytes.
    pub fn section(&self, name: &str) -> Option<(Range<u64>, &'static [u8])> {
        let section = self.elf.section_by_name(name)?;
        Some((section.address()..section.address().checked_add(section.size())?, section.data().ok()?))
    }

    /// How large the section is once it is decompressed.
    pub fn plain_size(&self, name: &str) -> Option<u64> {
        Some(self.elf.section_by_name(name)?.compressed_file_range().ok()?.uncompressed_size)
    }

    /// The address in the process.
    pub fn exported(&self, name: &str) -> Option<u64> {
        let symbol = self.elf.dynamic_symbols().find(|symbol| symbol.name() == Ok(name) && symbol.is_definition())?;
        Some(symbol.address().wrapping_add(self.shift))
    }
}
