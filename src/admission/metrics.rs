//! The `tidegate_admission_*` metrics. Every series is looked up once, off the hot path.

use std::time::Duration;

use axum::http::StatusCode;
use prometheus::{Histogram, IntCounter, IntCounterVec};

use super::review::Operation;
use super::rules::{Outcome, Rule};
use crate::telemetry::metrics::Metrics;

const OPERATIONS: [&str; 3] = ["CREATE", "UPDATE", "other"];
const VERDICTS: [&str; 4] = ["allowed", "patched", "warned", "denied"];
const BUCKETS: [f64; 15] = [
    0.000_05, 0.000_1, 0.000_25, 0.000_5, 0.001, 0.002_5, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
    1.0, 2.5,
];

pub(super) struct AdmissionMetrics {
    requests: [[[IntCounter; VERDICTS.len()]; OPERATIONS.len()]; Rule::ALL.len()],
    durations: [Histogram; Rule::ALL.len()],
    errors: IntCounterVec,
}

impl AdmissionMetrics {
    pub fn new(metrics: &Metrics) -> Self {
        let requests = metrics.counter(
            "tidegate_admission_requests_total",
            "Reviews answered. The verdict is warned where a rule in warn mode would have denied.",
            &["rule", "operation", "verdict"],
        );
        let durations = metrics.histogram(
            "tidegate_admission_duration_seconds",
            "Time from a review's headers to its answer.",
            &["rule"],
            &BUCKETS,
        );
        let errors = metrics.counter(
            "tidegate_admission_errors_total",
            "Requests answered with an HTTP error instead of a verdict.",
            &["code"],
        );
        for code in ["400", "408", "413", "429", "500"] {
            errors.with_label_values(&[code]);
        }
        Self {
            requests: Rule::ALL.map(|rule| {
                OPERATIONS.map(|operation| {
                    VERDICTS.map(|it| requests.with_label_values(&[rule.name(), operation, it]))
                })
            }),
            durations: Rule::ALL.map(|rule| durations.with_label_values(&[rule.name()])),
            errors,
        }
    }

    /// Counts a review, and returns the name of its verdict.
    pub fn answered(
        &self,
        operation: Operation,
        outcome: &Outcome,
        took: Duration,
    ) -> &'static str {
        let operation = match operation {
            Operation::Create => 0,
            Operation::Update => 1,
            Operation::Delete | Operation::Connect => 2,
        };
        let verdict = match outcome {
            _ if !outcome.verdict.is_allowed() => 3,
            _ if !outcome.waived.is_empty() => 2,
            _ => usize::from(!outcome.patch.is_empty()),
        };
        self.requests[outcome.rule as usize][operation][verdict].inc();
        self.durations[outcome.rule as usize].observe(took.as_secs_f64());
        VERDICTS[verdict]
    }

    pub fn failed(&self, status: StatusCode) {
        self.errors.with_label_values(&[status.as_str()]).inc();
    }
}
