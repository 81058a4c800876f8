//! Limits on what one namespace can make an agent hold. `docs/reference/policy.md` states them.

use std::collections::{BTreeMap, HashMap};

use derive_more::{Add, Sub};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub const MAX_POLICIES: usize = 2000;
pub const MAX_OF_POLICY: Size = Size { entries: 5000, bytes: 256 << 10 };
const MAX_OF_NAMESPACE: Size = Size { entries: 100_000, bytes: 2 << 20 };

pub const MAX_POD_LABELS: usize = 200;
pub const MAX_POD_LABEL_BYTES: usize = 16 << 10;
pub const MAX_POD_CONTAINERS: usize = 64;

/// Of a JSON value. A policy's spec with every default has about 20 entries and 300 bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, Add, Sub)]
pub struct Size {
    /// Fields and list items, at any depth.
    pub entries: usize,
    /// The length of its keys and strings.
    pub bytes: usize,
}

impl Size {
    pub fn fits_in(self, most: Size) -> bool {
        self.entries <= most.entries && self.bytes <= most.bytes
    }

    /// The limit that it is over, in words.
    pub fn exceeds(self, most: Size) -> Option<String> {
        match self {
            _ if self.entries > most.entries => Some(format!("{} fields and list items", most.entries)),
            _ if self.bytes > most.bytes => Some(format!("{} KiB of text", most.bytes >> 10)),
            _ => None,
        }
    }

    /// A policy that is too large by itself is invalid, and does not count towards its namespace's limits.
    fn counted(self) -> Size {
        if self.fits_in(MAX_OF_POLICY) { self } else { Size::default() }
    }

    /// Why a spec of this size is invalid, if it is.
    pub fn problem(self) -> Option<String> {
        self.exceeds(MAX_OF_POLICY).map(|limit| format!("spec: it is over the limit of {limit}"))
    }
}

/// Orders a namespace's policies, oldest first: by the time of creation, then by `T`.
pub type Age<T> = (Option<Timestamp>, T);

/// Which of one namespace's policies are within its limits. The oldest policies are admitted, in whatever order they
/// arrive. `T` identifies a policy. Nothing is kept for a policy that is refused.
#[derive(Debug, Default)]
pub struct NamespaceLimits<T> {
    admitted: BTreeMap<Age<T>, Size>,
    created: HashMap<T, Option<Timestamp>>,
    used: Size,
    /// The oldest policy that was refused, and why. All newer ones are refused too.
    cutoff: Option<(Age<T>, String)>,
    first_refused_size: Size,
}

impl<T: Clone + Ord + std::hash::Hash> NamespaceLimits<T> {
    /// Takes a new or changed policy, and gives the admitted ones that must make room, which may include it.
    pub fn put(&mut self, age: Age<T>, size: Size) -> Vec<T> {
        self.remove(&age.1);
        if self.refusal(&age).is_some() {
            return Vec::new();
        }
        let size = size.counted();
        self.used = self.used + size;
        self.created.insert(age.1.clone(), age.0);
        self.admitted.insert(age, size);
        let mut displaced = Vec::new();
        while let Some((limit, newest)) = self.exceeded().zip(self.admitted.keys().next_back().cloned()) {
            self.first_refused_size = self.admitted[&newest];
            self.remove(&newest.1);
            displaced.push(newest.1.clone());
            let why =
                format!("the policies of its namespace are over the limit of {limit}, and it is among the newest");
            self.cutoff = Some((newest, why));
        }
        displaced
    }

    fn exceeded(&self) -> Option<String> {
        let count = (self.admitted.len() > MAX_POLICIES).then(|| format!("{MAX_POLICIES} policies"));
        count.or_else(|| self.used.exceeds(MAX_OF_NAMESPACE).map(|limit| format!("{limit} together")))
    }

    pub fn remove(&mut self, policy: &T) {
        let created = self.created.remove(policy);
        if let Some(size) = created.and_then(|created| self.admitted.remove(&(created, policy.clone()))) {
            self.used = self.used - size;
        }
    }

    pub fn refusal(&self, age: &Age<T>) -> Option<&str> {
        self.cutoff.as_ref().filter(|(oldest, _)| age >= oldest).map(|(_, why)| why.as_str())
    }

    /// Why the newest policies are refused, if some are.
    pub fn cause(&self) -> Option<&str> {
        self.cutoff.as_ref().map(|(_, why)| why.as_str())
    }

    /// Whether a change to this policy could make room for one that was refused.
    pub fn may_make_room(&self, policy: &T, size: Option<Size>) -> bool {
        let Some(((_, first_refused), _)) = &self.cutoff else { return false };
        match self.created.get(policy).and_then(|created| self.admitted.get(&(*created, policy.clone()))) {
            Some(before) => size.is_none_or(|size| size.counted() != *before),
            None => policy == first_refused && size.is_none_or(|size| size.counted() != self.first_refused_size),
        }
    }

    /// Lets the refused policies in again. Each must then be put anew.
    pub fn reconsider(&mut self) {
        self.cutoff = None;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fixtures::seeded;

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn the_oldest_are_admitted_in_any_order_of_arrival(
            entries in prop::collection::vec(1..6000usize, 60),
            order in Just(Vec::from_iter(0..60usize)).prop_shuffle(),
        ) {
            let mut limits = NamespaceLimits::default();
            for index in order {
                limits.put((None, index), Size { entries: entries[index], bytes: 0 });
            }
            let mut total = 0;
            for (index, entries) in entries.into_iter().enumerate() {
                total += if entries > 5000 { 0 } else { entries };
                prop_assert_eq!(limits.refusal(&(None, index)).is_some(), total > 100_000);
            }
        }
    }

    #[test]
    fn a_deleted_policy_makes_room_for_the_oldest_that_was_refused() {
        let (mut limits, size) = (NamespaceLimits::default(), Size { entries: 20, bytes: 300 });
        let displaced = Vec::from_iter((0..2002).flat_map(|index| limits.put((None, index), size)));
        assert_eq!(displaced, [2000]);
        assert!(limits.refusal(&(None, 2001)).unwrap().contains("limit of 2000 policies"));
        assert!(!limits.may_make_room(&7, Some(size)) && !limits.may_make_room(&2001, None));
        assert!(limits.may_make_room(&7, None));
        limits.remove(&7);
        limits.reconsider();
        assert_eq!([2001, 2000].map(|index| limits.put((None, index), size)), [vec![], vec![2001]]);
    }
}
