//! cpu-reaper: a Kubernetes node agent that reaps pods stuck at their CPU limit.

mod agent;
mod cgroup;
mod cli;
mod clock;
mod cluster;
mod engine;
mod feed;
mod history;
mod local;
mod objects;
mod reap;
mod telemetry;

fn main() -> std::process::ExitCode {
    cli::main()
}
