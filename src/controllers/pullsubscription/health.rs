//! Judges the Deployment and the ScaledObject. No I/O.

use super::children::{Child, Rollout, Scaler};
use super::status::{AUTHENTICATION, Finding, STARTING, words};
use crate::pullsubscription::build::{Plan, subscription};

/// The `Deployed` condition. While the adapter is `waking` from zero, being unavailable is normal.
pub(super) fn deployed(
    plan: &Plan,
    rollout: &Rollout,
    pod_fault: Option<Finding>,
    waking: bool,
) -> Finding {
    if rollout.replicas == 0 {
        return Finding::TRUE;
    }
    let find = |type_, status| rollout.conditions.find(type_, status).map(words);
    let access = || {
        let subscription = subscription::name(plan.project, plan.subscription);
        format!(
            "The adapter uses {}, which needs roles/pubsub.subscriber on {subscription}",
            credentials(plan)
        )
    };
    if let Some((reason, message)) = find("ReplicaFailure", "True") {
        return match message.contains("serviceaccount") && message.contains("not found") {
            true => Finding::unknown(
                AUTHENTICATION,
                format!("{message}. Create it, or change spec.serviceAccountName"),
            ),
            false => Finding::failed(reason, message),
        };
    }
    // A Deployment that scales up calls itself unavailable, though the pods that it had still deliver.
    let delivers = rollout.available > 0 || waking;
    match pod_fault {
        Some(Finding {
            reason: Some(reason),
            message: Some(message),
            ..
        }) if reason == "AdapterCrashing" => {
            return Finding::failed(&reason, format!("{message}. {}", access()));
        }
        // Waiting for a node is how a cluster grows, so it matters only if nothing else runs.
        Some(fault) if fault.reason.as_deref() == Some("Unschedulable") && delivers => {}
        Some(fault) => return fault,
        None => {}
    }
    match find("Progressing", "False").or(find("Available", "False")) {
        Some((STARTING, _)) if delivers => Finding::TRUE,
        Some((reason, message)) => Finding::failed(
            reason,
            format!(
                "{message} If this lasts, see the logs of Deployment {}. {}",
                plan.workload,
                access()
            ),
        ),
        None if delivers => Finding::TRUE,
        None => Finding::unknown(
            "DeploymentUnavailable",
            format!("Deployment {} has not started yet", plan.workload),
        ),
    }
}

/// The `ScaledObjectReady` condition. One that KEDA has not looked at yet has no fault.
pub(super) fn scaled(
    plan: &Plan,
    scaled_object: &Child<Scaler>,
    last_error: Option<&str>,
) -> Finding {
    let Scaler {
        conditions,
        failing,
    } = &scaled_object.state;
    let find = |type_, status| conditions.find(type_, status).map(words);
    let name = plan.workload;
    let failed = |reason, what: &str| {
        let credentials = match (
            &plan.install.cluster_trigger_authentication,
            plan.spec.secret,
        ) {
            (Some(name), _) => format!("ClusterTriggerAuthentication {name}"),
            (None, Some(_)) => credentials(plan),
            (None, None) => "its operator's own identity".to_owned(),
        };
        let message = format!(
            "ScaledObject {name}: {}{}. KEDA reads the backlog with {credentials}, which needs \
             roles/monitoring.viewer on project {}",
            what.trim_end_matches('.'),
            last_error.map_or_default(|it| format!(" ({it})")),
            plan.project,
        );
        Finding::failed(reason, message)
    };
    if scaled_object.deleting {
        let message = format!(
            "ScaledObject {name} is being deleted, and is made again once KEDA releases it"
        );
        Finding::failed("ScaledObjectDeleting", message)
    } else if find("Paused", "True").is_some() {
        Finding::noted(
            "Paused",
            format!("an annotation on ScaledObject {name} has paused scaling"),
        )
    } else if let Some((reason, message)) = find("Ready", "False").or(find("Fallback", "True")) {
        failed(reason, message)
    } else if *failing {
        failed("ScalerFailing", "the last read of the backlog failed")
    } else {
        Finding::TRUE
    }
}

/// What the adapter signs in with, in words.
fn credentials(plan: &Plan) -> String {
    match plan.spec.secret {
        Some(secret) => format!("the key {} of Secret {}", secret.key, secret.name),
        None => format!(
            "the Google identity of ServiceAccount {}",
            plan.spec.service_account.unwrap_or("default")
        ),
    }
}
