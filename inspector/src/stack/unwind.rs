//! Walks one sample's stack, which may pass through Java, Go, native and other compiled code.

use std::collections::HashMap;

use super::frame::Frame;
use super::java::Jvm;
use super::native::NativeCode;
use super::perf_map::PerfMap;
use super::registers::{Position, StackMemory};
use crate::go::GoTable;
use crate::process::PodProcess;
use crate::sampler::Sample;

/// A regular expression can recurse thousands of calls deep.
const MAX_DEPTH: usize = 4096;

pub struct Unwinder<'a> {
    process: &'a PodProcess,
    jvm: Option<Jvm<'a>>,
    go: Option<GoTable<'a>>,
    native: NativeCode<'a>,
    perf_map: PerfMap,
    /// By the address of the code.
    names: HashMap<u64, Vec<Frame>>,
}

impl<'a> Unwinder<'a> {
    pub fn new(process: &'a PodProcess) -> Unwinder<'a> {
        Unwinder {
            process,
            jvm: Jvm::find(process),
            go: GoTable::find(process),
            native: NativeCode::new(process),
            perf_map: PerfMap::open(process),
            names: HashMap::new(),
        }
    }

    pub fn is_go(&self) -> bool {
        self.go.is_some()
    }

    /// Innermost first.
    pub fn frames(&mut self, sample: &Sample) -> Vec<Frame> {
        let memory = StackMemory { process: self.process, sample };
        let (mut frames, mut position) = (Vec::new(), Position::innermost(sample));
        for _ in 0..MAX_DEPTH {
            if self.process.map_at(position.instruction).is_none() {
                break;
            }
            match self.step(&position, &memory, &mut frames) {
                Some(caller) if caller.stack >= position.stack && caller != position => position = caller,
                _ => break,
            }
        }
        frames
    }

    /// Adds the functions that run at `position`, which are several if some were inlined, and gives their caller.
    fn step(&mut self, position: &Position, memory: &StackMemory, frames: &mut Vec<Frame>) -> Option<Position> {
        let address = position.code_address();
        if let Some(jvm) = self.jvm.as_mut().filter(|jvm| jvm.has_code_at(address)) {
            return jvm.step(position, memory, frames);
        }
        if let Some((go, function)) = self.go.as_ref().and_then(|go| Some((go, go.function_at(address)?))) {
            let calls = || Vec::from_iter(go.calls_at(&function, address).iter().map(go_frame));
            frames.extend_from_slice(self.names.entry(address).or_insert_with(calls));
            let size = go.frame_size(&function, address).filter(|_| !function.is_outermost)?;
            return position.go_caller(size, memory);
        }
        let caller = self.native.caller(position, memory);
        let name = || self.perf_map.frame(address).map_or_else(|| self.native.frames(address), |frame| vec![frame]);
        frames.extend_from_slice(self.names.entry(address).or_insert_with(name));
        caller
    }
}

fn go_frame(call: &crate::go::Call) -> Frame {
    const STANDARD_PACKAGES: &str = "bufio bytes compress container context crypto database encoding errors fmt hash \
        internal io log maps math net os reflect regexp runtime slices sort strconv strings sync syscall time unicode";
    let first_word = call.function.split(['.', '/']).next().unwrap_or_default();
    // The runtime has a few functions in assembly that belong to no package.
    let is_library = STANDARD_PACKAGES.split(' ').any(|name| name == first_word) || !call.function.contains('.');
    let without_module = call.function.rsplit_once('/').map_or(&*call.function, |(_, name)| name);
    Frame::new(without_module, &call.file, call.line).in_library(is_library)
}
