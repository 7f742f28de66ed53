//! Runs the cycle of one PullSubscription against the cluster and Pub/Sub.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use futures::StreamExt;
use futures::future::OptionFuture;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep_until;
use tokio_util::sync::DropGuard;

use super::super::Reconciler;
use super::super::cache::Listener;
use super::Wake;
use super::cycle::{Call, Cycle, Failure, OVERLAP};
use super::scaled_object::ScaledObject;
use super::workload::Workload;
use crate::gcp::subscriptions::Subscriptions;

/// A call that keeps failing, and why.
pub(super) type Fault = (Call, String);

/// A running cycle. Dropping it stops the cycle where it is.
pub(super) struct Task {
    driver: Arc<Driver>,
    _stop: DropGuard,
}

impl Task {
    /// Calls `report` whenever [`Self::fault`] changes.
    pub fn start(
        run: &Reconciler,
        workload: Workload,
        subscription: String,
        is_new: bool,
        report: Listener,
    ) -> Self {
        let driver = Arc::new(Driver {
            wake: run.wake.clone(),
            pubsub: run.subscriptions.clone(),
            workload,
            subscription,
            fault: Mutex::default(),
            report,
        });
        let stop = run.context.stop_token();
        let cycle = stop
            .clone()
            .run_until_cancelled_owned(driver.clone().run(is_new));
        run.context
            .spawn_job("fast wake", async { _ = cycle.await });
        Self {
            driver,
            _stop: stop.drop_guard(),
        }
    }

    pub fn serves(&self, workload: &Workload) -> bool {
        self.driver.workload.key() == workload.key()
    }

    pub fn fault(&self) -> Option<Fault> {
        self.driver.fault.lock().clone()
    }
}

struct Driver {
    wake: Arc<Wake>,
    pubsub: Subscriptions,
    workload: Workload,
    /// The wake subscription. The real one is not known here.
    subscription: String,
    fault: Mutex<Option<Fault>>,
    report: Listener,
}

impl Driver {
    async fn run(self: Arc<Self>, is_new: bool) {
        let changed = Arc::new(Notify::new());
        let notify = changed.clone();
        let _following = self
            .workload
            .follow(&(Arc::new(move || notify.notify_one()) as Listener));
        let mut cycle = Cycle::new(self.workload.view(), is_new);
        let mut calls = FuturesUnordered::new();
        // The publish time of a message that is waiting at zero replicas.
        let mut waiting = None;
        loop {
            let view = self.workload.view();
            waiting = waiting.filter(|_| view.at_zero && !view.paused);
            for call in cycle.advance(Instant::now(), view) {
                let driver = &self;
                calls.push(async move { (call, driver.call(call, waiting).await) });
            }
            self.publish_fault(&cycle);
            let _counted = self.wake.metrics.count(match cycle.is_holding() {
                true => "holding",
                false if view.paused => "paused",
                false => "listening",
            });
            let deadline =
                OptionFuture::from(cycle.deadline().map(|time| sleep_until(time.into())));
            tokio::select! {
                Some((call, answer)) = calls.next() => {
                    match &answer {
                        Ok(published) => waiting = waiting.or(*published),
                        Err(failure) => self.note_failure(call, failure),
                    }
                    cycle.answer(Instant::now(), call, answer.map(drop));
                }
                Some(()) = deadline => {}
                () = changed.notified() => {}
            }
        }
    }

    /// Returns the publish time of any message that it hears. Each call is boxed, so that an idle
    /// object pays only for its stream.
    async fn call(
        &self,
        call: Call,
        waiting: Option<SystemTime>,
    ) -> Result<Option<SystemTime>, Failure> {
        let Self {
            workload,
            subscription,
            ..
        } = self;
        match call {
            Call::Listen => return Box::pin(self.wake.listener.listen(subscription)).await,
            Call::Hold => Box::pin(workload.annotate(ScaledObject::hold)).await?,
            Call::Release => Box::pin(workload.annotate(ScaledObject::release)).await?,
            Call::Purge => {
                Box::pin(self.pubsub.seek(subscription, SystemTime::now() - OVERLAP)).await?
            }
            Call::Lift => {
                Box::pin(workload.lift()).await?;
                self.wake.metrics.lifted(waiting);
                tracing::info!(
                    namespace = workload.namespace,
                    deployment = workload.name,
                    "woke the adapter"
                );
            }
        }
        Ok(None)
    }

    /// Pub/Sub ends every stream sooner or later, so one failure is no news.
    fn note_failure(&self, call: Call, failure: &Failure) {
        self.wake.metrics.failed(call);
        tracing::debug!(namespace = self.workload.namespace, "{}", failure.cause);
    }

    fn publish_fault(&self, cycle: &Cycle) {
        let fault = cycle.fault().map(|(call, cause)| (call, cause.to_owned()));
        if std::mem::replace(&mut *self.fault.lock(), fault.clone()) != fault {
            (self.report)();
        }
    }
}
