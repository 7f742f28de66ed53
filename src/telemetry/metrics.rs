//! The metrics of one process. There is no global registry, so tests run side by side.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus::core::Collector;
use prometheus::{GaugeVec, HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry};

/// A registry in which asking for a metric again gives the same one, so that a controller that
/// is stopped and started keeps its counts.
///
/// Names and labels are constants of the program. An invalid one, or one name used for two types,
/// is a bug and panics.
#[derive(Clone, Default)]
pub struct Metrics {
    registry: Registry,
    by_name: Arc<Mutex<HashMap<&'static str, Box<dyn Any + Send>>>>,
}

impl Metrics {
    /// A registry that also reports this process's CPU, memory and file descriptors.
    pub fn for_process() -> Self {
        let metrics = Self::default();
        #[cfg(target_os = "linux")]
        metrics
            .registry
            .register(Box::new(
                prometheus::process_collector::ProcessCollector::for_self(),
            ))
            .expect("the registry is empty");
        metrics
    }

    /// A family of counters.
    pub fn counter(&self, name: &'static str, help: &str, labels: &[&str]) -> IntCounterVec {
        self.family(name, || IntCounterVec::new(Opts::new(name, help), labels))
    }

    /// A family of gauges.
    pub fn gauge(&self, name: &'static str, help: &str, labels: &[&str]) -> GaugeVec {
        self.family(name, || GaugeVec::new(Opts::new(name, help), labels))
    }

    /// A family of histograms.
    pub fn histogram(
        &self,
        name: &'static str,
        help: &str,
        labels: &[&str],
        buckets: &[f64],
    ) -> HistogramVec {
        let options = HistogramOpts::new(name, help).buckets(buckets.to_vec());
        self.family(name, || HistogramVec::new(options, labels))
    }

    /// The registry itself, for a collector of one's own.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// Everything, in Prometheus's text format.
    pub fn render(&self) -> prometheus::Result<String> {
        prometheus::TextEncoder::new().encode_to_string(&self.registry.gather())
    }

    fn family<C: Collector + Clone + 'static>(
        &self,
        name: &'static str,
        make: impl FnOnce() -> prometheus::Result<C>,
    ) -> C {
        let mut by_name = self.by_name.lock();
        let known = by_name.entry(name).or_insert_with(|| {
            let family = make().expect("a metric's name and labels are valid");
            self.registry
                .register(Box::new(family.clone()))
                .expect("a metric is registered once");
            Box::new(family)
        });
        known
            .downcast_ref::<C>()
            .expect("a metric has one type")
            .clone()
    }
}
