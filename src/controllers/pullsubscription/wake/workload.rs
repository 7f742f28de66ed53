//! One adapter's ScaledObject and Deployment: what the watches show, and the writes to them.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;
use tokio::time::timeout;

use super::super::Reconciler;
use super::super::apply::ApplyError;
use super::super::cache::{Cache, Following, Key, Listener};
use super::super::children::{Child, Rollout, Scaler};
use super::cycle::{Failure, View};
use super::scaled_object::{Edit, ScaledObject};
use crate::telemetry::logging::chain;

/// Not the reconciler's, whose apply thus leaves a hold alone.
const FIELD_MANAGER: &str = "tidegate-wake";
/// Longer than the API server waits for KEDA's webhook when that is down.
const DEADLINE: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub(super) struct Workload {
    client: Client,
    deployments: Arc<Cache<Child<Rollout>>>,
    scaled_objects: Arc<Cache<Child<Scaler>>>,
    pub namespace: String,
    pub name: String,
}

impl Workload {
    pub fn new(run: &Reconciler, namespace: &str, name: String) -> Self {
        Self {
            client: run.context.client(),
            deployments: run.children.deployments.clone(),
            scaled_objects: run.children.scaled_objects.clone(),
            namespace: namespace.to_owned(),
            name,
        }
    }

    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    pub fn follow(&self, listener: &Listener) -> [Following; 2] {
        let key = &self.key();
        [
            self.deployments.follow(key, listener),
            self.scaled_objects.follow(key, listener),
        ]
    }

    pub fn scaled_object(&self) -> Option<ScaledObject> {
        let scaled_object = self.scaled_objects.get(&self.key())?;
        (!scaled_object.deleting).then(|| ScaledObject::of(&scaled_object.manifest()))
    }

    pub fn view(&self) -> View {
        // With no ScaledObject nothing would stop the adapter again, as under a pause.
        let Some(scaled_object) = self.scaled_object() else {
            return View {
                paused: true,
                ..View::default()
            };
        };
        let deployment = self.deployments.get(&self.key());
        let counts = deployment.map(|it| (it.state.replicas, it.state.available));
        View {
            paused: scaled_object.is_paused(),
            forced: scaled_object.is_forced(),
            held: scaled_object.is_held(),
            at_zero: matches!(counts, Some((0, _))),
            serving: matches!(counts, Some((1.., 1..))),
            polling_interval: scaled_object.polling_interval,
        }
    }

    /// Edits the ScaledObject as it is now and not as it was last watched, so that nothing which a
    /// user has just written is lost.
    pub async fn annotate(&self, edit: fn(&ScaledObject) -> Edit) -> Result<(), Failure> {
        let write = async {
            let resource = self.scaled_objects.ready().await?;
            let api = Api::<DynamicObject>::namespaced_with(
                self.client.clone(),
                &self.namespace,
                &resource,
            );
            let Some(live) = api.get_opt(&self.name).await? else {
                return Ok(());
            };
            let annotations = edit(&ScaledObject::of(&json!(live)));
            if !annotations.is_empty() {
                let version = live.metadata.resource_version;
                let patch =
                    json!({"metadata": {"resourceVersion": version, "annotations": annotations}});
                api.patch(&self.name, &params(), &Patch::Merge(patch))
                    .await?;
            }
            Ok(())
        };
        self.attempt("annotate ScaledObject", write).await
    }

    /// Goes from 0 replicas to 1 in one request, which fails at any other count.
    pub async fn lift(&self) -> Result<(), Failure> {
        // A Scale leaves out a count of 0.
        let patch = json!([
            {"op": "test", "path": "/spec", "value": {}},
            {"op": "add", "path": "/spec/replicas", "value": 1},
        ]);
        let write = async {
            let patch =
                Patch::Json::<()>(serde_json::from_value(patch).map_err(kube::Error::SerdeError)?);
            let api = Api::<Deployment>::namespaced(self.client.clone(), &self.namespace);
            api.patch_scale(&self.name, &params(), &patch).await?;
            Ok(())
        };
        self.attempt("scale Deployment", write).await
    }

    async fn attempt(
        &self,
        action: &str,
        write: impl Future<Output = Result<(), ApplyError>>,
    ) -> Result<(), Failure> {
        let (cause, lasting) = match timeout(DEADLINE, write).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(ApplyError::Api(kube::Error::Api(status)))) => {
                (status.message.clone(), status.is_forbidden())
            }
            Ok(Err(error)) => (chain(&error), false),
            Err(_) => (format!("no answer in {DEADLINE:?}"), false),
        };
        let cause = format!("cannot {action} {}: {cause}", self.name);
        Err(Failure { cause, lasting })
    }
}

fn params() -> PatchParams {
    PatchParams::apply(FIELD_MANAGER)
}
