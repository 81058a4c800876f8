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

use super::board::{AgentState, Sampling};
use super::metrics;
use super::state::{Filter, State};
use crate::replay::{MAX_DURATION, Recorder};

type Answer = Response<UnsyncBoxBody<Bytes, Infallible>>;

const TEXT: &str = "text/plain; charset=utf-8";
const INDEX: &str = "cpu-reaper: /metrics /healthz /readyz /v1/state /v1/record\n";

/// The page is made at most once for each sample and notice, however many scrape it.
#[derive(Default)]
struct Scrape {
    made_for: Option<(Duration, u64)>,
    plain: Bytes,
    gzipped: Option<Bytes>,
}

pub struct Routes<S> {
    state: Rc<AgentState<S>>,
    scrape: Mutex<Scrape>,
}

impl<S: Sampling> Routes<S> {
    pub fn new(state: Rc<AgentState<S>>) -> Routes<S> {
        Routes { state, scrape: Mutex::default() }
    }

    /// Also gives the time for which the answer is meant to keep flowing.
    pub async fn answer(&self, request: Request<Incoming>) -> (Answer, Duration) {
        let parameter = |name: &str| {
            let mut pairs = form_urlencoded::parse(request.uri().query().unwrap_or("").as_bytes());
            pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
        };
        let gzip =
            request.headers().get_all(ACCEPT_ENCODING).iter().filter_map(|value| value.to_str().ok()).any(accepts_gzip);
        let waiting = || self.state.feed.waiting_for();
        let answer = match request.uri().path() {
            _ if !matches!(*request.method(), Method::GET | Method::HEAD) => {
                let mut answer = plain(StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD\n");
                answer.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
                answer
            }
            "/metrics" => self.metrics(gzip).await,
            "/healthz" | "/readyz" | "/v1/state" if !self.state.is_ticking() => self.stalled(),
            "/readyz" | "/v1/state" if !waiting().is_empty() => {
                plain(StatusCode::SERVICE_UNAVAILABLE, waiting().join("\n") + "\n")
            }
            "/healthz" | "/readyz" => plain(StatusCode::OK, "ok\n"),
            "/v1/state" => self.state(&Filter { namespace: parameter("namespace"), pod: parameter("pod") }, gzip).await,
            "/v1/record" => return self.record(parameter("seconds"), parameter("namespace")).await,
            "/" => plain(StatusCode::OK, INDEX),
            _ => plain(StatusCode::NOT_FOUND, INDEX),
        };
        (answer, Duration::ZERO)
    }

    fn stalled(&self) -> Answer {
        let seconds = self.state.since_last_sample().as_secs();
        plain(StatusCode::SERVICE_UNAVAILABLE, format!("no sample has finished for {seconds}s\n"))
    }

    async fn metrics(&self, gzip: bool) -> Answer {
        let state = &*self.state;
        let mut scrape = self.scrape.lock().await;
        let (moment, ticking) = ((state.sampler.last_sample(), state.revision.get()), state.is_ticking());
        if scrape.made_for != Some(moment) || !ticking {
            let capacity = scrape.plain.len() + 4096;
            *scrape = Scrape::default();
            let snapshot = if ticking { state.snapshot().await } else { None };
            scrape.plain = metrics::render(state, snapshot.as_ref(), capacity).into();
            scrape.made_for = Some(moment);
        }
        let Scrape { plain, gzipped, .. } = &mut *scrape;
        let body = if gzip { gzipped.get_or_insert_with(|| compress(plain)) } else { plain };
        encoded("text/plain; version=0.0.4; charset=utf-8", body.clone(), gzip)
    }

    async fn state(&self, filter: &Filter, gzip: bool) -> Answer {
        // One at a time, so that many askers hold one snapshot's worth of memory.
        let _turn = self.scrape.lock().await;
        let Some(snapshot) = self.state.snapshot().await else { return self.stalled() };
        match serde_json::to_vec(&State::new(&self.state, &snapshot.report, filter)) {
            Ok(json) => encoded("application/json", if gzip { compress(&json) } else { json.into() }, gzip),
            Err(error) => plain(StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")),
        }
    }

    async fn record(&self, seconds: Option<String>, namespace: Option<String>) -> (Answer, Duration) {
        let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds.parse().ok()?).ok());
        let Some(duration) = duration.filter(|duration| *duration <= MAX_DURATION) else {
            let why = format!("give ?seconds= from 0 to {}\n", MAX_DURATION.as_secs());
            return (plain(StatusCode::BAD_REQUEST, why), Duration::ZERO);
        };
        let (recorder, mut chunks) = Recorder::new(duration, namespace);
        if !self.state.sampler.recorder(recorder).await {
            return (plain(StatusCode::TOO_MANY_REQUESTS, "too many recordings are running\n"), Duration::ZERO);
        }
        let frames = futures::stream::poll_fn(move |context| {
            chunks.poll_recv(context).map(|chunk| Some(Ok(Frame::data(chunk?))))
        });
        (typed(StatusCode::OK, "application/octet-stream", StreamBody::new(frames).boxed_unsync()), duration)
    }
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
