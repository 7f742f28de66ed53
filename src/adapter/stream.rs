//! One streaming pull, from its opening to its first fault.
//!
//! Google's subscriber reopens a broken stream in silence, without end, and with pauses of up to a
//! minute, so an outage looks like an idle subscription. It does ask for credentials at each try.
//! Refusing the second request ends the stream, and leaves retries and readiness to the caller.

use std::cell::Cell;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use google_cloud_auth::credentials::{CacheableResource, Credentials, CredentialsProvider};
use google_cloud_auth::errors::CredentialsError;
use google_cloud_pubsub::client::Subscriber;
use google_cloud_pubsub::model::Message;
use google_cloud_pubsub::subscriber::MessageStream;
use google_cloud_pubsub::subscriber::handler::Handler;
use http::{Extensions, HeaderMap};
use tokio::net::TcpStream;
use tokio::task::coop::unconstrained;
use tokio::task::yield_now;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::keepalive::Keepalive;
use crate::gcp::Connection;

const PREFLIGHT_TIMEOUT: Duration = Duration::from_secs(10);

/// How long the server has to end a stream that is half-closed.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

tokio::task_local! {
    /// Set while a stream is polled, and so not for acks, which are sent by other tasks.
    static OPENED: Cell<bool>;
}

/// Why there is no stream.
#[derive(Debug, thiserror::Error)]
pub(super) enum Broken {
    #[error("no credentials")]
    Credentials(#[source] CredentialsError),
    #[error("cannot connect to {0}")]
    Unreachable(String, #[source] std::io::Error),
    #[error("timed out waiting for {0}")]
    Timeout(&'static str),
    #[error("cannot build the client")]
    Client(#[from] google_cloud_gax::client_builder::Error),
    #[error("cannot start a thread")]
    Thread(#[source] std::io::Error),
    #[error("Pub/Sub refused the pull")]
    Refused(#[source] google_cloud_pubsub::Error),
    /// Routine, when it is rare: Pub/Sub ends every stream sooner or later.
    #[error("the stream was interrupted")]
    Interrupted,
}

/// A client whose streams end at their first fault. Checks first for the faults that have a cause
/// worth naming, and for the network that swallows packets, on which the client would hang.
pub(super) async fn connect(connection: &Connection) -> Result<Subscriber, Broken> {
    let credentials = connection.credentials();
    timeout(PREFLIGHT_TIMEOUT, credentials.headers(Extensions::new()))
        .await
        .map_err(|_| Broken::Timeout("credentials"))?
        .map_err(Broken::Credentials)?;
    let address = connection.pubsub_address();
    timeout(PREFLIGHT_TIMEOUT, TcpStream::connect(address))
        .await
        .map_err(|_| Broken::Timeout("a connection to Pub/Sub"))?
        .map_err(|error| Broken::Unreachable(address.to_owned(), error))?;
    let once = OpenOnce(credentials.clone()).into();
    let connection = connection.clone().with_credentials(once);
    Ok(connection.subscriber().await?)
}

/// The messages of one stream. Leases on those taken from it are kept up after it is dropped.
pub(super) struct Messages {
    items: BoxStream<'static, Result<(Message, Handler), Broken>>,
    keepalive: Keepalive,
    _ended: DropGuard,
}

impl Messages {
    /// Gives `settling` a task that lasts until the stream has ended and its last ack is sent.
    pub fn new(stream: MessageStream, settling: &TaskTracker) -> Result<Self, Broken> {
        let acks = stream.shutdown_token();
        let ended = CancellationToken::new();
        let guard = ended.clone().drop_guard();
        settling.spawn(async move {
            ended.cancelled().await;
            acks.shutdown().await;
        });

        // Unfolded, because a cancelled `MessageStream::next` abandons a stream that is opening.
        let mut items = Box::pin(futures::stream::unfold(stream, async |mut stream| {
            Some((stream.next().await?, stream))
        }));
        let opened = Cell::new(false);
        let polled = futures::stream::poll_fn(move |context| {
            OPENED.sync_scope(opened.clone(), || {
                let item = items.poll_next_unpin(context);
                opened.set(OPENED.with(Cell::get));
                item
            })
        });
        let messages = polled.map(|item| {
            item.map_err(|error| match error.is_authentication() {
                true => Broken::Interrupted,
                false => Broken::Refused(error),
            })
        });
        let mut items = messages.fuse().boxed();
        // Nothing can come of this poll, which ends where `OpenOnce` yields.
        let first_poll = || drop(unconstrained(items.next()).now_or_never());
        Ok(Self {
            keepalive: Keepalive::capture(first_poll).map_err(Broken::Thread)?,
            items,
            _ended: guard,
        })
    }

    /// The next message. Cancelling this loses nothing.
    pub async fn next(&mut self) -> Result<(Message, Handler), Broken> {
        self.items.next().await.unwrap_or(Err(Broken::Interrupted))
    }

    /// Closes the stream, and returns the messages that were buffered or on their way. Left on the
    /// stream they would wait out their deadline; nacked while it is open they would come back.
    pub async fn close(mut self) -> Vec<Handler> {
        drop(self.keepalive);
        let deadline = Instant::now() + CLOSE_TIMEOUT;
        let mut unread = Vec::new();
        while let Ok(Some(Ok((_, handler)))) = timeout_at(deadline, self.items.next()).await {
            unread.push(handler);
        }
        unread
    }
}

#[derive(Debug)]
struct OpenOnce(Credentials);

impl CredentialsProvider for OpenOnce {
    async fn headers(
        &self,
        extensions: Extensions,
    ) -> Result<CacheableResource<HeaderMap>, CredentialsError> {
        if OPENED.try_with(|opened| opened.replace(true)) == Ok(true) {
            return Err(CredentialsError::from_msg(false, "a stream is opened once"));
        }
        // Credentials spawn tasks too, which must not end up with the stream's `Keepalive`.
        yield_now().await;
        self.0.headers(extensions).await
    }
}
