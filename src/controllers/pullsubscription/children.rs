//! The watches of what the controller makes. Each is limited by a label, and keeps only what a
//! pass reads, so memory follows the number of PullSubscriptions and not the size of the cluster.

use std::sync::Arc;
use std::time::Duration;

use kube::api::{DynamicObject, GroupVersionKind};
use serde::Deserialize;
use serde_json::{Value, json};

use super::apply;
use super::cache::{Cache, Source};
use super::identity::{self, Account};
use super::pods::Pod;
use crate::manager::Context;
use crate::pullsubscription::Condition;
use crate::pullsubscription::build::{ADAPTER_LABEL, SCALER_LABEL};

/// KEDA is noticed this soon after it is installed.
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

pub(super) struct Children {
    pub deployments: Arc<Cache<Child<Rollout>>>,
    pub scaled_objects: Arc<Cache<Child<Scaler>>>,
    pub authentications: Arc<Cache<Child<()>>>,
    /// Filed under the name label of their PullSubscription.
    pub pods: Arc<Cache<Pod>>,
    pub accounts: Arc<Cache<Account>>,
}

impl Children {
    pub fn watch(context: &Context) -> Self {
        let source = |group, version, kind, label| Source {
            kind: GroupVersionKind::gvk(group, version, kind),
            label: Some(label),
            by_label: kind == "Pod",
            longest_pause: LONGEST_PAUSE,
        };
        let keda = |kind| source("keda.sh", "v1alpha1", kind, SCALER_LABEL);
        let deployments = source("apps", "v1", "Deployment", ADAPTER_LABEL);
        let accounts = source("", "v1", "ServiceAccount", identity::ACCOUNT_LABEL);
        Self {
            deployments: spawn(context, deployments, Child::of),
            scaled_objects: spawn(context, keda("ScaledObject"), Child::of),
            authentications: spawn(context, keda("TriggerAuthentication"), Child::of),
            pods: spawn(context, source("", "v1", "Pod", ADAPTER_LABEL), Pod::of),
            accounts: spawn(context, accounts, Account::of),
        }
    }
}

fn spawn<T: PartialEq + Send + Sync + 'static>(
    context: &Context,
    source: Source,
    digest: fn(DynamicObject) -> T,
) -> Arc<Cache<T>> {
    let cache = Cache::new(source, digest);
    context.spawn("watch of children", cache.clone().run(context.client()));
    cache
}

/// An applied object, and its state `S`.
#[derive(Debug, PartialEq)]
pub(super) struct Child<S> {
    /// As text, which is a tenth of the size of a tree.
    manifest: Box<str>,
    pub deleting: bool,
    /// Whether another field manager has set something in its pod.
    pub tampered: bool,
    pub state: S,
}

/// What a pass reads from a child beside its manifest.
pub(super) trait State: PartialEq {
    fn of(object: &Value) -> Self;
}

impl<S: State> Child<S> {
    pub fn of(
        DynamicObject {
            metadata, mut data, ..
        }: DynamicObject,
    ) -> Self {
        let state = S::of(&data);
        let mut spec = data.get_mut("spec").map(Value::take);
        if let Some(Value::Object(spec)) = &mut spec {
            spec.remove("replicas");
        }
        let manifest = json!({"spec": spec, "metadata": {
            "labels": metadata.labels,
            "annotations": metadata.annotations,
            "ownerReferences": metadata.owner_references,
        }});
        Self {
            manifest: manifest.to_string().into(),
            deleting: metadata.deletion_timestamp.is_some(),
            tampered: metadata
                .managed_fields
                .iter()
                .flatten()
                .any(apply::is_foreign_to_pod),
            state,
        }
    }

    pub fn is_owned_only_by(&self, uid: &str) -> bool {
        let manifest = self.manifest();
        let owners = manifest["metadata"]["ownerReferences"].as_array();
        matches!(owners.map(Vec::as_slice), Some([owner]) if owner["uid"] == uid)
    }

    /// Its labels, annotations, owners and spec.
    pub fn manifest(&self) -> Value {
        serde_json::from_str(&self.manifest).unwrap_or_default()
    }
}

impl State for () {
    fn of(_: &Value) {}
}

/// The state of a Deployment.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Rollout {
    /// `spec.replicas`.
    pub replicas: i64,
    pub available: i64,
    pub conditions: Conditions,
}

impl State for Rollout {
    fn of(object: &Value) -> Self {
        Self {
            replicas: object["spec"]["replicas"].as_i64().unwrap_or(1),
            available: object["status"]["availableReplicas"].as_i64().unwrap_or(0),
            conditions: Conditions::of(object, &["Available", "Progressing", "ReplicaFailure"]),
        }
    }
}

/// The state of a ScaledObject.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Scaler {
    pub conditions: Conditions,
    /// Whether KEDA's last read of the backlog failed.
    pub failing: bool,
}

impl State for Scaler {
    fn of(object: &Value) -> Self {
        let health = object["status"]["health"].as_object();
        Self {
            conditions: Conditions::of(object, &["Ready", "Fallback", "Paused"]),
            failing: health
                .into_iter()
                .flatten()
                .any(|(_, it)| it["status"] == "Failing"),
        }
    }
}

/// Some of an object's conditions.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Conditions(Vec<Condition>);

impl Conditions {
    pub fn of(object: &Value, types: &[&str]) -> Self {
        let all = object["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten();
        let all = all.filter_map(|condition| Condition::deserialize(condition).ok());
        Self(
            all.filter(|it| types.contains(&it.type_.as_str()))
                .collect(),
        )
    }

    /// The condition of this type, if it has this status.
    pub fn find(&self, type_: &str, status: &str) -> Option<&Condition> {
        self.0
            .iter()
            .find(|it| it.type_ == type_ && it.status == status)
    }
}
