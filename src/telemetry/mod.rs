//! Logs, metrics, health and the HTTP server.

mod board;
mod exposition;
pub mod logs;
mod metrics;
mod process;
mod routes;
mod server;
pub mod state;

pub use self::board::{AgentState, LoopStats, Sampling, Snapshot};
pub use self::server::{bind, serve};
