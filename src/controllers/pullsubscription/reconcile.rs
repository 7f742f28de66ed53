//! The steps of a reconcile, in order.

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::runtime::controller::Action;

use super::Reconciler;
use super::pass::{Memory, Pass, Stop};
use super::status::{Finding, NO_TRANSFORMER, SINK, TRANSFORMER};
use super::stored::Stored;
use crate::pullsubscription::build::Plan;
use crate::pullsubscription::{RESOURCE, Validated, validate};
use crate::verdict;

const SHORTLY: Duration = Duration::from_millis(200);

impl Reconciler {
    pub(super) async fn reconcile(self: Arc<Self>, object: Arc<Stored>) -> Result<Action, String> {
        let uid = object.uid().unwrap_or_default();
        let mut memory = self.memories.lock().remove(&uid).unwrap_or_default();
        let outcome = self.pass(&object, &mut memory).await;
        let (namespace, name) = (object.namespace(), object.name_any());
        tracing::debug!(namespace, object = name, ?outcome, "finished a pass");
        // Checked under the lock, so that a deletion cannot slip in between.
        let mut memories = self.memories.lock();
        if self.objects.current(&object).is_some() {
            memories.insert(uid, memory);
        }
        match outcome {
            Ok(action) => Ok(action),
            Err(Stop::Blocked) => Ok(Action::await_change()),
            Err(Stop::Again) => Ok(Action::requeue(SHORTLY)),
            Err(Stop::Failed(why)) => Err(why),
        }
    }

    async fn pass(&self, object: &Stored, memory: &mut Memory) -> Result<Action, Stop> {
        if object.is_deleting() {
            return Pass::new(self, object, memory).finalize().await;
        }
        // An object of the original's that has no class runs on as it is, until it gets one.
        if !object.rule_annotations().has_keda_class() {
            return Ok(Action::await_change());
        }
        let is_new = !object.has_finalizer();
        let finalized;
        let object = if is_new {
            let finalizers = [object.finalizers(), &[RESOURCE.to_owned()]].concat();
            let written = self.set_finalizers(object, &finalizers).await;
            finalized = self.wrote(object, "FinalizerUpdateFailed", written).await?;
            &finalized
        } else {
            object
        };
        let mut pass = Pass::new(self, object, memory);
        let outcome = pass.converge(is_new).await;
        pass.reconcile_wake().await;
        pass.report(outcome).await
    }
}

impl<'a> Pass<'a> {
    /// `is_new` says that no earlier pass can have made anything.
    async fn converge(&mut self, is_new: bool) -> Result<(), Stop> {
        let spec = &self.validate()?;
        let settings = self.run.config.settings().await;
        let project = &self.project(spec).await?;
        self.reconcile_identity(spec, settings.auth.as_ref())
            .await?;
        let sink = &self.resolve_sink(spec).await?;
        let transformer = self.resolve_transformer(spec).await;

        // An adapter goes on draining whatever else is wrong, so it is looked after regardless.
        let subscribed = self.reconcile_subscription(spec, project, is_new).await;
        let Some(attached) = self.memory.attached.clone() else {
            return subscribed;
        };
        let workload = &self.workload_name(&attached.id).await?;
        let Ok(transformer) = transformer else {
            return self.stop_bypass(workload).await.and(subscribed);
        };
        let plan = Plan {
            owner: &self.object.metadata,
            spec,
            workload,
            project,
            subscription: &attached.id,
            sink,
            transformer: transformer.as_deref(),
            min_scale: spec.scaling.min_scale.max(attached.needs_replica.into()),
            install: &self.run.install,
            telemetry: &settings.telemetry(),
        };
        self.reconcile_data_plane(&plan, is_new)
            .await
            .and(subscribed)
    }

    /// Admission lets a stored object keep its faults, so they can still turn up here.
    fn validate(&mut self) -> Result<Validated<'a>, Stop> {
        let object = self.object;
        let validated = match &object.unreadable {
            Some(why) => Err(why.clone()),
            None => validate(&object.rule_annotations(), &object.spec)
                .map_err(|faults| verdict::summary(&faults)),
        };
        validated.map_err(|faults| {
            self.overriding = Some(Finding::failed("InvalidSpec", faults));
            Stop::Blocked
        })
    }

    async fn resolve_sink(&mut self, spec: &Validated<'_>) -> Result<String, Stop> {
        let url = self.resolve(spec.sink).await;
        self.status.sink_uri = url.clone().ok();
        let finding = match &url {
            Ok(_) => Finding::TRUE,
            Err(why) => Finding::failed("InvalidSink", format!("cannot resolve the sink, {why}")),
        };
        self.set(SINK, finding);
        url.map_err(|_| Stop::Blocked)
    }

    async fn resolve_transformer(
        &mut self,
        spec: &Validated<'_>,
    ) -> Result<Option<String>, String> {
        let url = match spec.transformer {
            Some(target) => self.resolve(target).await.map(Some),
            None => Ok(None),
        };
        self.status.transformer_uri = url.clone().ok().flatten();
        let finding = match &url {
            Ok(Some(_)) => Finding::TRUE,
            Ok(None) => Finding::failed(NO_TRANSFORMER, "there is no transformer"),
            Err(why) => Finding::failed(
                "InvalidTransformer",
                format!("cannot resolve the transformer, {why}"),
            ),
        };
        self.set(TRANSFORMER, finding);
        url
    }
}
