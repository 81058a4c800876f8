//! `record`

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::time::{Instant, sleep};

use super::connect::{self, AgentClient, PodScope};
use super::flags;
use super::output;
use super::signals::signalled;
use crate::client::agents::AgentLink;
use crate::k8s::next_chunk;
use crate::replay::MAX_DURATION;
use crate::replay::collect::{Collector, Stream};
use crate::telemetry::AgentView;
use crate::telemetry::logs;
use crate::telemetry::state::Filter;
use crate::text::count;

/// Between attempts to get back to an agent.
const RETRY: Duration = Duration::from_secs(5);
/// For a cluster's first lists.
const STARTUP: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("local").multiple(true).conflicts_with_all(["url", "node", "context", "kubeconfig", "agent_namespace", "as_user"]))]
pub struct Args {
    /// How long to record; Ctrl-C ends it early and keeps the file
    #[arg(long, value_name = "DURATION", value_parser = flags::duration)]
    duration: Duration,
    /// The file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Replace the file if there is one
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    scope: PodScope,
    /// Read this machine's cgroups, for the pods in these files
    #[arg(long, value_name = "FILE", num_args = 1.., group = "local", help_heading = "Recording with no agent")]
    from: Vec<PathBuf>,
    /// Read this machine's cgroups, for the pods that the cluster has on this node
    #[arg(long, value_name = "NAME", group = "local", help_heading = "Recording with no agent")]
    node_name: Option<String>,
    /// Where the cgroup file systems are mounted
    #[arg(long, value_name = "DIR", default_value = flags::CGROUP_ROOT, requires = "local", help_heading = "Recording with no agent")]
    cgroup_root: PathBuf,
    /// Where the host's /proc is mounted
    #[arg(long, value_name = "DIR", default_value = flags::PROC_ROOT, requires = "local", help_heading = "Recording with no agent")]
    proc_root: PathBuf,
    /// The time between samples
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = flags::interval, requires = "local")]
    #[arg(help_heading = "Recording with no agent")]
    sample_interval: Duration,
    #[command(flatten)]
    client: connect::ConnectFlags,
}

pub async fn main(args: Args) -> Result<()> {
    let Args { duration, out, force, .. } = &args;
    ensure!(*duration <= MAX_DURATION, "--duration is over the limit of 31d");
    ensure!(
        *force || !out.metadata().is_ok_and(|file| file.len() > 0),
        "{} exists; --force replaces it",
        out.display()
    );
    logs::init(logs::LogFormat::Text, tracing::Level::WARN);
    if args.from.is_empty() && args.node_name.is_none() {
        from_agents(args).await
    } else {
        from_this_machine(args).await
    }
}

async fn from_agents(Args { duration, out, scope, client, .. }: Args) -> Result<()> {
    let client = client.connect().await?;
    let namespace = client.namespace(Some(&scope));
    // Asked first, so that no file is made when no agent can be reached.
    client.ask(scope.node.as_deref(), &Filter { namespace: None, pod: Some(String::new()) }).await?;
    let agents = client.agents(scope.node.as_deref()).await?;
    let scope = namespace.as_ref().map_or("every namespace".into(), |namespace| format!("namespace {namespace}"));
    output::remark(&format!("recording {scope} from {}", count(agents.len(), "agent")));
    let end = Instant::now() + duration;
    save(&out, async |collector| {
        let following = agents.into_iter().map(|agent| follow(&client, agent, namespace.as_deref(), end, collector));
        futures::future::try_join_all(following).await.map(drop)
    })
    .await
}

#[cfg(not(target_os = "linux"))]
async fn from_this_machine(_: Args) -> Result<()> {
    bail!("--from and --node-name read this machine's cgroups, which only Linux has")
}

