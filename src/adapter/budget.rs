//! Bounds the messages in flight, by count and by bytes, and the haste to open connections.

use std::sync::Arc;
use std::time::Duration;

use google_cloud_pubsub::model::Message;
use prometheus::Gauge;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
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
    places: Arc<Semaphore>,
    bytes: Arc<Semaphore>,
    lanes: Mutex<Lanes>,
    gauges: Arc<Gauges>,
}

struct Lanes {
    free: Arc<Semaphore>,
    until: Instant,
}

struct Gauges {
    messages: Gauge,
    bytes: Gauge,
}

/// A message's share of the budget, given back when this is dropped.
pub(super) struct Ticket {
    _place: OwnedSemaphorePermit,
    bytes: OwnedSemaphorePermit,
    _lane: OwnedSemaphorePermit,
    gauges: Arc<Gauges>,
}

impl Budget {
    pub fn new(concurrency: u32, metrics: &Metrics) -> Self {
        let gauge = |name, help| {
            metrics
                .gauge(name, help, &[])
                .with_label_values::<&str>(&[])
        };
        Self {
            places: Arc::new(Semaphore::new(concurrency as usize)),
            bytes: Arc::new(Semaphore::new(MAX_BYTES as usize)),
            lanes: Mutex::new(Lanes::open()),
            gauges: Arc::new(Gauges {
                messages: gauge(
                    "tidegate_adapter_in_flight_messages",
                    "Messages taken in and not yet acked or nacked.",
                ),
                bytes: gauge(
                    "tidegate_adapter_in_flight_bytes",
                    "Bytes of the payloads and attributes of those messages.",
                ),
            }),
        }
    }

    /// Waits until there is room for `message`.
    pub async fn admit(&self, message: &Message) -> Ticket {
        let attributes = message.attributes.iter().map(|(k, v)| k.len() + v.len());
        let size = message.data.len() + attributes.sum::<usize>();
        let size = u32::try_from(size).map_or(MAX_BYTES, |size| size.min(MAX_BYTES));
        let ticket = Ticket {
            _place: take(&self.places, 1).await,
            bytes: take(&self.bytes, size).await,
            _lane: self.lanes.lock().await.take().await,
            gauges: self.gauges.clone(),
        };
        self.gauges.messages.inc();
        self.gauges.bytes.add(size.into());
        ticket
    }

    /// If so, no message is waiting for room: one that waits takes all that there is.
    pub fn has_room(&self) -> bool {
        self.places.available_permits() > 0 && self.bytes.available_permits() > 0
    }
}

impl Lanes {
    fn open() -> Self {
        Self {
            free: Arc::new(Semaphore::new(LANES)),
            until: Instant::now() + LANES_LAST,
        }
    }

    async fn take(&mut self) -> OwnedSemaphorePermit {
        loop {
            match timeout_at(self.until, take(&self.free, 1)).await {
                Ok(lane) => return lane,
                Err(_) => *self = Self::open(),
            }
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.gauges.messages.dec();
        self.gauges.bytes.sub(self.bytes.num_permits() as f64);
    }
}

/// Waits for `permits`, which must be no more than the semaphore has in all.
pub(super) async fn take(semaphore: &Arc<Semaphore>, permits: u32) -> OwnedSemaphorePermit {
    let taken = semaphore.clone().acquire_many_owned(permits).await;
    taken.expect("no semaphore of the adapter is ever closed")
}
