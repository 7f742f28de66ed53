//! The fast path's metrics.

use std::time::SystemTime;

use prometheus::{Gauge, GaugeVec, Histogram, IntCounter, IntCounterVec};

use super::cycle::Call;
use crate::telemetry::metrics::Metrics;

const LATENCY_BUCKETS: [f64; 13] = [
    0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 200.0,
];
const NO_LABELS: &[&str] = &[];

pub(super) struct WakeMetrics {
    wakeups: IntCounter,
    latency: Histogram,
    failures: IntCounterVec,
    objects: GaugeVec,
}

impl WakeMetrics {
    pub fn new(metrics: &Metrics) -> Self {
        let wakeups = metrics.counter(
            "tidegate_wakeups_total",
            "Adapters lifted from zero replicas",
            &[],
        );
        let latency = metrics.histogram(
            "tidegate_wake_latency_seconds",
            "Time from the publishing of a message to the lift of its adapter",
            &[],
            &LATENCY_BUCKETS,
        );
        let failures = metrics.counter(
            "tidegate_wake_failures_total",
            "Calls of the fast path that failed",
            &["call"],
        );
        for call in Call::ALL {
            failures.with_label_values(&[label(call)]);
        }
        Self {
            wakeups: wakeups.with_label_values(NO_LABELS),
            latency: latency.with_label_values(NO_LABELS),
            failures,
            objects: metrics.gauge(
                "tidegate_wake_objects",
                "PullSubscriptions on the fast path",
                &["state"],
            ),
        }
    }

    pub fn lifted(&self, published: Option<SystemTime>) {
        self.wakeups.inc();
        if let Some(published) = published {
            // Google's clock may be ahead of this one.
            self.latency
                .observe(published.elapsed().unwrap_or_default().as_secs_f64());
        }
    }

    pub fn failed(&self, call: Call) {
        self.failures.with_label_values(&[label(call)]).inc();
    }

    /// Counts one object in `state` until the result is dropped.
    pub fn count(&self, state: &str) -> Counted {
        let gauge = self.objects.with_label_values(&[state]);
        gauge.inc();
        Counted(gauge)
    }
}

pub(super) struct Counted(Gauge);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}

fn label(call: Call) -> String {
    format!("{call:?}").to_lowercase()
}
