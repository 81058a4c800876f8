//! Lies under every kube client of ours, and keeps what kube drops from an answer: its `Date`, which is the
//! clock of the budgets, and its `Retry-After`. No setting of kube's gives them, and without them the tests of skewed
//! clocks and of a server that sheds load fail.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Context;
use http::header::{DATE, USER_AGENT};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use jiff::Timestamp;
use kube::client::Body;
use kube::{Client, Config};

use super::credentials::run_plugin;
use crate::model::units::ServerTime;
use crate::remediate::{ALL_REQUESTS, ApiError, TokenBucket};

/// Many requests can be refused at once, and one new login serves them all.
const BETWEEN_LOGINS: Duration = Duration::from_secs(5);

struct Login {
    config: Config,
    at: Instant,
    expires: Option<Timestamp>,
}

fn log_in(mut config: Config) -> anyhow::Result<(Client, Option<Timestamp>)> {
    let (expires, server) = (run_plugin(&mut config.auth_info)?, config.cluster_url.clone());
    Ok((Client::try_from(config).with_context(|| format!("cannot set up a client for {server}"))?, expires))
}

struct Shared {
    client: Client,
    login: Option<Login>,
    /// The `Date` of the latest answer that had one, and when that answer came.
    date: Option<(ServerTime, Instant)>,
    /// With the origin of its clock. The commands have none, as they ask thousands of agents at once.
    rate_limit: Option<(TokenBucket, tokio::time::Instant)>,
}

#[derive(Clone)]
pub struct Transport(Arc<Mutex<Shared>>);

impl Transport {
    pub fn new(mut config: Config) -> anyhow::Result<Transport> {
        // kube would retry for minutes, long after a claim has lapsed.
        config.default_retry = false;
        config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("cpu-reaper/", env!("CARGO_PKG_VERSION")))));
        let (client, expires) = log_in(config.clone())?;
        let transport = Transport::over(client);
        transport.shared().login = Some(Login { config, at: Instant::now(), expires });
        Ok(transport)
    }

    /// For a client that needs no login.
    pub fn over(client: Client) -> Transport {
        Transport(Arc::new(Mutex::new(Shared { client, login: None, date: None, rate_limit: None })))
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn limit_rate(&self) {
        self.shared().rate_limit = Some((ALL_REQUESTS, tokio::time::Instant::now()));
    }

    pub fn default_namespace(&self) -> String {
        self.shared().client.default_namespace().into()
    }

    /// Rounded down.
    pub fn server_time(&self) -> Result<ServerTime, ApiError> {
        let date = self.shared().date.map(|(date, then)| date + then.elapsed().into());
        date.ok_or_else(|| ApiError::new("the API server's answers carry no Date header, so there is no shared clock"))
    }

    /// Reads the token file or runs the plugin again, if the credentials were `refused` or have expired.
    fn renew_login(&self, refused: bool) {
        let Shared { client, login: Some(login), .. } = &mut *self.shared() else { return };
        if (refused || login.expires.is_some_and(|expires| expires <= Timestamp::now()))
            && login.at.elapsed() > BETWEEN_LOGINS
        {
            match log_in(login.config.clone()) {
                Ok(renewed) => (*client, login.expires) = renewed,
                Err(error) => tracing::warn!(cause = format!("{error:#}"), "cannot renew the credentials"),
            }
            login.at = Instant::now();
        }
    }

    /// Gives only a successful answer. It has no deadline of its own.
    pub async fn send(&self, request: Request<Body>) -> Result<Response<Body>, ApiError> {
        let wait = self.shared().rate_limit.as_mut().map(|(bucket, origin)| {
            let wait = bucket.wait(origin.elapsed());
            bucket.spend(1, origin.elapsed());
            wait
        });
        // A request that changes a pod is counted but never delayed, as it must land while its claim lasts.
        let changes_pod = request.method() != Method::GET && request.uri().path().contains("/pods/");
        if let Some(wait) = wait.filter(|wait| !wait.is_zero() && !changes_pod) {
            tokio::time::sleep(wait).await;
        }
        self.renew_login(false);
        let client = self.shared().client.clone();
        let (head, body) = client.send(request).await?.into_parts();
        let date = head.headers.get(DATE).and_then(|date| date.to_str().ok());
        let parser = jiff::fmt::rfc2822::DateTimeParser::new();
        if let Some(date) = date.and_then(|date| parser.parse_timestamp(date).ok()) {
            self.shared().date = Some((date.into(), Instant::now()));
        }
        let status = head.status;
        if status.is_success() || status == StatusCode::SWITCHING_PROTOCOLS {
            return Ok(Response::from_parts(head, body));
        }
        self.renew_login(status == StatusCode::UNAUTHORIZED);
        Err(ApiError::answered(&head, &body.collect_bytes().await.unwrap_or_default()))
    }

    /// The body of a successful answer, which must begin within `limit`.
    pub async fn get(&self, path: &str, limit: Duration) -> Result<Body, ApiError> {
        let request = Request::get(path).body(Body::empty()).map_err(kube::Error::HttpError)?;
        Ok(within(limit, self.send(request)).await?.into_body())
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> ApiError {
        match error {
            kube::Error::Api(status) => ApiError::with_code(status.code, &status.message),
            kube::Error::SerdeError(error) => ApiError::unreadable(error),
            other => ApiError::no_answer(other),
        }
    }
}

/// The deadline is looked at first: after a freeze, a request that has not left must not leave.
pub async fn within<T, E: Into<ApiError>>(
    limit: Duration,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, ApiError> {
    tokio::select! {
        biased;
        () = tokio::time::sleep(limit) => Err(ApiError::new(format!("no answer within {}s", limit.as_secs()))),
        result = work => result.map_err(Into::into),
    }
}

/// `query` must be escaped already.
pub fn add_query<B>(request: &mut Request<B>, query: &str) -> Result<(), ApiError> {
    let uri = request.uri();
    let before = uri.query().unwrap_or_default().trim_start_matches('&');
    let longer = format!("{}?{before}{}{query}", uri.path(), if before.is_empty() { "" } else { "&" });
    *request.uri_mut() = longer.parse().map_err(|error| ApiError::new(format!("cannot build the request: {error}")))?;
    Ok(())
}
