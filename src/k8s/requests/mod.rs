//! Sends requests: credentials, deadlines, retries, and answers read into small structs.

pub mod connection;
pub mod credentials;
pub mod lists;
pub mod port_forward;
pub mod retry;
pub mod slim;
pub mod transport;
