//! What is wrong with an adapter's pod, if anything.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;

use super::children::Conditions;
use super::status::{AUTHENTICATION, Finding, words};
use crate::pullsubscription::build::ADAPTER_CONTAINER;

/// A termination message can be a tail of the log, where the cause comes last.
const LAST_WORDS_BYTES: usize = 700;

#[derive(Debug, PartialEq)]
pub(super) struct Pod {
    pub name: String,
    /// Since when it has been waiting to start.
    pub pending_since: Option<Timestamp>,
    pub fault: Option<Finding>,
}

impl Pod {
    pub fn of(pod: DynamicObject) -> Self {
        let (name, phase) = (pod.name_any(), pod.data["status"]["phase"].as_str());
        // An evicted pod stays listed long after another has replaced it.
        let counts = pod.metadata.deletion_timestamp.is_none()
            && !matches!(phase, Some("Failed" | "Succeeded"));
        let pending = counts && phase == Some("Pending");
        Self {
            pending_since: pod
                .creation_timestamp()
                .filter(|_| pending)
                .map(|time| time.0),
            fault: counts.then(|| fault(&name, &pod.data)).flatten(),
            name,
        }
    }

    /// A missing Secret shows nowhere but in the messages of its `FailedMount` Events.
    pub fn mount_failure(&self, messages: &[String]) -> Option<Finding> {
        let cause = messages.iter().find(|it| it.contains("secret"))?;
        let cure = "Create that Secret, or change spec.secret";
        let message = format!("pod {} cannot start: {cause}. {cure}", self.name);
        Some(Finding::unknown(AUTHENTICATION, message))
    }
}

fn fault(name: &str, pod: &Value) -> Option<Finding> {
    if let Some(unscheduled) = Conditions::of(pod, &["PodScheduled"]).find("PodScheduled", "False")
    {
        let (reason, why) = words(unscheduled);
        return Some(Finding::unknown(
            reason,
            format!("pod {name} waits for a node: {why}"),
        ));
    }
    let mut containers = pod["status"]["containerStatuses"].as_array()?.iter();
    let container = containers.find(|it| it["name"] == ADAPTER_CONTAINER && it["ready"] != true)?;
    let text = |value: &Value| value.as_str().unwrap_or_default().trim().to_owned();
    let waiting = &container["state"]["waiting"];
    let ended = [
        &container["state"]["terminated"],
        &container["lastState"]["terminated"],
    ];
    match (
        text(&waiting["reason"]).as_str(),
        ended.into_iter().find(|it| it.is_object()),
    ) {
        // The kubelet alternates between the first two, which must not rewrite the status.
        ("ErrImagePull" | "ImagePullBackOff" | "InvalidImageName", _) => Some(Finding::failed(
            "ImagePullFailed",
            format!(
                "pod {name} cannot pull {}. Check Tidegate's PUBSUB_RA_IMAGE",
                text(&container["image"])
            ),
        )),
        (
            reason @ ("CreateContainerConfigError" | "CreateContainerError" | "RunContainerError"),
            _,
        ) => Some(Finding::failed(
            reason,
            format!("pod {name} cannot start: {}", text(&waiting["message"])),
        )),
        ("CrashLoopBackOff", None) => Some(Finding::failed(
            "AdapterCrashing",
            format!("pod {name} keeps exiting"),
        )),
        (_, Some(ended)) => {
            let said = text(&ended["message"]);
            let said =
                &said[said.ceil_char_boundary(said.len().saturating_sub(LAST_WORDS_BYTES))..];
            let (code, how) = (&ended["exitCode"], text(&ended["reason"]));
            let message = format!("pod {name} exited with code {code} ({how}): {said}");
            Some(match said.contains("checking authentication") {
                true => Finding::unknown(AUTHENTICATION, message),
                false => Finding::failed("AdapterCrashing", message),
            })
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_container_that_is_down_has_a_fault() {
        let reason = |mut container: Value| {
            container["name"] = ADAPTER_CONTAINER.into();
            fault("p", &json!({"status": {"containerStatuses": [container]}}))?.reason
        };
        let waiting = |reason| json!({"state": {"waiting": {"reason": reason}}});
        assert_eq!(reason(waiting("ContainerCreating")), None);
        assert_eq!(reason(waiting("ErrImagePull")).unwrap(), "ImagePullFailed");
        assert_eq!(
            reason(waiting("CrashLoopBackOff")).unwrap(),
            "AdapterCrashing"
        );
        let ended = json!({"terminated": {"exitCode": 1, "message": "é".repeat(999)}});
        assert_eq!(
            reason(json!({"lastState": ended})).unwrap(),
            "AdapterCrashing"
        );
        assert_eq!(reason(json!({"lastState": ended, "ready": true})), None);
    }
}
