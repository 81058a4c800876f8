//! Prometheus's HTTP API.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Context;
use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use http::header::USER_AGENT;
use http::{HeaderValue, Request};
use kube::client::Body;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::model::pod::Labels;
use crate::remediate::ApiError;
use crate::text::truncate;

/// Prometheus gives up on a query after two minutes by default.
const TIMEOUT: Duration = Duration::from_secs(130);
/// The waits double from half a second, and add up to about half a minute.
const BACKOFF: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_max_times(6);
/// For a failure that may well be the query's or the URL's fault.
const FEW_RETRIES: usize = 2;
const TOO_LATE: &str = "no answer within";
const LONGEST_MESSAGE: usize = 500;

/// Unix milliseconds, and a value.
pub type TimedValue = (i64, f64);

#[derive(Deserialize)]
#[serde(from = "(f64, Box<str>)")]
pub struct QuerySample(pub TimedValue);

impl From<(f64, Box<str>)> for QuerySample {
    fn from((seconds, value): (f64, Box<str>)) -> QuerySample {
        QuerySample(((seconds * 1000.0).round() as i64, value.parse().unwrap_or(f64::NAN)))
    }
}

#[derive(Deserialize)]
pub struct QuerySeries {
    pub metric: Labels,
    #[serde(default)]
    pub values: Vec<QuerySample>,
    pub value: Option<QuerySample>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct QueryResponse<T> {
    data: Option<T>,
    error: Option<String>,
    /// How Thanos, Mimir and remote read say that one of their stores did not answer.
    warnings: Option<Vec<String>>,
    /// How VictoriaMetrics says it.
    #[serde(default)]
    is_partial: bool,
}

/// Whether the query asked for too many samples or took too long, so that a shorter one may succeed.
pub fn is_too_large(error: &ApiError) -> bool {
    is_over_a_limit(error) || matches!(error.code, Some(503 | 504))
}

/// The same query would fail again.
fn is_over_a_limit(error: &ApiError) -> bool {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| error.message.contains(phrase));
    match error.code {
        Some(413 | 422) => true,
        Some(400 | 500) => says(&["exceed", "too many"]),
        Some(503) => says(&["query timed out"]),
        None => says(&[TOO_LATE]),
        _ => false,
    }
}

/// Any text as a PromQL string.
pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn time(millis: i64) -> String {
    (millis as f64 / 1000.0).to_string()
}

/// Where Prometheus is, and how to log in.
pub struct Server {
    pub config: kube::Config,
    /// What followed the `?` of its URL. Every request carries it.
    pub parameters: String,
}

pub struct Client {
    /// kube supplies TLS, credentials and the proxy.
    http: kube::Client,
    parameters: String,
    warnings: RefCell<BTreeSet<String>>,
    has_answered: Cell<bool>,
}

impl Client {
    pub fn new(Server { mut config, parameters }: Server) -> anyhow::Result<Client> {
        config.default_retry = false;
        if !config.headers.iter().any(|(name, _)| name == USER_AGENT) {
            let agent = HeaderValue::from_static(concat!("cpu-reaper/", env!("CARGO_PKG_VERSION")));
            config.headers.push((USER_AGENT, agent));
        }
        let http = kube::Client::try_from(config).context("cannot set up a client")?;
        Ok(Client { http, parameters, warnings: RefCell::default(), has_answered: Cell::new(false) })
    }

    /// What the server has said about answers that may lack data.
    pub fn warnings(&self) -> BTreeSet<String> {
        self.warnings.borrow().clone()
    }

    pub async fn query(&self, query: &str, at: i64) -> Result<Vec<QuerySeries>, ApiError> {
        self.evaluate("query", &[("query", query), ("time", &time(at))]).await
    }

    pub async fn query_range(
        &self,
        query: &str,
        (from, to): (i64, i64),
        step: i64,
    ) -> Result<Vec<QuerySeries>, ApiError> {
        let parameters = [("query", query), ("start", &time(from)), ("end", &time(to)), ("step", &time(step))];
        self.evaluate("query_range", &parameters).await
    }

    async fn evaluate(&self, route: &str, parameters: &[(&str, &str)]) -> Result<Vec<QuerySeries>, ApiError> {
        #[derive(Deserialize)]
        struct Data {
            result: Option<Vec<QuerySeries>>,
        }
        let data: Option<Data> = self.get(route, parameters).await?;
        Ok(data.ok_or_else(|| ApiError::new("the answer has no data"))?.result.unwrap_or_default())
    }

    /// The values of a label on the series that any of `selectors` matches. Some servers give those of all series.
    pub async fn label_values(
        &self,
        label: &str,
        selectors: &[String],
        (from, to): (i64, i64),
    ) -> Result<Vec<String>, ApiError> {
        let (from, to) = (time(from), time(to));
        let mut parameters = vec![("start", from.as_str()), ("end", to.as_str())];
        parameters.extend(selectors.iter().map(|selector| ("match[]", selector.as_str())));
        Ok(self.get(&format!("label/{label}/values"), &parameters).await?.unwrap_or_default())
    }

    async fn get<T: DeserializeOwned>(&self, route: &str, parameters: &[(&str, &str)]) -> Result<Option<T>, ApiError> {
        let parameters =
            form_urlencoded::Serializer::for_suffix(self.parameters.clone(), 0).extend_pairs(parameters).finish();
        let path = format!("/api/v1/{route}?{parameters}");
        let mut retries = 0..;
        let body = (|| self.send(&path))
            .retry(BACKOFF)
            .when(|error| retries.next() < Some(self.retries_after(error)))
            .adjust(|error, wait| wait.map(|wait| error.asked_wait().unwrap_or(wait)))
            .await?;
        let answer: QueryResponse<T> = serde_json::from_slice(&body).map_err(ApiError::unreadable)?;
        if let Some(error) = answer.error.filter(|error| !error.is_empty()) {
            return Err(ApiError::new(truncate(&error, LONGEST_MESSAGE)));
        }
        let mut warnings = self.warnings.borrow_mut();
        warnings.extend(answer.warnings.iter().flatten().map(|text| truncate(text, LONGEST_MESSAGE).into()));
        warnings.extend(answer.is_partial.then(|| "isPartial is true".into()));
        Ok(answer.data)
    }

    fn retries_after(&self, error: &ApiError) -> usize {
        match error.code {
            _ if is_over_a_limit(error) => 0,
            // The caller goes on with a shorter query, if there can be one.
            Some(503 | 504) => FEW_RETRIES,
            None if !self.has_answered.get() => FEW_RETRIES,
            None | Some(408 | 429 | 500 | 502) => usize::MAX,
            Some(_) => 0,
        }
    }

    async fn send(&self, path: &str) -> Result<Bytes, ApiError> {
        let exchange = async {
            let request = Request::get(path).body(Body::empty()).map_err(ApiError::no_answer)?;
            let (head, body) = self.http.send(request).await.map_err(ApiError::no_answer)?.into_parts();
            self.has_answered.set(true);
            let body = body.collect_bytes().await.map_err(ApiError::no_answer)?;
            if head.status.is_success() { Ok(body) } else { Err(ApiError::answered(&head, &body)) }
        };
        let late = |_| ApiError::new(format!("{TOO_LATE} {}s", TIMEOUT.as_secs()));
        tokio::time::timeout(TIMEOUT, exchange).await.map_err(late)?
    }
}
