//! A request to the API server, an agent or Prometheus that got no usable answer.

use std::time::Duration;

use http::header::RETRY_AFTER;

use crate::api::units::Seconds;
use crate::model::hold::{Hold, Reason};
use crate::text::truncate;

/// The most that one request may take, at our end and at the API server's.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// A request has landed or never will after this long. Two seconds are for the network and for the rounding of the
/// server's clock.
pub const LANDS_WITHIN: Duration = Duration::from_secs(REQUEST_TIMEOUT.as_secs() + 2);

const MAX_MESSAGE_BYTES: usize = 500;

#[derive(Clone, Debug, Default, PartialEq, thiserror::Error)]
#[error("{}{message}", code.map(|code| format!("HTTP {code}: ")).unwrap_or_default())]
pub struct ApiError {
    /// Absent if no answer came.
    pub code: Option<u16>,
    pub message: String,
    /// The reasons in the answer's `details.causes`.
    pub causes: Vec<String>,
    /// In place of the usual advice.
    pub advice: Option<&'static str>,
    /// How long the server asked us to wait, if it did.
    pub retry_after: Option<Seconds>,
}

impl ApiError {
    pub fn new(message: impl Into<String>) -> ApiError {
        ApiError { message: message.into(), ..ApiError::default() }
    }

    pub fn with_code(code: u16, message: &str) -> ApiError {
        ApiError { code: Some(code), ..ApiError::new(truncate(message, MAX_MESSAGE_BYTES)) }
    }

    /// The API server says `message`, and Prometheus says `error`. A proxy, or a server that sheds load, sends plain text.
    pub fn answered(head: &http::response::Parts, body: &[u8]) -> ApiError {
        let json: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
        let text = String::from_utf8_lossy(body);
        let messages =
            [json["message"].as_str(), json["error"].as_str(), Some(text.trim()), head.status.canonical_reason()];
        let message = messages.into_iter().flatten().find(|message| !message.is_empty()).unwrap_or_default();
        let causes = json["details"]["causes"].as_array().into_iter().flatten();
        ApiError {
            causes: causes.filter_map(|cause| cause["reason"].as_str()).map(String::from).collect(),
            retry_after: head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok()).map(Seconds),
            ..ApiError::with_code(head.status.as_u16(), message)
        }
    }

    /// One of our own errors can come back wrapped in a library's.
    pub fn no_answer(error: impl Into<anyhow::Error>) -> ApiError {
        let error = error.into();
        let ours = error.chain().find_map(|cause| cause.downcast_ref::<ApiError>());
        ours.cloned().unwrap_or_else(|| ApiError::new(format!("no answer: {}", error.root_cause())))
    }

    pub fn unreadable(error: serde_json::Error) -> ApiError {
        ApiError::new(format!("cannot read the answer: {error}"))
    }

    pub fn is(&self, code: u16) -> bool {
        self.code == Some(code)
    }

    pub fn has_cause(&self, reason: &str) -> bool {
        self.causes.iter().any(|cause| cause == reason)
    }

    /// The wait that the server asked for, up to a minute.
    pub fn asked_wait(&self) -> Option<Duration> {
        self.retry_after.map(|wait| wait.min(Seconds(60)).duration())
    }
}

impl From<ApiError> for Hold {
    fn from(error: ApiError) -> Hold {
        let reason = if error.is(403) { Reason::Denied } else { Reason::Unconfirmed };
        let hold = Hold { lapses_in: error.retry_after, ..Hold::new(reason, error.to_string()) };
        Hold { advice: error.advice.unwrap_or(hold.advice), ..hold }
    }
}
