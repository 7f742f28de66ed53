//! Logs, metrics, probes and traces, for the server and the adapter alike.

pub mod logging;
pub mod metrics;
pub mod probes;
pub mod throttle;
pub mod traces;