#[cfg(target_os = "linux")]
async fn from_this_machine(args: Args) -> Result<()> {
    use crate::agent::{Agent, Origin, Settings};

    let Args { duration, out, from, node_name, cgroup_root, proc_root, sample_interval: interval, client, .. } = args;
    let origin = match node_name {
        Some(node) if from.is_empty() => Origin::Cluster { node, namespace: None },
        node => Origin::Files { paths: from, node },
    };
    let agent = Agent::start(Settings {
        origin,
        cgroup_root,
        proc_root: Some(proc_root),
        inspector_socket: None,
        interval,
        dry_run: true,
    })
    .await?;
    let recording = async {
        let began = Instant::now();
        while let [first, ..] = &agent.state.feed.sources.waiting_for()[..] {
            ensure!(began.elapsed() < STARTUP, "cannot read the cluster: {first}");
            sleep(Duration::from_millis(100)).await;
        }
        save(&out, async |collector| {
            let mut chunks = agent.state.record(duration, client.namespace).await.context("the sampler died")?;
            let mut stream = collector.open();
            while let Some(chunk) = chunks.recv().await {
                collector.feed(&mut stream, &chunk)??;
            }
            ensure!(stream.complete, "writing fell too far behind the samples");
            Ok(())
        })
        .await
    };
    tokio::select! {
        ended = recording => ended,
        () = agent.observe() => bail!("the source of pods ended"),
    }
}

async fn save(path: &Path, collect: impl AsyncFnOnce(&Collector<File>) -> Result<()>) -> Result<()> {
    let stop = signalled()?;
    let failed = || format!("cannot write {}", path.display());
    let collector = File::create(path).and_then(Collector::new).with_context(failed)?;
    tokio::select! {
        collected = collect(&collector) => collected.with_context(failed)?,
        () = stop => {}
    }
    collector.finish().with_context(failed)?;
    ensure!(collector.samples.get() > 0, "no sample was recorded");
    let samples = count(collector.samples.get(), "sample");
    output::remark(&format!("wrote {samples} to {} ({} KiB)", path.display(), collector.bytes.get().div_ceil(1024)));
    Ok(())
}

/// Records one node until `end`, through restarts of its agent. Only the file can make it fail.
async fn follow(
    client: &AgentClient,
    mut agent: AgentLink,
    namespace: Option<&str>,
    end: Instant,
    collector: &Collector<File>,
) -> Result<()> {
    let mut warned = false;
    while let Some(left) = end.checked_duration_since(Instant::now()) {
        let (mut stream, before) = (collector.open(), Instant::now());
        let Err(why) = listen(&agent, namespace, left, client.timeout(), collector, &mut stream).await? else { break };
        collector.close(&stream)?;
        if !std::mem::replace(&mut warned, true) || before.elapsed() > client.timeout() + RETRY {
            output::remark(&format!(
                "warning: the agent on {} is not heard ({why}); its pods have a gap until it is",
                agent.name
            ));
        }
        sleep(RETRY.min(end.saturating_duration_since(Instant::now()))).await;
        let found = client.agents(Some(&agent.name)).await.unwrap_or_default();
        agent = found.into_iter().find(|found| found.name == agent.name).unwrap_or(agent);
    }
    Ok(())
}

/// The outer error is the file's, the inner one the agent's.
async fn listen(
    agent: &AgentLink,
    namespace: Option<&str>,
    left: Duration,
    timeout: Duration,
    collector: &Collector<File>,
    stream: &mut Stream,
) -> std::io::Result<Result<()>> {
    let mut body = match agent.record(left, namespace, timeout).await {
        Ok(body) => body,
        Err(failure) => return Ok(Err(failure.into())),
    };
    while !stream.complete {
        let heard = match next_chunk(&mut body, stream.max_silence() + timeout).await {
            Ok(Some(chunk)) => collector.feed(stream, &chunk)?,
            Ok(None) => Err(anyhow::anyhow!("it hung up")),
            Err(failure) => Err(failure.into()),
        };
        if heard.is_err() {
            return Ok(heard);
        }
    }
    Ok(Ok(()))
}
