//! Logs, metrics, health and the HTTP server. Nothing here changes what the agent does.

mod current;
mod decision_metrics;
mod downloads;
mod families;
mod history;
mod json;
mod log_queue;
pub mod logs;
mod metrics;
mod page;
mod pages;
mod policies;
#[cfg(target_os = "linux")]
mod process;
mod recent_reaps;
mod routes;
mod server;
pub mod state;

pub use self::current::{AgentInfo, AgentView, CurrentState, Health, Held, InspectorHealth, LoopStats, Snapshot};
pub use self::history::{DecisionHistory, PastReap};
pub use self::server::{bind, serve};
