//! The inspector: looks inside the processes that the cpu-reaper agent finds hot. See `docs/inspector.md`.
//!
//! The server only keeps time. Each look is made by a child process, which may crash or be killed without harm.

mod binary;
mod child;
mod clients;
mod confine;
mod file_access;
mod files;
mod go;
#[path = "../../src/model/inspection.rs"]
mod inspection;
mod look;
mod process;
mod repeats;
mod requests;
mod sampler;
mod server;
mod slots;
mod stack;
mod watch;

use std::path::PathBuf;

use clap::Parser;

/// Gives the cpu-reaper agent the stack of a hot process, and tells whether it repeats itself.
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
    },
    /// Make the one look that standard input asks for
    #[command(hide = true)]
    Look,
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Serve { socket, agent_user } => server::serve(&socket, agent_user),
        Command::Look => look::main(),
    }
}
