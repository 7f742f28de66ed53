//! The controller manager: a registry of controllers, which it runs while this replica leads.
//!
//! A program adds controllers to a [`Registry`], gives its command their flags with [`add_flags`],
//! and runs the [`Manager`] that the parsed flags describe. `examples/custom_controller.rs` does
//! all of that through [`crate::cli`].

mod client;
mod configmap;
mod context;
mod election;
mod events;
mod flags;
mod lease;
mod metrics;
mod profiling;
mod reconcile;
mod registry;
mod run;
mod supervisor;
mod term;

use std::time::Duration;

pub use context::Context;
pub use flags::{BadFlags, add_flags};
pub use kube::runtime::events::EventType;
pub use registry::{Outcome, Registration, Registry, RegistryError, StartError};
pub use run::Manager;
use run::Shared;

/// A random time from `base` to `1 + factor` times `base`.
fn jitter(base: Duration, factor: f64) -> Duration {
    base.mul_f64(1.0 + factor * fastrand::f64())
}

/// The pause after this many failures in a row.
pub(crate) fn backoff(first: Duration, longest: Duration, failures: u32) -> Duration {
    let doubled = first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1)));
    jitter(doubled.min(longest), 0.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn jitter_spreads_over_its_whole_range() {
        fastrand::seed(1);
        let mut draws: Vec<_> = (0..200).map(|_| jitter(SECOND, 1.0).as_millis()).collect();
        draws.sort_unstable();
        assert!((1000..1100).contains(&draws[0]) && (1900..2000).contains(&draws[199]));
    }

    #[test]
    fn backoff_doubles_up_to_its_limit() {
        let seconds = [1, 2, 3, 4, u32::MAX].map(|n| backoff(SECOND, 5 * SECOND, n).as_secs());
        assert_eq!(seconds, [1, 2, 4, 5, 5]);
    }
}
