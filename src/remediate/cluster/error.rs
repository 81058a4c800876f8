//! A request to the cluster that got no usable answer.

use std::time::Duration;

use crate::api::units::Seconds;
use crate::model::hold::{Hold, Reason};

/// The most that one request may take, at our end and at the API server's.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// A request has landed or never will after this long. Two seconds are for the network and for the rounding of the
/// server's clock.
pub const LANDS_WITHIN: Duration = Duration::from_secs(REQUEST_TIMEOUT.as_secs() + 2);

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub message: String,
    pub denied: bool,
    /// In place of the usual advice.
    pub advice: Option<&'static str>,
    /// How long the server asked us to wait, if it did.
    pub retry_after: Option<Seconds>,
}

impl ApiError {
    pub fn new(message: impl Into<String>) -> ApiError {
        ApiError { message: message.into(), denied: false, advice: None, retry_after: None }
    }
}

impl From<ApiError> for Hold {
    fn from(error: ApiError) -> Hold {
        let reason = if error.denied { Reason::Denied } else { Reason::Unconfirmed };
        let hold = Hold { lapses_in: error.retry_after, ..Hold::new(reason, error.message) };
        Hold { advice: error.advice.unwrap_or(hold.advice), ..hold }
    }
}
