//! Compares a loop's memory with what it was. It is read again and again while the loop runs.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::bookkeeping::is_cpu_number;
use super::pages::Pages;
use super::regions::Regions;
use crate::process::PodProcess;
use crate::sampler::Sample;

const FEWEST_READINGS: usize = 10;
/// A word that is new in fewer of the readings than this has only taken one of its rarer values.
const SHARE_OF_NEW_VALUES: f64 = 0.4;
/// A counter can move from word to word, but is in one of them at all times. So some readings must have nothing new.
const SHARE_OF_KNOWN_READINGS: f64 = 0.05;
/// A loop that changes more words than this is moving data.
const MAX_CHANGING_WORDS: usize = 1500;

#[derive(Serialize, Deserialize)]
pub struct MemoryBaseline {
    regions: Regions,
    /// The first reading of the regions, and the values of the words that changed, by their index.
    first: Vec<u32>,
    changing: BTreeMap<usize, BTreeSet<u32>>,
    /// The pages in which nothing changed.
    pages: Pages,
}

impl MemoryBaseline {
    /// None if the readings are too few, or too different. A word may flip between two values only now and then, so it
    /// may also have the value with which the baseline before this one began.
    pub fn new(regions: Regions, readings: &[Vec<u32>], pages: Pages, before: Option<Self>) -> Option<MemoryBaseline> {
        let first = readings.first().filter(|_| readings.len() >= FEWEST_READINGS)?.clone();
        let before = HashMap::<u64, u32>::from_iter(
            before.iter().flat_map(|it| it.regions.addresses().zip(it.first.iter().copied())),
        );
        let values = |(at, address): (usize, u64)| {
            let values = readings.iter().map(|reading| reading[at]).chain(before.get(&address).copied());
            values.clone().any(|value| value != first[at]).then(|| (at, values.collect()))
        };
        let changing = BTreeMap::from_iter(regions.addresses().enumerate().filter_map(values));
        (changing.len() <= MAX_CHANGING_WORDS).then_some(MemoryBaseline { regions, first, changing, pages })
    }

    pub fn comparison<'a>(&'a self, process: &'a PodProcess) -> Comparison<'a> {
        Comparison {
            process,
            baseline: self,
            attempts: 0,
            new_words: Vec::new(),
            changed_pages: self.pages.changed(process),
        }
    }
}

pub struct Comparison<'a> {
    process: &'a PodProcess,
    baseline: &'a MemoryBaseline,
    /// A reading fails if the memory is gone.
    attempts: usize,
    /// For each reading, the addresses of the words that had a value which the baseline lacks.
    new_words: Vec<Vec<u64>>,
    changed_pages: Pages,
}

impl Comparison<'_> {
    pub fn read(&mut self) {
        self.attempts += 1;
        self.changed_pages.forget_those_that_are_back(self.process);
        let MemoryBaseline { regions, first, changing, .. } = self.baseline;
        let Some(words) = regions.read(self.process) else { return };
        let is_new = |at: usize| words[at] != first[at] && !changing.get(&at).is_some_and(|it| it.contains(&words[at]));
        self.new_words.push(regions.addresses().enumerate().filter(|(at, _)| is_new(*at)).map(|(_, it)| it).collect());
    }

    pub fn is_too_short(&self) -> bool {
        self.attempts < FEWEST_READINGS
    }

    pub fn is_all_known(&self, samples: &[Sample]) -> bool {
        let mut times_new: BTreeMap<u64, usize> = BTreeMap::new();
        self.new_words.iter().flatten().for_each(|address| *times_new.entry(*address).or_default() += 1);
        let readings = self.new_words.len();
        let often_new =
            times_new.into_iter().filter(|(_, times)| *times as f64 >= SHARE_OF_NEW_VALUES * readings as f64);
        let often_new = Vec::from_iter(often_new.map(|(address, _)| address));
        let known =
            self.new_words.iter().filter(|words| words.iter().all(|word| often_new.binary_search(word).is_ok()));
        readings == self.attempts
            && self.changed_pages.is_empty()
            && often_new.iter().all(|address| is_cpu_number(self.process, samples, *address) == Some(true))
            && known.count() as f64 >= SHARE_OF_KNOWN_READINGS * readings as f64
    }
}
