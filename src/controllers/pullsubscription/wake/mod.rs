//! Fast wake: starts an adapter as a message is published, minutes before KEDA sees a backlog.
//!
//! This file is the step of a pass that keeps the wake subscription, runs a task for it and reports
//! on both. `cycle` decides what the task does. Nothing here fails a pass, touches the real
//! subscription or lowers a replica count, so KEDA's slow path works whatever goes wrong.

mod cycle;
mod listener;
mod metrics;
mod scaled_object;
#[cfg(test)]
mod simulation;
mod subscription;
mod task;
mod workload;

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use serde_json::json;
use tokio::time::Instant;

use self::cycle::Failure;
use self::listener::Listener;
use self::metrics::WakeMetrics;
use self::scaled_object::ScaledObject;
use self::task::Task;
use self::workload::Workload;
use super::cache::Unavailable;
use super::pass::{Checked, Pass};
use super::status::{self, FAST_WAKE, Finding};
use crate::gcp::Connection;
use crate::manager::{Context, EventType, StartError, backoff};
use crate::pullsubscription::build::names::Origin;
use crate::pullsubscription::given;

/// The annotation that turns the fast path off for one object.
const SWITCH: &str = "tidegate.dev/fast-wake";
/// The reason of every Event.
const FAILED: &str = "FastWakeFailed";
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_mins(5);
/// A wake subscription expires by itself, so a deletion waits for it no longer than this.
const DELETE_ATTEMPTS: u32 = 6;

/// What the tasks of one run share.
pub(super) struct Wake {
    enabled: bool,
    listener: Listener,
    metrics: WakeMetrics,
}

impl Wake {
    pub fn new(
        enabled: bool,
        context: &Context,
        connection: &Connection,
    ) -> Result<Arc<Self>, StartError> {
        Ok(Arc::new(Self {
            enabled,
            listener: Listener::new(connection)?,
            metrics: WakeMetrics::new(context.metrics()),
        }))
    }
}

#[derive(Default)]
pub(super) struct Memory {
    task: Option<Task>,
    checked: Checked,
    /// Passes in a row in which this step failed.
    failures: u32,
}

