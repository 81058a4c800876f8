//! The real binary, on fake cgroup trees and files. These need no root and no cluster.

mod agent;
mod crd;
mod diagnosis;
mod explain;
#[path = "../../src/local/fake_inspector.rs"]
mod fake_inspector;
#[path = "../../src/local/fake_proc.rs"]
mod fake_proc;
mod file_limits;
mod files;
mod history;
mod http;
mod inspector;
mod layers;
mod layouts;
mod log;
mod metrics;
mod node;
mod readers;
mod replace;
mod selection;
mod zoo;
