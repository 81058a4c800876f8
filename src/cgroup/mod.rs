//! Finds pods' cgroups and reads their counters, on v1, v2 and hybrid hosts and on fake trees.

mod files;
mod finder;
mod group;
mod hierarchy;
mod names;
mod pod;
#[cfg(test)]
mod tests;

pub use self::finder::Finder;
pub use self::hierarchy::Hierarchy;
pub use crate::cgroup::pod::PodCgroups;
