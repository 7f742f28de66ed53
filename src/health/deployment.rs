//! The health of a Deployment: whether its rollout is complete and its pods are up now.

use k8s_openapi::api::apps::v1;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{ApiResource, Selector};
use serde::Deserialize;
use serde_json::Value;

use super::Health::{Degraded, Healthy, Progressing};
use super::pods::{count_ready, ready_phrase};
use super::view::text;
use super::{Condition, Pod, Report, Unreadable, View, Workload, catching_up};

/// A ReplicaSet's name of this length holds only the start of its Deployment's.
const LONGEST_NAME: usize = 253;

pub struct Deployment;

impl Workload for Deployment {
    fn resource(&self) -> ApiResource {
        ApiResource::erase::<v1::Deployment>(&())
    }

    fn pods(&self, deployment: &Value, view: &View) -> Result<Vec<Pod>, Unreadable> {
        let selector = LabelSelector::deserialize(&deployment["spec"]["selector"])
            .ok()
            .and_then(|selector| Selector::try_from(selector).ok())
            .ok_or_else(|| Unreadable::new("InvalidSelector", "cannot read spec.selector"))?;
        let namespace = text(deployment, "/metadata/namespace");
        let mut pods = view.pods(namespace, &selector.to_string())?;
        // Selectors may overlap, as a canary's often does.
        pods.retain(|pod| belongs_to(pod, text(deployment, "/metadata/name")));
        Ok(pods)
    }

    fn health(&self, deployment: &Value, view: &View) -> Result<Report, Unreadable> {
        if let Some(report) = catching_up(deployment) {
            return Ok(report);
        }
        let stalled = Condition::of(deployment, "Progressing").filter(|c| c.is_false());
        let refused = Condition::of(deployment, "ReplicaFailure").filter(|c| c.is_true());
        if let Some(failed) = refused.or(stalled) {
            return Ok(failed.report(Degraded));
        }

        let pods = self.pods(deployment, view)?;
        let wanted = deployment["spec"]["replicas"].as_u64().unwrap_or(1);
        let count = |field: &str| deployment["status"][field].as_u64().unwrap_or(0);
        let (all, updated) = (count("replicas"), count("updatedReplicas"));
        let available = count("availableReplicas").min(count_ready(&pods));
        let (reason, message) = if all > updated && deployment["spec"]["paused"] == true {
            (
                "Paused",
                format!("the rollout is paused with {updated} of {wanted} pods updated"),
            )
        } else if all > updated {
            let old = all - updated;
            (
                "RollingOut",
                format!("{updated} of {wanted} pods updated, {old} to be replaced"),
            )
        } else if available < wanted {
            (
                "WaitingForPods",
                format!("{available} of {wanted} pods available"),
            )
        } else if all > wanted {
            ("ScalingDown", format!("scaling from {all} to {wanted}"))
        } else if wanted == 0 {
            return Ok(Healthy.because("ScaledToZero", "no pods are wanted"));
        } else {
            return Ok(Healthy.because("Available", ready_phrase(available)));
        };
        let failure = pods.iter().find_map(Pod::failure);
        Ok(failure.unwrap_or_else(|| Progressing.because(reason, message)))
    }
}

/// A Deployment names its ReplicaSets after itself and the hash of the pod template.
fn belongs_to(pod: &Pod, deployment: &str) -> bool {
    let hash = pod.labels.get("pod-template-hash");
    let stem = hash.and_then(|hash| pod.owner.strip_suffix(hash)?.strip_suffix('-'));
    stem.is_some_and(|stem| {
        stem == deployment || pod.owner.len() == LONGEST_NAME && deployment.starts_with(stem)
    })
}
