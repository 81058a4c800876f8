//! The signals that end a command.

use anyhow::{Context, Result};

/// Resolves on SIGTERM or SIGINT. The handlers are in place once this returns.
#[cfg(unix)]
pub fn signalled() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate()).context("cannot handle SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).context("cannot handle SIGINT")?;
    Ok(async move {
        tokio::select! {
            Some(()) = terminate.recv() => {}
            Some(()) = interrupt.recv() => {}
            else => std::future::pending().await,
        }
    })
}

#[cfg(windows)]
pub fn signalled() -> Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c().context("cannot handle Ctrl-C")?;
    Ok(async move { interrupt.recv().await.unwrap_or_default() })
}
