//! The generic options of a controller manager, and the judgement of ConfigMaps that hold them.

use std::time::Duration;

/// A token bucket's figures.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RateLimit {
    /// Tokens a second, above 0.
    pub qps: f64,
    /// The bucket's size, at least 1.
    pub burst: u32,
}

/// A manager's options, parsed and checked.
#[derive(Debug, Clone, PartialEq)]
pub struct Options {
    /// The least time between resyncs. Zero turns them off.
    pub min_resync_period: Duration,
    /// The limit on the controllers' requests, if there is one.
    pub rate_limit: Option<RateLimit>,
}
