//! Applies the Deployment, the TriggerAuthentication and the ScaledObject, and reports on them.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;
use tokio::time::Instant;

use super::apply::{ApplyError, Slot};
use super::cache::{Cache, Key, Unavailable};
use super::children::{Child, Rollout, Scaler, State};
use super::health;
use super::pass::{Checked, Pass, Stop};
use super::status::{self, DEPLOYED, Finding, SCALED};
use crate::pullsubscription::build::names::{Origin, label_value};
use crate::pullsubscription::build::{Plan, TRANSFORMER_URI};

/// How long an adapter may take to start from zero before the object stops being Ready.
const WAKING: Duration = Duration::from_secs(30);
const SHORTEST_POLL: Duration = Duration::from_secs(2);
const UPDATE_FAILED: &str = "ReceiveAdapterUpdateFailed";

#[derive(Default)]
pub(super) struct Memory {
    deployment: Option<u128>,
    authentication: Option<u128>,
    scaled_object: Option<u128>,
    at_zero: bool,
    waking_until: Option<Instant>,
}

impl<'a> Pass<'a> {
    /// The children keep the name that they were made with, whatever the labels say now.
    pub(super) async fn workload_name(&mut self, subscription_id: &str) -> Result<String, Stop> {
        let (owner, deployments) = (&self.object.metadata, &self.run.children.deployments);
        if let Err(why) = deployments.ready().await {
            let message = format!("cannot read Deployments: {why}");
            self.set(
                DEPLOYED,
                Finding::unknown("ReceiveAdapterGetFailed", &message),
            );
            return Err(Stop::Failed(message));
        }
        let named_it = |origin: &Origin| origin.subscription_id(owner) == subscription_id;
        let exists = |origin: &Origin| {
            deployments
                .get(&Key::new(self.namespace, &origin.workload(owner)))
                .is_some()
        };
        let origin = Origin::ALL
            .into_iter()
            .find(named_it)
            .or_else(|| Origin::ALL.into_iter().find(exists));
        Ok(origin.unwrap_or(Origin::of(owner)).workload(owner))
    }

    pub(super) async fn reconcile_data_plane(
        &mut self,
        plan: &Plan<'_>,
        is_new: bool,
    ) -> Result<(), Stop> {
        let (slot, mut deployment) = self.apply_deployment(plan, is_new).await?;
        let scaled_object = self.apply_keda(plan).await;
        let scales = match &scaled_object {
            Ok(scaled_object) => !scaled_object.deleting,
            Err(_) => {
                let key = Key::new(self.namespace, plan.workload);
                self.run.children.scaled_objects.get(&key).is_some()
            }
        };
        if !scales && deployment.state.replicas == 0 {
            let started = slot.merge(json!({"spec": {"replicas": 1}})).await;
            deployment = started.map_err(|error| {
                self.write_failed(DEPLOYED, UPDATE_FAILED, "start the adapter", &error)
            })?;
        }
        self.report_deployment(plan, &deployment.state).await;
        let finding = match scaled_object {
            Ok(scaled_object) => {
                let errors = match scaled_object.state.failing {
                    true => self.event_messages(plan.workload, "KEDAScalerFailed").await,
                    false => Vec::new(),
                };
                health::scaled(plan, &scaled_object, errors.first().map(String::as_str))
            }
            Err(ApplyError::Watch(Unavailable::NotServed)) => Finding::failed(
                "KedaNotInstalled",
                "KEDA is not installed, so the adapter runs without scaling. Install KEDA 2.19 or later",
            ),
            Err(error) => {
                let action = format!("apply KEDA's objects {}", plan.workload);
                return Err(self.write_failed(SCALED, "ScaledObjectApplyFailed", &action, &error));
            }
        };
        self.set(SCALED, finding);
        Ok(())
    }

    /// While the transformer is unresolved, an adapter that has an earlier one runs on. One that
    /// has none would send raw events to the sink, so it goes, and messages wait in Pub/Sub.
    pub(super) async fn stop_bypass(&mut self, workload: &str) -> Result<(), Stop> {
        let children = &self.run.children;
        let stopped = async {
            let deployment = self.slot(&children.deployments, workload).await?;
            if deployment.live.as_deref().is_some_and(has_transformer) {
                return Ok(false);
            }
            deployment.delete().await?;
            match self.slot(&children.scaled_objects, workload).await {
                Err(Unavailable::NotServed) => {}
                scaled_object => scaled_object?.delete().await?,
            }
            Ok::<_, ApplyError>(true)
        };
        match stopped.await {
            Ok(false) => {}
            Ok(true) => {
                let message = "no adapter runs until the transformer is resolved";
                self.set(DEPLOYED, Finding::unknown("DeploymentUnavailable", message));
                status::remove(&mut self.status, SCALED);
            }
            Err(error) => {
                return Err(self.write_failed(DEPLOYED, UPDATE_FAILED, "stop the adapter", &error));
            }
        }
        Ok(())
    }

