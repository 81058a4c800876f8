//! Follows this node's pods, the policies and the pause switch.

#[cfg(target_os = "linux")]
pub mod inventory;
pub mod pause;
pub mod policies;
pub mod watch;
pub mod watch_service;
