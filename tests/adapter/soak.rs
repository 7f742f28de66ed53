//! Messages through a sink that fails, stalls or redirects one time in five, while the adapter is
//! stopped and killed in mid-stream. The benchmark runs the same at full size.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use parking_lot::Mutex;
use serde_json::json;
use testbed::{Adapter, Emulator, Feed, PATIENCE, Received, Sink, address};
use tokio::time::sleep;

const TIMEOUT: &str = "500ms";
const STALL: Duration = Duration::from_secs(2);

#[derive(Debug, clap::Args)]
pub struct Soak {
    /// How many messages to publish
    #[arg(long, default_value_t = 100_000)]
    pub messages: usize,
    /// How often to stop the adapter; it is killed as often again
    #[arg(long, default_value = "10")]
    pub restarts: NonZeroUsize,
    /// How many adapters take over from one that is killed
    #[arg(long, default_value_t = 3)]
    pub replicas: usize,
    /// The adapter's DELIVERY_CONCURRENCY
    #[arg(long, default_value_t = 1000)]
    pub concurrency: u32,
    /// Decides which requests fail, and when the signals come
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    /// Messages that the sink never accepted.
    pub lost: usize,
    /// Acceptances of a message after its first.
    pub duplicates: usize,
    /// Requests that were failed, stalled or redirected.
    pub faults: usize,
    pub redirects_followed: usize,
}

struct Ledger {
    random: fastrand::Rng,
    accepted: Vec<bool>,
    report: Report,
}

impl Soak {
    /// The emulator never ends the stream of a client that was killed, and goes on leasing it
    /// messages. With many such streams a live one starves, so each kill has its own subscription.
    pub async fn run(&self, tidegate: &str, emulator: &Emulator) -> Report {
        let mut random = fastrand::Rng::with_seed(self.seed);
        let messages = self.messages.div_ceil(self.restarts.get());
        let rounds = (0..self.restarts.get())
            .map(|_| self.round(tidegate, emulator, messages, random.fork()));
        let reports = futures::future::join_all(rounds).await;
        let sum = |count: fn(&Report) -> usize| reports.iter().map(count).sum();
        Report {
            lost: sum(|report| report.lost),
            duplicates: sum(|report| report.duplicates),
            faults: sum(|report| report.faults),
            redirects_followed: sum(|report| report.redirects_followed),
        }
    }

    /// One backlog, with a stop and a kill on the way through it.
    async fn round(
        &self,
        tidegate: &str,
        emulator: &Emulator,
        messages: usize,
        mut random: fastrand::Rng,
    ) -> Report {
        let ledger = Arc::new(Mutex::new(Ledger {
            random: random.fork(),
            accepted: vec![false; messages],
            report: Report {
                lost: messages,
                ..Report::default()
            },
        }));
        let sinks_ledger = ledger.clone();
        let sink = Sink::forgetful(address(), move |request| {
            let (wait, response) = sinks_ledger.lock().answer(&request);
            async move {
                if let Some(wait) = wait {
                    sleep(wait).await;
                }
                response
            }
        });
        let feed = Feed::new(emulator, json!({"ackDeadlineSeconds": 10})).await;
        feed.publish((0..messages).map(|n| n.to_string())).await;
        let concurrency = self.concurrency.to_string();
        let env = [
            ("DELIVERY_TIMEOUT", TIMEOUT),
            ("DELIVERY_CONCURRENCY", &concurrency),
        ];
        let start = || Adapter::start(tidegate, &feed, &sink.url(), &env);
        let outstanding = || ledger.lock().report.lost;

        let stopped = start();
        progress(messages * random.usize(60..90) / 100, outstanding).await;
        stopped.stop().await;
        let killed = start();
        progress(messages * random.usize(5..30) / 100, outstanding).await;
        drop(killed);
        let _replicas: Vec<_> = (0..self.replicas).map(|_| start()).collect();
        progress(0, outstanding).await;
        ledger.lock().report.clone()
    }
}

/// Returns when no more than `until` are outstanding, or when that number has stopped falling.
async fn progress(until: usize, outstanding: impl Fn() -> usize) {
    let (mut last, mut since) = (outstanding(), Instant::now());
    while last > until && since.elapsed() < PATIENCE {
        sleep(Duration::from_millis(2)).await;
        if outstanding() < last {
            (last, since) = (outstanding(), Instant::now());
        }
    }
}

impl Ledger {
    fn answer(&mut self, request: &Received) -> (Option<Duration>, Response) {
        if request.uri != "/" {
            self.report.redirects_followed += 1;
            return (None, StatusCode::OK.into_response());
        }
        let elsewhere = [(header::LOCATION, "/elsewhere")];
        let fault = match self.random.u8(..15) {
            0 => (None, StatusCode::INTERNAL_SERVER_ERROR.into_response()),
            1 => (None, (StatusCode::FOUND, elsewhere).into_response()),
            2 => (Some(STALL), StatusCode::GATEWAY_TIMEOUT.into_response()),
            _ => {
                self.accept(request);
                return (None, StatusCode::ACCEPTED.into_response());
            }
        };
        self.report.faults += 1;
        fault
    }

    fn accept(&mut self, request: &Received) {
        let number: usize = String::from_utf8_lossy(&request.body).parse().unwrap();
        if std::mem::replace(&mut self.accepted[number], true) {
            self.report.duplicates += 1;
        } else {
            self.report.lost -= 1;
        }
    }
}
