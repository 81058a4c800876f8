//! Wires the sampler, a source of pods and policies, the desk and the HTTP server together.
//!
//! The sampler has a thread to itself. Everything else shares the other one.

mod enforce;
mod sampler;
mod warnings;

use std::future::pending;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;

use self::enforce::enforce;
pub use self::sampler::Sampler;
use crate::cgroup::Hierarchy;
use crate::clock;
use crate::feed::Feed;
use crate::k8s::{self, Api, Cluster, Herald};
use crate::local::Files;
use crate::remediate::task::{News, Notice};
use crate::telemetry::{self, Board};

/// After a signal: time for an action under way to settle, and for its evidence to be written.
const FAREWELL: Duration = Duration::from_secs(8);

#[derive(Clone, Debug)]
pub enum Origin {
    Cluster { node: String, namespace: Option<String> },
    Files { paths: Vec<PathBuf>, node: Option<String> },
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub origin: Origin,
    pub cgroup_root: PathBuf,
    pub interval: Duration,
    pub dry_run: bool,
}

enum Backend {
    Cluster(Box<Cluster>),
    Files(Box<Files>),
}

pub struct Agent {
    pub board: Rc<Board<Sampler>>,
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
        let sampler = Sampler::spawn(tree, settings.interval, node.clone())?;
        let feed = Rc::new(Feed::new(sources, warnings::noting(sampler.clone())));
        let backend = match settings.origin {
            Origin::Cluster { node, namespace } => {
                Backend::Cluster(Box::new(Cluster::new(Api::infer().await?, node, namespace)))
            }
            Origin::Files { paths, node } => Backend::Files(Box::new(Files::open(paths, node, feed.clone())?)),
        };
        let board = Board::new(sampler, feed, node, cgroup_version, settings.interval, settings.dry_run);
        Ok(Agent { board: Rc::new(board), backend })
    }

    /// Follows pods and policies without acting on them.
    pub async fn observe(&self) {
        match &self.backend {
            Backend::Cluster(cluster) => k8s::follow(cluster, &self.board.feed, None).await,
            Backend::Files(files) => files.follow(self.board.interval).await,
        }
    }

    /// Runs until `stop`. None of its parts ends by itself, so one that does is an error.
    pub async fn run(
        &self,
        listener: TcpListener,
        stop: impl Future<Output = ()>,
        hear: impl Fn(&Notice),
    ) -> Result<()> {
        let board = &self.board;
        let stopping = Notify::new();
        let work = async {
            match &self.backend {
                Backend::Cluster(cluster) => {
                    let herald = Herald::new(cluster, &board.feed);
                    let acting = async {
                        enforce(&**cluster, board, &stopping, |notice| {
                            herald.announce(notice);
                            hear(notice);
                        })
                        .await;
                        herald.flushed().await;
                    };
                    let adopt = |mark| board.desk.borrow_mut().adopt(mark, clock::now());
                    tokio::select! {
                        () = acting => Ok(()),
                        () = k8s::follow(cluster, &board.feed, Some(&herald)) => bail!("the watches ended"),
                        () = herald.run() => bail!("the writer of Events and status ended"),
                        () = cluster.sweep(|mark| { adopt(mark); board.adopted.notify_one(); }) => bail!("the sweeper of Leases ended"),
                    }
                }
                Backend::Files(files) => {
                    let acting = enforce(&files.world, board, &stopping, |notice| {
                        if matches!(notice.news, News::Reaped { .. }) && !notice.dry_run {
                            files.drop_pod(&notice.suspect.pod.uid);
                        }
                        hear(notice);
                    });
                    tokio::select! {
                        () = acting => Ok(()),
                        () = files.follow(board.interval) => bail!("the file watcher ended"),
                    }
                }
            }
        };
        let deadline = async {
            stop.await;
            tracing::info!("stopping");
            stopping.notify_one();
            tokio::time::sleep(FAREWELL).await;
            tracing::warn!("stopped before the API server had answered; any turn that was claimed lapses by itself");
        };
        tokio::select! {
            ended = work => ended,
            () = deadline => Ok(()),
            () = board.sampler.died() => bail!("the sampler died"),
            () = telemetry::serve(listener, board.clone()) => bail!("the HTTP server ended"),
        }
    }
}

/// Resolves on SIGTERM or SIGINT. The handlers are in place once this returns.
pub fn signalled() -> Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate()).context("cannot handle SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).context("cannot handle SIGINT")?;
    Ok(async move {
        tokio::select! {
            Some(()) = terminate.recv() => {}
            Some(()) = interrupt.recv() => {}
            else => pending().await,
        }
    })
}
