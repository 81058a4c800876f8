//! `run`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::builder::{BoolishValueParser, NonEmptyStringValueParser};

use super::flags;
use super::signals::signalled;
use crate::agent::{Agent, Origin, Settings};
use crate::telemetry::logs;
use crate::telemetry::{self};

#[derive(clap::Args)]
pub struct Args {
    /// The node whose pods to judge
    #[arg(long, env = "NODE_NAME", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    node_name: Option<String>,
    /// Read pods and policies from these files, and again when they change, instead of from a cluster
    #[arg(long, env = "CPU_REAPER_FROM", value_name = "FILE", num_args = 1..)]
    from: Vec<PathBuf>,
    /// Where the cgroup file systems are mounted
    #[arg(long, env = "CPU_REAPER_CGROUP_ROOT", value_name = "DIR", default_value = flags::CGROUP_ROOT)]
    cgroup_root: PathBuf,
    /// Where the host's /proc is mounted, for telling stuck pods from busy ones
    #[arg(long, env = "CPU_REAPER_PROC_ROOT", value_name = "DIR", default_value = flags::PROC_ROOT)]
    proc_root: PathBuf,
    /// With false, /proc is not read and every diagnosis is unknown
    #[arg(long, env = "CPU_REAPER_DIAGNOSIS", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_value = "true", default_missing_value = "true", action = clap::ArgAction::Set)]
    diagnosis: bool,
    /// Ask the inspector at this unix socket for the stacks of hot pods
    #[arg(long, env = "CPU_REAPER_INSPECTOR_SOCKET", value_name = "FILE")]
    inspector_socket: Option<PathBuf>,
    /// Where to serve metrics and health; :PORT means every address, IPv4 and IPv6
    #[arg(long, env = "CPU_REAPER_LISTEN", value_name = "ADDRESS", default_value = ":9479")]
    listen: String,
    /// The time between samples
    #[arg(long, env = "CPU_REAPER_SAMPLE_INTERVAL", value_name = "DURATION", default_value = "1s", value_parser = flags::interval)]
    sample_interval: Duration,
    /// Treat every policy as a dry run
    #[arg(long, env = "CPU_REAPER_DRY_RUN", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true", action = clap::ArgAction::Set)]
    dry_run: bool,
    /// The namespace of the Leases and the pause switch, the same for all agents [default: the agent's own]
    #[arg(long, env = "CPU_REAPER_NAMESPACE", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    namespace: Option<String>,
    /// How to write the log
    #[arg(long, env = "CPU_REAPER_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: logs::LogFormat,
    /// error, warn, info, debug or trace
    #[arg(long, env = "CPU_REAPER_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: tracing::Level,
}

pub async fn main(args: Args) -> Result<()> {
    logs::init(args.log_format, args.log_level);
    let stop = signalled()?;
    let origin = if args.from.is_empty() {
        let node = args
            .node_name
            .context("give --node-name or set NODE_NAME; or give --from FILE to run without a cluster")?;
        Origin::Cluster { node, namespace: args.namespace }
    } else {
        Origin::Files { paths: args.from, node: args.node_name }
    };
    let settings = Settings {
        origin,
        cgroup_root: args.cgroup_root,
        proc_root: args.diagnosis.then_some(args.proc_root),
        inspector_socket: args.inspector_socket,
        interval: args.sample_interval,
        dry_run: args.dry_run,
    };
    let agent = Agent::start(settings).await?;
    let listener = telemetry::bind(&args.listen).await?;
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        node = agent.state.info.node,
        cgroup = agent.state.info.cgroup_version,
        address = listener.local_addr()?.to_string(),
        dry_run = args.dry_run,
        "started"
    );
    agent.run(listener, stop, |_| {}).await
}
