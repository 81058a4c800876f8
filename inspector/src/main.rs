//! The inspector: looks inside the processes that the cpu-reaper agent finds hot. See `docs/inspector.md`.
//!
//! A *look* takes one stack, or searches once for repetition. The server only decides when. Each look runs in a child
//! process, which may crash or be killed without harm.

mod activity;
mod binary;
mod child;
mod confine;
mod counts;
mod file_access;
mod go;
mod goroutine;
#[path = "../../src/model/inspection.rs"]
mod inspection;
mod look;
mod process;
mod repeats;
mod sampler;
mod server;
mod slots;
mod stack;
mod watch;

use std::path::PathBuf;

use clap::Parser;

/// Gives the cpu-reaper agent the stack of a hot process, and tells whether its hot threads read or write anything.
#[derive(Parser)]
#[command(name = "cpu-reaper-inspector", version)]
enum Command {
    /// Answer the agent's questions
    Serve {
        /// The unix socket to make, which the agent gets as --inspector-socket
        #[arg(long, value_name = "FILE")]
        socket: PathBuf,
        /// The only user whose questions are answered
        #[arg(long, value_name = "ID", default_value_t = 60917)]
        agent_user: u32,
        /// Where the node's /sys/kernel is mounted, with tracefs below it
        #[arg(long, value_name = "FOLDER", default_value = "/sys/kernel")]
        sys_kernel: PathBuf,
    },
    /// Make the one look that standard input asks for
    #[command(hide = true)]
    Look,
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Serve { socket, agent_user, sys_kernel } => server::serve(&socket, agent_user, &sys_kernel),
        Command::Look => look::main(),
    }
}
