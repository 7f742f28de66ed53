//! Plays the kubelet's part: reports pods as running, and runs a container as a process.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{Api, DynamicObject, Patch};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Client, ResourceExt};
use serde_json::{Value, json};

use super::POD;

/// Pods in a namespace of this name are left to the test.
pub const UNATTENDED: &str = "unattended";

pub(super) async fn report_pods(client: Client) {
    let pending = watcher::Config::default().fields(&format!(
        "status.phase=Pending,metadata.namespace!={UNATTENDED}"
    ));
    let pods = Api::<DynamicObject>::all_with(client.clone(), &POD.resource());
    let mut pods = watcher(pods, pending).default_backoff().boxed();
    let running = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    while let Some(event) = pods.next().await {
        if let Ok(watcher::Event::Apply(pod) | watcher::Event::InitApply(pod)) = event {
            let api = Api::<DynamicObject>::namespaced_with(
                client.clone(),
                &pod.namespace().unwrap(),
                &POD.resource(),
            );
            let (name, params, patch) =
                (pod.name_any(), Default::default(), Patch::Merge(&running));
            // The pod may be gone already. After any other failure no event would come for it.
            while let Err(error) = api.patch_status(&name, &params, &patch).await
                && !matches!(error, kube::Error::Api(status) if status.code == 404)
            {
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        }
    }
}

/// `program` with the arguments and the environment of a Deployment's container.
pub fn command(program: &Path, deployment: &Value) -> Command {
    let container = &deployment["spec"]["template"]["spec"]["containers"][0];
    let list = |key: &str| container[key].as_array().into_iter().flatten();
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut command = Command::new(program);
    command
        .args(list("args").map(text))
        .envs(list("env").map(|it| (text(&it["name"]), text(&it["value"]))));
    command
}
