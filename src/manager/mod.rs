//! The controller manager: a registry of controllers, which it runs while this replica leads.
#![allow(dead_code, unused_imports)]

mod client;
mod context;
mod events;
mod metrics;
mod reconcile;
mod registry;
mod term;

use std::{
    any::{Any, TypeId},
    collections::HashMap,
    sync::Arc,
    time::Duration,
};

pub use context::Context;
pub use kube::runtime::events::EventType;
use parking_lot::Mutex;
pub use registry::{Outcome, Registration, Registry, RegistryError, StartError};
use tokio::sync::watch;

use crate::options::Options;

/// What lasts as long as the process, across terms of leadership and runs of controllers.
struct Shared {
    /// Neither limited nor retrying: controllers get a wrapper of it.
    client: kube::Client,
    namespace: String,
    identity: String,
    options: watch::Receiver<Options>,
    bucket: client::Bucket,
    metrics: metrics::Metrics,
    exported: crate::telemetry::metrics::Metrics,
}

/// A random time from `base` to `1 + factor` times `base`.
fn jitter(base: Duration, factor: f64) -> Duration {
    base.mul_f64(1.0 + factor * fastrand::f64())
}

/// The pause after this many failures in a row.
fn backoff(first: Duration, longest: Duration, failures: u32) -> Duration {
    let doubled = first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1)));
    jitter(doubled.min(longest), 0.1)
}
