//! The part of a reconcile loop that every controller shares: metrics, resync and backoff.

use std::{
    collections::HashMap, error::Error, fmt::Debug, hash::Hash, panic::AssertUnwindSafe, sync::Arc,
    time::Duration,
};

use futures::{FutureExt, StreamExt, future};
use kube::{
    Resource, ResourceExt,
    runtime::controller::{self, Action, Controller},
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::{Context, StartError, backoff};
use crate::telemetry::logging::chain;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_mins(5);

/// How often in a row each failing object has failed, by namespace and name.
type Failures = Mutex<HashMap<(Option<String>, String), u32>>;

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct ReconcileError(StartError);

impl Context {
    /// Runs a kube [`Controller`] as a supervised task, calling `reconcile` for each object.
    ///
    /// Every call goes through [`Context::reconcile`], and every object is reconciled again at
    /// each resync. An error or a panic is logged, and that object alone is retried after a pause
    /// that doubles from 250 ms to 5 minutes. Set the concurrency on the `controller`.
    pub fn drive<K, F, E>(
        &self,
        controller: Controller<K>,
        reconcile: impl Fn(Arc<K>) -> F + Send + 'static,
    ) where
        K: Resource + Clone + DeserializeOwned + Debug + Send + Sync + 'static,
        K::DynamicType: Eq + Hash + Clone + Debug + Unpin + Send + Sync,
        F: Future<Output = Result<Action, E>> + Send + 'static,
        E: Into<Box<dyn Error + Send + Sync>>,
    {
        let name = self.name();
        let failures = Arc::new(Failures::default());
        let context = self.clone();
        let attempt = move |object: Arc<K>, failures: Arc<Failures>| {
            let (context, key) = (context.clone(), (object.namespace(), object.name_any()));
            let work = AssertUnwindSafe(reconcile(object)).catch_unwind();
            let work = async {
                match work.await {
                    Ok(result) => result.map_err(|error| ReconcileError(error.into())),
                    Err(_) => Err(ReconcileError("the reconciler panicked".into())),
                }
            };
            async move {
                let action = context.reconcile(work).await?;
                failures.lock().remove(&key);
                Ok(action)
            }
        };
        let retry = move |object: Arc<K>, error: &ReconcileError, failures: Arc<Failures>| {
            let (namespace, object) = (object.namespace(), object.name_any());
            let error = chain(error);
            tracing::warn!(
                controller = name,
                namespace,
                object,
                error,
                "cannot reconcile"
            );
            let mut failures = failures.lock();
            let count = failures.entry((namespace, object)).or_default();
            *count = count.saturating_add(1);
            Action::requeue(backoff(FIRST_RETRY, LONGEST_RETRY, *count))
        };
        let results =
            controller
                .reconcile_all_on(self.resyncs())
                .run(attempt, retry, failures.clone());
        let observe = move |result| {
            match result {
                Ok(_) | Err(controller::Error::ReconcilerFailed(..)) => {}
                // A failing object is always retried, so its deletion always ends up here.
                Err(controller::Error::ObjectNotFound(gone)) => {
                    let gone: &kube::runtime::reflector::ObjectRef<_> = &gone;
                    failures
                        .lock()
                        .remove(&(gone.namespace.clone(), gone.name.clone()));
                }
                Err(error) => {
                    let error = chain(&error);
                    tracing::warn!(controller = name, error, "cannot watch");
                }
            }
            future::ready(())
        };
        self.spawn("reconcile loop", results.for_each(observe));
    }

    /// Runs one reconcile, and records its result and duration. Once this run of the controller
    /// has ended, `work` takes no further step, so it starts no call to any service.
    pub async fn reconcile<T, E>(&self, work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        let began = Instant::now();
        let Some(result) = self.0.term.run(work).await else {
            // The caller's task is about to be dropped, and must not take this for a result.
            return future::pending().await;
        };
        let metrics = &self.0.shared.metrics;
        metrics.reconciled(self.name(), result.is_ok(), began.elapsed());
        result
    }
}
