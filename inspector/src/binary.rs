//! An ELF file that a process has mapped.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;

use anyhow::{Result, anyhow};
use memmap2::Mmap;
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol};
use procfs::process::{MMPermissions, MemoryMap};

use crate::process::{PodProcess, mapped_file};
use crate::slots::lock;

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
        Binary::of(process, process.maps.iter().find(|map| mapped_file(map) == Some(&path))?).ok()
    }

    /// The file of which `map` is a part.
    pub fn of(process: &PodProcess, map: &MemoryMap) -> Result<Binary> {
        let name = mapped_file(map).and_then(|path| path.file_name()).unwrap_or_default().to_string_lossy();
        Binary::open(process, map).ok_or_else(|| match name.strip_suffix(" (deleted)") {
            Some(name) => anyhow!("its file {name} was deleted or replaced after it started"),
            None => anyhow!("its file {name} is not under its root, as after chroot, or is no 64-bit ELF file"),
        })
    }

    fn open(process: &PodProcess, map: &MemoryMap) -> Option<Binary> {
        let path = mapped_file(map)?;
        // The program can be opened even after it was deleted.
        let is_program = std::fs::read_link(process.path("exe")).is_ok_and(|program| program == path);
        let file = File::open(process.path(&if is_program { "exe".into() } else { format!("root{}", path.to_str()?) }))
            .ok()?;
        let elf = ElfFile64::parse(contents(&file)?).ok()?;
        let text = elf.segments().find(|segment| segment.permissions().executable())?;
        let is_code = |it: &&MemoryMap| mapped_file(it) == Some(path) && it.perms.contains(MMPermissions::EXECUTE);
        // V8 maps a part of its code a second time, at another address.
        let code = process.maps.iter().filter(is_code).min_by_key(|it| it.offset)?;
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
        self.all_exported(name).find_map(|(rest, address)| rest.is_empty().then_some(address))
    }

    /// The rest of each name that begins so, and its address in the process.
    pub fn all_exported<'a>(&'a self, start: &'a str) -> impl Iterator<Item = (&'static str, u64)> + 'a {
        self.elf.dynamic_symbols().filter(|symbol| symbol.is_definition()).filter_map(move |symbol| {
            let rest = symbol.name_bytes().ok()?.strip_prefix(start.as_bytes())?;
            Some((str::from_utf8(rest).ok()?, symbol.address().wrapping_add(self.shift)))
        })
    }

    /// Its addresses in the process. This also finds one that is not exported, unless the file was stripped.
    pub fn symbol(&self, name: &str) -> Option<Range<u64>> {
        let mut all = self.elf.dynamic_symbols().chain(self.elf.symbols());
        let symbol = all.find(|symbol| symbol.is_definition() && symbol.name_bytes() == Ok(name.as_bytes()))?;
        let start = symbol.address().wrapping_add(self.shift);
        Some(start..start.checked_add(symbol.size())?)
    }
}

/// A file stays mapped until this process ends. The count of system calls can run for days, so each is mapped only once.
fn contents(file: &File) -> Option<&'static [u8]> {
    static MAPPED: Mutex<BTreeMap<(u64, u64), &Mmap>> = Mutex::new(BTreeMap::new());
    let (key, mut mapped) = (file.metadata().map(|it| (it.dev(), it.ino())).ok()?, lock(&MAPPED));
    if let Some(known) = mapped.get(&key) {
        return Some(known);
    }
    // SAFETY: a tenant can change the file meanwhile. The parser checks its bounds, and a crash ends only this process.
    let data: &Mmap = Box::leak(Box::new(unsafe { Mmap::map(file) }.ok()?));
    mapped.insert(key, data);
    Some(data)
}
