//! The webhooks, their certificates and the chart.

mod cases;
mod certificates;
mod chart;
mod cluster;
mod crd;
mod lifecycle;
mod limits;
mod monitoring;
mod own_certificate;
mod patches;
mod reviews;
mod stamps;

use serde_json::{Value, json};

const TIDEGATE: &str = env!("CARGO_BIN_EXE_tidegate");
const PULL: &str = "internal.events.cloud.google.com/v1";
const CLASS: &str = "autoscaling.knative.dev/class";
/// These tests are about the webhooks, which must not need a controller.
const NO_CONTROLLERS: &str = "--controllers=-pullsubscription,-sink-health";

fn pullsubscription(name: &str) -> Value {
    json!({
        "apiVersion": PULL,
        "kind": "PullSubscription",
        "metadata": {"name": name, "annotations": {CLASS: "keda.autoscaling.knative.dev"}},
        "spec": {"topic": "orders", "sink": {"uri": "http://fulfil.shop.svc"}},
    })
}

fn controller_configmap(name: &str, controllers: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "labels": {"tidegate.dev/controller-manager": "kube-controller-manager"}},
        "data": {"controllers": controllers},
    })
}

fn example(name: &str) -> String {
    std::fs::read_to_string(testbed::checkout("examples").join(name)).unwrap()
}

fn typed<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

#[track_caller]
fn assert_mentions(text: impl ToString, words: &[&str]) {
    let text = text.to_string();
    for word in words {
        assert!(text.contains(word), "{word:?} is not in: {text}");
    }
}
