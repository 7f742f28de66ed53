//! Bounds the messages in flight, by count and by bytes, and the haste to open connections.

use std::sync::Arc;
use std::time::Duration;

use google_cloud_pubsub::model::Message;
use prometheus::Gauge;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use crate::telemetry::metrics::Metrics;

/// Payloads and attributes in flight. Well under the Pod's limit, since base64 and the stream's
/// own buffers come on top.
pub(super) const MAX_BYTES: u32 = 64 << 20;

/// A batch of a thousand messages would open a thousand connections, which cost more memory than
/// all the rest, though a quick sink is done with the first before the last has connected. So
/// deliveries start in lanes, and a fresh set of lanes opens only when the last has had its time.
const LANES: usize = 32;
const LANES_LAST: Duration = Duration::from_millis(3);

pub(super) struct Budget {
    room: Arc<Room>,
    lanes: Arc<Semaphore>,
    lanes_until: Instant,
}

/// What is left of the budget, and the gauges of what is taken.
pub(super) struct Room {
    places: Arc<Semaphore>,
    bytes: Arc<Semaphore>,
    messages_in_flight: Gauge,
    bytes_in_flight: Gauge,
}

/// A message's share of the budget, given back when this is dropped.
pub(super) struct Ticket {
    _place: OwnedSemaphorePermit,
    bytes: OwnedSemaphorePermit,
    _lane: OwnedSemaphorePermit,
    room: Arc<Room>,
}

impl Budget {
    pub fn new(concurrency: u32, metrics: &Metrics) -> Self {
        let gauge = |name, help| {
            metrics
                .gauge(name, help, &[])
                .with_label_values::<&str>(&[])
        };
        Self {
            room: Arc::new(Room {
                places: Arc::new(Semaphore::new(concurrency as usize)),
                bytes: Arc::new(Semaphore::new(MAX_BYTES as usize)),
                messages_in_flight: gauge(
                    "tidegate_adapter_in_flight_messages",
                    "Messages taken in and not yet acked or nacked.",
                ),
                bytes_in_flight: gauge(
                    "tidegate_adapter_in_flight_bytes",
                    "Bytes of the payloads and attributes of those messages.",
                ),
            }),
            lanes: Arc::new(Semaphore::new(LANES)),
            lanes_until: Instant::now(),
        }
    }

    pub fn room(&self) -> Arc<Room> {
        self.room.clone()
    }

    /// Waits until there is room for `message`.
    pub async fn admit(&mut self, message: &Message) -> Ticket {
        let attributes = message.attributes.iter().map(|(k, v)| k.len() + v.len());
        let size = message.data.len() + attributes.sum::<usize>();
        let size = u32::try_from(size).map_or(MAX_BYTES, |size| size.min(MAX_BYTES));
        let ticket = Ticket {
            _place: take(&self.room.places, 1).await,
            bytes: take(&self.room.bytes, size).await,
            _lane: self.lane().await,
            room: self.room(),
        };
        self.room.messages_in_flight.inc();
        self.room.bytes_in_flight.add(size.into());
        ticket
    }

    async fn lane(&mut self) -> OwnedSemaphorePermit {
        if let Ok(lane) = timeout_at(self.lanes_until, take(&self.lanes, 1)).await {
            return lane;
        }
        self.lanes = Arc::new(Semaphore::new(LANES));
        self.lanes_until = Instant::now() + LANES_LAST;
        take(&self.lanes, 1).await
    }
}

impl Room {
    /// Whether no message can be waiting for it. One that waits takes all that there is.
    pub fn is_free(&self) -> bool {
        self.places.available_permits() > 0 && self.bytes.available_permits() > 0
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.room.messages_in_flight.dec();
        self.room
            .bytes_in_flight
            .sub(self.bytes.num_permits() as f64);
    }
}

/// Waits for `permits`, which must be no more than the semaphore has in all.
pub(super) async fn take(semaphore: &Arc<Semaphore>, permits: u32) -> OwnedSemaphorePermit {
    let taken = semaphore.clone().acquire_many_owned(permits).await;
    taken.expect("no semaphore of the adapter is ever closed")
}
