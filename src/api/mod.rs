//! The custom resources, as users write them and as the API server stores them.

pub mod crd;
pub mod diagnosis;
pub mod evidence;
pub mod names;
pub mod report;
pub mod selector;
pub mod spec;
pub mod stack;
pub mod status;
pub mod units;
