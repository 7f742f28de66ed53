//! Server-side apply that sends nothing when the watch shows that nothing would change.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry};
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams};
use kube::{Api, Client};
use md5::{Digest, Md5};
use serde_json::{Value, json};

use super::cache::{Cache, Key, Unavailable};
use super::children::{Child, State};
use crate::telemetry::logging::chain;

const MANAGER: &str = "tidegate";
/// Comparing with the live object finds what is missing there, but not what is no longer wanted.
const APPLIED_HASH: &str = "tidegate.dev/applied-hash";

/// Names Tidegate as the field manager of a patch.
pub(super) fn params() -> PatchParams {
    PatchParams::apply(MANAGER)
}

/// A digest that is the same in every process and release.
pub(super) fn fingerprint(value: &Value) -> u128 {
    u128::from_be_bytes(Md5::digest(value.to_string()).into())
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ApplyError {
    #[error("{}", chain(.0))]
    Api(#[from] kube::Error),
    #[error(transparent)]
    Watch(#[from] Unavailable),
}

impl ApplyError {
    /// Whether another writer got there first, which is no fault of the object's.
    pub fn is_race(&self) -> bool {
        matches!(self, Self::Api(kube::Error::Api(status)) if status.code == 409)
    }
}

/// The place of one child, which may be empty.
pub(super) struct Slot<'a, S> {
    cache: &'a Cache<Child<S>>,
    api: Api<DynamicObject>,
    name: &'a str,
    pub live: Option<Arc<Child<S>>>,
}

impl<'a, S: State> Slot<'a, S> {
    pub async fn open(
        client: Client,
        cache: &'a Cache<Child<S>>,
        namespace: &str,
        name: &'a str,
    ) -> Result<Self, Unavailable> {
        let resource = cache.ready().await?;
        Ok(Self {
            cache,
            api: Api::namespaced_with(client, namespace, &*resource),
            name,
            live: cache.get(&Key::new(namespace, name)),
        })
    }

    /// Finds a child that has lost the label by which it is watched.
    pub async fn look_past_the_watch(&mut self) -> Result<(), ApplyError> {
        if self.live.is_none() {
            self.live = self
                .api
                .get_opt(self.name)
                .await?
                .map(|it| Arc::new(Child::of(it)));
        }
        Ok(())
    }

    /// Makes the child match `wanted`, and returns it.
    ///
    /// `settled` remembers what the last apply led to, so that a child which an admission webhook
    /// rewrites is not applied again at every pass.
    pub async fn apply(
        &self,
        mut wanted: Value,
        settled: &mut Option<u128>,
    ) -> Result<Arc<Child<S>>, ApplyError> {
        let hash = format!("{:032x}", fingerprint(&wanted));
        wanted["metadata"]["annotations"][APPLIED_HASH] = hash.as_str().into();
        let outcome = |manifest| Some(fingerprint(&json!([hash, manifest])));
        if let Some(live) = &self.live {
            let manifest = live.manifest();
            if live.deleting {
                return Ok(live.clone());
            } else if live.tampered {
                self.claim_pod().await?;
            } else if matches(&manifest, &wanted) || *settled == outcome(manifest) {
                return Ok(live.clone());
            }
        }
        let written = self.patch(&params().force(), &Patch::Apply(wanted)).await?;
        *settled = outcome(written.manifest());
        Ok(written)
    }

    /// Sets a field that the apply leaves to others.
    pub async fn merge(&self, patch: Value) -> Result<Arc<Child<S>>, ApplyError> {
        self.patch(&params(), &Patch::Merge(patch)).await
    }

    pub async fn delete(&self) -> Result<(), ApplyError> {
        if self.live.as_ref().is_none_or(|live| live.deleting) {
            return Ok(());
        }
        match self
            .api
            .delete(self.name, &DeleteParams::background())
            .await
        {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            answer => Ok(answer.map(drop)?),
        }
    }

    async fn patch(
        &self,
        params: &PatchParams,
        patch: &Patch<Value>,
    ) -> Result<Arc<Child<S>>, ApplyError> {
        let written = self.api.patch(self.name, params, patch).await?;
        self.cache.progress.reach(&written.metadata).await?;
        Ok(Arc::new(Child::of(written)))
    }

    /// An apply removes only fields that nobody else manages. Taking over every field of the pod
    /// first makes the next one replace it whole, in a single rollout.
    async fn claim_pod(&self) -> Result<(), ApplyError> {
        let live = self.api.get(self.name).await?.metadata;
        let patch = json!({"metadata": {
            "resourceVersion": live.resource_version,
            "managedFields": claim(live.managed_fields.unwrap_or_default()),
            // Should the process stop here, its successor sees that the apply is still due.
            "annotations": {APPLIED_HASH: null},
        }});
        self.api
            .patch(self.name, &params(), &Patch::Merge(patch))
            .await?;
        Ok(())
    }
}

fn is_ours(entry: &ManagedFieldsEntry) -> bool {
    entry.manager.as_deref() == Some(MANAGER) && entry.operation.as_deref() == Some("Apply")
}

/// Whether the entry is another manager's, and has fields of the pod.
pub(super) fn is_foreign_to_pod(entry: &ManagedFieldsEntry) -> bool {
    let has_pod = |fields: &FieldsV1| fields.0.pointer("/f:spec/f:template/f:spec").is_some();
    !is_ours(entry) && entry.fields_v1.as_ref().is_some_and(has_pod)
}

/// Moves the pod's fields from every entry into Tidegate's.
fn claim(mut entries: Vec<ManagedFieldsEntry>) -> Vec<ManagedFieldsEntry> {
    let mut ours = json!({});
    entries.retain_mut(|entry| {
        let mine = is_ours(entry);
        let Some(FieldsV1(fields)) = &mut entry.fields_v1 else {
            return !mine;
        };
        let template = fields.pointer_mut("/f:spec/f:template");
        if let Some(pod) = template.and_then(|it| it.as_object_mut()?.remove("f:spec")) {
            json_patch::merge(
                &mut ours,
                &json!({"f:spec": {"f:template": {"f:spec": pod}}}),
            );
        }
        if mine {
            json_patch::merge(&mut ours, fields);
        }
        !mine
    });
    entries.push(ManagedFieldsEntry {
        manager: Some(MANAGER.to_owned()),
        operation: Some("Apply".to_owned()),
        api_version: Some("apps/v1".to_owned()),
        fields_type: Some("FieldsV1".to_owned()),
        fields_v1: Some(FieldsV1(ours)),
        ..Default::default()
    });
    entries
}

/// Whether a child's manifest has all that is wanted of it.
fn matches(live: &Value, wanted: &Value) -> bool {
    let (metadata, wanted_metadata) = (&live["metadata"], &wanted["metadata"]);
    let mut owners = metadata["ownerReferences"].as_array().into_iter().flatten();
    owners.any(|owner| covers(owner, &wanted_metadata["ownerReferences"][0]))
        && covers(&metadata["labels"], &wanted_metadata["labels"])
        && covers(&metadata["annotations"], &wanted_metadata["annotations"])
        && covers(&live["spec"], &wanted["spec"])
        // Nothing is defaulted in a trigger, and one added key can turn its authentication off.
        && live["spec"]["triggers"] == wanted["spec"]["triggers"]
}

/// Whether `live` equals `wanted` but for added keys, such as defaults.
fn covers(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (_, Value::Object(wanted)) => wanted.iter().all(|(key, value)| covers(&live[key], value)),
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(a, b)| covers(a, b))
        }
        _ => live == wanted,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_are_not_drift_but_changes_are() {
        let wanted = json!({"env": [{"name": "A", "value": "1"}]});
        assert!(covers(
            &json!({"env": [{"name": "A", "value": "1", "x": 0}], "y": 0}),
            &wanted
        ));
        for live in [
            json!({}),
            json!({"env": [{"name": "A"}]}),
            json!({"env": [{"name": "A", "value": "2"}]}),
            json!({"env": [{"name": "A", "value": "1"}, {"name": "B"}]}),
        ] {
            assert!(!covers(&live, &wanted), "{live}");
        }
    }

    #[test]
    fn a_claim_takes_the_pod_and_leaves_the_replicas() {
        let pod = |field: &str| json!({"f:template": {"f:spec": {field: {}}}});
        let mut theirs = pod("f:volumes");
        theirs["f:replicas"] = json!({});
        let entries = json!([
            {"manager": "controller", "operation": "Update", "fieldsV1": {"f:spec": theirs}},
            {"manager": MANAGER, "operation": "Apply", "fieldsV1": {"f:spec": pod("f:containers")}},
        ]);
        let claimed = claim(serde_json::from_value(entries).unwrap());
        assert!(!claimed.iter().any(is_foreign_to_pod));
        let claimed = json!(claimed);
        assert_eq!(claimed[0]["fieldsV1"]["f:spec"]["f:replicas"], json!({}));
        assert_eq!(
            claimed[1]["fieldsV1"],
            json!({"f:spec": {"f:template": {"f:spec": {"f:containers": {}, "f:volumes": {}}}}})
        );
    }
}
