//! Prunes one owner: read it and its children live, apply the guards, delete, report.

use std::sync::Arc;

use kube::api::{ApiResource, DynamicObject, ListParams, ObjectMeta};
use kube::runtime::controller::Action;
use kube::{Resource, ResourceExt};
use serde_json::json;

use super::{Metadata, NAME, Pruner};
use crate::labels::CONTROLLER;
use crate::manager::EventType;
use crate::subresources::{self, Child, Deletion};

const OPT_IN: &str = "tidegate.dev/prune";
const MAX_REMEMBERED: usize = 10_000;

pub fn opted_in(owner: &ObjectMeta) -> bool {
    let annotation = owner.annotations.as_ref().and_then(|all| all.get(OPT_IN));
    annotation.is_some_and(|value| value == "true")
}

pub async fn reconcile(
    pruner: Arc<Pruner>,
    resource: ApiResource,
    cached: Arc<Metadata>,
) -> kube::Result<Action> {
    // The cache only says whom to look at. No deletion rests on it.
    if opted_in(&cached.metadata) {
        let api = subresources::api(
            &pruner.context.client(),
            cached.metadata.namespace.as_deref(),
            &resource,
        );
        let owner = api.get_opt(&cached.name_any()).await?;
        if let Some(owner) = owner.filter(|owner| opted_in(&owner.metadata)) {
            prune(&pruner, &resource, &owner).await?;
        }
    }
    Ok(Action::await_change())
}

async fn prune(pruner: &Pruner, resource: &ApiResource, owner: &DynamicObject) -> kube::Result<()> {
    let context = &pruner.context;
    let (about, uid) = (owner.object_ref(resource), owner.uid().unwrap_or_default());
    let children = children(pruner, &owner.metadata, &uid).await?;
    let plan = match subresources::plan(&json!(owner), &children) {
        Ok(plan) => plan,
        Err(refusal) => {
            if is_news(pruner, uid, owner.metadata.generation) {
                context
                    .event(
                        &about,
                        EventType::Warning,
                        "PruneRefused",
                        &refusal.to_string(),
                    )
                    .await;
            }
            return Ok(());
        }
    };
    let help = "Outdated children that the pruner deleted.";
    let deleted = context
        .metrics()
        .counter("tidegate_pruned_children_total", help, &[]);
    // A child that cannot be deleted must not shield those after it.
    let mut outcome = Ok(());
    for child in plan.delete {
        match subresources::delete(&context.client(), child).await {
            Ok(Deletion::Deleted) => {
                let Child { resource, name, .. } = child;
                let note = format!("deleted the outdated {} {name}", resource.kind);
                tracing::info!(
                    controller = NAME,
                    namespace = about.namespace,
                    owner = about.name,
                    "{note}"
                );
                deleted.with_label_values::<&str>(&[]).inc();
                context
                    .event(&about, EventType::Normal, "Pruned", &note)
                    .await;
            }
            // The watch of children brings a changed one back here.
            Ok(Deletion::AlreadyGone | Deletion::Changed) => {}
            Err(error) => outcome = Err(error),
        }
    }
    outcome
}

/// Whether this generation of a refused owner has yet to be told so.
fn is_news(pruner: &Pruner, uid: String, generation: Option<i64>) -> bool {
    let mut refused = pruner.refused.lock();
    // Nothing says when an owner has gone, and forgetting costs only a repeated Event.
    if refused.len() >= MAX_REMEMBERED {
        refused.clear();
    }
    refused.insert(uid, generation) != Some(generation)
}

async fn children(pruner: &Pruner, owner: &ObjectMeta, uid: &str) -> kube::Result<Vec<Child>> {
    let (client, kinds) = (pruner.context.client(), pruner.child_kinds.lock().clone());
    let stamped = ListParams::default().labels(&format!("{CONTROLLER}={uid}"));
    let mut children = Vec::new();
    for kind in kinds
        .iter()
        .filter(|kind| kind.namespaced || owner.namespace.is_none())
    {
        children.extend(subresources::find(&client, owner, &kind.resource, &stamped).await?);
    }
    Ok(children)
}
