//! cpu-reaper: a Kubernetes node agent that reaps pods stuck at their CPU limit.

mod agent;
mod api;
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
mod procfs;
mod remediate;
mod replay;
mod telemetry;
mod text;

fn main() -> std::process::ExitCode {
    cli::main()
}
