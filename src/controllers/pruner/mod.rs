//! Deletes the outdated children of owners that opt in, of the kinds that the admin lists.
//!
//! Stamped children of those kinds are watched and not kept. They reveal which kinds of owner exist,
//! and each of those gets a reconcile loop of its own.

mod owners;
mod reconcile;

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::Api;
use kube::api::{DynamicObject, PartialObjectMeta};
use kube::runtime::{WatchStreamExt, watcher};
use parking_lot::Mutex;

use crate::labels::CONTROLLER;
use crate::manager::{Context, Outcome, Registration, StartError};
use crate::subresources::{Discovery, Served};
use crate::telemetry::logging::chain;
use owners::OwnerKinds;

const NAME: &str = "subresource-pruner-controller";
/// How often to look again for a kind that is not installed, or may not be read.
const LOOK_AGAIN: Duration = Duration::from_secs(60);

type Metadata = PartialObjectMeta<DynamicObject>;

#[derive(Clone, clap::Args)]
struct PrunerArgs {
    /// The kinds of child that the pruner may delete, such as configmaps,deployments.apps
    #[arg(long, value_name = "RESOURCE[.GROUP]", value_delimiter = ',')]
    pruner_kinds: Vec<String>,
}

struct Pruner {
    context: Context,
    /// Those of the listed kinds that the cluster serves.
    child_kinds: Mutex<Vec<Served>>,
    owner_kinds: OwnerKinds,
    /// By uid, the generation at which an owner was last told that it is refused.
    refused: Mutex<HashMap<String, Option<i64>>>,
}

pub fn registration() -> Registration {
    let about = "Deletes outdated children of owners annotated tidegate.dev/prune";
    Registration::new(NAME, about, start)
        .alias("pruner")
        .off_by_default()
}

async fn start(context: Context, args: PrunerArgs) -> Result<Outcome, StartError> {
    if args.pruner_kinds.is_empty() {
        let why = "it may delete no kind: set the chart's pruner.kinds, or --pruner-kinds";
        return Ok(Outcome::Skipped(why.to_owned()));
    }
    let pruner = Arc::new(Pruner {
        context: context.clone(),
        child_kinds: Mutex::default(),
        owner_kinds: OwnerKinds::default(),
        refused: Mutex::default(),
    });
    for kind in args.pruner_kinds {
        context.spawn("watch of children", watch_children(pruner.clone(), kind));
    }
    Ok(Outcome::Started)
}

async fn watch_children(pruner: Arc<Pruner>, name: String) {
    let client = pruner.context.client();
    let resolve = || async { Ok(Discovery::read(&client).await?.resolve(&name)?.clone()) };
    let kind = keep_trying(&format!("cannot prune {name}"), resolve).await;
    let api = Api::<Metadata>::all_with(client, &kind.resource);
    {
        let mut kinds = pruner.child_kinds.lock();
        kinds.retain(|known| known.resource != kind.resource);
        kinds.push(kind);
    }
    let children = watcher(api, watcher::Config::default().labels(CONTROLLER));
    let mut children = pin!(children.default_backoff().applied_objects());
    while let Some(child) = children.next().await {
        match child {
            Ok(child) => owners::notify(&pruner, child.metadata),
            Err(error) => tracing::warn!(
                controller = NAME,
                name,
                error = chain(&error),
                "cannot watch"
            ),
        }
    }
}

/// Repeats `attempt` until it succeeds, and logs each new kind of failure once.
async fn keep_trying<T, F>(problem: &str, attempt: impl Fn() -> F) -> T
where
    F: Future<Output = Result<T, StartError>>,
{
    let mut logged = String::new();
    loop {
        let error = match attempt().await {
            Ok(value) => return value,
            Err(error) => chain(&*error),
        };
        if error != logged {
            tracing::warn!(controller = NAME, error, "{problem}");
            logged = error;
        }
        tokio::time::sleep(LOOK_AGAIN).await;
    }
}
