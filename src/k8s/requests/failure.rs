//! A request to the API server that did not succeed.

use kube::core::Status;

use crate::api::units::Seconds;
use crate::remediate::ApiError;
use crate::text::truncate;

#[derive(Clone, Debug, Default, thiserror::Error)]
#[error("{}{message}", code.map(|code| format!("HTTP {code}: ")).unwrap_or_default())]
pub struct Failure {
    /// Absent if no answer came.
    pub code: Option<u16>,
    pub message: String,
    /// The reasons in the answer's `details.causes`.
    causes: Vec<String>,
    pub retry_after: Option<Seconds>,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Failure {
        Failure { message: message.into(), ..Failure::default() }
    }

    pub fn with_code(code: u16, message: &str) -> Failure {
        Failure { code: Some(code), ..Failure::new(truncate(message, 500)) }
    }

    /// The body is a Status, or plain text from a proxy or from a server that sheds load.
    pub(in crate::k8s) fn answered(code: u16, body: &[u8], retry_after: Option<Seconds>) -> Failure {
        let Status { message, details, .. } = serde_json::from_slice(body).unwrap_or_default();
        let text = String::from_utf8_lossy(body);
        let causes = details.into_iter().flat_map(|details| details.causes).map(|cause| cause.reason).collect();
        Failure {
            causes,
            retry_after,
            ..Failure::with_code(code, if message.is_empty() { text.trim() } else { &message })
        }
    }

    pub(in crate::k8s) fn unreadable(error: serde_json::Error) -> Failure {
        Failure::new(format!("cannot read the answer: {error}"))
    }

    pub fn is(&self, code: u16) -> bool {
        self.code == Some(code)
    }

    pub fn has_cause(&self, reason: &str) -> bool {
        self.causes.iter().any(|cause| cause == reason)
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Failure {
        match error {
            kube::Error::Api(status) => Failure::with_code(status.code, &status.message),
            kube::Error::SerdeError(error) => Failure::unreadable(error),
            other => {
                let error = anyhow::Error::new(other);
                let ours = error.chain().find_map(|cause| cause.downcast_ref::<Failure>());
                ours.cloned().unwrap_or_else(|| Failure::new(format!("no answer: {}", error.root_cause())))
            }
        }
    }
}

impl From<Failure> for ApiError {
    fn from(failure: Failure) -> ApiError {
        ApiError {
            message: failure.to_string(),
            advice: None,
            denied: failure.is(403),
            retry_after: failure.retry_after,
        }
    }
}
