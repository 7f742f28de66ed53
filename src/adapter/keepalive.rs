//! A way to tell Pub/Sub that a stream is finished, which Google's subscriber lacks.
//!
//! The subscriber can only cancel a stream, and the messages on their way then wait out their
//! deadline. But the sending half belongs to a keepalive task, spawned at the stream's first poll.
//! With a runtime to itself that task can be stopped alone, which closes the sending half: the
//! server sends what it has leased, and ends the stream.

use std::io;

use tokio::runtime::{Builder, Runtime};

/// The runtime of one stream's keepalive task. Dropping it half-closes that stream.
pub(super) struct Keepalive(Option<Runtime>);

impl Keepalive {
    /// Takes over whatever `first_poll` spawns.
    pub fn capture(first_poll: impl FnOnce()) -> io::Result<Self> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("keepalive")
            .enable_time()
            .build()?;
        let inside = runtime.enter();
        first_poll();
        drop(inside);
        Ok(Self(Some(runtime)))
    }
}

impl Drop for Keepalive {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
