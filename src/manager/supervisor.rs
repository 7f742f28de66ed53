//! Keeps the selected controllers running through one term, as the options change and as they fail.

use std::{collections::HashMap, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{FutureExt, future::join_all};
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};

use super::{Context, Outcome, Shared, backoff, jitter, registry::Configured, term::Term};
use crate::telemetry::logging::chain;

const FIRST_RESTART: Duration = Duration::from_secs(1);
const LONGEST_RESTART: Duration = Duration::from_secs(60);
/// Tasks are dropped at their next `await`. One that blocks its thread can send nothing through its
/// client any more, and must not keep the Lease from being released.
const STOP_TIMEOUT: Duration = Duration::from_millis(500);

/// A controller that is turned on.
struct Enabled {
    term: Term,
    task: JoinHandle<()>,
}

impl Enabled {
    async fn stop(self) {
        self.term.end();
        // Its controller's panics are caught, so there is no error to learn of.
        let _ = self.task.await;
    }
}

/// Runs those of `controllers` that are selected, until `term` is over and they have stopped.
pub(super) async fn supervise(shared: &Arc<Shared>, controllers: &[Configured], term: Term) {
    let mut options = shared.options.clone();
    let mut enabled = HashMap::<&str, Enabled>::new();
    while term.holds() {
        let wanted = options.borrow_and_update().clone();
        let unwanted = enabled.extract_if(|name, _| !wanted.controllers.contains(name));
        join_all(unwanted.map(|(_, controller)| controller.stop())).await;

        let next = controllers
            .iter()
            .find(|c| wanted.controllers.contains(c.name) && !enabled.contains_key(c.name));
        let turn = async {
            let controller = next?;
            sleep(jitter(wanted.controller_start_interval, 1.0)).await;
            Some(controller)
        };
        tokio::select! {
            () = term.over().cancelled() => {}
            Ok(()) = options.changed() => {}
            Some(controller) = turn => {
                let term = term.child();
                let task = tokio::spawn(keep_running(shared.clone(), controller.clone(), term.clone()));
                enabled.insert(controller.name, Enabled { term, task });
            }
        }
    }
    join_all(enabled.into_values().map(Enabled::stop)).await;
}

/// A failure never ends the process, because that would take the webhooks down with it.
async fn keep_running(shared: Arc<Shared>, controller: Configured, term: Term) {
    let mut failures = 0;
    loop {
        let began = Instant::now();
        let Some(cause) = run_once(&shared, &controller, term.child()).await else {
            return;
        };
        failures = if began.elapsed() > LONGEST_RESTART {
            1
        } else {
            failures + 1
        };
        let note = format!(
            "{} is not running, and will be started again: {cause}",
            controller.name
        );
        tracing::error!(controller = controller.name, "{note}");
        shared.metrics.failed(controller.name);
        let pause = sleep(backoff(FIRST_RESTART, LONGEST_RESTART, failures));
        let report = shared.report(None, "ControllerFailed", &note);
        if term
            .run(futures::future::join(report, pause))
            .await
            .is_none()
        {
            return;
        }
    }
}

/// Starts the controller and waits for its end. Returns the cause, if that was a failure.
async fn run_once(shared: &Arc<Shared>, configured: &Configured, term: Term) -> Option<String> {
    let controller = configured.name;
    let (context, mut failure) = Context::new(controller, shared, term.clone());
    let life = async {
        let start = AssertUnwindSafe(async { (configured.start)(context.clone()).await });
        // A start function may be waiting for a cache that its failed task was to fill.
        let outcome = tokio::select! {
            outcome = start.catch_unwind() => outcome,
            cause = failure.recv() => return cause,
        };
        match outcome {
            Ok(Ok(Outcome::Started)) => {}
            Ok(Ok(Outcome::Skipped(reason))) => {
                tracing::warn!(controller, reason, "skipped the controller");
                return None;
            }
            Ok(Err(error)) => return Some(chain(&*error)),
            Err(_) => return Some("its start function panicked".to_owned()),
        }
        tracing::info!(controller, "started the controller");
        shared.metrics.running(controller, true);
        failure.recv().await
    };
    let ended = term.run(life).await;
    term.end();
    let tasks = &context.0.tasks;
    tasks.close();
    if timeout(STOP_TIMEOUT, tasks.wait()).await.is_err() {
        tracing::warn!(
            controller,
            "a task of the controller is blocking its thread"
        );
    }
    shared.metrics.running(controller, false);
    if ended.is_none() {
        tracing::info!(controller, "stopped the controller");
    }
    ended.flatten()
}
