//! The manager's metrics. They are made once for the process, and outlive every controller's run.

use std::time::Duration;

use prometheus::Registry;

pub(super) struct Metrics {}

impl Metrics {
    pub fn throttled(&self, _waited: Duration) {}
    pub fn reconciled(&self, _controller: &str, _succeeded: bool, _took: Duration) {}
}
