//! The manager's metrics. They are made once for the process, and outlive every controller's run.

use std::time::Duration;

use prometheus::{Gauge, GaugeVec, Histogram, HistogramVec, IntCounter, IntCounterVec};

use super::{election::Role, registry::Configured};
use crate::telemetry::metrics::Metrics;

const SECONDS: &[f64] = &[0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0];
const NO_LABELS: &[&str] = &[];

pub(super) struct ManagerMetrics {
    leader: GaugeVec,
    terms: IntCounterVec,
    running: GaugeVec,
    failures: IntCounterVec,
    reconciles: IntCounterVec,
    reconcile_seconds: HistogramVec,
    throttle_seconds: Histogram,
    options_valid: Gauge,
    options_refused: IntCounter,
    restart_needed: Gauge,
}

impl ManagerMetrics {
    pub fn new(metrics: &Metrics, controllers: &[Configured]) -> Self {
        let gauge = |name, help| {
            metrics
                .gauge(name, help, NO_LABELS)
                .with_label_values(NO_LABELS)
        };
        let this = Self {
            leader: metrics.gauge(
                "tidegate_leader",
                "1 while this replica holds the Lease",
                &["lease"],
            ),
            terms: metrics.counter(
                "tidegate_leader_terms_total",
                "Times that this replica has won the Lease",
                &["lease"],
            ),
            running: metrics.gauge(
                "tidegate_controller_running",
                "1 while the controller runs in this replica",
                &["controller"],
            ),
            failures: metrics.counter(
                "tidegate_controller_failures_total",
                "Times that the controller failed to start, or ended by itself",
                &["controller"],
            ),
            reconciles: metrics.counter(
                "tidegate_reconcile_total",
                "Finished reconciles",
                &["controller", "result"],
            ),
            reconcile_seconds: metrics.histogram(
                "tidegate_reconcile_duration_seconds",
                "How long a reconcile took",
                &["controller"],
                SECONDS,
            ),
            throttle_seconds: metrics
                .histogram(
                    "tidegate_controller_throttle_seconds",
                    "How long a controller's API request waited for --kube-api-qps",
                    NO_LABELS,
                    SECONDS,
                )
                .with_label_values(NO_LABELS),
            options_valid: gauge(
                "tidegate_controller_options_valid",
                "0 while the controller ConfigMap is invalid, and the last good options stand",
            ),
            options_refused: metrics
                .counter(
                    "tidegate_controller_options_refused_total",
                    "Invalid versions of the controller ConfigMap that were seen",
                    NO_LABELS,
                )
                .with_label_values(NO_LABELS),
            restart_needed: gauge(
                "tidegate_controller_options_restart_needed",
                "1 while the ConfigMap asks for another election than the one in use",
            ),
        };
        // An alert can tell a zero from a series that is absent.
        this.options_valid.set(1.0);
        this.leading(Role::Main, false);
        for Configured { name, .. } in controllers {
            this.running(name, false);
            this.failures.with_label_values(&[name]);
        }
        this
    }

    pub fn leading(&self, role: Role, leading: bool) {
        let lease = [match role {
            Role::Main => "main",
            Role::Migration => "migration",
        }];
        self.leader.with_label_values(&lease).set(leading.into());
        self.terms.with_label_values(&lease).inc_by(leading.into());
    }

    pub fn running(&self, controller: &str, running: bool) {
        self.running
            .with_label_values(&[controller])
            .set(running.into());
    }

    pub fn failed(&self, controller: &str) {
        self.failures.with_label_values(&[controller]).inc();
    }

    pub fn reconciled(&self, controller: &str, succeeded: bool, took: Duration) {
        let result = if succeeded { "success" } else { "error" };
        self.reconciles
            .with_label_values(&[controller, result])
            .inc();
        self.reconcile_seconds
            .with_label_values(&[controller])
            .observe(took.as_secs_f64());
    }

    pub fn throttled(&self, waited: Duration) {
        self.throttle_seconds.observe(waited.as_secs_f64());
    }

    pub fn options_judged(&self, valid: bool) {
        self.options_valid.set(valid.into());
        self.options_refused.inc_by((!valid).into());
    }

    pub fn election_change_pending(&self, pending: bool) {
        self.restart_needed.set(pending.into());
    }
}
