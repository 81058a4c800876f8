//! HTTP to a pod's loopback, through the API server.

use http::header::HOST;
use http::{HeaderValue, Request, Response};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kube::client::Body;
use kube::{Api, Client};

use super::connection::ApiConnection;
use super::transport::Transport;
use crate::remediate::ApiError;

impl ApiConnection {
    /// Each of its requests opens a port-forward. The user's credentials go with that, to the API server alone.
    pub fn port_forward(&self, namespace: &str, pod: &str, port: u16) -> ApiConnection {
        let (pods, pod) = (self.api::<Pod>(namespace), pod.to_owned());
        let service = tower::service_fn(move |request| send(pods.clone(), pod.clone(), port, request));
        ApiConnection::over(Transport::over(Client::new(service, namespace)))
    }
}

async fn send(
    pods: Api<Pod>,
    pod: String,
    port: u16,
    mut request: Request<Body>,
) -> Result<Response<Incoming>, ApiError> {
    let mut forwarder = pods.portforward(&pod, &[port]).await?;
    let (stream, error) = (forwarder.take_stream(port).zip(forwarder.take_error(port)))
        .ok_or_else(|| ApiError::new("the port-forward has no stream"))?;
    request.headers_mut().insert(HOST, HeaderValue::from_static("localhost"));
    let answer = async {
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        sender.send_request(request).await
    };
    tokio::select! {
        biased;
        answer = answer => answer.map_err(|error| ApiError::new(format!("no answer through the port-forward: {error}"))),
        Some(cause) = error => Err(ApiError::new(cause)),
    }
}
