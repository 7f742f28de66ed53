//! What became of a delivery, and its record in the metrics and the log.

use std::time::Duration;

use google_cloud_pubsub::model::Message;
use http::StatusCode;
use k8s_openapi::jiff::Timestamp;
use prometheus::{Histogram, IntCounter};

use super::convert::{Unconvertible, publish_time};
use super::reply::BadReply;
use crate::telemetry::logging::chain;
use crate::telemetry::metrics::Metrics;
use crate::telemetry::throttle::Throttle;

const DURATION_BUCKETS: [f64; 14] = [
    0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0, 600.0,
];
const AGE_BUCKETS: [f64; 13] = [
    0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0, 30.0, 120.0, 600.0, 3600.0, 86400.0,
];

const LOG_BURST: u32 = 5;
const LOG_LINES_PER_SECOND: u32 = 1;

/// A delivery that earns an ack.
pub(super) enum Success {
    Delivered,
    /// The transformer accepted the event and gave none back.
    Filtered,
}

/// A delivery that does not. The text names the sink or the transformer.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    Unconvertible(#[from] Unconvertible),
    #[error("the {0} answered {1}")]
    Rejected(&'static str, StatusCode),
    #[error("the {0} answered {1}, and redirects are not followed")]
    Redirected(&'static str, StatusCode),
    #[error("the {0} did not answer in time")]
    Timeout(&'static str),
    #[error("the request to the {0} failed")]
    Unreachable(&'static str, #[source] hyper_util::client::legacy::Error),
    #[error("the transformer's reply is unusable")]
    BadReply(#[from] BadReply),
    #[error("the adapter stopped before the answer came")]
    Abandoned,
}

pub(super) struct Outcomes {
    delivered: IntCounter,
    filtered: IntCounter,
    handed_back: IntCounter,
    unconvertible: Failures,
    rejected: Failures,
    redirected: Failures,
    timeout: Failures,
    unreachable: Failures,
    bad_reply: Failures,
    abandoned: Failures,
    duration: Histogram,
    age: Histogram,
}

/// One kind of failure. Each has its own share of the log, so that a flood hides no other.
struct Failures {
    outcome: &'static str,
    count: IntCounter,
    lines: Throttle,
}

impl Outcomes {
    pub fn new(metrics: &Metrics) -> Self {
        let deliveries = metrics.counter(
            "tidegate_adapter_deliveries_total",
            "Attempts to deliver a message, by what became of them.",
            &["outcome"],
        );
        let count = |outcome| deliveries.with_label_values(&[outcome]);
        let failures = |outcome| Failures {
            outcome,
            count: count(outcome),
            lines: Throttle::new::<LOG_BURST, LOG_LINES_PER_SECOND>(),
        };
        let histogram = |name, help, buckets| {
            let family = metrics.histogram(name, help, &[], buckets);
            family.with_label_values::<&str>(&[])
        };
        Self {
            delivered: count("delivered"),
            filtered: count("filtered"),
            handed_back: count("handed_back"),
            unconvertible: failures("unconvertible"),
            rejected: failures("rejected"),
            redirected: failures("redirected"),
            timeout: failures("timeout"),
            unreachable: failures("unreachable"),
            bad_reply: failures("bad_reply"),
            abandoned: failures("abandoned"),
            duration: histogram(
                "tidegate_adapter_delivery_duration_seconds",
                "Time that an attempt took, the transformer's part included.",
                &DURATION_BUCKETS[..],
            ),
            age: histogram(
                "tidegate_adapter_message_age_seconds",
                "Time from a message's publication to its successful delivery.",
                &AGE_BUCKETS[..],
            ),
        }
    }

    pub fn record(&self, message: &Message, result: &Result<Success, Failure>, took: Duration) {
        self.duration.observe(took.as_secs_f64());
        match result {
            Ok(Success::Delivered) => self.delivered.inc(),
            Ok(Success::Filtered) => self.filtered.inc(),
            Err(failure) => return self.failures(failure).record(message, failure),
        }
        if let Some(published) = publish_time(message) {
            let age = Timestamp::now().duration_since(published);
            self.age.observe(age.as_secs_f64().max(0.0));
        }
    }

    pub fn handed_back(&self) {
        self.handed_back.inc();
    }

    fn failures(&self, failure: &Failure) -> &Failures {
        match failure {
            Failure::Unconvertible(_) => &self.unconvertible,
            Failure::Rejected(..) => &self.rejected,
            Failure::Redirected(..) => &self.redirected,
            Failure::Timeout(_) => &self.timeout,
            Failure::Unreachable(..) => &self.unreachable,
            Failure::BadReply(_) => &self.bad_reply,
            Failure::Abandoned => &self.abandoned,
        }
    }
}

impl Failures {
    fn record(&self, message: &Message, failure: &Failure) {
        self.count.inc();
        let Some(unlogged) = self.lines.allow() else {
            return;
        };
        tracing::warn!(
            outcome = self.outcome,
            message_id = message.message_id,
            error = chain(failure),
            unlogged,
            "not delivered",
        );
    }
}
