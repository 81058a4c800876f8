//! What each path answers. Nothing here changes anything.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, LocalBoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use http::header::{
    ACCEPT_ENCODING, ALLOW, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderValue, VARY, X_CONTENT_TYPE_OPTIONS,
};
use http::{Method, Request, Response, StatusCode};
use http_body_util::{Either, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use tokio::sync::Notify;

use super::current::AgentView;
use super::downloads::Downloads;
use super::page::GzippedPage;
use super::pages::SharedPages;
use super::state::Filter;

type Body = Either<Full<Bytes>, StreamBody<LocalBoxStream<'static, io::Result<Frame<Bytes>>>>>;
type HttpResponse = Response<Body>;

const METRICS: &str = "text/plain; version=0.0.4; charset=utf-8";
const TEXT: &str = "text/plain; charset=utf-8";
const ONLY_LOCAL: &str =
    "/v1/ is served only on loopback; use an up-to-date cpu-reaper without --url, or kubectl port-forward\n";
const INDEX: &str = "cpu-reaper: /metrics /healthz /readyz /v1/state /v1/record\n";

pub struct Routes<A> {
    agent: Rc<A>,
    pages: SharedPages<A>,
    downloads: Downloads,
}

impl<A: AgentView> Routes<A> {
    pub fn new(agent: Rc<A>) -> Routes<A> {
        Routes { pages: SharedPages::new(agent.clone()), downloads: Downloads::default(), agent }
    }

    /// Also gives the time for which the answer is meant to keep flowing. `disconnect` closes the connection.
    pub async fn answer(
        &self,
        request: Request<Incoming>,
        is_local: bool,
        disconnect: &Rc<Notify>,
    ) -> (HttpResponse, Duration) {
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
            path if path.starts_with("/v1/") && !is_local => plain(StatusCode::FORBIDDEN, ONLY_LOCAL),
            "/metrics" => self.send(self.pages.metrics().await, METRICS, gzip, disconnect),
            "/healthz" | "/readyz" | "/v1/state" if let Some(age) = health.stalled_for => stalled(age),
            "/readyz" | "/v1/state" if !health.waiting_for.is_empty() => {
                plain(StatusCode::SERVICE_UNAVAILABLE, health.waiting_for.join("\n") + "\n")
            }
            "/healthz" | "/readyz" => plain(StatusCode::OK, "ok\n"),
            "/v1/state" => {
                let filter = Filter { namespace: parameter("namespace"), pod: parameter("pod") };
                self.send(self.pages.state(&filter).await, "application/json", gzip, disconnect)
            }
            "/v1/record" => return self.record(parameter("seconds"), parameter("namespace")).await,
            "/" => plain(StatusCode::OK, INDEX),
            _ => plain(StatusCode::NOT_FOUND, INDEX),
        };
        (answer, Duration::ZERO)
    }

    fn send(
        &self,
        page: io::Result<Rc<GzippedPage>>,
        kind: &'static str,
        gzip: bool,
        disconnect: &Rc<Notify>,
    ) -> HttpResponse {
        let page = match page {
            Ok(page) => page,
            Err(error) if error.kind() == io::ErrorKind::TimedOut => {
                return plain(StatusCode::SERVICE_UNAVAILABLE, format!("{error}\n"));
            }
            Err(error) => return plain(StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")),
        };
        let length = page.length(gzip);
        let mut answer = streamed(kind, stream::iter(self.downloads.start(page, gzip, disconnect.clone())));
        // With the length, a client that is disconnected knows that it has only a part.
        answer.headers_mut().insert(CONTENT_LENGTH, length.into());
        answer.headers_mut().insert(VARY, HeaderValue::from_static("Accept-Encoding"));
        if gzip {
            answer.headers_mut().insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        }
        answer
    }

    async fn record(&self, seconds: Option<String>, namespace: Option<String>) -> (HttpResponse, Duration) {
        let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds.parse().ok()?).ok());
        let Some(duration) = duration.filter(|duration| *duration <= A::LONGEST_RECORDING) else {
            let why = format!("give ?seconds= from 0 to {}\n", A::LONGEST_RECORDING.as_secs());
            return (plain(StatusCode::BAD_REQUEST, why), Duration::ZERO);
        };
        let Some(mut chunks) = self.agent.record(duration, namespace).await else {
            return (plain(StatusCode::TOO_MANY_REQUESTS, "too many recordings are running\n"), Duration::ZERO);
        };
        let chunks = stream::poll_fn(move |context| chunks.poll_recv(context));
        (streamed("application/octet-stream", chunks.map(Ok)), duration)
    }
}

fn stalled(age: Duration) -> HttpResponse {
    plain(StatusCode::SERVICE_UNAVAILABLE, format!("no sample has finished for {}s\n", age.as_secs()))
}

fn accepts_gzip(header: &str) -> bool {
    header.split(',').any(|coding| {
        let (name, weight) = coding.split_once(';').unwrap_or((coding, "q=1"));
        name.trim().eq_ignore_ascii_case("gzip")
            && weight.trim().strip_prefix("q=").and_then(|q| q.parse().ok()) != Some(0.0)
    })
}

fn typed(status: StatusCode, kind: &'static str, body: Body) -> HttpResponse {
    let mut answer = Response::new(body);
    *answer.status_mut() = status;
    answer.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    answer.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    answer
}

fn plain(status: StatusCode, text: impl Into<Bytes>) -> HttpResponse {
    typed(status, TEXT, Either::Left(Full::new(text.into())))
}

fn streamed(kind: &'static str, chunks: impl Stream<Item = io::Result<Bytes>> + 'static) -> HttpResponse {
    typed(StatusCode::OK, kind, Either::Right(StreamBody::new(chunks.map_ok(Frame::data).boxed_local())))
}