impl Pass<'_> {
    /// Sets `FastWake`. It goes by the live ScaledObject, so it also runs in a pass that was
    /// blocked, and a hold is never left without a task to end it.
    pub(super) async fn reconcile_wake(&mut self) {
        let scaled_objects = &self.run.children.scaled_objects;
        if !matches!(
            scaled_objects.ready().await,
            Ok(_) | Err(Unavailable::NotServed)
        ) {
            return;
        }
        let workload = self.scaled_workload();
        if let Some(workload) = &workload {
            self.follow(scaled_objects, &workload.key());
        }
        let (outcome, reason) = match (workload, self.wake_subscription()) {
            (Some(workload), Some(name)) if self.wants_wake(&workload) => (
                self.keep_waking(workload, name).await,
                "WakeSubscriptionFailed",
            ),
            (workload, _) => (self.stop_waking(workload).await, "CleanUpFailed"),
        };
        let memory = &mut self.memory.wake;
        let Err(failure) = outcome else {
            memory.failures = 0;
            return;
        };
        memory.failures += 1;
        let pause = backoff(FIRST_RETRY, LONGEST_RETRY, memory.failures);
        self.again_at(Instant::now() + pause);
        self.report_wake_fault(reason, &failure.cause).await;
    }

    /// Deletes the wake subscription of an object that is going.
    pub(super) async fn finalize_wake(&mut self) -> Result<(), String> {
        let Err(Failure { cause, .. }) = self.stop_waking(self.scaled_workload()).await else {
            return Ok(());
        };
        self.memory.wake.failures += 1;
        if self.memory.wake.failures < DELETE_ATTEMPTS {
            return Err(cause);
        }
        self.leave_to_expire(&cause).await;
        Ok(())
    }

    fn scaled_workload(&self) -> Option<Workload> {
        let names = Origin::ALL.map(|origin| origin.workload(&self.object.metadata));
        let workloads = names.map(|name| Workload::new(self.run, self.namespace, name));
        workloads
            .into_iter()
            .find(|it| it.scaled_object().is_some())
    }

    fn wake_subscription(&self) -> Option<String> {
        Some(subscription::name(
            given(&self.status.project_id)?,
            &self.object.uid()?,
        ))
    }

    fn switch(&self) -> Result<bool, &str> {
        let value = self.object.annotations().get(SWITCH);
        value.map_or(Ok(true), |value| {
            value.to_lowercase().parse().map_err(|_| value.as_str())
        })
    }

    fn wants_wake(&self, workload: &Workload) -> bool {
        let project = given(&self.status.project_id).unwrap_or_default();
        let is_cut_off = self
            .memory
            .attached
            .as_ref()
            .is_some_and(|it| it.topic.is_none());
        self.run.wake.enabled
            && self.switch() != Ok(false)
            && workload.scaled_object().is_some_and(|it| it.reaches_zero)
            && !is_cut_off
            && self.run.allowed_projects.allows(self.namespace, project)
    }

    async fn keep_waking(&mut self, workload: Workload, name: String) -> Result<(), Failure> {
        // The condition is stored first, so that an object without it has nothing to clean up.
        if status::get(&self.object.status, FAST_WAKE).is_none() {
            self.set(
                FAST_WAKE,
                Finding::unknown("Starting", format!("making {name}")),
            );
            self.again_at(Instant::now());
            return Ok(());
        }
        let made = self.check_wake_subscription(&name).await;
        let (is_new, is_paused) = (made == Ok(true), workload.view().paused);
        let task = &mut self.memory.wake.task;
        task.take_if(|task| is_new || !task.serves(&workload));
        let start = || Task::start(self.run, workload, name, is_new, self.trigger.clone());
        let fault = task.get_or_insert_with(start).fault();
        made?;
        if let Some((call, cause)) = fault {
            let reason = format!("{call:?}Failed");
            self.report_wake_fault(&reason, &cause).await;
            return Ok(());
        }
        let finding = match self.switch() {
            _ if is_paused => Finding::noted("Paused", "the ScaledObject is paused"),
            Err(value) => Finding::noted(
                "AnnotationIgnored",
                format!("{SWITCH}: {value:?} must be \"true\" or \"false\", so fast wake stays on"),
            ),
            Ok(_) => Finding::TRUE,
        };
        self.set(FAST_WAKE, finding);
        Ok(())
    }

    /// Returns whether it had to be made.
    async fn check_wake_subscription(&mut self, name: &str) -> Result<bool, Failure> {
        let attached = self.memory.attached.as_ref();
        let Some((topic, filter)) = attached.and_then(|it| Some((it.topic.as_ref()?, &it.filter)))
        else {
            return Ok(false);
        };
        // A new fault is often the first sign that somebody has deleted it.
        let fault = self.memory.wake.task.as_ref().and_then(Task::fault);
        let question = self.question(json!([topic, filter, fault.map(|(_, cause)| cause)]));
        let memory = &mut self.memory.wake;
        if memory.checked.answers(question) {
            return Ok(false);
        }
        // A new leader trusts the last, rather than queue behind the admin quota to start listening.
        let worked = status::get(&self.status, FAST_WAKE).is_some_and(|it| it.status == "True");
        let is_trusted = worked && memory.task.is_none();
        memory.checked = Checked::default();
        let made = !is_trusted
            && subscription::ensure(&self.run.subscriptions, name, topic, filter).await?;
        memory.checked = Checked::now(question);
        Ok(made)
    }

    async fn stop_waking(&mut self, workload: Option<Workload>) -> Result<(), Failure> {
        (self.memory.wake.task, self.memory.wake.checked) = (None, Checked::default());
        let released = match workload.filter(|it| it.view().held) {
            Some(workload) => workload.annotate(ScaledObject::release).await,
            None => Ok(()),
        };
        if status::get(&self.status, FAST_WAKE).is_some()
            && let Some(name) = self.wake_subscription()
        {
            match self.run.subscriptions.delete(&name).await {
                // Whoever may not delete it most likely could not make it either.
                Err(error) if error.is_refusal() => self.leave_to_expire(&error.to_string()).await,
                deleted => _ = deleted?,
            }
        }
        released?;
        status::remove(&mut self.status, FAST_WAKE);
        Ok(())
    }

    async fn leave_to_expire(&self, cause: &str) {
        let note = format!("{cause}. Any wake subscription that is left expires after 7 idle days");
        self.event(EventType::Warning, FAILED, &note).await;
    }

    async fn report_wake_fault(&mut self, reason: &str, cause: &str) {
        let message = format!(
            "{}. KEDA still wakes the adapter, within minutes",
            cause.trim_end_matches('.')
        );
        self.set(FAST_WAKE, Finding::failed(reason, &message));
        if status::get(&self.status, FAST_WAKE) != status::get(&self.object.status, FAST_WAKE) {
            tracing::warn!(
                namespace = self.namespace,
                object = self.object.name_any(),
                "{message}"
            );
            self.event(EventType::Warning, FAILED, &message).await;
        }
    }
}
