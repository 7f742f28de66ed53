//! knative-gcp's one metric, under its name and labels, for the dashboards that read it.

use std::collections::HashMap;

use http::{HeaderValue, StatusCode};
use parking_lot::Mutex;
use prometheus::{IntCounter, IntCounterVec};

use super::args::AdapterArgs;
use crate::cloudevents::{self, Event};
use crate::telemetry::metrics::Metrics;

/// Publishers choose types and sources, and Cloud Build has a source for each build. Past this
/// many series, or past the original's limit on a label's length, both labels read `other`.
const MAX_SERIES: usize = 200;
const MAX_LABEL_BYTES: usize = 255;
const OTHER: HeaderValue = HeaderValue::from_static("other");

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct EventLabels {
    kind: HeaderValue,
    source: HeaderValue,
}

impl EventLabels {
    pub fn of(event: &Event) -> Self {
        let label = |header| {
            let value = event.headers.get(header);
            let value = value.filter(|value| value.len() <= MAX_LABEL_BYTES);
            value.cloned().unwrap_or(OTHER)
        };
        Self {
            kind: label(cloudevents::TYPE),
            source: label(cloudevents::SOURCE),
        }
    }
}

pub(super) struct EventCount {
    family: IntCounterVec,
    object: [String; 3],
    series: Mutex<HashMap<(EventLabels, StatusCode), IntCounter>>,
}

impl EventCount {
    pub fn new(args: &AdapterArgs, metrics: &Metrics) -> Self {
        let name = match args.metrics.component.as_str() {
            "channel" => "channel_event_count",
            _ => "source_event_count",
        };
        let labels = [
            "namespace_name",
            "name",
            "resource_group",
            "event_type",
            "event_source",
            "response_code",
            "response_code_class",
        ];
        Self {
            family: metrics.counter(name, "Responses from the sink or the transformer.", &labels),
            object: [&args.namespace, &args.name, &args.resource_group].map(String::clone),
            series: Mutex::default(),
        }
    }

    pub fn count(&self, labels: EventLabels, status: StatusCode) {
        let mut series = self.series.lock();
        let mut key = (labels, status);
        if let Some(counter) = series.get(&key) {
            return counter.inc();
        }
        if series.len() >= MAX_SERIES {
            key.0 = EventLabels {
                kind: OTHER,
                source: OTHER,
            };
        }
        let counter = series.entry(key).or_insert_with_key(|(labels, status)| {
            let [namespace, name, group] = &self.object;
            self.family.with_label_values::<&str>(&[
                namespace,
                name,
                group,
                &String::from_utf8_lossy(labels.kind.as_bytes()),
                &String::from_utf8_lossy(labels.source.as_bytes()),
                status.as_str(),
                &format!("{}xx", status.as_u16() / 100),
            ])
        });
        counter.inc();
    }
}
