//! The past, recorded or read from Prometheus, and what a policy would have done with it.

pub mod collect;
pub mod coverage;
mod delta_codec;
pub mod episodes;
mod events;
pub mod findings;
mod frame;
pub mod namespaces;
mod past;
pub mod policy_warnings;
pub mod prometheus;
mod recorder;
pub mod recording;
pub mod rehearsal;
pub mod suggestion;
pub mod trace;
pub mod workloads;

pub use self::events::{EventListener, HistoryEvent, NodeFacts, StreamId};
pub use self::recorder::{MAX_DURATION, Recorder};
