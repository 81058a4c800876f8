//! Ruby 2.7 to 4.0, read from the interpreter's memory while it runs. The layouts are those of rbspy's bindings. rbspy
//! itself gives every method's last line, and only the stack of the thread that holds the main Ractor's lock.

use std::collections::BTreeSet;
use std::mem::offset_of;

use anyhow::{Context, Result};

use super::frame::Frame;
use super::runtime::{Found, HotThread, Runtime, is_launcher, read_repeatedly};
use super::summary::most_frequent;
use crate::binary::Binary;
use crate::process::{PodProcess, mapped_file};

const MAX_FRAMES: u64 = 512;
const MAX_STACK_WORDS: u64 = 1 << 24;
const MAX_NAME_BYTES: u64 = 512;
/// This much of a thread's native stack is searched for its execution context.
const BYTES_SEARCHED: usize = 32 << 10;
/// The lowest bits of an object's flags give its type. This one says that a string is not embedded, or that an array is.
const EMBEDDING: u64 = 1 << 13;
const TYPE_MASK: u64 = 0x1f;
const STRING: u64 = 5;

/// Sizes and offsets, which stay the same within one minor version.
struct Layout {
    thread_of_context: u64,
    context_of_thread: u64,
    frame_size: u64,
    path: u64,
    label: u64,
    /// Of the table that has an entry for each run of instructions on one line, and of its index.
    entries: u64,
    entry_count: u64,
    entry_index: u64,
    entry_size: u64,
    embedded_text: u64,
}

macro_rules! layout {
    ($version:ident, $embedded_text:literal) => {{
        use rbspy_ruby_structs::$version::*;
        Layout {
            thread_of_context: offset_of!(rb_execution_context_struct, thread_ptr) as u64,
            context_of_thread: offset_of!(rb_thread_struct, ec) as u64,
            frame_size: size_of::<rb_control_frame_struct>() as u64,
            path: offset_of!(rb_iseq_constant_body, location.pathobj) as u64,
            label: offset_of!(rb_iseq_constant_body, location.label) as u64,
            entries: offset_of!(rb_iseq_constant_body, insns_info.body) as u64,
            entry_count: offset_of!(rb_iseq_constant_body, insns_info.size) as u64,
            entry_index: offset_of!(rb_iseq_constant_body, insns_info.succ_index_table) as u64,
            entry_size: size_of::<iseq_insn_info_entry>() as u64,
            embedded_text: $embedded_text,
        }
    }};
}

fn layout(version: &str) -> Option<Layout> {
    Some(match version.rsplit_once('.')?.0 {
        "2.7" => layout!(ruby_2_7_8, 16),
        "3.0" => layout!(ruby_3_0_7, 16),
        "3.1" => layout!(ruby_3_1_7, 16),
        "3.2" => layout!(ruby_3_2_11, 24),
        "3.3" => layout!(ruby_3_3_13, 24),
        "3.4" => layout!(ruby_3_4_12, 24),
        "4.0" => layout!(ruby_4_0_9, 24),
        _ => return None,
    })
}

struct Ruby<'a> {
    process: &'a PodProcess,
    binary: Binary,
    layout: Layout,
}

pub fn find(process: &PodProcess) -> Found<'_> {
    let read = |binary: Binary| {
        let version =
            binary.exported("ruby_version").and_then(|at| process.string(at)).context("its Ruby gives no version")?;
        let layout = layout(&version)
            .with_context(|| format!("the inspector knows Ruby 2.7 to 4.0, and this is {version:.20}"))?;
        Ok(Box::new(Ruby { process, binary, layout }) as _)
    };
    Some(Binary::of(process, process.find_interpreter("ruby")?).and_then(read))
}

impl Runtime for Ruby<'_> {
    fn stacks(&mut self, thread: &HotThread) -> Result<Vec<Vec<Frame>>> {
        let Some(context) = self.context_of(thread) else { return Ok(Vec::new()) };
        let owner = self.at(context, self.layout.thread_of_context).context("its thread has ended")?;
        let read = || self.frames(self.at(owner, self.layout.context_of_thread)?);
        let mut stacks =
            read_repeatedly(self.process, thread, || read().context("its Ruby has a layout that is not known"))?;
        // Code that a JIT has compiled notes its place only at some calls. A place that never changes may be a past one.
        let is_compiled = |address| self.process.map_at(address).is_some_and(|map| mapped_file(map).is_none());
        let stands_still = stacks.windows(2).all(|pair| pair[0].first() == pair[1].first());
        if stands_still && thread.samples.iter().any(|sample| is_compiled(sample.instruction())) {
            stacks.iter_mut().filter_map(|stack| stack.first_mut()).for_each(|frame| frame.line = None);
        }
        Ok(stacks)
    }
}

