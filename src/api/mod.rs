//! The custom resource, as users write it and as the API server stores it.

pub mod crd;
pub mod diagnosis;
pub mod evidence;
pub mod names;
pub mod selector;
pub mod spec;
pub mod status;
pub mod units;
