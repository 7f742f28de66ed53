//! Numbered messages, and the ledger of those that reach the sink.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use parking_lot::Mutex;
use testbed::{Emulator, Sink, address};
use tokio_util::sync::CancellationToken;

use crate::load::repeat;
use crate::objects::{STREAMS, topic};
use crate::system::PROJECT;

/// One topic gets a batch each period: 50 messages a second in all.
const PERIOD: Duration = Duration::from_millis(200);
const BATCH: usize = 10;

pub struct Messages {
    sink: Sink,
    /// How often each published message has arrived.
    arrivals: Arc<Mutex<Vec<usize>>>,
}

impl Messages {
    /// Starts the sink, and creates every topic.
    pub async fn start(emulator: &Emulator) -> Self {
        for index in 0..=STREAMS {
            emulator.create_topic(&full_topic(index)).await;
        }
        let arrivals = Arc::<Mutex<Vec<usize>>>::default();
        let ledger = arrivals.clone();
        let sink = Sink::forgetful(address(), move |request| {
            let number = String::from_utf8_lossy(&request.body).parse::<usize>();
            ledger.lock()[number.expect("a number")] += 1;
            async { StatusCode::ACCEPTED }
        });
        Self { sink, arrivals }
    }

    pub fn sink_url(&self) -> String {
        self.sink.url()
    }

    /// Publishes straight to the emulator, so a backlog grows while adapters are cut off from it.
    pub async fn publish(&self, emulator: &Emulator, stop: &CancellationToken) {
        repeat(PERIOD, stop, async || {
            let first = self.arrivals.lock().len();
            self.arrivals.lock().resize(first + BATCH, 0);
            let batch = (first..first + BATCH).map(|number| Emulator::message(number.to_string()));
            emulator
                .publish(&full_topic(first / BATCH % STREAMS), batch)
                .await;
        })
        .await;
    }

    pub fn missing(&self) -> Vec<String> {
        let arrivals = self.arrivals.lock();
        let missing = (0..arrivals.len()).filter(|number| arrivals[*number] == 0);
        missing
            .map(|number| format!("message {number} never arrived"))
            .collect()
    }

    /// How many were published, and how many arrivals were not a message's first.
    pub fn counts(&self) -> (usize, usize) {
        let arrivals = self.arrivals.lock();
        (
            arrivals.len(),
            arrivals.iter().map(|count| count.saturating_sub(1)).sum(),
        )
    }
}

fn full_topic(index: usize) -> String {
    format!("projects/{PROJECT}/topics/{}", topic(index))
}