    fn write_failed(
        &mut self,
        condition: &str,
        reason: &str,
        action: &str,
        error: &ApplyError,
    ) -> Stop {
        match error.is_race() {
            true => Stop::Again,
            false => self.fail(condition, reason, format!("cannot {action}: {error}")),
        }
    }

    async fn slot<'s, S: State>(
        &mut self,
        cache: &'s Cache<Child<S>>,
        name: &'s str,
    ) -> Result<Slot<'s, S>, Unavailable> {
        self.follow(cache, &Key::new(self.namespace, name));
        Slot::open(self.run.context.client(), cache, self.namespace, name).await
    }

    async fn apply_deployment<'s>(
        &mut self,
        plan: &Plan<'s>,
        is_new: bool,
    ) -> Result<(Slot<'s, Rollout>, Arc<Child<Rollout>>), Stop>
    where
        'a: 's,
    {
        let (run, mut reason) = (self.run, "ReceiveAdapterCreateFailed");
        let applied = async {
            let mut slot = self.slot(&run.children.deployments, plan.workload).await?;
            if !is_new {
                slot.look_past_the_watch().await?;
            }
            let live = slot.live.as_ref().map(|live| live.manifest());
            if live.is_some() {
                reason = UPDATE_FAILED;
            }
            let wanted = plan.deployment(live.as_ref().map(|live| &live["spec"]["selector"]));
            let deployment = slot
                .apply(wanted, &mut self.memory.data_plane.deployment)
                .await?;
            Ok::<_, ApplyError>((slot, deployment))
        };
        applied.await.map_err(|error| {
            let action = format!("apply Deployment {}", plan.workload);
            self.write_failed(DEPLOYED, reason, &action, &error)
        })
    }

    /// The TriggerAuthentication goes first: without it, KEDA would query with no token.
    async fn apply_keda(&mut self, plan: &Plan<'_>) -> Result<Arc<Child<Scaler>>, ApplyError> {
        let children = &self.run.children;
        let authentication = self.slot(&children.authentications, plan.workload).await?;
        let scaled_object = self.slot(&children.scaled_objects, plan.workload).await?;
        let settled = &mut self.memory.data_plane;
        match plan.trigger_authentication() {
            Some(wanted) => {
                _ = authentication
                    .apply(wanted, &mut settled.authentication)
                    .await?
            }
            None => authentication.delete().await?,
        }
        scaled_object
            .apply(plan.scaled_object(), &mut settled.scaled_object)
            .await
    }

    async fn report_deployment(&mut self, plan: &Plan<'_>, rollout: &Rollout) {
        let (memory, now) = (&mut self.memory.data_plane, Instant::now());
        if std::mem::replace(&mut memory.at_zero, rollout.replicas == 0) {
            memory.waking_until = Some(now + WAKING);
        }
        memory
            .waking_until
            .take_if(|until| *until <= now || rollout.replicas == 0 || rollout.available > 0);
        let waking_until = memory.waking_until;
        if let Some(until) = waking_until {
            self.again_at(until);
        }

        let pod_fault = self.pod_fault(plan).await;
        let finding = health::deployed(plan, rollout, pod_fault, waking_until.is_some());
        let was_true = status::get(&self.status, DEPLOYED).is_some_and(|it| it.status == "True");
        if was_true && finding.status == "False" {
            // Often the first sign that somebody has deleted the subscription.
            self.memory.subscription_checked = Checked::default();
            self.again_at(now);
        }
        self.set(DEPLOYED, finding);
    }

    async fn pod_fault(&mut self, plan: &Plan<'_>) -> Option<Finding> {
        let cache = &self.run.children.pods;
        let key = Key::new(self.namespace, &label_value(&self.object.name_any()));
        self.follow(cache, &key);
        cache.ready().await.ok()?;
        let pods = cache.all(&key);
        if let Some(fault) = pods
            .iter()
            .filter_map(|pod| pod.fault.clone())
            .min_by_key(|it| it.status != "False")
        {
            return Some(fault);
        }
        plan.spec.secret?;
        let (pod, since) = pods
            .iter()
            .find_map(|pod| Some((pod, pod.pending_since?)))?;
        // Events are not watched, so ask again, less often the longer that the pod has waited.
        let waited = Timestamp::now().duration_since(since).unsigned_abs();
        self.again_at(Instant::now() + (waited / 2).max(SHORTEST_POLL));
        pod.mount_failure(&self.event_messages(&pod.name, "FailedMount").await)
    }
}

fn has_transformer(deployment: &Child<Rollout>) -> bool {
    let manifest = deployment.manifest();
    let variables = manifest["spec"]["template"]["spec"]["containers"][0]["env"].as_array();
    let mut variables = variables.into_iter().flatten();
    variables.any(|it| it["name"] == TRANSFORMER_URI && it["value"].is_string())
}
