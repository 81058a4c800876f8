//! What each path answers. Nothing here changes anything.

use std::convert::Infallible;
use std::io::Write;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use http::header::{ACCEPT_ENCODING, ALLOW, CONTENT_ENCODING, CONTENT_TYPE, HeaderValue, VARY, X_CONTENT_TYPE_OPTIONS};
use http::{Method, Request, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use tokio::sync::Mutex;

use super::current::{AgentView, Health};
use super::families;
use super::state::{Filter, State};
use crate::text::printable_json;

type Answer = Response<UnsyncBoxBody<Bytes, Infallible>>;

const TEXT: &str = "text/plain; charset=utf-8";
const INDEX: &str = "cpu-reaper: /metrics /healthz /readyz /v1/state /v1/record\n";

/// The page is made at most once for each sample and decision, however many scrape it.
#[derive(Default)]
struct Scrape {
    made_for: Option<(Duration, u64)>,
    plain: Bytes,
    gzipped: Option<Bytes>,
}

pub struct Routes<A> {
    agent: Rc<A>,
    scrape: Mutex<Scrape>,
}

impl<A: AgentView> Routes<A> {
    pub fn new(agent: Rc<A>) -> Routes<A> {
        Routes { agent, scrape: Mutex::default() }
    }

    /// Also gives the time for which the answer is meant to keep flowing.
    pub async fn answer(&self, request: Request<Incoming>) -> (Answer, Duration) {
        let parameter = |name: &str| {
            let mut pairs = form_urlencoded::parse(request.uri().query().unwrap_or("").as_bytes());
            pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
        };
        let gzip =
            request.headers().get_all(ACCEPT_ENCODING).iter().filter_map(|value| value.to_str().ok()).any(accepts_gzip);
        let health = self.agent.health();
        let answer = match request.uri().path() {
            _ if !matches!(*request.method(), Method::GET | Method::HEAD) => {
                let mut answer = plain(StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD\n");
                answer.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
                answer
            }
            "/metrics" => self.metrics(&health, gzip).await,
            "/healthz" | "/readyz" | "/v1/state" if let Some(age) = health.stalled_for => stalled(age),
            "/readyz" | "/v1/state" if !health.waiting_for.is_empty() => {
                plain(StatusCode::SERVICE_UNAVAILABLE, health.waiting_for.join("\n") + "\n")
            }
            "/healthz" | "/readyz" => plain(StatusCode::OK, "ok\n"),
            "/v1/state" => self.state(&Filter { namespace: parameter("namespace"), pod: parameter("pod") }, gzip).await,
            "/v1/record" => return self.record(parameter("seconds"), parameter("namespace")).await,
            "/" => plain(StatusCode::OK, INDEX),
            _ => plain(StatusCode::NOT_FOUND, INDEX),
        };
        (answer, Duration::ZERO)
    }

    async fn metrics(&self, health: &Health, gzip: bool) -> Answer {
        let mut scrape = self.scrape.lock().await;
        // A page made while this request waited for the lock is new enough.
        if scrape.made_for < Some(health.revision) || health.stalled_for.is_some() {
            *scrape = Scrape::default();
            let made_for = Some(self.agent.health().revision);
            match families::encode(&self.agent.current().await) {
                Ok(page) => *scrape = Scrape { made_for, plain: page.into(), gzipped: None },
                Err(error) => return plain(StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")),
            }
        }
        let Scrape { plain, gzipped, .. } = &mut *scrape;
        let body = if gzip { gzipped.get_or_insert_with(|| compress(plain)) } else { plain };
        encoded("text/plain; version=0.0.4; charset=utf-8", body.clone(), gzip)
    }

    async fn state(&self, filter: &Filter, gzip: bool) -> Answer {
        // One at a time, so that many clients hold one snapshot's worth of memory.
        let _only_one = self.scrape.lock().await;
        let current = self.agent.current().await;
        let Some(state) = State::new(&current, filter) else { return stalled(current.since_last_sample) };
        match serde_json::to_string(&state).map(|json| printable_json(&json).into_bytes()) {
            Ok(json) => encoded("application/json", if gzip { compress(&json) } else { json.into() }, gzip),
            Err(error) => plain(StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")),
        }
    }

    async fn record(&self, seconds: Option<String>, namespace: Option<String>) -> (Answer, Duration) {
        let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds.parse().ok()?).ok());
        let Some(duration) = duration.filter(|duration| *duration <= A::LONGEST_RECORDING) else {
            let why = format!("give ?seconds= from 0 to {}\n", A::LONGEST_RECORDING.as_secs());
            return (plain(StatusCode::BAD_REQUEST, why), Duration::ZERO);
        };
        let Some(mut chunks) = self.agent.record(duration, namespace).await else {
            return (plain(StatusCode::TOO_MANY_REQUESTS, "too many recordings are running\n"), Duration::ZERO);
        };
        let frames = futures::stream::poll_fn(move |context| {
            chunks.poll_recv(context).map(|chunk| Some(Ok(Frame::data(chunk?))))
        });
        (typed(StatusCode::OK, "application/octet-stream", StreamBody::new(frames).boxed_unsync()), duration)
    }
}

fn stalled(age: Duration) -> Answer {
    plain(StatusCode::SERVICE_UNAVAILABLE, format!("no sample has finished for {}s\n", age.as_secs()))
}

fn accepts_gzip(header: &str) -> bool {
    header.split(',').any(|coding| {
        let (name, weight) = coding.split_once(';').unwrap_or((coding, "q=1"));
        name.trim().eq_ignore_ascii_case("gzip")
            && weight.trim().strip_prefix("q=").and_then(|q| q.parse().ok()) != Some(0.0)
    })
}

fn compress(bytes: &[u8]) -> Bytes {
    let mut encoder = GzEncoder::new(Vec::with_capacity(bytes.len() / 6), Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("writing to memory cannot fail").into()
}

fn typed(status: StatusCode, kind: &'static str, body: UnsyncBoxBody<Bytes, Infallible>) -> Answer {
    let mut answer = Response::new(body);
    *answer.status_mut() = status;
    answer.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    answer.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    answer
}

fn plain(status: StatusCode, text: impl Into<Bytes>) -> Answer {
    typed(status, TEXT, Full::new(text.into()).boxed_unsync())
}

fn encoded(kind: &'static str, body: Bytes, gzipped: bool) -> Answer {
    let mut answer = typed(StatusCode::OK, kind, Full::new(body).boxed_unsync());
    answer.headers_mut().insert(VARY, HeaderValue::from_static("Accept-Encoding"));
    if gzipped {
        answer.headers_mut().insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    }
    answer
}
