//! C, C++, Rust and whatever else is in an ELF file. framehop unwinds it, and blazesym names it.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Error, Result, anyhow};
use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{CodeInfo, Input, Symbolizer};
use framehop::{CacheNative, ExplicitModuleSectionInfo, FrameAddress, MayAllocateDuringUnwind, Module, Unwinder};
use procfs::process::{MMapPath, MemoryMap};

use super::frame::{Frame, location_in};
use super::registers::{Position, StackMemory, walk_samples};
use super::runtime::{HotThread, Runtime};
use crate::binary::Binary;
use crate::process::{PodProcess, mapped_file, own_path};

/// With more debugging information than this, a look would pass its limit on memory. It then gives no lines.
const MAX_DEBUG_BYTES: u64 = 24 << 20;
/// How the names of runtimes' files begin, and those of their functions in a static binary.
const RUNTIME_FILES: &str = "ld libc libclrjit libcoreclr libgcc_s libjava libjli libjvm libm libnet libnio libnode libphp \
    libpthread libpython libruby libstdc libuv libzip node php python ruby";
const RUNTIME_FUNCTIONS: [&str; 7] = ["__", "_cgo", "_int_", "_start", "alloc::", "core::", "std::"];
/// Those functions of a static C library that a loop spends its time in, where nothing else says whose they are.
const C_LIBRARY: &str = "calloc free malloc memchr memcmp memcpy memmove memset read realloc recv send strchr strcmp strlen \
    strncmp strstr write";
/// Their own functions would be shown in place of the script's.
const OTHER_INTERPRETERS: &str = "bash beam bun dash deno gawk lua luajit mawk perl pypy R tclsh";

pub fn refuse_other_interpreter(process: &PodProcess) -> Option<Error> {
    let program = std::fs::read_link(process.path("exe")).ok()?;
    let name = program.file_name()?.to_str()?.split(|c: char| !c.is_alphabetic()).next()?;
    let is_one = OTHER_INTERPRETERS.split(' ').any(|it| it == name);
    is_one.then(|| anyhow!("it runs in {name}, whose scripts the inspector cannot read"))
}

pub struct NativeCode<'a> {
    process: &'a PodProcess,
    unwinder: framehop::UnwinderNative<&'static [u8], MayAllocateDuringUnwind>,
    cache: CacheNative<MayAllocateDuringUnwind>,
    symbolizer: Symbolizer,
    /// By the start of the mapping. Only those that a stack passes through are opened.
    binaries: HashMap<u64, Option<Binary>>,
    /// By the address of the code.
    names: HashMap<u64, Vec<Frame>>,
    /// Whether the program is written in another language, which calls this code as a library.
    is_foreign: bool,
    /// Why a file that a stack passed through could not be read.
    unreadable: Option<Error>,
}

impl Runtime for NativeCode<'_> {
    fn stacks(&mut self, thread: &HotThread) -> Result<Vec<Vec<Frame>>> {
        let stacks = walk_samples(self.process, thread, |position, memory, frames| self.step(position, memory, frames));
        let has_location = |stack: &&Vec<Frame>| location_in(stack).is_some_and(|at| stack[at].is_named);
        let are_named = stacks.iter().filter(has_location).count() * 4 >= stacks.len();
        self.unreadable.take().filter(|_| !are_named).map_or(Ok(stacks), Err)
    }
}

impl<'a> NativeCode<'a> {
    pub fn new(process: &'a PodProcess, is_foreign: bool) -> NativeCode<'a> {
        let symbolizer = Symbolizer::builder().enable_auto_reload(false).set_debug_dirs(Some([""; 0])).build();
        NativeCode {
            process,
            unwinder: Default::default(),
            cache: CacheNative::new(),
            symbolizer,
            binaries: HashMap::new(),
            names: HashMap::new(),
            is_foreign,
            unreadable: None,
        }
    }

    /// Adds the functions that run at `position`, and gives their caller.
    pub fn step(&mut self, position: &Position, memory: &StackMemory, frames: &mut Vec<Frame>) -> Option<Position> {
        let (caller, address) = (self.caller(position, memory), position.code_address());
        if !self.names.contains_key(&address) {
            self.names.insert(address, self.frames(address));
        }
        frames.extend_from_slice(self.names.get(&address)?);
        caller
    }

    /// Says whether the code there can be unwound.
    fn load(&mut self, map: &MemoryMap) -> bool {
        // .NET keeps the code that it compiles in a file in memory, and precompiled code in files that are not ELF.
        let is_elf =
            |path: &&Path| !path.to_string_lossy().starts_with("/memfd:") && path.extension() != Some("dll".as_ref());
        if mapped_file(map).filter(is_elf).is_none() {
            return true;
        }
        let binary = self.binaries.entry(map.address.0).or_insert_with(|| {
            let binary = Binary::of(self.process, map).map_err(|cause| self.unreadable = Some(cause)).ok()?;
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
        binary.is_some()
    }

    /// Code that is in no file is taken to keep frame pointers, as that of .NET does.
    pub fn caller(&mut self, position: &Position, memory: &StackMemory) -> Option<Position> {
        // A guess by the frame pointer could skip the function that loops, and blame its caller.
        self.load(self.process.map_at(position.code_address())?).then_some(())?;
        let address = match position.is_innermost {
            true => FrameAddress::from_instruction_pointer(position.instruction),
            false => FrameAddress::from_return_address(position.instruction)?,
        };
        let (mut registers, mut read) = (position.for_framehop(), |address| memory.word(address).ok_or(()));
        let instruction = self.unwinder.unwind_frame(address, &mut registers, &mut self.cache, &mut read).ok()??;
        Some(Position::from_framehop(instruction, &registers))
    }

    /// Innermost first. `caller` has been asked about this address before.
    fn frames(&self, address: u64) -> Vec<Frame> {
        let Some(map) = self.process.map_at(address) else { return Vec::new() };
        if map.pathname == MMapPath::Vdso {
            return vec![Frame::built_in("[vdso]")];
        }
        let file = mapped_file(map).and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        let binary = self.binaries.get(&map.address.0).and_then(Option::as_ref);
        let named = binary.and_then(|binary| self.named(binary, &file, address));
        let is_installed =
            mapped_file(map).is_some_and(|path| path.starts_with("/usr/lib") || path.starts_with("/lib"));
        let is_library = self.is_foreign || is_installed && file.contains(".so");
        let with_origin = |frame: Frame| frame.of_dependency_if(is_library).of_runtime_if(is_runtime(&file));
        named.unwrap_or_else(|| vec![Frame::unnamed(&file)]).into_iter().map(with_origin).collect()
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
            let is_of_runtime =
                RUNTIME_FUNCTIONS.iter().any(|start| function.trim_start_matches('<').starts_with(start))
                    || code.is_none() && C_LIBRARY.split(' ').any(|name| name == function)
                    || path.starts_with("/rustc/")
                    || path.starts_with("/usr/include/");
            Frame::new(without_parameters(function), &path, code.and_then(|code| code.line))
                .of_runtime_if(is_of_runtime)
        };
        let inlined = symbol.inlined.iter().rev().map(|call| frame(&call.name, call.code_info.as_ref()));
        Some(inlined.chain([frame(&symbol.name, symbol.code_info.as_deref())]).collect())
    }
}

fn is_runtime(file: &str) -> bool {
    // `node_exporter` is no runtime.
    let begins_with = |start: &str| {
        file.strip_prefix(start).is_some_and(|rest| !rest.starts_with(|c: char| c == '_' || c.is_alphabetic()))
    };
    file.starts_with("libSystem.") || RUNTIME_FILES.split(' ').any(begins_with)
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
