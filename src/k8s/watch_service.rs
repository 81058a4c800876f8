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

use super::failure::Failure;
use super::lists::{self, LIST_SILENCE, Piece};
use super::transport::{Transport, within};
use crate::remediate::REQUEST_TIMEOUT;

/// The API server sends a bookmark every minute, but only if some object of the kind has changed. So a
/// watch that is silent for longer may be dead or merely quiet, and opening it again tells which.
const SILENCE_SECONDS: Range<u64> = 70..100;

/// How often the version of a watch that stays quiet is checked.
const CHECK_EVERY: Duration = Duration::from_secs(600);

type Events = BoxStream<'static, Result<Bytes, Failure>>;

pub struct WatchService {
    transport: Transport,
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
    pub fn new(transport: Transport) -> Arc<WatchService> {
        Arc::new(WatchService { transport, opened: Notify::new(), version_check: Mutex::default() })
    }

    pub fn client(self: &Arc<Self>) -> Client {
        let this = self.clone();
        let service = tower::service_fn(move |request: Request<Body>| {
            let this = this.clone();
            async move {
                let uri = request.uri().clone();
                let events = match parameter(&uri, "sendInitialEvents") {
                    Some(_) => this.list(&uri).await?,
                    None => this.watch(request).await?,
                };
                Ok::<_, Failure>(Response::new(StreamBody::new(events.map_ok(Frame::data))))
            }
        });
        Client::new(service, self.transport.default_namespace())
    }

    async fn list(&self, uri: &Uri) -> Result<Events, Failure> {
        // From the server's cache, as the kubelet lists: thousands of nodes must not each scan etcd.
        let path = list_path(uri, &[("resourceVersion", "0")]);
        *self.version_check() = VersionCheck::default();
        let as_event = |piece| match piece {
            // A line is one event, and JSON needs no line ends.
            Piece::Item(mut item) => {
                item.retain(|byte| *byte != b'\n');
                Ok([br#"{"type":"ADDED","object":"#, &item[..], b"}\n"].concat().into())
            }
            Piece::End { resource_version } if resource_version.is_empty() => {
                Err(Failure::new("the list has no resourceVersion"))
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

    fn version_check(&self) -> MutexGuard<'_, VersionCheck> {
        self.version_check.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Fails with 504 if the server is behind the version. The list is empty, and comes from the server's cache.
    async fn check_version(&self, uri: &Uri) -> Result<(), Failure> {
        let version = parameter(uri, "resourceVersion").unwrap_or_default();
        let query =
            [("resourceVersion", &*version), ("resourceVersionMatch", "NotOlderThan"), ("labelSelector", "none,!none")];
        self.transport.get(&list_path(uri, &query), REQUEST_TIMEOUT * 2).await?;
        *self.version_check() = VersionCheck { due: false, last: Some(Instant::now()) };
        Ok(())
    }

    async fn watch(self: Arc<Self>, request: Request<Body>) -> Result<Events, Failure> {
        if self.version_check().due {
            self.check_version(&request.uri().clone()).await?;
        }
        let began = Instant::now();
        let body = within(REQUEST_TIMEOUT * 2, self.transport.send(request))
            .await
            .inspect_err(|_| self.version_check().due = true)?
            .into_body();
        self.opened.notify_one();
        let silence = Duration::from_secs(fastrand::u64(SILENCE_SECONDS));
        let chunks = stream::try_unfold((body, self), move |(mut body, this)| async move {
            match timeout(silence, body.frame()).await {
                Ok(Some(frame)) => {
                    let frame = frame.inspect_err(|_| this.version_check().due = true)?;
                    return Ok(Some((frame.into_data().unwrap_or_default(), (body, this))));
                }
                Ok(None) => this.version_check().last = None,
                Err(_) => {
                    let version_check = &mut *this.version_check();
                    version_check.due = version_check.last.is_none_or(|last| last.elapsed() > CHECK_EVERY);
                }
            }
            // A server that closes every watch at once must not be asked in a tight loop.
            sleep_until(began + Duration::from_secs(1)).await;
            Ok(None)
        });
        Ok(chunks.boxed())
    }
}

/// The list of what the watch at `uri` covers.
fn list_path(uri: &Uri, parameters: &[(&str, &str)]) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(parameter(uri, "fieldSelector").map(|fields| ("fieldSelector", fields)));
    format!("{}?{}", uri.path(), query.extend_pairs(parameters).finish())
}
