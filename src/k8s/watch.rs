//! List, then watch, for ever.

use std::ops::Range;
use std::time::Duration;

use http::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};

use crate::feed::Feed;
use crate::k8s::connection::{Connection, Failure, escape, next_chunk, parse};
use crate::k8s::splitter::Splitter;
use crate::remediate::REQUEST_TIMEOUT;

/// The API server sends a bookmark every minute, but only if some object of the kind has changed. So a
/// watch that is silent for longer may be dead or merely quiet, and opening it again tells which.
const SILENCE_SECONDS: Range<u64> = 70..100;
const LONGEST_PAUSE_SECONDS: u64 = 16;

pub enum Seen<T> {
    /// A list begins. Whatever is not `Put` before `Listed` is gone.
    Listing,
    Put(T),
    Listed,
    Gone(T),
    /// A watch was opened.
    Watching,
}

#[derive(Deserialize)]
struct Event<T> {
    #[serde(default)]
    r#type: String,
    object: T,
}

/// What any event's object, and an error's Status, have to say about the watch itself.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Header {
    metadata: Version,
    code: Option<u16>,
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Version {
    resource_version: String,
}

/// Doubles from half a second, spread by half so that nodes do not come back all at once.
pub async fn pause(failures: u32, failure: &Failure) {
    let longest = Duration::from_millis(500 << failures.min(8)).min(Duration::from_secs(LONGEST_PAUSE_SECONDS));
    let asked = Duration::from_secs(failure.retry_after.unwrap_or(0).clamp(0, 60).unsigned_abs());
    sleep(longest.mul_f64(0.5 + fastrand::f64() / 2.0).max(asked)).await;
}

/// `path` has a query, even if only a `?`. `missing` explains a 404.
pub async fn watch<T: DeserializeOwned>(
    api: &Connection,
    feed: &Feed,
    source: &'static str,
    path: &str,
    missing: &str,
    mut on: impl FnMut(Seen<T>),
) {
    let mut version = String::new();
    let mut failures = 0;
    loop {
        let began = Instant::now();
        let result = match version.is_empty() {
            true => list(api, source, path, &mut on).await.map(|listed| version = listed),
            false => follow(api, feed, source, path, &mut version, &mut on).await,
        };
        if began.elapsed() > Duration::from_secs(LONGEST_PAUSE_SECONDS) {
            failures = 0;
        }
        let Err(failure) = result else { continue };
        // 410: our version has expired. 504: the server is behind it, as after a restore.
        if matches!(failure.code, Some(404 | 410 | 504)) {
            version.clear();
        }
        match failure.code {
            Some(410) => tracing::info!(source, "the watch expired; listing again"),
            Some(404) => feed.failed(source, missing.into()),
            _ => feed.failed(source, failure.to_string()),
        }
        pause(failures, &failure).await;
        failures += 1;
    }
}

/// One unreadable object must not hide the others. No action is taken on it, as that reads it afresh.
fn skip(source: &str, failure: &Failure) {
    tracing::warn!(source, cause = failure.message, "skipped an object");
}

async fn list<T: DeserializeOwned>(
    api: &Connection,
    source: &str,
    path: &str,
    on: &mut impl FnMut(Seen<T>),
) -> Result<String, Failure> {
    on(Seen::Listing);
    let mut each = |item: &[u8]| {
        parse(item).map_or_else(|failure| skip(source, &failure), |object| on(Seen::Put(object)));
        Ok(())
    };
    // From the server's cache, as the kubelet lists: thousands of nodes must not each scan etcd.
    let version = api.list_raw(&format!("{path}&resourceVersion=0"), &mut each).await?;
    if version.is_empty() {
        return Err(Failure::new("the list has no resourceVersion"));
    }
    on(Seen::Listed);
    Ok(version)
}

async fn follow<T: DeserializeOwned>(
    api: &Connection,
    feed: &Feed,
    source: &'static str,
    path: &str,
    version: &mut String,
    on: &mut impl FnMut(Seen<T>),
) -> Result<(), Failure> {
    let (began, lifetime) = (Instant::now(), fastrand::u32(300..600));
    let path = format!(
        "{path}&watch=true&allowWatchBookmarks=true&timeoutSeconds={lifetime}&resourceVersion={}",
        escape(version)
    );
    let mut body = api.within(REQUEST_TIMEOUT * 2, api.open(Method::GET, &path, None)).await?;
    feed.healthy(source);
    on(Seen::Watching);
    let mut each = |line: &[u8]| {
        let Event::<Header> { r#type, object } = parse(line)?;
        let seen = match r#type.as_str() {
            "ERROR" => return Err(Failure { code: object.code, ..Failure::new(object.message) }),
            "ADDED" | "MODIFIED" => Some(Seen::Put as fn(T) -> Seen<T>),
            "DELETED" => Some(Seen::Gone as fn(T) -> Seen<T>),
            _ => None,
        };
        if let Some(seen) = seen {
            parse(line).map_or_else(|failure| skip(source, &failure), |event: Event<T>| on(seen(event.object)));
        }
        *version = object.metadata.resource_version;
        Ok(())
    };
    let mut splitter = Splitter::of_stream();
    let silence = Duration::from_secs(fastrand::u64(SILENCE_SECONDS));
    while let Some(chunk) = timeout(silence, next_chunk(&mut body)).await.unwrap_or(Ok(None))? {
        splitter.feed(&chunk, &mut each)?;
    }
    // A server that closes every watch at once must not be asked in a tight loop.
    sleep(Duration::from_secs(1).saturating_sub(began.elapsed())).await;
    Ok(())
}
