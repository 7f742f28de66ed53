//! What the manager gives to a controller's start function.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{FutureExt, Stream, stream};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::{Client, runtime::events::EventType};
use tokio::sync::mpsc;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{Shared, client, events::Events, jitter, term::Term};
use crate::telemetry::metrics::Metrics;

/// One run of one controller, from its start until it is turned off or this replica stops leading.
/// Clones are cheap.
///
/// When the run ends, the tasks given to the context are dropped at once and its client refuses
/// every request, so a controller needs no shutdown code. It must bear being cut off at any
/// `await`, as it must bear being killed.
#[derive(Clone)]
pub struct Context(pub(super) Arc<Run>);

pub(super) struct Run {
    pub name: &'static str,
    pub shared: Arc<Shared>,
    pub term: Term,
    pub tasks: TaskTracker,
    client: Client,
    events: Events,
    failures: mpsc::Sender<String>,
}

impl Context {
    /// Also returns where the first failure of a supervised task arrives.
    pub(super) fn new(
        name: &'static str,
        shared: &Arc<Shared>,
        term: Term,
    ) -> (Self, mpsc::Receiver<String>) {
        let client = client::for_controller(shared, &term);
        let (failures, failure) = mpsc::channel(1);
        let run = Run {
            name,
            shared: shared.clone(),
            term,
            tasks: TaskTracker::new(),
            events: Events::new(client.clone(), name, &shared.identity),
            client,
            failures,
        };
        (Self(Arc::new(run)), failure)
    }

    /// The controller's registered name.
    pub fn name(&self) -> &'static str {
        self.0.name
    }

    /// An API client that keeps to `--kube-api-qps`, and sends nothing once this run has ended.
    pub fn client(&self) -> Client {
        self.0.client.clone()
    }

    /// Tidegate's own namespace.
    pub fn namespace(&self) -> &str {
        &self.0.shared.namespace
    }

    /// Cancelled when this run ends. Cancelling it stops nothing but what waits on it.
    pub fn stop_token(&self) -> CancellationToken {
        self.0.term.over().child_token()
    }

    /// Runs a task that the controller cannot do without, such as a watch. If it ends or panics,
    /// the controller has failed, and is stopped and started again.
    pub fn spawn(&self, task: &'static str, work: impl Future<Output = ()> + Send + 'static) {
        let context = self.clone();
        self.spawn_job(task, async move {
            work.await;
            context.fail(format!("its task {task:?} ended"));
        });
    }

    /// Runs a task that may finish. If it panics, the controller is stopped and started again.
    pub fn spawn_job(&self, task: &'static str, work: impl Future<Output = ()> + Send + 'static) {
        let context = self.clone();
        self.0.tasks.spawn(async move {
            let work = AssertUnwindSafe(work).catch_unwind();
            if let Some(Err(_)) = context.0.term.run(work).await {
                context.fail(format!("its task {task:?} panicked"));
            }
        });
    }

    pub(super) fn fail(&self, cause: String) {
        // The channel is full only when an earlier failure is already ending this run.
        let _ = self.0.failures.try_send(cause);
    }

    /// The process's metrics. Asking for one again gives the same one, so counts outlive this run.
    pub fn metrics(&self) -> &Metrics {
        &self.0.shared.exported
    }

    /// Ticks after each random 1 to 2 times `--min-resync-period`, and never while that is 0.
    /// [`Context::drive`] listens to it already.
    pub fn resyncs(&self) -> impl Stream<Item = ()> + Send + use<> {
        stream::unfold(self.0.shared.options.clone(), |mut options| async {
            loop {
                let period = options.borrow().min_resync_period;
                let pause = match period {
                    Duration::ZERO => Duration::MAX,
                    period => jitter(period, 1.0),
                };
                let changed = options.wait_for(|options| options.min_resync_period != period);
                match tokio::time::timeout(pause, changed.map(|result| result.is_ok())).await {
                    Ok(true) => {}
                    Ok(false) => return None,
                    Err(_) => break,
                }
            }
            Some(((), options))
        })
    }

    /// Publishes an Event about an object (`object.object_ref(&())`). A repeat adds to the count
    /// of the first, a long note is cut, and a failure is only logged.
    pub async fn event(&self, about: &ObjectReference, kind: EventType, reason: &str, note: &str) {
        self.0.events.publish(about, kind, reason, note).await;
    }
}
