//! The locks through which a runtime's threads wake each other, whatever the program does.
//!
//! Any other wake-up may hand a result to another thread. In Ruby, Node.js and .NET the two kinds cannot be told apart.

use std::ops::Range;

use crate::binary::Binary;
use crate::process::PodProcess;

const SECTIONS: [&str; 3] = [".data", ".bss", ".PyRuntime"];
/// Each of HotSpot's locks has a mutex and a condition variable, of this size together, and then a pointer to its name.
const BYTES_BEFORE_THE_NAME: usize = 88;
const NAME_ENDINGS: [&str; 3] = ["_lock", "Lock", "_monitor"];
const MAX_CACHED_RANGES: usize = 64;

pub struct RuntimeLocks<'a> {
    process: &'a PodProcess,
    /// At first these are the global variables of Python or HotSpot, where the GIL is. Each JVM lock that is found is added.
    known: Vec<Range<u64>>,
    is_a_jvm: bool,
}

impl<'a> RuntimeLocks<'a> {
    pub fn find(process: &'a PodProcess) -> RuntimeLocks<'a> {
        let jvm = process.find_mapped(|name| name == "libjvm.so");
        let variables = |binary: Binary| {
            let in_process = |at: Range<u64>| at.start.wrapping_add(binary.shift)..at.end.wrapping_add(binary.shift);
            Vec::from_iter(SECTIONS.iter().filter_map(|name| Some(in_process(binary.section(name)?.0))))
        };
        let binaries =
            process.find_interpreter("python").into_iter().chain(jvm).flat_map(|map| Binary::of(process, map));
        RuntimeLocks { process, known: binaries.flat_map(variables).collect(), is_a_jvm: jvm.is_some() }
    }

    pub fn contains(&mut self, address: u64) -> bool {
        if self.known.iter().any(|range| range.contains(&address)) {
            return true;
        }
        let is_a_jvm_lock = self.is_a_lock_of_the_jvm(address);
        self.known.extend((is_a_jvm_lock && self.known.len() < MAX_CACHED_RANGES).then_some(address..address + 1));
        is_a_jvm_lock
    }

    fn is_a_lock_of_the_jvm(&self, address: u64) -> bool {
        let is_a_name = |word: u64| {
            self.process
                .string(word)
                .is_some_and(|name| name.is_ascii() && NAME_ENDINGS.iter().any(|end| name.ends_with(end)))
        };
        self.is_a_jvm && self.process.words(address & !7, BYTES_BEFORE_THE_NAME + 8).into_iter().any(is_a_name)
    }
}
