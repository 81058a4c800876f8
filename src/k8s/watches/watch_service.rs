//! The service under kube's watcher. It changes three things.
//!
//! The watcher asks for a streaming list, so that it holds one object at a time. Most versions of the API server do
//! not offer that, so the request is answered from an ordinary list.
//!
//! The watcher would notice a dead connection after five minutes. Here a watch ends after a shorter silence, and
//! the watcher opens it again.
//!
//! After a restore of etcd, a watch from a resource version that the server has not reached just stays silent. So a
//! watch that failed or fell silent is only resumed once a list has shown that the server knows its version.
//!
//! kube's `timeout` would notice a dead watch too, but by ending every healthy one just as often, and no setting
//! notices a restore, which `k8s/tests/watches.rs` requires.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use http::{Request, Response, Uri};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use kube::Client;
use kube::client::Body;
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout};

use crate::k8s::requests::lists::{self, LIST_SILENCE, Piece};
use crate::k8s::requests::transport::Transport;
use crate::remediate::{ApiError, REQUEST_TIMEOUT};

/// The API server sends a bookmark every minute, but only if some object of the kind has changed. So a
/// watch that is silent for longer may be dead or merely quiet, and opening it again tells which.
#[derive(Clone, Debug)]
pub struct Timeouts {
    silence_seconds: Range<u64>,
    /// How often the version of a watch that stays quiet is checked.
    check_every: Duration,
    /// Whether that is done at its first silence too.
    checks_at_once: bool,
}

impl Timeouts {
    /// For pods and policies.
    pub const SHORT: Timeouts =
        Timeouts { silence_seconds: 80..110, check_every: Duration::from_secs(600), checks_at_once: true };
    /// For what seldom changes. It is just under the silence that kube's watcher allows.
    pub const LONG: Timeouts =
        Timeouts { silence_seconds: 270..290, check_every: Duration::from_secs(3600), checks_at_once: false };
}

type Events = BoxStream<'static, Result<Bytes, ApiError>>;

pub struct WatchService {
    transport: Transport,
    timeouts: Timeouts,
    /// Notified whenever the server accepts a watch.
    pub opened: Notify,
    version_check: Mutex<VersionCheck>,
}

#[derive(Default)]
struct VersionCheck {
    /// Whether to check the version before the next watch.
    due: bool,
    /// When it was last checked, unless the server has closed a watch since.
    last: Option<Instant>,
}

fn parameter(uri: &Uri, name: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(uri.query()?.as_bytes());
    pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

impl WatchService {
    pub fn new(transport: Transport, timeouts: Timeouts) -> Arc<WatchService> {
        Arc::new(WatchService { transport, timeouts, opened: Notify::new(), version_check: Mutex::default() })
    }

    pub fn client(self: &Arc<Self>) -> Client {
        let this = self.clone();
        let service = tower::service_fn(move |request: Request<Body>| {
            let this = this.clone();
            async move {
                let uri = request.uri().clone();
                let events = match parameter(&uri, "sendInitialEvents") {
                    Some(_) => this.list(&uri).await?,
                    None => this.watch(&uri).await?,
                };
                Ok::<_, ApiError>(Response::new(StreamBody::new(events.map_ok(Frame::data))))
            }
        });
        Client::new(service, self.transport.default_namespace())
    }

    async fn list(&self, uri: &Uri) -> Result<Events, ApiError> {
        // From the server's cache, as the kubelet lists: thousands of nodes must not each scan etcd.
        let path = list_path(uri, &[("resourceVersion", "0")]);
        *self.version_check() = VersionCheck { due: false, last: self.unchecked() };
        let as_event = |piece| match piece {
            // A line is one event, and JSON needs no line ends.
            Piece::Item(mut item) => {
                item.retain(|byte| *byte != b'\n');
                Ok([br#"{"type":"ADDED","object":"#, &item[..], b"}\n"].concat().into())
            }
            Piece::End { resource_version } if resource_version.is_empty() => {
                Err(ApiError::new("the list has no resourceVersion"))
            }
            Piece::End { resource_version } => {
                let metadata =
                    json!({"resourceVersion": resource_version, "annotations": {"k8s.io/initial-events-end": "true"}});
                let bookmark =
                    json!({"type": "BOOKMARK", "object": {"apiVersion": "", "kind": "", "metadata": metadata}});
                Ok(format!("{bookmark}\n").into())
            }
        };
        Ok(lists::pieces(self.transport.get(&path, LIST_SILENCE).await?).map(move |piece| as_event(piece?)).boxed())
    }

    /// What stands for the time of the last check while there has been none.
    fn unchecked(&self) -> Option<Instant> {
        (!self.timeouts.checks_at_once).then(Instant::now)
    }

    fn version_check(&self) -> MutexGuard<'_, VersionCheck> {
        self.version_check.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Fails with 504 if the server is behind the version. The list is empty, and comes from the server's cache.
    async fn check_version(&self, uri: &Uri) -> Result<(), ApiError> {
        let version = parameter(uri, "resourceVersion").unwrap_or_default();
        let query =
            [("resourceVersion", &*version), ("resourceVersionMatch", "NotOlderThan"), ("labelSelector", "none,!none")];
        self.transport.get(&list_path(uri, &query), REQUEST_TIMEOUT * 2).await?;
        *self.version_check() = VersionCheck { due: false, last: Some(Instant::now()) };
        Ok(())
    }

    async fn watch(self: Arc<Self>, uri: &Uri) -> Result<Events, ApiError> {
        if self.version_check().due {
            self.check_version(uri).await?;
        }
        let began = Instant::now();
        // Without kube's timeoutSeconds, the server keeps it open for 30 to 60 minutes.
        let version = parameter(uri, "resourceVersion").unwrap_or_default();
        let path = list_path(uri, &[("watch", "true"), ("allowWatchBookmarks", "true"), ("resourceVersion", &version)]);
        let body =
            self.transport.get(&path, REQUEST_TIMEOUT * 2).await.inspect_err(|_| self.version_check().due = true)?;
        self.opened.notify_one();
        let silence = Duration::from_secs(fastrand::u64(self.timeouts.silence_seconds.clone()));
        let chunks = stream::try_unfold((body, self), move |(mut body, this)| async move {
            match timeout(silence, body.frame()).await {
                Ok(Some(frame)) => {
                    let frame = frame.inspect_err(|_| this.version_check().due = true)?;
                    return Ok(Some((frame.into_data().unwrap_or_default(), (body, this))));
                }
                Ok(None) => this.version_check().last = this.unchecked(),
                Err(_) => {
                    let version_check = &mut *this.version_check();
                    version_check.due =
                        version_check.last.is_none_or(|last| last.elapsed() > this.timeouts.check_every);
                }
            }
            // A server that closes every watch at once must not be asked in a tight loop.
            sleep_until(began + Duration::from_secs(1)).await;
            Ok(None)
        });
        Ok(chunks.boxed())
    }
}

/// A request for what the watch at `uri` covers.
fn list_path(uri: &Uri, parameters: &[(&str, &str)]) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(parameter(uri, "fieldSelector").map(|fields| ("fieldSelector", fields)));
    format!("{}?{}", uri.path(), query.extend_pairs(parameters).finish())
}
