//! PHP 8.0 to 8.5 without thread safety, read from the interpreter's memory while it runs.

use anyhow::{Context, Result};
use procfs::process::MMPermissions;

use super::frame::Frame;
use super::runtime::{Found, HotThread, Runtime, read_repeatedly};
use crate::binary::Binary;
use crate::process::PodProcess;
use crate::sampler::Sample;

const MAX_FRAMES: usize = 512;
const MAX_NAME_BYTES: u64 = 512;
const TYPE_MASK: u64 = 0xf;
const STRING: u64 = 6;
const INTERNAL_FUNCTION: u64 = 1;
const INSTRUCTION_BYTES: u64 = 32;
/// No function's instructions take more.
const MAX_CODE_BYTES: u64 = 1 << 20;
/// `zend_op_array.filename` is one of these words, depending on the version. The first and last line follow it.
const WORDS_THAT_MAY_BE_THE_FILE: std::ops::Range<usize> = 17..23;

/// Offsets in `zend_execute_data`, `zend_function`, `zend_class_entry` and `zend_op`.
mod offset {
    pub const INSTRUCTION: u64 = 0;
    pub const FUNCTION: u64 = 24;
    pub const CALLER: u64 = 48;
    pub const NAME: u64 = 8;
    pub const CLASS: u64 = 16;
    pub const LINE: u64 = 24;
}

struct Php<'a> {
    process: &'a PodProcess,
    /// The address of `executor_globals.current_execute_data`, which points to the innermost call.
    innermost_call: u64,
    is_fpm: bool,
}

pub fn find(process: &PodProcess) -> Found<'_> {
    let read = |binary: Binary| {
        let version = version(&binary).unwrap_or_else(|| "not known".into());
        let offset = match version.rsplit_once('.').map(|(minor, _)| minor) {
            Some("8.0" | "8.1" | "8.2" | "8.3" | "8.4") => Some(488),
            Some("8.5") => Some(512),
            _ => None,
        };
        let offset =
            offset.with_context(|| format!("the inspector knows PHP 8.0 to 8.5, and this one is {version}"))?;
        let globals =
            binary.exported("executor_globals").context("the inspector cannot read a thread-safe build of PHP")?;
        let module_name = binary.exported("sapi_module").and_then(|module| process.string(process.word(module)?));
        let is_fpm = module_name.as_deref() == Some("fpm-fcgi");
        Ok(Box::new(Php { process, innermost_call: globals.wrapping_add(offset), is_fpm }) as _)
    };
    Some(Binary::of(process, process.find_interpreter("php")?).and_then(read))
}

fn version(binary: &Binary) -> Option<String> {
    let (header, constants) = (b"X-Powered-By: PHP/", binary.section(".rodata")?.1);
    let rest = &constants[memchr::memmem::find(constants, header)? + header.len()..];
    Some(
        rest.iter()
            .take(12)
            .take_while(|byte| byte.is_ascii_digit() || **byte == b'.')
            .map(|byte| char::from(*byte))
            .collect(),
    )
}

impl Runtime for Php<'_> {
    fn stacks(&mut self, thread: &HotThread) -> Result<Vec<Vec<Frame>>> {
        let mut samples = thread.samples.iter().copied().cycle();
        read_repeatedly(self.process, thread, || {
            self.frames(samples.next()).context("its PHP has a layout that is not known")
        })
    }
}

impl Php<'_> {
    fn at(&self, object: u64, offset: u64) -> Option<u64> {
        self.process.word(object.checked_add(offset)?)
    }

    fn frames(&self, sample: Option<&Sample>) -> Option<Vec<Frame>> {
        let calls =
            std::iter::successors(self.process.word(self.innermost_call), |call| self.at(*call, offset::CALLER));
        let mut frames = Vec::new();
        for call in calls.take_while(|call| *call != 0).take(MAX_FRAMES) {
            // Generators and calls from C have records with no function between the others.
            if let Some(function) = Some(self.at(call, offset::FUNCTION)?).filter(|function| *function != 0) {
                let saved = self.at(call, offset::INSTRUCTION)?;
                let instructions =
                    if frames.is_empty() { self.present_instructions(call, saved, sample) } else { vec![saved] };
                frames.push(self.frame(function, &instructions)?);
            }
        }
        frames.extend((self.is_fpm && !frames.is_empty()).then(|| Frame::built_in("[php-fpm]")));
        Some(frames)
    }

    /// The addresses at which the innermost call's present instruction may be. The interpreter keeps it in a register, and
    /// saves it only before it calls something. Code that the opcode cache has compiled keeps it nowhere.
    fn present_instructions(&self, call: u64, saved: u64, sample: Option<&Sample>) -> Vec<u64> {
        let has_jit =
            self.process.maps.iter().any(|map| map.perms.contains(MMPermissions::SHARED | MMPermissions::EXECUTE));
        let Some(sample) = sample.filter(|_| !has_jit) else { return Vec::new() };
        let is_near =
            |it: &u64| it.abs_diff(saved) < MAX_CODE_BYTES && it.abs_diff(saved).is_multiple_of(INSTRUCTION_BYTES);
        let in_registers =
            sample.registers.into_iter().rev().filter(is_near).filter(|_| sample.registers.contains(&call));
        in_registers.chain((!sample.registers.contains(&call)).then_some(saved)).collect()
    }

    fn frame(&self, function: u64, instructions: &[u64]) -> Option<Frame> {
        let name = self.text(self.at(function, offset::NAME)?).unwrap_or_else(|| "{main}".into());
        // From 8.4 on, a closure's name has its file and its line.
        let name = if name.starts_with("{closure") { "{closure}".into() } else { name };
        let class = self.at(function, offset::CLASS).and_then(|class| self.text(self.at(class, offset::NAME)?));
        let name = class.map_or(name.clone(), |class| format!("{class}::{name}"));
        if self.process.number(function, 1)? == INTERNAL_FUNCTION {
            return Some(Frame::built_in(&name));
        }
        let words = self.process.words(function, 8 * (WORDS_THAT_MAY_BE_THE_FILE.end + 1));
        let (path, lines) = words.get(WORDS_THAT_MAY_BE_THE_FILE.start..)?.windows(2).find_map(|pair| {
            let lines = Some(pair[1] as u32..=(pair[1] >> 32) as u32)
                .filter(|lines| !lines.is_empty() && *lines.start() > 0)?;
            Some((self.text(pair[0])?, lines))
        })?;
        let line_of =
            |instruction: &u64| self.process.number(instruction.checked_add(offset::LINE)?, 4)?.try_into().ok();
        Some(Frame::new(&name, &path, instructions.iter().filter_map(line_of).find(|line| lines.contains(line))))
    }

    /// A `zend_string` has its count of references, its type, its hash and its length before its text. The name of an
    /// anonymous class goes on after a zero byte.
    fn text(&self, string: u64) -> Option<String> {
        let [header, _, length] = self.process.words(string, 24).try_into().ok()?;
        let bytes = (header >> 32 & TYPE_MASK == STRING)
            .then(|| self.process.bytes(string + 24, length.min(MAX_NAME_BYTES) as usize))?;
        Some(String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next()?).into_owned())
    }
}
