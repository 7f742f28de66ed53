//! Knative Serving's objects, as its controllers would write them.

use serde_json::{Value, json};
use testbed::{Cluster, shared_data};

use crate::fixtures::{self, conditions, create};

pub const SERVING: &str = "serving.knative.dev/v1";

pub async fn install(cluster: &Cluster) {
    let crd = |file| shared_data(&format!("knative-serving/{file}.yaml"));
    fixtures::install_crd(cluster, crd("revision"), SERVING, "Revision", &[]).await;
    fixtures::install_crd(cluster, crd("service"), SERVING, "Service", &["ksvc"]).await;
}

/// A Ready Service that splits its traffic over the Revisions `NAME-1`, `NAME-2` and so on.
pub fn service(name: &str, percents: &[u32]) -> Value {
    let target =
        |(number, percent)| json!({"revisionName": format!("{name}-{number}"), "percent": percent});
    json!({
        "apiVersion": SERVING, "kind": "Service", "metadata": {"name": name},
        "spec": {"template": {"spec": {"containers": [{"image": "app:1"}]}}},
        "status": {
            "observedGeneration": 1,
            "conditions": conditions(&[("Ready", "True", "")]),
            "traffic": (1..).zip(percents).map(target).collect::<Value>(),
        },
    })
}

/// Creates a Ready, Active Revision with these autoscaling annotations, and a pod in each state.
pub async fn revision(
    cluster: &Cluster,
    name: &str,
    scale: &[(&str, &str)],
    pods: &[&str],
) -> Value {
    let annotations: Value = scale
        .iter()
        .map(|&(key, value)| (format!("autoscaling.knative.dev/{key}"), value))
        .collect();
    for (number, state) in pods.iter().enumerate() {
        add_pod(cluster, name, number, state).await;
    }
    let revision = json!({
        "apiVersion": SERVING, "kind": "Revision",
        "metadata": {"name": name, "labels": labels(name), "annotations": annotations},
        "spec": {"containers": [{"image": "app:1"}]},
        "status": {"conditions": conditions(&[("Ready", "True", ""), ("Active", "True", "")])},
    });
    create(cluster, revision).await
}

pub async fn add_pod(cluster: &Cluster, revision: &str, number: usize, state: &str) -> Value {
    create(
        cluster,
        fixtures::pod(&format!("{revision}-pod-{number}"), labels(revision), state),
    )
    .await
}

fn labels(revision: &str) -> Value {
    let (service, _) = revision.rsplit_once('-').unwrap();
    json!({"serving.knative.dev/service": service, "serving.knative.dev/revision": revision})
}

pub fn sink(name: &str) -> Value {
    json!({"ref": {"apiVersion": SERVING, "kind": "Service", "name": name}})
}
