//! Prometheus's HTTP API.

use std::time::Duration;

use anyhow::Context;
use http::header::USER_AGENT;
use http::{HeaderValue, Request};
use kube::client::Body;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::model::pod::Labels;
use crate::text::truncate;

/// Prometheus gives up on a query after two minutes by default.
const TIMEOUT: Duration = Duration::from_secs(130);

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

impl Series {
    pub fn label(&self, name: &str) -> &str {
        self.metric.get(name).map_or("", String::as_str)
    }
}

#[derive(Deserialize)]
struct Answer<T> {
    data: T,
}

/// Any text as a PromQL string.
pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn time(millis: i64) -> f64 {
    millis as f64 / 1000.0
}

fn escape(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

#[derive(Debug, thiserror::Error)]
#[error("{}{message}", code.map(|code| format!("HTTP {code}: ")).unwrap_or_default())]
pub struct QueryError {
    /// Absent if no answer came.
    pub code: Option<u16>,
    message: String,
}

impl QueryError {
    fn new(message: String) -> QueryError {
        QueryError { code: None, message }
    }

    fn no_answer(error: impl std::error::Error + Send + Sync + 'static) -> QueryError {
        QueryError::new(format!("no answer: {}", anyhow::Error::new(error).root_cause()))
    }

    fn refused(code: u16, body: &[u8]) -> QueryError {
        let json: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
        let text = String::from_utf8_lossy(body);
        // Prometheus says `error`, and the API server's proxy says `message`.
        let message = json["message"].as_str().or(json["error"].as_str()).unwrap_or(text.trim());
        QueryError { code: Some(code), message: truncate(message, 500).into() }
    }
}

/// kube supplies TLS and credentials.
pub struct Client(kube::Client);

impl Client {
    pub fn new(mut config: kube::Config) -> anyhow::Result<Client> {
        config.default_retry = false;
        config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("cpu-reaper/", env!("CARGO_PKG_VERSION")))));
        kube::Client::try_from(config).map(Client).context("cannot set up a client")
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, QueryError> {
        let exchange = async {
            let request = Request::get(path).body(Body::empty()).map_err(QueryError::no_answer)?;
            let (head, body) = self.0.send(request).await.map_err(QueryError::no_answer)?.into_parts();
            let body = body.collect_bytes().await.map_err(QueryError::no_answer)?;
            if head.status.is_success() { Ok(body) } else { Err(QueryError::refused(head.status.as_u16(), &body)) }
        };
        let body = tokio::time::timeout(TIMEOUT, exchange)
            .await
            .map_err(|_| QueryError::new(format!("no answer within {}s", TIMEOUT.as_secs())))??;
        let answer: Answer<T> = serde_json::from_slice(&body)
            .map_err(|error| QueryError::new(format!("cannot read the answer: {error}")))?;
        Ok(answer.data)
    }

    pub async fn query(&self, query: &str, at: i64) -> Result<Vec<Series>, QueryError> {
        #[derive(Deserialize)]
        struct Data {
            result: Vec<Series>,
        }
        let data: Data = self.get(&format!("/api/v1/query?query={}&time={}", escape(query), time(at))).await?;
        Ok(data.result)
    }

    pub async fn label_names(&self, selector: &str, from: i64, to: i64) -> Result<Vec<String>, QueryError> {
        let path = format!("/api/v1/labels?match%5B%5D={}&start={}&end={}", escape(selector), time(from), time(to));
        Ok(self.get::<Option<_>>(&path).await?.unwrap_or_default())
    }
}
