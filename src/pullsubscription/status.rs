//! The status. Doc comments here are what `kubectl explain` shows.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the controller last saw.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PullSubscriptionStatus {
    /// The generation that the rest describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, and the conditions that it sums up.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The sink's URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sink_uri: Option<String>,
    /// The transformer's URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transformer_uri: Option<String>,
    /// The project of the subscription.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project_id: Option<String>,
    /// The ID of the subscription.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subscription_id: Option<String>,
    /// What the spec asked of the subscription when it was last reconciled, by setting.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub subscription_settings: BTreeMap<String, String>,
    /// Settings that were made by hand. Each stays until its field in the spec is edited.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept_settings: Vec<String>,
    /// The Workload Identity grant that the adapter relies on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload_identity: Option<WorkloadIdentityBinding>,
}

/// A grant of roles/iam.workloadIdentityUser.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadIdentityBinding {
    /// The Google service account whose policy holds the grant.
    pub google_service_account: String,
    /// The Kubernetes ServiceAccount, as an IAM member.
    pub member: String,
    /// Whether Tidegate made the grant, and so revokes it with its last user.
    pub granted: bool,
}

/// One aspect of the object's state.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// Which aspect.
    #[serde(rename = "type")]
    pub type_: String,
    /// True, False or Unknown.
    pub status: String,
    /// The cause, in one word.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The cause and its cure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Info on a condition that Ready does not need.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub severity: Option<String>,
    /// When it last changed, in RFC 3339.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<String>,
}
