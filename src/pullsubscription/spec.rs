//! The spec as users write it. Doc comments here are what `kubectl explain` shows.
//!
//! Every field is optional and loosely typed, so that any stored object can be read; validation
//! turns it into precise types.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::PullSubscriptionStatus;

/// Delivers the messages of a Pub/Sub topic to an HTTP sink, as CloudEvents.
#[derive(
    kube::CustomResource, Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema,
)]
#[kube(
    group = "internal.events.cloud.google.com",
    version = "v1",
    kind = "PullSubscription",
    doc = "Delivers the messages of a Pub/Sub topic to an HTTP sink, as CloudEvents.",
    namespaced,
    status = "PullSubscriptionStatus",
    derive = "PartialEq",
    derive = "Default",
    category = "all",
    category = "knative",
    category = "pubsub",
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name": "Reason", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct PullSubscriptionSpec {
    /// A topic ID, or projects/PROJECT/topics/TOPIC. Required and immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
    /// The project of the subscription, and of a topic given by ID. By default Tidegate's own. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// Where events go. Required.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sink: Option<Destination>,
    /// Receives each event first; its reply goes to the sink instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transformer: Option<Destination>,
    /// Changes made to each event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ce_overrides: Option<CeOverrides>,
    /// How long Pub/Sub waits for a silent adapter before it delivers again: 10s to 10m. Default 30s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ack_deadline: Option<String>,
    /// How long Pub/Sub keeps a message: 10m to 744h. Default 168h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention_duration: Option<String>,
    /// Keeps acknowledged messages too, so that they can be replayed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retain_acked_messages: Option<bool>,
    /// A Google service account key for the adapter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<SecretSelector>,
    /// The Kubernetes service account that the adapter runs as.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account_name: Option<String>,
    /// How a message becomes an event: pubsub_pull, pubsub, storage, scheduler, build or auditlogs. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adapter_type: Option<String>,
    /// The ID of an existing subscription to use. It is never changed or deleted. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subscription: Option<String>,
    /// Delete, the default, or Retain, which keeps the subscription and its backlog when this object goes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_policy: Option<String>,
    /// A Pub/Sub filter of at most 256 bytes. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    /// Delivers the messages of each ordering key in order. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ordered: Option<bool>,
    /// Timeouts, concurrency and retries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery: Option<Delivery>,
}

/// An object with an address, a URL, or a path below an object's address.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Destination {
    /// A Service, or any object with status.address.url.
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<Reference>,
    /// An http or https URL or, beside ref, a reference relative to its address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uri: Option<String>,
}

/// Names another object.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reference {
    /// Its group and version. Required.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_version: Option<String>,
    /// Its kind. Required.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// Its name. Required.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Its namespace. By default that of the PullSubscription.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

/// Changes made to each event.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct CeOverrides {
    /// Extension attributes to set. Names are ASCII letters and digits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extensions: Option<BTreeMap<String, String>>,
}

/// One entry of a Secret.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct SecretSelector {
    /// The Secret's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The entry's key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Lets the adapter's pod start without the Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub optional: Option<bool>,
}

impl SecretSelector {
    /// Whether it names nothing, as `{}` does.
    pub fn is_empty(&self) -> bool {
        given(&self.name).is_none() && given(&self.key).is_none()
    }
}

/// Timeouts, concurrency and retries.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    /// The bound on one request to the sink or transformer: up to 1h. Default 10m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<String>,
    /// Messages in flight in one adapter: 1 to 100000. Default 1000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<i64>,
    /// The first pause before a failed message is delivered again: up to 10m. Default 1s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_backoff: Option<String>,
    /// The longest such pause: up to 10m. Default 10m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_backoff: Option<String>,
    /// The topic that takes a message after maxAttempts failures.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dead_letter_topic: Option<String>,
    /// Attempts before a message goes to deadLetterTopic: 5 to 100. Default 5.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_attempts: Option<i64>,
}

/// The text of a field, unless it is absent or empty: Go clients write the one as the other.
pub fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}
