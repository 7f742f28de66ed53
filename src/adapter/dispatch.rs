//! Runs deliveries side by side, or one after another within an ordering key, and settles each
//! message by its outcome. A dropped handler nacks, so only an explicit ack can remove a message.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use google_cloud_pubsub::model::Message;
use google_cloud_pubsub::subscriber::handler::Handler;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::args::AdapterArgs;
use super::backoff::{Backoff, Brake};
use super::budget::{Budget, Ticket};
use super::delivery::Delivery;
use super::keys::Keys;
use super::outcome::{Failure, Outcomes};
use crate::telemetry::metrics::Metrics;

/// How long the head of a key is retried in place. It is nacked in the end, so that a message that
/// has expired, or that a seek has skipped, does not block its key for good.
const RETRY_IN_PLACE: Duration = Duration::from_secs(60);

/// Long enough for the stream to yield the rest of a batch, once there is room for it.
const STRAGGLERS: Duration = Duration::from_millis(50);

pub(super) struct Dispatcher {
    ordered: bool,
    shared: Arc<Shared>,
}

struct Shared {
    delivery: Delivery,
    outcomes: Outcomes,
    brake: Mutex<Brake>,
    keys: Keys<Job>,
    budget: Budget,
    tasks: TaskTracker,
    /// No request starts, and no failed message is held, once this is cancelled.
    draining: CancellationToken,
    /// Requests that are still running are dropped once this is cancelled.
    overdue: CancellationToken,
}

struct Job {
    message: Message,
    handler: Handler,
    _ticket: Ticket,
}

impl Job {
    /// Gives up the message, and its share of the budget.
    fn into_handler(self) -> Handler {
        self.handler
    }
}

impl Dispatcher {
    pub fn new(args: &AdapterArgs, delivery: Delivery, metrics: &Metrics) -> Self {
        Self {
            ordered: args.ordered,
            shared: Arc::new(Shared {
                delivery,
                outcomes: Outcomes::new(metrics),
                brake: Mutex::default(),
                keys: Keys::default(),
                budget: Budget::new(args.concurrency, metrics),
                tasks: TaskTracker::new(),
                draining: CancellationToken::new(),
                overdue: CancellationToken::new(),
            }),
        }
    }

    /// Waits until there is room for `message`.
    pub async fn admit(&self, message: &Message) -> Ticket {
        self.shared.budget.admit(message).await
    }

    /// Delivers `message` in the background.
    pub fn start(&self, mut message: Message, handler: Handler, ticket: Ticket) {
        // The payload is a slice of its whole batch, which one slow delivery would keep in memory.
        message.data = Bytes::copy_from_slice(&message.data);
        let key = (self.ordered && !message.ordering_key.is_empty())
            .then(|| std::mem::take(&mut message.ordering_key));
        let job = Job {
            message,
            handler,
            _ticket: ticket,
        };
        let (shared, tasks) = (self.shared.clone(), &self.shared.tasks);
        match key {
            None => drop(tasks.spawn(async move { shared.deliver_alone(job).await })),
            Some(key) => {
                if let Some(job) = shared.keys.join(&key, job) {
                    tasks.spawn(async move { shared.deliver_in_order(&key, job).await });
                }
            }
        }
    }

    /// Whether no message is in flight.
    pub fn is_empty(&self) -> bool {
        self.shared.tasks.is_empty()
    }

    /// Nacks messages that were never tried.
    pub fn hand_back(&self, handlers: impl IntoIterator<Item = Handler>) {
        self.shared.hand_back(handlers);
    }

    /// Lets running requests finish until `deadline`, and nacks all else at once.
    pub async fn drain(self, deadline: Instant) {
        let shared = self.shared;
        shared.draining.cancel();
        shared.tasks.close();
        if timeout_at(deadline, shared.tasks.wait()).await.is_err() {
            shared.overdue.cancel();
        }
    }
}

impl Shared {
    async fn deliver_alone(&self, job: Job) {
        match self.attempt(&job.message).await {
            Ok(()) => self.ack(job.handler),
            Err(hold) => {
                self.pause(hold).await;
                job.handler.nack();
            }
        }
    }

    async fn deliver_in_order(&self, key: &str, first: Job) {
        let mut next = Some(first);
        while let Some(job) = next {
            if self.draining.is_cancelled() {
                self.hand_back([job.handler]);
            } else if self.attempt_head(key, &job).await {
                self.ack(job.handler);
            } else {
                self.nack_run(key, job.into_handler()).await;
            }
            next = self.keys.next(key);
        }
    }

    /// Retrying in place keeps the order whatever Pub/Sub does. But only nacks count towards a
    /// dead-letter topic, so where the subscription has one, the first failure is final.
    async fn attempt_head(&self, key: &str, job: &Job) -> bool {
        let counts_attempts = job.handler.delivery_attempt().is_some();
        let give_up = Instant::now() + RETRY_IN_PLACE;
        let mut backoff = Backoff::default();
        let attempts = async {
            while let Err(hold) = self.attempt(&job.message).await {
                self.pause(hold.max(backoff.next_pause())).await;
                if counts_attempts || Instant::now() > give_up || self.draining.is_cancelled() {
                    return false;
                }
            }
            true
        };
        // Those who wait need not sit out the grace period behind a slow request.
        let release_waiting = async {
            self.draining.cancelled().await;
            let waiting = self.keys.take_waiting(key);
            self.hand_back(waiting.into_iter().map(Job::into_handler));
            std::future::pending().await
        };
        tokio::select! {
            delivered = attempts => delivered,
            never = release_waiting => never,
        }
    }

    /// Nacks a failed head together with all that is behind it, so that nothing overtakes it. Some
    /// of that may still be waiting for room, so the run is whole only once there is room to spare.
    async fn nack_run(&self, key: &str, head: Handler) {
        let mut behind = Vec::new();
        loop {
            self.pause(STRAGGLERS).await;
            let waiting = self.keys.take_waiting(key);
            if waiting.is_empty() && (self.budget.has_room() || self.draining.is_cancelled()) {
                break;
            }
            behind.extend(waiting.into_iter().map(Job::into_handler));
        }
        head.nack();
        self.hand_back(behind);
    }

    /// One try. After a failure, says how long to wait.
    async fn attempt(&self, message: &Message) -> Result<(), Duration> {
        let began = Instant::now();
        let result = tokio::select! {
            biased;
            result = self.delivery.deliver(message) => result,
            () = self.overdue.cancelled() => Err(Failure::Abandoned),
        };
        self.outcomes.record(message, &result, began.elapsed());
        let mut brake = self.brake.lock();
        match result {
            Ok(_) => {
                brake.succeeded();
                Ok(())
            }
            Err(_) => Err(brake.failed(Instant::now())),
        }
    }

    fn ack(&self, handler: Handler) {
        match handler {
            // At shutdown the client nacks those of these that Pub/Sub has not yet confirmed.
            Handler::ExactlyOnce(handler) => drop(self.tasks.spawn(async move {
                if let Err(error) = handler.confirmed_ack().await {
                    tracing::debug!(%error, "an ack did not hold");
                }
            })),
            handler => handler.ack(),
        }
    }

    async fn pause(&self, duration: Duration) {
        self.draining.run_until_cancelled(sleep(duration)).await;
    }

    fn hand_back(&self, handlers: impl IntoIterator<Item = Handler>) {
        for handler in handlers {
            self.outcomes.handed_back();
            handler.nack();
        }
    }
}
