//! A bound on how often one kind of line is logged.

use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU64, Ordering};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};

/// Lets lines through at a steady rate, after a first burst, and counts the rest.
pub struct Throttle {
    lines: DefaultDirectRateLimiter,
    unlogged: AtomicU64,
}

impl Throttle {
    /// Allows `BURST` lines at once, and then `PER_SECOND`.
    pub fn new<const BURST: u32, const PER_SECOND: u32>() -> Self {
        let quota = const {
            let rate = NonZeroU32::new(PER_SECOND).expect("a rate");
            Quota::per_second(rate).allow_burst(NonZeroU32::new(BURST).expect("a burst"))
        };
        Self {
            lines: RateLimiter::direct(quota),
            unlogged: AtomicU64::new(0),
        }
    }

    /// If this line may be logged, how many were left out since the last one.
    pub fn allow(&self) -> Option<u64> {
        if self.lines.check().is_ok() {
            return Some(self.unlogged.swap(0, Ordering::Relaxed));
        }
        self.unlogged.fetch_add(1, Ordering::Relaxed);
        None
    }
}
