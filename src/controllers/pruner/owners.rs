//! Starts a reconcile loop for each kind of owner, when the first of its children is seen.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use futures::channel::mpsc;
use kube::Api;
use kube::api::{ApiResource, ListParams, ObjectMeta};
use kube::runtime::controller::{Config, Controller};
use kube::runtime::reflector::{ObjectRef, store::Writer};
use kube::runtime::{WatchStreamExt, watcher};
use parking_lot::Mutex;

use super::reconcile::{opted_in, reconcile};
use super::{Metadata, Pruner, keep_trying};
use crate::labels::CONTROLLER;
use crate::subresources::{Discovery, Served};

/// An owner's controller makes its children in a burst, which needs one pass.
const SETTLE: Duration = Duration::from_millis(500);
const CONCURRENCY: u16 = 2;

/// The loops by group and kind; `None` while one is starting.
pub type OwnerKinds = Mutex<HashMap<(String, String), Option<Loop>>>;

pub struct Loop {
    kind: Served,
    queue: mpsc::UnboundedSender<ObjectRef<Metadata>>,
}

/// Has the owner of a stamped child reconciled.
pub fn notify(pruner: &Arc<Pruner>, child: ObjectMeta) {
    let stamped_by = child
        .labels
        .as_ref()
        .and_then(|labels| labels.get(CONTROLLER));
    let mut references = child.owner_references.iter().flatten();
    let Some(owner) = references.find(|r| r.controller == Some(true) && Some(&r.uid) == stamped_by)
    else {
        return;
    };
    let group = owner
        .api_version
        .split_once('/')
        .map_or("", |(group, _)| group);
    match pruner
        .owner_kinds
        .lock()
        .entry((group.to_owned(), owner.kind.clone()))
    {
        Entry::Vacant(entry) => {
            let key = entry.key().clone();
            entry.insert(None);
            pruner
                .context
                .spawn_job("start of an owner loop", start(pruner.clone(), key));
        }
        // A loop that is still starting will look at every owner anyway.
        Entry::Occupied(entry) => {
            if let Some(Loop { kind, queue }) = entry.get() {
                let mut reference = ObjectRef::new_with(&owner.name, kind.resource.clone());
                reference.namespace = child.namespace.filter(|_| kind.namespaced);
                // The receiver goes only when this run of the controller ends.
                let _ = queue.unbounded_send(reference);
            }
        }
    }
}

async fn start(pruner: Arc<Pruner>, key: (String, String)) {
    let client = pruner.context.client();
    let api = |resource: &ApiResource| Api::<Metadata>::all_with(client.clone(), resource);
    let name = format!("{}.{}", key.1, key.0);
    let readable = || async {
        let kind = Discovery::read(&client).await?.resolve(&name)?.clone();
        api(&kind.resource)
            .list(&ListParams::default().limit(1))
            .await?;
        Ok(kind)
    };
    let problem =
        format!("cannot prune for owners of kind {name}; is it in the chart's stamp.owners?");
    let kind = keep_trying(&problem, readable).await;

    let resource = kind.resource.clone();
    let writer = Writer::new(resource.clone());
    let store = writer.as_reader();
    let owners = watcher(api(&resource), Default::default())
        .modify(trim)
        .reflect(writer)
        .applied_objects();
    let (queue, notified) = mpsc::unbounded();
    pruner
        .owner_kinds
        .lock()
        .insert(key, Some(Loop { kind, queue }));
    let controller = Controller::for_stream_with(owners, store, resource.clone())
        .reconcile_on(notified)
        .with_config(Config::default().concurrency(CONCURRENCY).debounce(SETTLE));
    let context = pruner.context.clone();
    context.drive(controller, move |owner| {
        reconcile(pruner.clone(), resource.clone(), owner)
    });
}

/// Of an owner that has not opted in, only the name is kept.
fn trim(owner: &mut Metadata) {
    let metadata = std::mem::take(&mut owner.metadata);
    let annotations = opted_in(&metadata)
        .then_some(metadata.annotations)
        .flatten();
    owner.metadata = ObjectMeta {
        name: metadata.name,
        namespace: metadata.namespace,
        annotations,
        ..Default::default()
    };
}
