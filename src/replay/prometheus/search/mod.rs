//! Has Prometheus find the pods and times that are worth reading sample by sample.
//!
//! `summary` asks for one figure for each container and hour. `outline` keeps what those figures show of a pod, and
//! `planner` chooses from all outlines what goes into the `plan`.

mod needs;
mod outline;
mod plan;
mod planner;
mod scan;
mod summary;

pub use self::plan::{Plan, Times};
pub use self::scan::search;
