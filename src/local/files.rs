//! Reads pods and policies from files, and again whenever the files change.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::manifest::Manifest;
use crate::clock;
use crate::feed::Feed;
use crate::model::change::Change;
use crate::model::pod::{Labels, Uid};
use crate::remediate::InMemoryCluster;

/// How long a changed file must stay the same before it is read, so that half a save is not.
const SETTLE: Duration = Duration::from_millis(50);

/// For each file, what changes when it does.
type Stamps = Vec<Option<(u64, u64, i64, i64)>>;

pub struct Files {
    pub cluster: InMemoryCluster,
    paths: Vec<PathBuf>,
    node: Option<String>,
    feed: Rc<Feed>,
    stamps: RefCell<Stamps>,
    current: RefCell<Manifest>,
    /// Pods that stay reaped for as long as the files list them.
    reaped: RefCell<HashSet<Uid>>,
}

/// Pipes and standard input can be read only once, and so never change.
fn stamps(paths: &[PathBuf]) -> Stamps {
    let stamp = |file: Metadata| (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
    paths.iter().map(|path| path.metadata().ok().filter(Metadata::is_file).map(stamp)).collect()
}

impl Files {
    pub const SOURCE: &str = "files";

    pub fn open(paths: Vec<PathBuf>, node: Option<String>, feed: Rc<Feed>) -> Result<Files> {
        let stamps = RefCell::new(stamps(&paths));
        let manifest = Manifest::everything(&paths)?;
        let once = stamps.borrow().iter().filter(|stamp| stamp.is_none()).count();
        ensure!(
            once == 0 || once == paths.len(),
            "--from takes either files, which are reloaded, or pipes, which are not"
        );
        let cluster = InMemoryCluster::new(clock::now, false);
        let files =
            Files { cluster, paths, node, feed, stamps, current: RefCell::default(), reaped: RefCell::default() };
        files.adopt(manifest);
        Ok(files)
    }

    /// Never returns.
    pub async fn follow(&self, interval: Duration) {
        loop {
            tokio::time::sleep((interval / 2).clamp(SETTLE, Duration::from_secs(1))).await;
            let seen = stamps(&self.paths);
            if seen == *self.stamps.borrow() {
                continue;
            }
            tokio::time::sleep(SETTLE).await;
            if seen != stamps(&self.paths) {
                continue;
            }
            self.stamps.replace(seen);
            let paths = self.paths.clone();
            let read = tokio::task::spawn_blocking(move || Manifest::everything(&paths)).await;
            match read.map_err(anyhow::Error::from).flatten() {
                Ok(manifest) => self.adopt(manifest),
                Err(error) => self.feed.sources.failed(Self::SOURCE, error.to_string()),
            }
        }
    }

    pub fn drop_pod(&self, uid: &Uid) {
        self.reaped.borrow_mut().insert(uid.clone());
        self.current.borrow_mut().pods.remove(uid);
        self.feed.send(Change::PodGone(uid.clone()));
    }

    fn labels(&self, manifest: &Manifest) -> Option<Labels> {
        match &self.node {
            Some(node) => manifest.nodes.get(node).cloned(),
            None => manifest.nodes.values().next().filter(|_| manifest.nodes.len() == 1).cloned(),
        }
    }

    /// Pods of other nodes count as replicas, but are not measured.
    fn adopt(&self, mut new: Manifest) {
        new.policies.stop_sparing_unowned_by_default();
        let mut reaped = self.reaped.borrow_mut();
        reaped.retain(|uid| new.pods.remove(uid).is_some());
        let old = self.current.borrow();
        let policies = new.policies.changes_since(&old.policies);
        let gone = old.pods.keys().filter(|uid| !new.pods.contains_key(*uid)).map(|uid| Change::PodGone(uid.clone()));
        let pods = new.pods.values().filter_map(|pod| {
            let namespace = new.namespace(&pod.namespace);
            let has_changed = old.pods.get(&pod.uid) != Some(pod) || old.namespace(&pod.namespace) != namespace;
            has_changed.then(|| Change::Pod(pod.clone(), namespace))
        });
        let node = Some(self.labels(&new)).filter(|labels| *labels != self.labels(&old)).map(Change::Node);
        for change in policies.into_iter().chain(node).chain(gone).chain(pods) {
            self.cluster.apply(&change);
            self.feed.send(match change {
                Change::Pod(pod, _) if pod.node.is_some() && self.node.is_some() && pod.node != self.node => {
                    Change::PodGone(pod.uid.clone())
                }
                change => change,
            });
        }
        tracing::info!(pods = new.pods.len(), policies = new.policies.by_id.len(), "files loaded");
        drop(old);
        self.current.replace(new);
        self.feed.sources.healthy(Self::SOURCE);
    }
}
