//! The locks through which a runtime's threads wake each other, whatever the program does.
//!
//! Any other wake-up may hand a result to another thread. In Ruby, Node.js and .NET the two kinds cannot be told apart.

use std::ops::Range;

use crate::binary::Binary;
use crate::process::PodProcess;

const SECTIONS: [&str; 3] = [".data", ".bss", ".PyRuntime"];
/// HotSpot's `Monitor` has its mutex and its condition variable within this many bytes.
const MONITOR_BYTES: u64 = 160;
const MAX_SECTION_BYTES: u64 = 4 << 20;

/// In the order of their addresses.
pub struct RuntimeLocks(Vec<Range<u64>>);

impl RuntimeLocks {
    pub fn find(process: &PodProcess) -> RuntimeLocks {
        let variables = |map| {
            let binary = Binary::of(process, map).ok()?;
            let in_process = |at: Range<u64>| at.start.wrapping_add(binary.shift)..at.end.wrapping_add(binary.shift);
            Some(Vec::from_iter(SECTIONS.iter().filter_map(|name| Some(in_process(binary.section(name)?.0)))))
        };
        // Python's interpreter lock is a global variable. Each of HotSpot's locks has one that points to it.
        let mut locks = process.find_interpreter("python").and_then(variables).unwrap_or_default();
        for section in process.find_mapped(|name| name == "libjvm.so").and_then(variables).unwrap_or_default() {
            let words =
                process.words(section.start, section.end.saturating_sub(section.start).min(MAX_SECTION_BYTES) as usize);
            let pointers = words.into_iter().filter(|word| process.map_at(*word).is_some());
            locks.extend(pointers.map(|start| start..start + MONITOR_BYTES).chain([section]));
        }
        locks.sort_unstable_by_key(|lock| lock.start);
        locks.dedup_by(|next, lock| {
            let overlaps = next.start <= lock.end;
            lock.end = if overlaps { lock.end.max(next.end) } else { lock.end };
            overlaps
        });
        RuntimeLocks(locks)
    }

    pub fn contains(&self, address: u64) -> bool {
        self.0.get(self.0.partition_point(|lock| lock.end <= address)).is_some_and(|lock| lock.contains(&address))
    }
}
