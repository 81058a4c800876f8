//! Requests with deadlines. kube supplies TLS and credentials; its own retries and typed objects are
//! left out, because an action needs to know exactly what was answered, and when.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bytes::Bytes;
use http::header::{CONTENT_TYPE, DATE, RETRY_AFTER, USER_AGENT};
use http::{HeaderValue, Method, Request};
use http_body_util::BodyExt;
use kube::client::Body;
use kube::{Client, Config};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::sleep;

use crate::api::units::Seconds;
use crate::k8s::splitter::Splitter;
use crate::remediate::{ApiError, REQUEST_TIMEOUT};
use crate::text::truncate;

/// A long list may take its time, as long as it keeps coming.
const LIST_SILENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default, thiserror::Error)]
#[error("{}{message}", code.map(|code| format!("HTTP {code}: ")).unwrap_or_default())]
pub struct Failure {
    /// Absent if no answer came.
    pub code: Option<u16>,
    pub message: String,
    /// The reasons in the answer's `details.causes`.
    pub causes: Vec<String>,
    pub retry_after: Option<i64>,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Failure {
        Failure { message: message.into(), ..Failure::default() }
    }

    pub fn is(&self, code: u16) -> bool {
        self.code == Some(code)
    }

    fn transport(error: impl std::error::Error + Send + Sync + 'static) -> Failure {
        Failure::new(format!("no answer: {}", anyhow::Error::new(error).root_cause()))
    }

    fn answered(code: u16, body: &[u8], retry_after: Option<i64>) -> Failure {
        let status: Value = serde_json::from_slice(body).unwrap_or_default();
        let text = String::from_utf8_lossy(body);
        // Prometheus, which is reached through this client too, says `error`.
        let message = status["message"].as_str().or(status["error"].as_str()).unwrap_or(text.trim());
        let causes = status["details"]["causes"].as_array().into_iter().flatten();
        let causes = causes.filter_map(|cause| Some(cause["reason"].as_str()?.to_owned())).collect();
        Failure { code: Some(code), message: truncate(message, 500).into(), causes, retry_after }
    }
}

impl From<Failure> for ApiError {
    fn from(failure: Failure) -> ApiError {
        ApiError {
            message: failure.to_string(),
            denied: failure.is(403),
            retry_after: failure.retry_after.map(Seconds),
        }
    }
}

