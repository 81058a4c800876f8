//! C, C++, Rust and whatever else is in an ELF file. framehop unwinds it, and blazesym names it.

use std::collections::HashMap;
use std::path::Path;

use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{CodeInfo, Input, Symbolizer};
use framehop::{CacheNative, ExplicitModuleSectionInfo, FrameAddress, MayAllocateDuringUnwind, Module, Unwinder};
use procfs::process::{MMapPath, MemoryMap};

use super::frame::Frame;
use super::registers::{Position, StackMemory};
use crate::binary::Binary;
use crate::process::{PodProcess, mapped_file, own_path};

/// With more debugging information than this, a look would pass its limit on memory. It then gives no lines.
const MAX_DEBUG_BYTES: u64 = 24 << 20;
const RUNTIME_FILES: [&str; 11] = [
    "ld-",
    "libc.",
    "libc-",
    "libc++",
    "libcoreclr",
    "libjvm",
    "libm.",
    "libnode",
    "libpthread",
    "libstdc++",
    "libSystem.",
];
const RUNTIME_FUNCTIONS: [&str; 5] = ["__", "_start", "alloc::", "core::", "std::"];

pub struct NativeCode<'a> {
    process: &'a PodProcess,
    unwinder: framehop::UnwinderNative<&'static [u8], MayAllocateDuringUnwind>,
    cache: CacheNative<MayAllocateDuringUnwind>,
    symbolizer: Symbolizer,
    /// By the start of the mapping. Only those that a stack passes through are opened.
    binaries: HashMap<u64, Option<Binary>>,
}

impl<'a> NativeCode<'a> {
    pub fn new(process: &'a PodProcess) -> NativeCode<'a> {
        let symbolizer = Symbolizer::builder().enable_auto_reload(false).set_debug_dirs(Some([""; 0])).build();
        NativeCode {
            process,
            unwinder: Default::default(),
            cache: CacheNative::new(),
            symbolizer,
            binaries: HashMap::new(),
        }
    }

    fn load(&mut self, map: &MemoryMap) {
        self.binaries.entry(map.address.0).or_insert_with(|| {
            let binary = Binary::of(self.process, map)?;
            let (eh_frame_svma, eh_frame) = binary.section(".eh_frame").unzip();
            let (eh_frame_hdr_svma, eh_frame_hdr) = binary.section(".eh_frame_hdr").unzip();
            let sections = ExplicitModuleSectionInfo {
                text_svma: binary.section(".text").map(|(addresses, _)| addresses),
                eh_frame_svma,
                eh_frame,
                eh_frame_hdr_svma,
                eh_frame_hdr,
                ..Default::default()
            };
            self.unwinder.add_module(Module::new(String::new(), map.address.0..map.address.1, binary.shift, sections));
            Some(binary)
        });
    }

    /// Code that is in no file is taken to keep frame pointers, as that of Node.js and .NET does.
    pub fn caller(&mut self, position: &Position, memory: &StackMemory) -> Option<Position> {
        self.load(self.process.map_at(position.code_address())?);
        let address = match position.is_innermost {
            true => FrameAddress::from_instruction_pointer(position.instruction),
            false => FrameAddress::from_return_address(position.instruction)?,
        };
        let (mut registers, mut read) = (position.for_framehop(), |address| memory.word(address).ok_or(()));
        let instruction = self.unwinder.unwind_frame(address, &mut registers, &mut self.cache, &mut read).ok()??;
        Some(Position::from_framehop(instruction, &registers))
    }

    /// Innermost first. `caller` has been asked about this address before.
    pub fn frames(&self, address: u64) -> Vec<Frame> {
        let Some(map) = self.process.map_at(address) else { return Vec::new() };
        if map.pathname == MMapPath::Vdso {
            return vec![Frame::new("[vdso]", "", None).in_library(true)];
        }
        let file = mapped_file(map).and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        let binary = self.binaries.get(&map.address.0).and_then(Option::as_ref);
        let unnamed = || vec![Frame::unnamed(&file).in_library(is_runtime(&file))];
        binary.and_then(|binary| self.named(binary, &file, address)).unwrap_or_else(unnamed)
    }

    fn named(&self, binary: &Binary, file: &str, address: u64) -> Option<Vec<Frame>> {
        let sizes = [".debug_info", ".debug_line", ".debug_str"].map(|section| binary.plain_size(section));
        let debug_syms = sizes[0].is_some()
            && sizes.iter().flatten().fold(0, |sum: u64, size| sum.saturating_add(*size)) <= MAX_DEBUG_BYTES;
        let source = Source::Elf(Elf { debug_syms, ..Elf::new(own_path(&binary.file)) });
        let found = self.symbolizer.symbolize_single(&source, Input::VirtOffset(address.wrapping_sub(binary.shift)));
        // A symbol with no size, such as `_end`, marks a place and is no function. One that the compiler split in two
        // has no size either, but has lines.
        let symbol = found.ok()?.into_sym().filter(|symbol| symbol.size > Some(0) || symbol.code_info.is_some())?;
        let frame = |function: &str, code: Option<&CodeInfo>| {
            let path = code.map_or(file.into(), |code| code.to_path().to_string_lossy().into_owned());
            let is_library = is_runtime(file)
                || RUNTIME_FUNCTIONS.iter().any(|start| function.trim_start_matches('<').starts_with(start))
                || path.starts_with("/rustc/")
                || path.starts_with("/usr/include/");
            Frame::new(without_parameters(function), &path, code.and_then(|code| code.line)).in_library(is_library)
        };
        let inlined = symbol.inlined.iter().rev().map(|call| frame(&call.name, call.code_info.as_ref()));
        Some(inlined.chain([frame(&symbol.name, symbol.code_info.as_deref())]).collect())
    }
}

fn is_runtime(file: &str) -> bool {
    file == "node" || RUNTIME_FILES.iter().any(|start| file.starts_with(start))
}

/// A C++ name ends with its parameters' types, which can take hundreds of bytes.
fn without_parameters(name: &str) -> &str {
    let name = name.trim_end_matches(" const");
    let mut depth = 0;
    let closes_all = |c: char| {
        depth += i32::from(c == ')') - i32::from(c == '(');
        depth == 0
    };
    name.rfind(closes_all).filter(|at| *at > 0 && name.ends_with(')')).map_or(name, |at| &name[..at])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_cpp_functions_own_parameters_are_left_out() {
        let names =
            ["main", "shop::sum(std::function<int (int)>) const", "(anonymous namespace)::A::operator()()", "a)"];
        assert_eq!(names.map(without_parameters), ["main", "shop::sum", "(anonymous namespace)::A::operator()", "a)"]);
    }
}
