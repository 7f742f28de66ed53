//! Decides which outdated children may be deleted.

use std::collections::HashSet;

use serde_json::Value;

use super::{Child, Standing};
use crate::labels::Mode;

/// Groups whose controllers keep old children at work, and retire them by themselves.
const LIVE_GROUPS: [&str; 5] = [
    "apps",
    "batch",
    "serving.knative.dev",
    "autoscaling.internal.knative.dev",
    "networking.internal.knative.dev",
];

/// Why an owner's children are never pruned.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The owner is of one of Kubernetes' or Knative Serving's own workload kinds.
    #[error(
        "the children of a {0} are never pruned: outdated ones may be serving, as after scaling \
         or in a rollout, and its controller retires them"
    )]
    LiveWork(String),
    /// The children are stamped in version mode.
    #[error("children stamped by version are never pruned: any status write outdates them all")]
    VersionMode,
}

/// Why an outdated child is left for now.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Hold {
    /// Garbage collection decides, and the deletion may have asked to keep the children.
    #[error("the owner is being deleted")]
    OwnerTerminating,
    /// The owner's controller may not have acted on the spec yet.
    #[error("the owner has not observed generation {0}")]
    NotObserved(i64),
    /// The old children may be all that works.
    #[error("the owner is not Ready")]
    NotReady,
    /// Nothing has taken its place.
    #[error("the owner has no current {0}")]
    NoSuccessor(String),
}

/// What pruning would do with each outdated child.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Plan<'a> {
    /// These may go.
    pub delete: Vec<&'a Child>,
    /// These must wait.
    pub held: Vec<(&'a Child, Hold)>,
}

/// Applies every guard. `owner` is the whole object, read before `children` were listed.
pub fn plan<'a>(owner: &Value, children: &'a [Child]) -> Result<Plan<'a>, Refusal> {
    let kind = owner["kind"].as_str().unwrap_or_default();
    let live = match owner["apiVersion"]
        .as_str()
        .unwrap_or_default()
        .split_once('/')
    {
        Some((group, _)) => LIVE_GROUPS.contains(&group),
        None => kind == "ReplicationController",
    };
    if live {
        return Err(Refusal::LiveWork(kind.to_owned()));
    }
    let by_version = |child: &Child| matches!(child.stamp, Some((Mode::Version, _)));
    if children
        .iter()
        .any(|child| child.standing != Standing::Inherited && by_version(child))
    {
        return Err(Refusal::VersionMode);
    }

    let alive = |standing| {
        children
            .iter()
            .filter(move |child| child.standing == standing && !child.terminating)
    };
    let replaced: HashSet<_> = alive(Standing::Current)
        .map(|child| &child.resource)
        .collect();
    let owner_hold = owner_hold(owner);
    let mut plan = Plan::default();
    for child in alive(Standing::Outdated) {
        let no_successor = || Hold::NoSuccessor(child.resource.kind.clone());
        let own_hold = (!replaced.contains(&child.resource)).then(no_successor);
        match owner_hold.clone().or(own_hold) {
            Some(hold) => plan.held.push((child, hold)),
            None => plan.delete.push(child),
        }
    }
    Ok(plan)
}

fn owner_hold(owner: &Value) -> Option<Hold> {
    let (metadata, status) = (&owner["metadata"], &owner["status"]);
    let generation = metadata["generation"].as_i64().unwrap_or(0);
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    let ready = conditions.find(|condition| condition["type"] == "Ready");
    // Controllers say it in the status, in the condition, or in both.
    let observed: Vec<_> = [Some(status), ready]
        .into_iter()
        .filter_map(|place| place?["observedGeneration"].as_i64())
        .collect();
    if !metadata["deletionTimestamp"].is_null() {
        Some(Hold::OwnerTerminating)
    } else if observed.is_empty() || observed.iter().any(|seen| *seen != generation) {
        Some(Hold::NotObserved(generation))
    } else {
        ready
            .filter(|ready| ready["status"] != "True")
            .map(|_| Hold::NotReady)
    }
}
