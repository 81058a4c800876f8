//! All the memory of a process that has one thread. Whatever changes there is that thread's doing, however seldom.

use std::collections::BTreeMap;
use std::ops::Range;

use procfs::process::MMPermissions;
use serde::{Deserialize, Serialize};

use super::bookkeeping::{NEAR_A_DESCRIPTOR, is_thread_descriptor};
use crate::process::PodProcess;

const PAGE: u64 = 4096;
/// Reading more would cost too much. Only the memory near the loop is then compared.
const MAX_BYTES: u64 = 48 << 20;
const PAGES_OF_A_READ: usize = 64;
/// A page that differs may only be in a rare state of the loop, so it is read again. More than this are real change.
const MAX_PAGES_READ_AGAIN: usize = 16;

/// A hash of each page, by its address.
#[derive(Default, Serialize, Deserialize)]
pub struct Pages(BTreeMap<u64, u32>);

impl Pages {
    /// There are none if the process has more threads, or too much memory. The pages that the kernel writes to are
    /// given apart, as ranges, to be compared word by word.
    pub fn read(process: &PodProcess) -> (Pages, Vec<Range<u64>>) {
        let (mut pages, mut descriptors) = (Pages::default(), Vec::new());
        for_each_page(process, |address, bytes| {
            let mut blocks = (address..).step_by(64).zip(bytes.chunks(64));
            descriptors.extend(blocks.find(|(at, block)| is_thread_descriptor(*at, block)).map(|_| address));
            pages.0.insert(address, hash(bytes));
        });
        let near = pages.take_out(|page| descriptors.iter().take(4).any(|at| at.abs_diff(page) <= NEAR_A_DESCRIPTOR));
        (pages, near)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn take_out(&mut self, is_wanted: impl Fn(u64) -> bool) -> Vec<Range<u64>> {
        self.0.extract_if(.., |page, _| is_wanted(*page)).map(|(page, _)| page..page + PAGE).collect()
    }

    /// Takes out those that are different now.
    pub fn take_changed(&mut self, process: &PodProcess) -> Vec<Range<u64>> {
        let changed = self.changed(process);
        self.take_out(|page| changed.0.contains_key(&page))
    }

    /// The pages that are different or gone now, with their old hashes.
    pub fn changed(&self, process: &PodProcess) -> Pages {
        let mut changed = self.0.clone();
        if !self.is_empty() {
            for_each_page(process, |address, bytes| {
                if changed.get(&address) == Some(&hash(bytes)) {
                    changed.remove(&address);
                }
            });
        }
        Pages(changed)
    }

    pub fn forget_those_that_are_back(&mut self, process: &PodProcess) {
        if self.0.len() <= MAX_PAGES_READ_AGAIN {
            self.0.retain(|page, then| hash(&process.bytes(*page, PAGE as usize)) != *then);
        }
    }
}

fn for_each_page(process: &PodProcess, mut visit: impl FnMut(u64, &[u8])) {
    let is_own = MMPermissions::READ | MMPermissions::WRITE | MMPermissions::PRIVATE;
    let ranges = || process.maps.iter().filter(|map| map.perms.contains(is_own)).map(|map| map.address);
    if process.thread_count() != Some(1) || ranges().map(|(start, end)| end - start).sum::<u64>() > MAX_BYTES {
        return;
    }
    let mut buffer = vec![0; PAGES_OF_A_READ * PAGE as usize];
    for (start, end) in ranges() {
        for first in (start..end).step_by(buffer.len()) {
            let wanted = buffer.len().min((end - first) as usize);
            let length = process.read_some(first, &mut buffer[..wanted]);
            let pages = (first..).step_by(PAGE as usize).zip(buffer[..length].chunks(PAGE as usize));
            pages.for_each(|(address, bytes)| visit(address, bytes));
        }
    }
}

fn hash(page: &[u8]) -> u32 {
    let mix = |hash: u64, word: &[u8; 8]| {
        (hash ^ u64::from_le_bytes(*word)).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
    };
    (page.as_chunks().0.iter().fold(0, mix) >> 16) as u32
}
