//! Finds pods' cgroups and reads their counters, on v1, v2 and hybrid hosts and on fake trees.

mod error;
mod files;
mod finder;
mod group;
mod hierarchy;
mod names;
mod page_cache;
mod pod;
mod quota;
#[cfg(test)]
mod tests;
mod waiting;

pub use self::finder::Finder;
pub use self::group::Attention;
pub use self::hierarchy::Hierarchy;
pub use self::page_cache::read_page_cache;
pub use self::pod::PodCgroups;
