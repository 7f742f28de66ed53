//! When a process is ready, and when it has been told to stop.

use std::io;
use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// A token that the first SIGTERM or SIGINT cancels. A second signal ends the process at once.
pub fn termination() -> io::Result<CancellationToken> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut next = async move || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    let token = CancellationToken::new();
    let signalled = token.clone();
    tokio::spawn(async move {
        next().await;
        signalled.cancel();
        next().await;
        std::process::exit(1);
    });
    Ok(token)
}

/// Each connection holds a descriptor, and container runtimes may start a process with only 1,024.
pub fn raise_file_limit() -> anyhow::Result<()> {
    rlimit::increase_nofile_limit(u64::MAX).context("cannot raise the limit on open files")?;
    Ok(())
}

/// What `/readyz` answers. It starts unready, and is unready for good once the process stops.
#[derive(Clone)]
pub struct Readiness {
    obstacle: Arc<Mutex<Option<String>>>,
    stopping: CancellationToken,
}

impl Readiness {
    /// Unready until [`Self::set_ready`], and again from the moment `stopping` is cancelled.
    pub fn new(stopping: CancellationToken) -> Self {
        Self {
            obstacle: Arc::new(Mutex::new(Some("starting".to_owned()))),
            stopping,
        }
    }

    /// Reports that nothing is in the way.
    pub fn set_ready(&self) {
        *self.obstacle.lock() = None;
    }

    /// Reports what is in the way.
    pub fn set_unready(&self, reason: impl Into<String>) {
        *self.obstacle.lock() = Some(reason.into());
    }

    /// Why the process is not ready, or `None` if it is.
    pub fn obstacle(&self) -> Option<String> {
        if self.stopping.is_cancelled() {
            return Some("stopping".to_owned());
        }
        self.obstacle.lock().clone()
    }
}