impl Ruby<'_> {
    fn at(&self, object: u64, offset: u64) -> Option<u64> {
        self.process.word(object.checked_add(offset)?)
    }

    /// An execution context has a thread's or a fiber's stack. The interpreter passes it to most of its functions, so the
    /// thread's registers and its own stack have its address. Without samples, it is that of the main Ractor's thread.
    fn context_of(&self, thread: &HotThread) -> Option<u64> {
        let mut candidates = Vec::new();
        for sample in thread.samples.iter().take(3) {
            candidates
                .extend(sample.registers.into_iter().chain(self.process.words(sample.stack_pointer(), BYTES_SEARCHED)));
        }
        if thread.samples.is_empty() {
            let machine = self.process.word(self.binary.symbol("ruby_current_vm_ptr")?.start)?;
            let parts = self.process.words(machine, 512).into_iter();
            return parts.flat_map(|part| self.process.words(part, 1024)).find(|address| self.is_context(*address));
        }
        let mut contexts = BTreeSet::from_iter(candidates.iter().copied());
        contexts.retain(|address| self.process.map_at(*address).is_some() && self.is_context(*address));
        most_frequent(candidates.into_iter().filter(|address| contexts.contains(address)))
    }

    fn is_context(&self, address: u64) -> bool {
        let thread = || self.at(address, self.layout.thread_of_context);
        self.stack_of(address).is_some()
            && thread().and_then(|it| self.at(it, self.layout.context_of_thread)) == Some(address)
    }

    /// The addresses of its control frames, which grow down from the end of the stack.
    fn stack_of(&self, context: u64) -> Option<std::ops::Range<u64>> {
        let [start, words, innermost] = self.process.words(context, 24).try_into().ok()?;
        let end = start.checked_add(8 * Some(words).filter(|words| *words <= MAX_STACK_WORDS)?)?;
        ((start..end).contains(&innermost) && (end - innermost) % self.layout.frame_size == 0).then_some(innermost..end)
    }

    /// The frames of methods that are written in C have no instructions, and are left out.
    fn frames(&self, context: u64) -> Option<Vec<Frame>> {
        let (stack, size) = (self.stack_of(context)?, self.layout.frame_size);
        let words = self.process.words(stack.start, (stack.end - stack.start).min(MAX_FRAMES * size) as usize);
        let in_ruby = words.chunks_exact(size as usize / 8).filter(|frame| frame[0] != 0 && frame[2] != 0);
        in_ruby.map(|frame| self.frame(self.at(frame[2], 16)?, frame[0])).collect()
    }

    fn frame(&self, body: u64, next_instruction: u64) -> Option<Frame> {
        let label = self.text(self.at(body, self.layout.label)?)?;
        // It is a path, or an array of the path as it was given and the real one.
        let path = self.at(body, self.layout.path)?;
        let path = self.text(path).or_else(|| {
            let items = if self.process.word(path)? & EMBEDDING != 0 { path + 16 } else { self.at(path, 32)? };
            self.text(self.at(items, 8)?).or_else(|| self.text(self.process.word(items)?))
        })?;
        let is_standard = path.starts_with("<internal:") || path.contains("/lib/ruby/") && !path.contains("/gems/");
        let frame = Frame::new(&label, &path, self.line(body, next_instruction));
        Some(frame.of_dependency_if(is_launcher(&label, &path)).of_runtime_if(is_standard))
    }

    fn text(&self, string: u64) -> Option<String> {
        let flags = self.process.word(string).filter(|flags| flags & TYPE_MASK == STRING)?;
        if flags & EMBEDDING == 0 {
            return self.process.string(string + self.layout.embedded_text);
        }
        let bytes = self.process.bytes(self.at(string, 24)?, self.at(string, 16)?.min(MAX_NAME_BYTES) as usize);
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn line(&self, body: u64, next_instruction: u64) -> Option<u32> {
        let position = (next_instruction.checked_sub(self.at(body, 8)?)? / 8).saturating_sub(1);
        let count = self.process.number(body.checked_add(self.layout.entry_count)?, 4)?;
        let begun = if count == 1 { 1 } else { self.entries_begun(self.at(body, self.layout.entry_index)?, position)? };
        let index = begun.checked_sub(1).filter(|index| *index < count)?;
        let entry = self.at(body, self.layout.entries)?.checked_add(index * self.layout.entry_size)?;
        self.process.number(entry, 4)?.try_into().ok()
    }

    /// How many entries begin at or before a position. For each of the first 54 positions, the index has that number in 7
    /// bits. Each later 512 have a block: the number before the block, 9 bits for that before each of its words after
    /// the first, and 8 words with a bit for each position at which an entry begins.
    fn entries_begun(&self, index: u64, position: u64) -> Option<u64> {
        let Some(later) = position.checked_sub(54) else {
            return Some(self.at(index, 8 * (position / 9))? >> (7 * (position % 9)) & 0x7f);
        };
        let (block, word) = (index.checked_add(48 + (later / 512).checked_mul(80)?)?, later % 512 / 64);
        let before_word = if word == 0 { 0 } else { self.at(block, 8)? >> (9 * (word - 1)) & 0x1ff };
        let in_word = (self.at(block, 16 + 8 * word)? << (63 - later % 64)).count_ones();
        Some(self.process.number(block, 4)? + before_word + u64::from(in_word))
    }
}
