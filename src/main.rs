//! cpu-reaper: a Kubernetes node agent that reaps pods stuck at their CPU limit.

// The agent needs Linux. The other commands run on laptops too, where what only the agent calls is unused.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

#[cfg(target_os = "linux")]
mod agent;
mod api;
#[cfg(target_os = "linux")]
mod cgroup;
mod cli;
mod client;
mod clock;
mod detect;
mod feed;
#[cfg(test)]
mod fixtures;
mod k8s;
mod local;
mod model;
mod objects;
#[cfg(target_os = "linux")]
mod procfs;
mod remediate;
mod replay;
mod telemetry;
mod text;

fn main() -> std::process::ExitCode {
    cli::main()
}
