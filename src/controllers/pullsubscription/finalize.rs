//! Deletion. It needs no valid spec, class, Secret, topic or KEDA, and never waits for children.

use kube::ResourceExt;
use kube::runtime::controller::Action;

use super::apply::{ApplyError, Slot};
use super::cache::{Cache, Key};
use super::children::{Child, State};
use super::identity;
use super::pass::{Pass, Stop};
use super::status::Finding;
use crate::manager::EventType;
use crate::pullsubscription::build::names::{Origin, owns_subscription};
use crate::pullsubscription::build::subscription;
use crate::pullsubscription::{DeletionPolicy, RESOURCE, given};

/// The finalizer that `kubectl delete --cascade=orphan` adds.
const ORPHAN: &str = "orphan";

impl Pass<'_> {
    pub(super) async fn finalize(mut self) -> Result<Action, Stop> {
        if !self.object.has_finalizer() {
            return Ok(Action::await_change());
        }
        let note = match self.clean_up().await {
            Ok(note) => note,
            Err(stop) => return self.report(Err(stop)).await,
        };
        let others: Vec<_> = self
            .object
            .finalizers()
            .iter()
            .filter(|it| *it != RESOURCE)
            .cloned()
            .collect();
        let written = self.run.set_finalizers(self.object, &others).await;
        self.run
            .wrote(self.object, "FinalizerUpdateFailed", written)
            .await?;
        tracing::info!(
            namespace = self.namespace,
            object = self.object.name_any(),
            "finalized: {note}"
        );
        self.event(
            EventType::Normal,
            "FinalizerUpdate",
            &format!("finalized: {note}"),
        )
        .await;
        Ok(Action::await_change())
    }

    /// Returns what became of the subscription.
    async fn clean_up(&mut self) -> Result<String, Stop> {
        match self.release_grant().await {
            Err(Stop::Failed(why)) => return Err(self.wait(identity::DELETE_FAILED, why)),
            released => released?,
        }
        let note = self.delete_subscription().await.map_err(|why| {
            let way_out =
                "To finish without deleting the subscription, set spec.deletionPolicy to Retain";
            self.wait("SubscriptionDeleteFailed", format!("{why}. {way_out}"))
        })?;
        let finalized = self.finalize_wake().await;
        finalized.map_err(|why| self.wait("FastWakeFailed", why))?;
        self.delete_children().await;
        Ok(note)
    }

    /// Kubernetes' garbage collector can miss a deletion that follows a restart of the API server,
    /// and an adapter would then run for good. It remains the fallback, so a failure stops nothing.
    async fn delete_children(&self) {
        if self.object.finalizers().iter().any(|it| it == ORPHAN) {
            return;
        }
        let children = &self.run.children;
        for name in &Origin::ALL.map(|origin| origin.workload(&self.object.metadata)) {
            let outcomes = [
                self.delete_child(&children.scaled_objects, name).await,
                self.delete_child(&children.authentications, name).await,
                self.delete_child(&children.deployments, name).await,
            ];
            for error in outcomes.into_iter().filter_map(Result::err) {
                tracing::warn!(namespace = self.namespace, name, %error, "cannot delete a child");
            }
        }
    }

    async fn delete_child<S: State>(
        &self,
        cache: &Cache<Child<S>>,
        name: &str,
    ) -> Result<(), ApplyError> {
        let uid = self.object.uid().unwrap_or_default();
        let child = cache.get(&Key::new(self.namespace, name));
        if child.is_some_and(|it| it.is_owned_only_by(&uid)) {
            let slot = Slot::open(self.run.context.client(), cache, self.namespace, name);
            slot.await?.delete().await?;
        }
        Ok(())
    }

    fn wait(&mut self, reason: &str, why: String) -> Stop {
        self.overriding = Some(Finding::failed(
            reason,
            format!("deletion is waiting: {why}"),
        ));
        Stop::Failed(why)
    }

    async fn delete_subscription(&self) -> Result<String, String> {
        let (owner, spec) = (&self.object.metadata, &self.object.spec);
        let recorded = given(&self.status.subscription_id);
        if DeletionPolicy::of(spec) == DeletionPolicy::Retain
            || given(&spec.subscription).is_some()
            || recorded.is_some_and(|id| !owns_subscription(owner, id))
        {
            return Ok("the subscription is kept".to_owned());
        }
        // Without a record there may still be a subscription, from a pass that was cut short. But
        // there is none where the controller cannot, or may not, make one.
        let nothing = || Ok("there was no subscription".to_owned());
        let project = match (self.resolve_project().await, recorded) {
            (project, Some(_)) => project?,
            (Ok(project), None) if self.run.allowed_projects.allows(self.namespace, &project) => {
                project
            }
            (_, None) => return nothing(),
        };
        let ids = match recorded {
            Some(id) => vec![id.to_owned()],
            None => Origin::ALL
                .map(|origin| origin.subscription_id(owner))
                .into(),
        };
        for name in ids.iter().map(|id| subscription::name(&project, id)) {
            match self.run.subscriptions.delete(&name).await {
                Ok(true) => return Ok(format!("{name} is deleted")),
                Ok(false) => {}
                Err(error) if recorded.is_none() && error.is_refusal() => break,
                Err(error) => return Err(error.to_string()),
            }
        }
        nothing()
    }
}