/// Makes any text safe as a piece of a path or as a query's value.
pub fn escape(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

pub struct Connection {
    config: Config,
    client: RefCell<Client>,
    /// The `Date` of the latest answer that had one, in Unix seconds, and when that answer came.
    date: Cell<Option<(i64, Instant)>>,
}

impl Connection {
    pub async fn infer() -> Result<Connection> {
        let config = Config::infer()
            .await
            .context("found no cluster: set KUBECONFIG, or give --from FILE to run without one")?;
        Connection::new(config)
    }

    pub fn new(mut config: Config) -> Result<Connection> {
        config.default_retry = false;
        config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("cpu-reaper/", env!("CARGO_PKG_VERSION")))));
        let client = Client::try_from(config.clone())
            .with_context(|| format!("cannot set up a client for {}", config.cluster_url))?;
        Ok(Connection { config, client: RefCell::new(client), date: Cell::new(None) })
    }

    pub fn default_namespace(&self) -> &str {
        &self.config.default_namespace
    }

    /// The server's clock in Unix seconds, rounded down.
    pub fn server_time(&self) -> Result<i64, Failure> {
        self.date
            .get()
            .map(|(date, then)| date.saturating_add_unsigned(then.elapsed().as_secs()))
            .ok_or_else(|| Failure::new("the API server's answers carry no Date header, so there is no shared clock"))
    }

    /// Drops the pooled connections, which may all be dead, and reads the token again.
    fn reconnect(&self) {
        if let Ok(client) = Client::try_from(self.config.clone()) {
            self.client.replace(client);
        }
    }

    /// The deadline is looked at first: after a freeze, a request that has not left must not leave.
    pub async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        tokio::select! {
            biased;
            () = sleep(limit) => {
                self.reconnect();
                Err(Failure::new(format!("no answer within {}s", limit.as_secs())))
            }
            result = work => result,
        }
    }

    /// Gives the body of a successful answer. It has no deadline of its own.
    pub async fn open(&self, method: Method, path: &str, json: Option<&Value>) -> Result<Body, Failure> {
        let kind = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, kind);
        let body = json.map_or_else(Body::empty, |json| Body::from(json.to_string().into_bytes()));
        let request = request.body(body).map_err(Failure::transport)?;
        let client = self.client.borrow().clone();
        let (head, body) = client.send(request).await.map_err(Failure::transport)?.into_parts();
        let header = |name| head.headers.get(name).and_then(|value: &HeaderValue| value.to_str().ok());
        let parser = jiff::fmt::rfc2822::DateTimeParser::new();
        if let Some(date) = header(DATE).and_then(|date| parser.parse_timestamp(date).ok()) {
            self.date.set(Some((date.as_second(), Instant::now())));
        }
        if head.status.is_success() {
            return Ok(body);
        }
        if head.status == http::StatusCode::UNAUTHORIZED {
            self.reconnect();
        }
        let retry_after = header(RETRY_AFTER).and_then(|seconds| seconds.parse().ok());
        Err(Failure::answered(head.status.as_u16(), &body.collect_bytes().await.unwrap_or_default(), retry_after))
    }

    /// The next piece of a body, unless it stays silent for too long.
    pub async fn chunk(&self, body: &mut Body, silence: Duration) -> Result<Option<Bytes>, Failure> {
        self.within(silence, next_chunk(body)).await
    }

    pub async fn fetch<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        json: Option<&Value>,
        limit: Duration,
    ) -> Result<T, Failure> {
        let whole = async { self.open(method, path, json).await?.collect_bytes().await.map_err(Failure::transport) };
        parse(&self.within(limit, whole).await?)
    }

    /// The server is told the deadline too, so that it does not act after we have given up.
    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        json: Option<&Value>,
    ) -> Result<T, Failure> {
        let path =
            format!("{path}{}timeout={}s", if path.contains('?') { '&' } else { '?' }, REQUEST_TIMEOUT.as_secs());
        self.fetch(method, &path, json, REQUEST_TIMEOUT).await
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, Failure> {
        match self.call(Method::GET, path, None).await {
            Err(failure) if failure.is(404) => Ok(None),
            result => result.map(Some),
        }
    }

    /// Hands over a list's items one by one, never holding more than one, and gives its version.
    pub async fn list_raw(
        &self,
        path: &str,
        each: &mut dyn FnMut(&[u8]) -> Result<(), Failure>,
    ) -> Result<String, Failure> {
        #[derive(Deserialize)]
        struct Envelope {
            metadata: crate::objects::meta::Meta,
        }
        let mut body = self.within(LIST_SILENCE, self.open(Method::GET, path, None)).await?;
        let mut splitter = Splitter::of_list();
        while let Some(chunk) = self.chunk(&mut body, LIST_SILENCE).await? {
            splitter.feed(&chunk, each)?;
        }
        Ok(parse::<Envelope>(splitter.envelope())?.metadata.resource_version)
    }

    pub async fn list<T: DeserializeOwned>(&self, path: &str, mut each: impl FnMut(T)) -> Result<(), Failure> {
        self.list_raw(path, &mut |item| parse(item).map(&mut each)).await.map(drop)
    }
}

pub async fn next_chunk(body: &mut Body) -> Result<Option<Bytes>, Failure> {
    let frame = body.frame().await.transpose().map_err(Failure::transport)?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

pub fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(json).map_err(|error| Failure::new(format!("cannot read the answer: {error}")))
}
