//! Wires the sampler, a source of pods and policies, the remediation queue and the HTTP server together.
//!
//! The sampler has a thread to itself. Everything else shares the other one.

mod enforce;
mod heap;
mod inspector;
mod observer;
mod sampler;
mod state;
#[cfg(test)]
mod tests;
mod warnings;

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::net::TcpListener;
use tokio::sync::Notify;

use self::enforce::enforce;
use self::observer::Observer;
use self::sampler::Sampler;
use self::state::AgentState;
use crate::cgroup::Hierarchy;
use crate::k8s::{self, ApiConnection, DecisionWriter, KubeCluster};
use crate::local::Files;
use crate::model::decision::{Decision, Outcome};
use crate::telemetry::{self, AgentInfo};

/// After a signal: time for an action under way to settle, and for its evidence to be written.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(8);

#[derive(Clone, Debug)]
pub enum Origin {
    Cluster { node: String, namespace: Option<String> },
    Files { paths: Vec<PathBuf>, node: Option<String> },
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub origin: Origin,
    pub cgroup_root: PathBuf,
    /// None turns the diagnosis off.
    pub proc_root: Option<PathBuf>,
    pub inspector_socket: Option<PathBuf>,
    pub interval: Duration,
    pub dry_run: bool,
}

enum Backend {
    Cluster(Box<KubeCluster>),
    Files(Box<Files>),
}

pub struct Agent {
    pub state: Rc<AgentState>,
    backend: Backend,
}

impl Agent {
    /// Fails on anything that is wrong from the start; what goes wrong later is reported and retried.
    pub async fn start(settings: Settings) -> Result<Agent> {
        let tree = Hierarchy::detect(&settings.cgroup_root)?;
        let cgroup_version = if tree.v2 { "v2" } else { "v1" };
        let (node, sources) = match &settings.origin {
            Origin::Cluster { node, .. } => (node.clone(), &k8s::SOURCES[..]),
            Origin::Files { node, .. } => (node.clone().unwrap_or_else(|| "local".into()), &[Files::SOURCE][..]),
        };
        let observer = Observer::spawn(settings.proc_root, settings.inspector_socket, settings.interval)?;
        let sampler = Sampler::spawn(tree, observer, settings.interval, node.clone())?;
        let info = AgentInfo { node, cgroup_version, interval: settings.interval, dry_run: settings.dry_run };
        let state = AgentState::new(info, sampler, sources);
        let backend = match settings.origin {
            Origin::Cluster { node, namespace } => {
                Backend::Cluster(Box::new(KubeCluster::new(ApiConnection::infer().await?, node, namespace)))
            }
            Origin::Files { paths, node } => Backend::Files(Box::new(Files::open(paths, node, state.feed.clone())?)),
        };
        Ok(Agent { state: Rc::new(state), backend })
    }

    /// Follows pods and policies without acting on them.
    pub async fn observe(&self) {
        match &self.backend {
            Backend::Cluster(cluster) => k8s::follow(cluster, &self.state.feed, None).await,
            Backend::Files(files) => files.follow(self.state.info.interval).await,
        }
    }

    /// Runs until `stop`. None of its parts ends by itself, so one that does is an error.
    pub async fn run(
        &self,
        listener: TcpListener,
        stop: impl Future<Output = ()>,
        on_decision: impl Fn(&Decision),
    ) -> Result<()> {
        let state = &self.state;
        let stopping = Notify::new();
        let work = async {
            match &self.backend {
                Backend::Cluster(cluster) => {
                    let writer = DecisionWriter::new(cluster, &state.feed.sources, state.info.dry_run);
                    state.queue.borrow_mut().limit_requests();
                    let acting = async {
                        enforce(&**cluster, state, &stopping, |decision| {
                            writer.announce(decision);
                            on_decision(decision);
                        })
                        .await;
                        writer.flushed().await;
                    };
                    let report_refusals = async {
                        let mut refused = state.sampler.refused.clone();
                        while refused.changed().await.is_ok() {
                            let now = refused.borrow_and_update().clone();
                            writer.statuses.update_timers(|timers| timers.set_refused_on_node(now));
                        }
                    };
                    tokio::select! {
                        () = report_refusals => bail!("the sampler died"),
                        () = acting => Ok(()),
                        () = k8s::follow(cluster, &state.feed, Some(&writer)) => bail!("the watches ended"),
                        () = k8s::follow_pause(cluster, &state.feed, &writer) => bail!("the watch of the pause switch ended"),
                        () = writer.run() => bail!("the writer of Events and status ended"),
                        () = cluster.sweep(|marker| state.adopt(marker)) => bail!("the sweeper of Leases ended"),
                    }
                }
                Backend::Files(files) => {
                    let acting = enforce(&files.cluster, state, &stopping, |decision| {
                        files.cluster.remember(decision);
                        if matches!(decision.outcome, Outcome::Reaped { .. }) {
                            files.drop_pod(&decision.candidate.pod.uid);
                        }
                        on_decision(decision);
                    });
                    tokio::select! {
                        () = acting => Ok(()),
                        () = files.follow(state.info.interval) => bail!("the file watcher ended"),
                    }
                }
            }
        };
        let deadline = async {
            stop.await;
            tracing::info!("stopping");
            stopping.notify_one();
            tokio::time::sleep(SHUTDOWN_GRACE).await;
            tracing::warn!("stopped before the API server had answered; any turn that was claimed lapses by itself");
        };
        tokio::select! {
            ended = work => ended,
            () = deadline => Ok(()),
            never = heap::give_back_free_pages() => never,
            () = state.sampler.died() => bail!("the sampler died"),
            () = telemetry::serve(listener, state.clone()) => bail!("the HTTP server ended"),
        }
    }
}
