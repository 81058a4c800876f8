//! Runs kube's watcher for ever, and reports how it is doing.

use std::fmt::Debug;
use std::time::Duration;

use futures::StreamExt;
use kube::core::ApiResource;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::watch_service::{Timeouts, WatchService};
use crate::feed::Feed;
use crate::k8s::requests::connection::{ApiConnection, escape};
use crate::k8s::requests::retry::{Backoff, LONGEST_WAIT};
use crate::k8s::requests::slim::Slim;
use crate::objects::meta::Meta;
use crate::remediate::ApiError;

const LONGEST_OPTIONAL_WAIT: Duration = Duration::from_secs(300);

pub enum WatchEvent<T> {
    /// A list begins. Whatever is not `Put` before `Listed` is gone.
    Listing,
    Put(T),
    Listed,
    Gone(T),
    /// A watch was opened.
    Watching,
}

pub struct Watch<'a> {
    /// Its name in the log and in `cpu_reaper_source_up`.
    pub source: &'static str,
    pub namespace: Option<&'a str>,
    pub fields: Option<String>,
    /// What a 404 means.
    pub missing: &'a str,
    pub timeouts: Timeouts,
    /// Whether the agent goes on without this watch, as it must until the resource's CRD and the rights to read it are
    /// installed.
    pub optional: bool,
}

impl Watch<'_> {
    /// Never returns. Reads objects of the kind `K` as `T`.
    pub async fn run<K, T>(self, connection: &ApiConnection, feed: &Feed, mut on: impl FnMut(WatchEvent<T>))
    where
        K: Resource<DynamicType = ()>,
        T: AsRef<Meta> + Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let Watch { source, namespace, fields, missing, timeouts, optional } = self;
        let (service, resource) =
            (WatchService::new(connection.transport.clone(), timeouts), ApiResource::erase::<K>(&()));
        let api: Api<Slim<T>> = match namespace {
            Some(namespace) => Api::namespaced_with(service.client(), &escape(namespace), &resource),
            None => Api::all_with(service.client(), &resource),
        };
        let config = watcher::Config { field_selector: fields, ..watcher::Config::default() }.streaming_lists();
        let start = || watcher(api.clone(), config.clone()).boxed();
        let (mut events, mut backoff, mut last_failure) = (start(), Backoff::default(), Instant::now());
        let mut missing_since = None;
        loop {
            let event = tokio::select! {
                biased;
                () = service.opened.notified() => {
                    missing_since = None;
                    feed.sources.healthy(source);
                    on(WatchEvent::Watching);
                    continue;
                }
                () = connection.restored.notified() => {
                    events = start();
                    continue;
                }
                Some(event) = events.next() => event,
            };
            let failure = match event.map_err(failure) {
                Ok(event) => {
                    on(match event {
                        Event::Init => WatchEvent::Listing,
                        Event::InitApply(slim) | Event::Apply(slim) => WatchEvent::Put(slim.object),
                        Event::InitDone => WatchEvent::Listed,
                        Event::Delete(slim) => WatchEvent::Gone(slim.object),
                    });
                    continue;
                }
                // One unreadable object must not hide the other objects. Skipping it is safe, because the agent reads
                // an object again before it acts.
                Err(None) => {
                    tracing::warn!(source, "skipped an object that cannot be read");
                    continue;
                }
                Err(Some(failure)) => failure,
            };
            // 410: our resource version has expired. 504: the server is behind it, as after a restore.
            if matches!(failure.code, Some(404 | 410 | 504)) {
                events = start();
            }
            let cause = if failure.is(404) { missing.into() } else { failure.to_string() };
            match failure.code {
                Some(504) if failure.message.contains("Too large resource version") => {
                    tracing::warn!(
                        source,
                        "the API server is behind the watch, as after a restore of etcd; listing again"
                    );
                    connection.restored.notify_waiters();
                }
                Some(410) => tracing::info!(source, "the watch expired; listing again"),
                Some(403 | 404) if optional => {
                    feed.sources.go_on_without(source, cause);
                    // A cluster may stay like this for good, and its agents should not keep asking.
                    let since = missing_since.get_or_insert_with(Instant::now);
                    tokio::time::sleep((since.elapsed() / 10).min(LONGEST_OPTIONAL_WAIT)).await;
                }
                _ if optional => feed.sources.go_on_without(source, cause),
                _ => feed.sources.failed(source, cause),
            }
            if last_failure.elapsed() > LONGEST_WAIT {
                backoff.reset();
            }
            backoff.wait(&failure).await;
            last_failure = Instant::now();
        }
    }
}

/// `None` if only one object could not be read. kube takes such an event for a Status with no code.
fn failure(error: watcher::Error) -> Option<ApiError> {
    match error {
        watcher::Error::WatchFailed(kube::Error::Api(status)) if status.code == 0 => None,
        watcher::Error::InitialListFailed(error)
        | watcher::Error::WatchStartFailed(error)
        | watcher::Error::WatchFailed(error) => Some(error.into()),
        watcher::Error::WatchError(status) => Some(kube::Error::Api(status).into()),
        other @ watcher::Error::NoResourceVersion => Some(ApiError::new(other.to_string())),
    }
}
