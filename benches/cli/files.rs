//! `tidegate check` on manifests, in each form that they come in.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::{Case, compare};

const COUNTS: [usize; 2] = [10_000, 100_000];

/// Four in five are PullSubscriptions and the rest controller ConfigMaps. One in ten is refused.
pub fn manifest(number: usize) -> Value {
    let name = format!("orders-{number}");
    if number % 5 == 4 {
        return json!({
            "apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {"name": name, "namespace": "shop", "labels": {"tidegate.dev/controller-manager": "kube-controller-manager"}},
            "data": {"controllers": "*,bootstrapsigner,-ttl", "leader-elect": "true"},
        });
    }
    json!({
        "apiVersion": "internal.events.cloud.google.com/v1", "kind": "PullSubscription",
        "metadata": {
            "name": name, "namespace": "shop", "labels": {"app.kubernetes.io/part-of": "shop"},
            "annotations": {"autoscaling.knative.dev/class": "keda.autoscaling.knative.dev", "autoscaling.knative.dev/maxScale": "5"},
        },
        "spec": {
            "project": "acme-prod", "topic": name, "ackDeadline": if number.is_multiple_of(10) { "7d" } else { "45s" },
            "sink": {"ref": {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "name": "fulfil"}},
        },
    })
}

/// How `check` ends its report on the first `count` manifests.
pub fn summary(count: usize) -> String {
    format!("{} allowed, {} refused", count / 10 * 9, count / 10)
}

fn yaml(value: &Value) -> String {
    serde_saphyr::to_string(value).expect("JSON is YAML")
}

fn write(form: &str, count: usize, folder: &Path) -> std::io::Result<()> {
    let manifests = (0..count).map(manifest);
    let list = || json!({"apiVersion": "v1", "kind": "List", "items": manifests.clone().collect::<Value>()});
    let file = folder.join("all.yaml");
    match form {
        "YAML documents" => fs::write(
            file,
            manifests
                .map(|it| format!("---\n{}", yaml(&it)))
                .collect::<String>(),
        ),
        "YAML List" => fs::write(file, yaml(&list())),
        "JSON List" => fs::write(file, format!("{:#}", list())),
        _ => (manifests.enumerate()).try_for_each(|(number, it)| {
            fs::write(folder.join(format!("{number}.yaml")), yaml(&it))
        }),
    }
}

pub fn run() {
    for form in ["YAML documents", "YAML List", "JSON List", "one file each"] {
        let folders = COUNTS.map(|count| {
            let folder = tempfile::tempdir().expect("a folder");
            write(form, count, folder.path()).expect("room for the manifests");
            (count, folder)
        });
        let cases = folders.each_ref().map(|(count, folder)| Case {
            args: format!("check {}", folder.path().display()),
            prints: summary(*count),
        });
        compare(
            &format!("check: {} manifests, {form}", COUNTS[0]),
            cases,
            |_| {},
        );
    }
}
