//! Flags, and one file for each command.

mod check;
mod connect;
#[cfg(target_os = "linux")]
mod demo;
mod explain;
mod flags;
mod output;
mod record;
mod replay;
#[cfg(target_os = "linux")]
mod run;
mod signals;
mod top;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::local::manifest::Problems;
use crate::text::printable;

/// Reaps the pods that stay at their CPU limit.
#[derive(Parser)]
#[command(name = "cpu-reaper", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the agent, on a cluster's node or on files
    #[cfg(target_os = "linux")]
    Run(run::Args),
    /// Watch the agent judge five made-up pods; needs no cluster and no root
    #[cfg(target_os = "linux")]
    Demo(demo::Args),
    /// Validate policies, with no cluster
    Check(check::Args),
    /// Print the three CustomResourceDefinitions
    Crd,
    /// Show the pods that are nearest to being reaped
    Top(top::Args),
    /// Say why a pod will, will not, or did get reaped, or what has happened to a workload
    Explain(explain::Args),
    /// Save the counters that agents read, for `replay`
    Record(record::Args),
    /// Show what a policy would have reaped, from a recording or from Prometheus
    Replay(replay::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

async fn dispatch(command: Command) -> Result<()> {
    match command {
        #[cfg(target_os = "linux")]
        Command::Run(args) => run::main(args).await,
        #[cfg(target_os = "linux")]
        Command::Demo(args) => demo::main(args).await,
        Command::Check(args) => check::main(&args),
        Command::Crd => output::print(&serde_saphyr::to_string_multiple(&crate::api::crd::definitions()?)?),
        Command::Top(args) => top::main(args).await,
        Command::Explain(args) => explain::main(args).await,
        Command::Record(args) => record::main(args).await,
        Command::Replay(args) => replay::main(args).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "cpu-reaper", &mut script);
            Ok(std::io::stdout().write_all(&script)?)
        }
    }
}

fn execute(command: Command) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = tokio::task::LocalSet::new().block_on(&runtime, dispatch(command));
    // A name lookup or a reload may still be under way, and nothing needs it.
    runtime.shutdown_background();
    crate::telemetry::logs::flush();
    result
}

pub fn main() -> ExitCode {
    let Err(error) = execute(Cli::parse().command) else { return ExitCode::SUCCESS };
    // The reader has seen enough, as `head` does.
    if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let lines =
        error.downcast::<Problems>().map_or_else(|error| vec![printable(&causes(&error))], |problems| problems.0);
    for line in lines {
        let _ = writeln!(std::io::stderr(), "error: {line}");
    }
    ExitCode::FAILURE
}

/// Some libraries repeat a cause in the message above it.
fn causes(error: &anyhow::Error) -> String {
    error.chain().skip(1).map(ToString::to_string).fold(error.to_string(), |text, cause| match text.contains(&cause) {
        true => text,
        false => format!("{text}: {cause}"),
    })
}
