//! What an attempt reads from the cluster, and where it stores what agents share.

pub mod error;
pub mod reader;
pub mod store;
