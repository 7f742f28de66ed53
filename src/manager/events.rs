//! Publishes Events, folding a repeat into the series of its first occurrence.
//!
//! kube's recorder will not do: it folds Events whose notes differ, so that the newer cause is
//! never shown, and its names are too long for an object whose own name is near the limit.

use std::{collections::HashMap, time::Duration};

use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{
    Api, Client,
    api::{ObjectMeta, Patch},
    runtime::events::EventType,
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

/// The API server refuses a longer note.
const NOTE_BYTES: usize = 1024;
/// Leaves room for the suffix in a name of 253 characters.
const NAME_PREFIX_BYTES: usize = 220;
/// As in client-go: after this long without a repeat, a series is finished.
const SERIES_GAP: Duration = Duration::from_mins(6);

/// The Events that one controller has published lately.
pub(super) struct Events {
    client: Client,
    controller: &'static str,
    instance: String,
    series: Mutex<HashMap<Occurrence, Series>>,
}

#[derive(PartialEq, Eq, Hash)]
struct Occurrence {
    object: [Option<String>; 3],
    reason: String,
    note: String,
}

#[derive(Clone)]
struct Series {
    event_name: String,
    count: i32,
    last: Instant,
}

impl Events {
    pub fn new(client: Client, controller: &'static str, instance: &str) -> Self {
        Self {
            client,
            controller,
            instance: instance.to_owned(),
            series: Mutex::default(),
        }
    }

    /// An Event is only a report, so a failure to publish it is logged and goes no further.
    pub async fn publish(
        &self,
        about: &ObjectReference,
        kind: EventType,
        reason: &str,
        note: &str,
    ) {
        let note = &note[..note.floor_char_boundary(NOTE_BYTES)];
        let occurrence = Occurrence {
            object: [&about.namespace, &about.name, &about.uid].map(Clone::clone),
            reason: reason.to_owned(),
            note: note.to_owned(),
        };
        let earlier = {
            let mut series = self.series.lock();
            series.retain(|_, series| series.last.elapsed() < SERIES_GAP);
            series.remove(&occurrence)
        };
        let namespace = about.namespace.as_deref().unwrap_or("default");
        let api = Api::<Event>::namespaced(self.client.clone(), namespace);
        let now = MicroTime(Timestamp::now());
        let count = earlier.as_ref().map_or(1, |series| series.count + 1);
        let (event_name, written) = match earlier {
            Some(Series { event_name, .. }) => {
                let patch =
                    Patch::Merge(json!({"series": {"count": count, "lastObservedTime": now}}));
                let written = api.patch(&event_name, &Default::default(), &patch).await;
                (event_name, written)
            }
            None => {
                let event_name = event_name(about.name.as_deref().unwrap_or(self.controller));
                let event = Event {
                    metadata: ObjectMeta {
                        name: Some(event_name.clone()),
                        ..Default::default()
                    },
                    regarding: Some(about.clone()),
                    event_time: Some(now),
                    type_: Some(format!("{kind:?}")),
                    reason: Some(reason.to_owned()),
                    note: Some(note.to_owned()),
                    action: Some("Reconcile".to_owned()),
                    reporting_controller: Some(format!("tidegate.dev/{}", self.controller)),
                    reporting_instance: Some(self.instance.clone()),
                    ..Default::default()
                };
                (event_name, api.create(&Default::default(), &event).await)
            }
        };
        match written {
            Ok(_) => {
                let last = Instant::now();
                let series = Series {
                    event_name,
                    count,
                    last,
                };
                self.series.lock().insert(occurrence, series);
            }
            Err(error) => tracing::warn!(%error, reason, "cannot publish an Event"),
        }
    }
}

fn event_name(object: &str) -> String {
    let prefix = &object[..object.floor_char_boundary(NAME_PREFIX_BYTES)];
    let prefix = prefix.trim_end_matches(['-', '.']);
    format!("{prefix}.{:016x}", fastrand::u64(..))
}
