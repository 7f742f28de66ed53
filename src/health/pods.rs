//! What a pod means for the health of its workload.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::view::{items, text};
use super::{Condition, Health, Report};

/// Reasons for which a container waits that time alone is unlikely to cure.
const FAILURES: [&str; 6] = [
    "CrashLoopBackOff",
    "ImagePullBackOff",
    "ErrImagePull",
    "CreateContainerConfigError",
    "CreateContainerError",
    "InvalidImageName",
];

/// Where a pod stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum PodState {
    /// Ready, and not being deleted.
    Ready,
    /// Not ready, with no sign of failure.
    Starting,
    /// Unschedulable, or a container cannot be pulled, configured or kept running.
    Failing,
    /// Being deleted.
    Terminating,
    /// Ended for good, as after an eviction.
    Finished,
}

/// One pod, in brief.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Pod {
    /// Its name.
    pub name: String,
    /// Where it stands.
    pub state: PodState,
    /// Why it is not ready, in the words of Kubernetes; may be empty.
    pub reason: String,
    /// The message that goes with the reason; may be empty.
    pub message: String,
    /// Restarts of all its containers together.
    pub restarts: u64,
    /// Its node; empty until it is scheduled.
    pub node: String,
    /// Its labels.
    #[serde(skip)]
    pub labels: BTreeMap<String, String>,
    /// The name of its controller owner, or an empty string.
    #[serde(skip)]
    pub owner: String,
}

impl From<&Value> for Pod {
    fn from(pod: &Value) -> Self {
        let (metadata, status) = (&pod["metadata"], &pod["status"]);
        let containers = || {
            items(&status["initContainerStatuses"])
                .iter()
                .chain(items(&status["containerStatuses"]))
        };
        let waiting = || containers().filter_map(|container| container.pointer("/state/waiting"));
        let failure = waiting()
            .find(|waiting| FAILURES.contains(&text(waiting, "/reason")))
            .or_else(|| {
                items(&status["conditions"])
                    .iter()
                    .find(|c| is_unschedulable(c))
            });
        let (state, cause) = if !metadata["deletionTimestamp"].is_null() {
            (PodState::Terminating, None)
        } else if matches!(text(status, "/phase"), "Succeeded" | "Failed") {
            (PodState::Finished, Some(status))
        } else if Condition::of(pod, "Ready").is_some_and(Condition::is_true) {
            (PodState::Ready, None)
        } else if failure.is_some() {
            (PodState::Failing, failure)
        } else {
            (PodState::Starting, waiting().next())
        };
        let cause = cause.unwrap_or(&Value::Null);
        let owners = items(&metadata["ownerReferences"]);
        let owner = owners.iter().find(|owner| owner["controller"] == true);
        Self {
            name: text(metadata, "/name").to_owned(),
            state,
            reason: text(cause, "/reason").to_owned(),
            message: text(cause, "/message").to_owned(),
            restarts: containers()
                .filter_map(|c| c["restartCount"].as_u64())
                .sum(),
            node: text(pod, "/spec/nodeName").to_owned(),
            labels: serde::Deserialize::deserialize(&metadata["labels"]).unwrap_or_default(),
            owner: owner.map_or("", |owner| text(owner, "/name")).to_owned(),
        }
    }
}

fn is_unschedulable(condition: &Value) -> bool {
    condition["type"] == "PodScheduled"
        && condition["status"] == "False"
        && condition["reason"] == "Unschedulable"
}

impl Pod {
    /// Whether it counts towards its workload's ready pods.
    pub fn is_ready(&self) -> bool {
        self.state == PodState::Ready
    }

    /// Degraded, with the cause, if the pod is failing.
    pub fn failure(&self) -> Option<Report> {
        let Self {
            name,
            reason,
            message,
            ..
        } = self;
        (self.state == PodState::Failing).then(|| {
            let cause = if message.is_empty() { reason } else { message };
            Health::Degraded.because(reason, format!("pod {name} is failing: {cause}"))
        })
    }
}

pub(super) fn count_ready(pods: &[Pod]) -> u64 {
    pods.iter().filter(|pod| pod.is_ready()).count() as u64
}

/// "1 pod is ready", "2 pods are ready".
pub(super) fn ready_phrase(ready: u64) -> String {
    match ready {
        1 => "1 pod is ready".to_owned(),
        _ => format!("{ready} pods are ready"),
    }
}
