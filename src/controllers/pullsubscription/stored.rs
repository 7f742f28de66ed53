//! PullSubscriptions as they are stored: their watch, and the controller's writes to them.

use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;

use futures::StreamExt;
use kube::api::{ObjectMeta, Patch};
use kube::runtime::WatchStreamExt;
use kube::runtime::reflector::{self, ObjectRef, Store, store::Writer};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource, ResourceExt};
use serde::Deserialize;
use serde_json::{Value, json};

use super::cache::{PAGE_SIZE, Progress, Unavailable, version};
use super::{Reconciler, apply, status};
use crate::pullsubscription::annotations::Annotations;
use crate::pullsubscription::{
    PullSubscription, PullSubscriptionSpec, PullSubscriptionStatus, RESOURCE,
};
use crate::telemetry::logging::chain;

const STATUS_ATTEMPTS: usize = 3;

/// An object, however old or odd. It always decodes, so it can always be reported on and deleted.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = PullSubscription)]
#[serde(from = "Loose")]
pub(super) struct Stored {
    pub metadata: ObjectMeta,
    pub spec: PullSubscriptionSpec,
    pub status: PullSubscriptionStatus,
    /// Why the spec does not decode. `spec` then holds only its plain strings.
    pub unreadable: Option<String>,
}

#[derive(Deserialize)]
struct Loose {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Value,
    #[serde(default)]
    status: Value,
}

impl From<Loose> for Stored {
    fn from(
        Loose {
            mut metadata,
            spec,
            status,
        }: Loose,
    ) -> Self {
        // Nothing reads these two, and they are most of an object's size.
        metadata.managed_fields = None;
        if let Some(annotations) = &mut metadata.annotations {
            annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
        }
        let (spec, unreadable) = decode(spec);
        Self {
            metadata,
            spec,
            status: decode(status).0,
            unreadable: unreadable.map(|why| format!("spec.{why}")),
        }
    }
}

/// Falls back on the top-level strings, which are all that deletion reads.
fn decode<T: Default + for<'de> Deserialize<'de>>(mut value: Value) -> (T, Option<String>) {
    let why = match serde_path_to_error::deserialize(&value) {
        Ok(decoded) => return (decoded, None),
        Err(error) => error.to_string(),
    };
    if let Some(fields) = value.as_object_mut() {
        fields
            .retain(|key, field| field.is_string() && T::deserialize(json!({key: field})).is_ok());
    }
    (T::deserialize(value).unwrap_or_default(), Some(why))
}

impl Stored {
    pub fn rule_annotations(&self) -> Annotations<'_> {
        Annotations::of(self.annotations())
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(&self) -> bool {
        self.finalizers().iter().any(|it| it == RESOURCE)
    }

    /// Whether the two differ only by a write of the status, which calls for no new pass.
    fn same_intent(&self, other: &Self) -> bool {
        let unversioned = |object: &Self| ObjectMeta {
            resource_version: None,
            ..object.metadata.clone()
        };
        unversioned(self) == unversioned(other)
    }
}

/// Every PullSubscription in the cluster.
pub(super) struct Objects {
    pub store: Store<Stored>,
    progress: Progress,
}

impl Objects {
    pub fn new() -> (Self, Writer<Stored>) {
        let (store, writer) = reflector::store();
        let progress = Progress::default();
        (Self { store, progress }, writer)
    }

    /// The latest version of this very object, and not of a namesake.
    pub fn current(&self, object: &Stored) -> Option<Arc<Stored>> {
        let current = self.store.get(&ObjectRef::from_obj(object));
        current.filter(|current| current.metadata.uid == object.metadata.uid)
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum WriteError {
    #[error("the object has changed or gone")]
    Stale,
    #[error("{}", chain(.0))]
    Api(kube::Error),
    #[error(transparent)]
    Watch(#[from] Unavailable),
}

impl From<kube::Error> for WriteError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.is_conflict() || status.is_not_found() => {
                Self::Stale
            }
            error => Self::Api(error),
        }
    }
}

