//! What a PullSubscription asks for: names, the subscription's settings, and manifests. No I/O.

mod deployment;
mod keda;
pub mod names;
pub mod subscription;

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

pub use deployment::{ADAPTER_CONTAINER, ADAPTER_LABEL, TRANSFORMER_URI};
pub use keda::{KEDA_API_VERSION, SCALER_LABEL};

use super::{GROUP, KIND, Validated};
use crate::labels::{Mode, Stamp};

/// What the admin chose for the whole install.
#[derive(Clone, Debug, Default)]
pub struct Install {
    /// The adapter's image.
    pub image: String,
    /// The Pub/Sub emulator that adapters use in place of Google.
    pub emulator_host: Option<String>,
    /// Where KEDA reads backlogs. It never comes from an object, since KEDA sends a token there.
    pub monitoring_url: String,
    /// The credentials for those reads, in place of each object's own.
    pub cluster_trigger_authentication: Option<String>,
}

/// The adapter's logging and tracing, as JSON for its environment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AdapterTelemetry {
    /// `K_LOGGING_CONFIG`.
    pub logging: String,
    /// `K_TRACING_CONFIG`.
    pub tracing: String,
}

/// A valid object with everything resolved: all that its manifests are built from.
#[derive(Clone, Copy, Debug)]
pub struct Plan<'a> {
    /// The object's metadata.
    pub owner: &'a ObjectMeta,
    /// Its spec.
    pub spec: &'a Validated<'a>,
    /// The name of each child.
    pub workload: &'a str,
    /// The subscription's project.
    pub project: &'a str,
    /// The subscription's ID.
    pub subscription: &'a str,
    /// The sink's URL.
    pub sink: &'a str,
    /// The transformer's URL.
    pub transformer: Option<&'a str>,
    /// The fewest replicas. It is above the spec's where zero would let the subscription expire.
    pub min_scale: i32,
    /// The install's settings.
    pub install: &'a Install,
    /// The adapter's logging and tracing.
    pub telemetry: &'a AdapterTelemetry,
}

impl Plan<'_> {
    /// The metadata of a child: named, stamped and owned.
    fn metadata(&self, mut labels: BTreeMap<String, String>) -> Value {
        let stamp = Stamp::of(Mode::Generation, self.owner);
        labels.extend(stamp.iter().flat_map(Stamp::labels));
        let mut owner = owner_reference(self.owner);
        owner["controller"] = true.into();
        owner["blockOwnerDeletion"] = true.into();
        json!({
            "name": self.workload,
            "namespace": self.owner.namespace,
            "labels": labels,
            "ownerReferences": [owner],
        })
    }

    fn name_label(&self) -> String {
        names::label_value(self.owner.name.as_deref().unwrap_or_default())
    }
}

/// A reference to a PullSubscription as one owner among several.
pub fn owner_reference(owner: &ObjectMeta) -> Value {
    json!({
        "apiVersion": format!("{GROUP}/v1"),
        "kind": KIND,
        "name": owner.name,
        "uid": owner.uid,
        "controller": false,
    })
}
