//! Prometheus's HTTP API.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Context;
use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use http::header::{RETRY_AFTER, USER_AGENT};
use http::response::Parts;
use http::{HeaderValue, Request};
use kube::client::Body;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::model::pod::Labels;
use crate::text::truncate;

/// Prometheus gives up on a query after two minutes by default.
const TIMEOUT: Duration = Duration::from_secs(130);
/// After a 429, the waits double from half a second, and add up to about half a minute.
const BACKOFF: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_max_times(6);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);
const LONGEST_MESSAGE: usize = 500;

/// Unix milliseconds, and a value.
pub type Point = (i64, f64);

#[derive(Deserialize)]
#[serde(from = "(f64, Box<str>)")]
pub struct Sample(pub Point);

impl From<(f64, Box<str>)> for Sample {
    fn from((seconds, value): (f64, Box<str>)) -> Sample {
        Sample(((seconds * 1000.0).round() as i64, value.parse().unwrap_or(f64::NAN)))
    }
}

#[derive(Deserialize)]
pub struct Series {
    pub metric: Labels,
    #[serde(default)]
    pub values: Vec<Sample>,
    pub value: Option<Sample>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer<T> {
    data: Option<T>,
    error: Option<String>,
    /// How Thanos, Mimir and remote read say that one of their stores did not answer.
    warnings: Option<Vec<String>>,
    /// How VictoriaMetrics says it.
    #[serde(default)]
    is_partial: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("{}{message}", code.map(|code| format!("HTTP {code}: ")).unwrap_or_default())]
pub struct QueryError {
    /// Absent if no answer came.
    code: Option<u16>,
    message: String,
    retry_after: Option<Duration>,
}

impl QueryError {
    fn new(message: String) -> QueryError {
        QueryError { code: None, message, retry_after: None }
    }

    fn no_answer(error: impl std::error::Error + Send + Sync + 'static) -> QueryError {
        QueryError::new(format!("no answer: {}", anyhow::Error::new(error).root_cause()))
    }

    fn refused(head: &Parts, body: &[u8]) -> QueryError {
        let json: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
        let text = String::from_utf8_lossy(body);
        // Prometheus says `error`, and the API server's proxy says `message`.
        let message = json["message"].as_str().or(json["error"].as_str()).unwrap_or(text.trim());
        let message = if message.is_empty() { head.status.canonical_reason().unwrap_or("") } else { message };
        let seconds = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        QueryError {
            code: Some(head.status.as_u16()),
            message: truncate(message, LONGEST_MESSAGE).into(),
            retry_after: seconds.map(|seconds| Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER)),
        }
    }

    pub fn is_unsupported(&self) -> bool {
        matches!(self.code, Some(400 | 404 | 501))
    }

    /// Whether the query asked for too many samples or took too long, so that a shorter one may succeed.
    pub fn is_too_large(&self) -> bool {
        match self.code {
            Some(413 | 422 | 503 | 504) => true,
            Some(400 | 500) => self.message.contains("exceed") || self.message.contains("too many"),
            _ => false,
        }
    }
}

/// Any text as a PromQL string.
pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn time(millis: i64) -> String {
    (millis as f64 / 1000.0).to_string()
}

pub struct Client {
    /// kube supplies TLS, credentials and the proxy.
    http: kube::Client,
    warnings: RefCell<BTreeSet<String>>,
}

impl Client {
    pub fn new(mut config: kube::Config) -> anyhow::Result<Client> {
        config.default_retry = false;
        if !config.headers.iter().any(|(name, _)| name == USER_AGENT) {
            let agent = HeaderValue::from_static(concat!("cpu-reaper/", env!("CARGO_PKG_VERSION")));
            config.headers.push((USER_AGENT, agent));
        }
        let http = kube::Client::try_from(config).context("cannot set up a client")?;
        Ok(Client { http, warnings: RefCell::default() })
    }

    /// What the server has said about answers that may lack data.
    pub fn warnings(&self) -> BTreeSet<String> {
        self.warnings.borrow().clone()
    }

    pub async fn query(&self, query: &str, at: i64) -> Result<Vec<Series>, QueryError> {
        #[derive(Deserialize)]
        struct Data {
            result: Option<Vec<Series>>,
        }
        let data: Option<Data> = self.get("query", &[("query", query), ("time", &time(at))]).await?;
        Ok(data.ok_or_else(|| QueryError::new("the answer has no data".into()))?.result.unwrap_or_default())
    }

    /// The names of the labels on the series that any of `selectors` matches.
    pub async fn label_names(&self, selectors: &[String], range: (i64, i64)) -> Result<Vec<String>, QueryError> {
        self.list("labels", selectors, range).await
    }

    /// The values that those series have for one label.
    pub async fn label_values(
        &self,
        name: &str,
        selectors: &[String],
        range: (i64, i64),
    ) -> Result<Vec<String>, QueryError> {
        self.list(&format!("label/{name}/values"), selectors, range).await
    }

    /// The labels of each of those series.
    pub async fn series(&self, selectors: &[String], range: (i64, i64)) -> Result<Vec<Labels>, QueryError> {
        self.list("series", selectors, range).await
    }

    async fn list<T: DeserializeOwned>(
        &self,
        route: &str,
        selectors: &[String],
        (from, to): (i64, i64),
    ) -> Result<Vec<T>, QueryError> {
        let (from, to) = (time(from), time(to));
        let mut parameters = vec![("start", from.as_str()), ("end", to.as_str())];
        parameters.extend(selectors.iter().map(|selector| ("match[]", selector.as_str())));
        Ok(self.get(route, &parameters).await?.unwrap_or_default())
    }

    async fn get<T: DeserializeOwned>(
        &self,
        route: &str,
        parameters: &[(&str, &str)],
    ) -> Result<Option<T>, QueryError> {
        let parameters = form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish();
        let path = format!("/api/v1/{route}?{parameters}");
        let body = (|| self.send(&path))
            .retry(BACKOFF)
            .when(|error| error.code == Some(429))
            .adjust(|error, wait| wait.map(|wait| error.retry_after.unwrap_or(wait)))
            .await?;
        let answer: Answer<T> = serde_json::from_slice(&body)
            .map_err(|error| QueryError::new(format!("cannot read the answer: {error}")))?;
        if let Some(error) = answer.error.filter(|error| !error.is_empty()) {
            return Err(QueryError::new(truncate(&error, LONGEST_MESSAGE).into()));
        }
        let mut warnings = self.warnings.borrow_mut();
        warnings.extend(answer.warnings.iter().flatten().map(|text| truncate(text, LONGEST_MESSAGE).into()));
        warnings.extend(answer.is_partial.then(|| "isPartial is true".into()));
        Ok(answer.data)
    }

    async fn send(&self, path: &str) -> Result<Bytes, QueryError> {
        let exchange = async {
            let request = Request::get(path).body(Body::empty()).map_err(QueryError::no_answer)?;
            let (head, body) = self.http.send(request).await.map_err(QueryError::no_answer)?.into_parts();
            let body = body.collect_bytes().await.map_err(QueryError::no_answer)?;
            if head.status.is_success() { Ok(body) } else { Err(QueryError::refused(&head, &body)) }
        };
        let late = |_| QueryError::new(format!("no answer within {}s", TIMEOUT.as_secs()));
        tokio::time::timeout(TIMEOUT, exchange).await.map_err(late)?
    }
}