impl Reconciler {
    pub(super) async fn watch_objects(self: Arc<Self>, mut writer: Writer<Stored>) {
        let config = watcher::Config::default().page_size(PAGE_SIZE);
        let api = Api::<Stored>::all(self.context.client());
        let mut events = pin!(watcher(api, config).default_backoff());
        let Objects { store, progress } = &self.objects;
        while let Some(event) = events.next().await {
            let event = match event {
                Ok(event) => event,
                Err(error) => {
                    tracing::warn!(error = chain(&error), "cannot watch PullSubscriptions");
                    continue;
                }
            };
            let before = match &event {
                Event::Apply(object) => store.get(&ObjectRef::from_obj(object)),
                _ => None,
            };
            writer.apply_watcher_event(&event);
            match &event {
                Event::Init | Event::InitApply(_) => {}
                Event::InitDone => {
                    let mut uids = HashSet::new();
                    for object in store.state() {
                        progress.advance(version(&object.metadata));
                        self.trigger(&object)();
                        uids.extend(object.uid());
                    }
                    self.memories.lock().retain(|uid, _| uids.contains(uid));
                }
                Event::Apply(object) => {
                    progress.advance(version(&object.metadata));
                    if !before.is_some_and(|before| before.same_intent(object)) {
                        self.trigger(object)();
                    }
                }
                Event::Delete(object) => {
                    progress.advance(version(&object.metadata));
                    self.memories
                        .lock()
                        .remove(&object.uid().unwrap_or_default());
                }
            }
        }
    }

    /// Replaces the finalizers, unless the object has changed since it was read.
    pub(super) async fn set_finalizers(
        &self,
        object: &Stored,
        finalizers: &[String],
    ) -> Result<Stored, WriteError> {
        let version = &object.metadata.resource_version;
        self.patch_metadata(
            object,
            json!({"finalizers": finalizers, "resourceVersion": version}),
        )
        .await
    }

    pub(super) async fn patch_metadata(
        &self,
        object: &Stored,
        metadata: Value,
    ) -> Result<Stored, WriteError> {
        let patch = Patch::Merge(json!({"metadata": metadata}));
        let written = self
            .api(object)
            .patch(&object.name_any(), &apply::params(), &patch)
            .await?;
        self.objects.progress.reach(&written.metadata).await?;
        Ok(written)
    }

    /// Takes the status from `before` to `after`. It records what was done, so a write by somebody
    /// else does not fail it, and their conditions stay as they left them.
    ///
    /// An apply would not do: it cannot remove what the original controller wrote.
    pub(super) async fn write_status(
        &self,
        object: &Stored,
        before: &PullSubscriptionStatus,
        after: &PullSubscriptionStatus,
    ) -> Result<Stored, WriteError> {
        let (api, name) = (self.api(object), object.name_any());
        let mut latest = self.objects.current(object).ok_or(WriteError::Stale)?;
        for _ in 0..STATUS_ATTEMPTS {
            let patch = json!([
                {"op": "replace", "path": "/metadata/resourceVersion", "value": latest.metadata.resource_version},
                {"op": "add", "path": "/status", "value": status::rebase(before, after, &latest.status)},
            ]);
            let patch =
                Patch::Json::<()>(serde_json::from_value(patch).map_err(kube::Error::SerdeError)?);
            match api.patch_status(&name, &apply::params(), &patch).await {
                Err(kube::Error::Api(status)) if status.is_conflict() => {}
                written => {
                    let written = written?;
                    self.objects.progress.reach(&written.metadata).await?;
                    return Ok(written);
                }
            }
            latest = Arc::new(api.get(&name).await?);
            if latest.metadata.uid != object.metadata.uid {
                break;
            }
        }
        Err(WriteError::Stale)
    }

    fn api(&self, object: &Stored) -> Api<Stored> {
        Api::namespaced(
            self.context.client(),
            &object.namespace().unwrap_or_default(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_that_does_not_decode_keeps_what_deletion_needs() {
        let object: Stored = serde_json::from_value(json!({
            "metadata": {"name": "old"},
            "spec": {"deletionPolicy": "Retain", "transformer": "text", "ceOverrides": {"extensions": {"n": 1}}},
            "status": {"subscriptionId": "sub", "conditions": [{}]},
        }))
        .unwrap();
        assert!(
            object
                .unreadable
                .unwrap()
                .starts_with("spec.ceOverrides.extensions.n: ")
        );
        assert_eq!(object.spec.deletion_policy.unwrap(), "Retain");
        assert_eq!(object.status.subscription_id.unwrap(), "sub");
    }
}
