//! Keeps streams open for as long as the adapter runs, and says in the probe when it cannot.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use google_cloud_pubsub::client::Subscriber;
use prometheus::IntCounter;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::args::AdapterArgs;
use super::backoff::Backoff;
use super::budget::MAX_BYTES;
use super::dispatch::Dispatcher;
use super::stream::{self, Broken, Messages};
use crate::gcp::{self, Connection};
use crate::lifecycle::Readiness;
use crate::telemetry::logging::chain;
use crate::telemetry::metrics::Metrics;

/// Nothing confirms that a stream is open. One that has lasted this long, or has brought a
/// message, is taken to be.
const PROVEN_AFTER: Duration = Duration::from_secs(2);

/// The client hides Pub/Sub's heartbeats, so a connection that died in silence looks idle.
/// An idle one is therefore replaced.
const MAX_IDLE: Duration = Duration::from_secs(120);

/// Pub/Sub sends at most 10 MB/s on a stream, so there are several. They share the limits on what
/// is in flight, and a stream with a small share would stall on its acks.
const MAX_STREAMS: u32 = 4;
const MIN_SHARE: u32 = 250;

#[derive(Clone)]
pub(super) struct Puller<'a> {
    args: &'a AdapterArgs,
    streams: u32,
    connection: Connection,
    readiness: Readiness,
    stopping: CancellationToken,
    backoff: Backoff,
    failures: IntCounter,
    /// One task for each stream that still has leases to keep or acks to send.
    settling: TaskTracker,
}

/// How a stream ended.
enum End {
    Stopped,
    Idle,
    /// It had worked, and ended as all streams do.
    Expired,
    Failed(Broken),
}

impl<'a> Puller<'a> {
    pub fn new(
        args: &'a AdapterArgs,
        metrics: &Metrics,
        readiness: Readiness,
        stopping: CancellationToken,
    ) -> Self {
        let failures = metrics.counter(
            "tidegate_adapter_pull_failures_total",
            "Attempts to pull that failed and left the adapter unready.",
            &[],
        );
        Self {
            args,
            streams: streams(args.concurrency, args.ordered),
            connection: Connection::from_env(),
            readiness,
            stopping,
            backoff: Backoff::default(),
            failures: failures.with_label_values::<&str>(&[]),
            settling: TaskTracker::new(),
        }
    }

    /// The project, however long it takes to learn it; `None` if the adapter is stopped first.
    pub async fn project(&mut self) -> Option<String> {
        if let Some(project) = &self.args.project {
            return Some(project.clone());
        }
        loop {
            let asked = self.stopping.run_until_cancelled(gcp::metadata_project());
            match asked.await? {
                Ok(project) => return Some(project),
                Err(error) => self.fail(&error).await,
            }
        }
    }

    /// Feeds `dispatcher` until the adapter is stopped.
    pub async fn pull(&self, project: &str, dispatcher: &Dispatcher) {
        let id = &self.args.subscription;
        let subscription = format!("projects/{project}/subscriptions/{id}");
        let streams = (0..self.streams).map(|_| self.clone().keep_open(&subscription, dispatcher));
        FuturesUnordered::from_iter(streams).collect().await
    }

    /// Waits until every stream has sent its last ack or nack.
    pub async fn flush(self) {
        self.settling.close();
        self.settling.wait().await;
    }

    async fn keep_open(mut self, subscription: &str, dispatcher: &Dispatcher) {
        while let Some(connected) = {
            let connecting = stream::connect(&self.connection);
            self.stopping.run_until_cancelled(connecting).await
        } {
            let subscriber = match connected {
                Ok(subscriber) => subscriber,
                Err(error) => {
                    self.fail(&error).await;
                    continue;
                }
            };
            // The same client keeps its ID, by which Pub/Sub hands a stream's state to the next.
            loop {
                let end = match self.open(&subscriber, subscription) {
                    Ok(messages) => self.read(messages, subscription, dispatcher).await,
                    Err(error) => End::Failed(error),
                };
                match end {
                    End::Stopped => return,
                    End::Idle => break,
                    End::Expired => self.pause().await,
                    End::Failed(error) => break self.fail(&error).await,
                }
            }
        }
    }

    fn open(&self, subscriber: &Subscriber, subscription: &str) -> Result<Messages, Broken> {
        let stream = subscriber
            .subscribe(subscription)
            .set_max_lease_extension(self.args.ack_deadline)
            // Every request has a timeout, so no message is held for ever.
            .set_max_lease(Duration::MAX)
            .set_max_outstanding_messages(self.args.concurrency / self.streams)
            .set_max_outstanding_bytes(MAX_BYTES / self.streams)
            .build();
        Messages::new(stream, &self.settling)
    }

    async fn read(
        &mut self,
        mut messages: Messages,
        subscription: &str,
        dispatcher: &Dispatcher,
    ) -> End {
        let stopping = self.stopping.clone();
        let mut stopped = pin!(stopping.cancelled());
        let mut check = pin!(sleep(PROVEN_AFTER));
        let (mut proven, mut active) = (false, true);
        let mut unstarted = None;
        let end = loop {
            tokio::select! {
                biased;
                () = &mut stopped => break End::Stopped,
                next = messages.next() => match next {
                    Ok((message, handler)) => {
                        self.prove(&mut proven, subscription);
                        active = true;
                        tokio::select! {
                            biased;
                            ticket = dispatcher.admit(&message) => {
                                dispatcher.start(message, handler, ticket);
                            }
                            () = &mut stopped => {
                                unstarted = Some(handler);
                                break End::Stopped;
                            }
                        }
                    }
                    Err(Broken::Interrupted) if proven => return End::Expired,
                    Err(error) => return End::Failed(error),
                },
                () = &mut check => {
                    self.prove(&mut proven, subscription);
                    if !active && dispatcher.is_empty() {
                        break End::Idle;
                    }
                    active = false;
                    check.as_mut().reset(Instant::now() + MAX_IDLE);
                }
            }
        };
        dispatcher.hand_back(unstarted.into_iter().chain(messages.close().await));
        end
    }

    fn prove(&mut self, proven: &mut bool, subscription: &str) {
        if std::mem::replace(proven, true) {
            return;
        }
        if self.readiness.obstacle().is_some() {
            tracing::info!(subscription, "pulling");
        }
        self.readiness.set_ready();
        self.backoff = Backoff::default();
    }

    async fn fail(&mut self, error: &(dyn std::error::Error + 'static)) {
        let error = chain(error);
        tracing::warn!(error, "cannot pull, and will try again");
        self.failures.inc();
        self.readiness.set_unready(format!("cannot pull: {error}"));
        self.pause().await;
    }

    async fn pause(&mut self) {
        let pause = sleep(self.backoff.next_pause());
        self.stopping.run_until_cancelled(pause).await;
    }
}

fn streams(concurrency: u32, ordered: bool) -> u32 {
    // On one stream, the order of arrival is the order of sending.
    let most = if ordered { 1 } else { MAX_STREAMS };
    (concurrency / MIN_SHARE).clamp(1, most)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streams_follow_the_concurrency_unless_order_matters() {
        let unordered = [1, 499, 500, 1000, 100_000].map(|it| streams(it, false));
        assert_eq!(unordered, [1, 1, 2, 4, 4]);
        assert_eq!(streams(1000, true), 1);
    }
}
