//! Accepts connections, and keeps them from piling up.

use std::cell::Cell;
use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpSocket, TcpStream, lookup_host};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until};

use super::current::AgentView;
use super::routes::Routes;

/// Past this, the connection nearest its deadline is closed, so idle ones never lock a probe out.
const MAX_CONNECTIONS: usize = 128;
/// The newest connections are never the ones to be closed, as their requests may not have been read yet.
const NEWEST_KEPT: usize = 16;
/// What the kernel holds for a client that does not read counts as the agent's memory. Linux doubles this.
const SEND_BUFFER_BYTES: u32 = 32 * 1024;
const MAX_HEAD_BYTES: usize = 16 * 1024;
/// To send the first request.
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// To read the answer and send the next. Longer than the usual scrape intervals.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(75);

/// `:PORT` means every address of both families, or of IPv4 where the kernel has no IPv6.
pub async fn bind(address: &str) -> Result<TcpListener> {
    let bound = async {
        let addresses: Vec<SocketAddr> = match address.strip_prefix(':').and_then(|port| port.parse::<u16>().ok()) {
            Some(port) => vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()],
            None => lookup_host(address).await?.collect(),
        };
        let none = Err(io::Error::other("the name has no address"));
        addresses.into_iter().fold(none, |bound, address| bound.or_else(|_| listen(address)))
    };
    bound.await.with_context(|| format!("cannot listen on --listen {address:?}"))
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv6() { TcpSocket::new_v6() } else { TcpSocket::new_v4() }?;
    socket.set_reuseaddr(true)?;
    socket.set_send_buffer_size(SEND_BUFFER_BYTES)?;
    socket.bind(address)?;
    socket.listen(1024)
}

pub async fn serve(listener: TcpListener, agent: Rc<impl AgentView>) {
    let routes = Rc::new(Routes::new(agent));
    let mut open: Vec<(Rc<Cell<Instant>>, JoinHandle<()>)> = Vec::new();
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!(cause = error.to_string(), "cannot accept a connection");
                sleep(Duration::from_millis(250)).await;
                continue;
            }
        };
        open.retain(|(_, task)| !task.is_finished());
        if open.len() >= MAX_CONNECTIONS
            && let Some(nearest) = (0..open.len() - NEWEST_KEPT).min_by_key(|index| open[*index].0.get())
        {
            open.remove(nearest).1.abort();
        }
        let deadline = Rc::new(Cell::new(Instant::now() + FIRST_REQUEST_TIMEOUT));
        open.push((deadline.clone(), tokio::task::spawn_local(serve_connection(stream, routes.clone(), deadline))));
        // Lets the new connection be read, and the closed one give back its descriptor.
        tokio::task::yield_now().await;
    }
}

async fn serve_connection(stream: TcpStream, routes: Rc<Routes<impl AgentView>>, deadline: Rc<Cell<Instant>>) {
    // Without this, the connection still works.
    let _ = stream.set_nodelay(true);
    // In a pod, only a port-forward arrives on loopback, and the API server has authorized that. A service mesh's
    // proxy may connect from loopback for anyone, but it connects to the pod's own address.
    let is_local = [stream.local_addr(), stream.peer_addr()]
        .iter()
        .all(|address| address.as_ref().is_ok_and(|address| address.ip().to_canonical().is_loopback()));
    let disconnect = Rc::new(Notify::new());
    let service = service_fn(|request| async {
        deadline.set(Instant::now() + REQUEST_TIMEOUT);
        let (response, lasts) = routes.answer(request, is_local, &disconnect).await;
        deadline.set(deadline.get() + lasts);
        Ok::<_, Infallible>(response)
    });
    let expired = async {
        while Instant::now() < deadline.get() {
            sleep_until(deadline.get()).await;
        }
    };
    let mut builder = http1::Builder::new();
    builder.max_buf_size(MAX_HEAD_BYTES);
    tokio::select! {
        // A client that hangs up or sends no valid HTTP is not an error of the agent.
        _ = builder.serve_connection(TokioIo::new(stream), service) => {}
        () = expired => {}
        () = disconnect.notified() => {}
    }
}
