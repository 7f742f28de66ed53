//! The reviews to send. Their objects carry what kubectl and the API server add to real ones.

use serde_json::{Map, Value, json};
use testbed::review;

pub struct Load {
    pub name: &'static str,
    pub mutating: bool,
    pub allowed: bool,
    pub body: String,
    /// False for what only Tidegate does.
    pub for_peers: bool,
    pub new_connections: bool,
}

pub const CLASS: &str = "autoscaling.knative.dev/class";

/// With its defaults, so that it draws no patch.
pub fn defaulted() -> Value {
    json!({
        "apiVersion": "internal.events.cloud.google.com/v1",
        "kind": "PullSubscription",
        "metadata": {"name": "orders", "namespace": "shop", "annotations": {
            CLASS: "keda.autoscaling.knative.dev",
            "autoscaling.knative.dev/minScale": "0",
            "autoscaling.knative.dev/maxScale": "5",
            "keda.autoscaling.knative.dev/pollingInterval": "15",
            "keda.autoscaling.knative.dev/cooldownPeriod": "120",
            "keda.autoscaling.knative.dev/subscriptionSize": "100",
        }},
        "spec": {
            "project": "acme-prod",
            "topic": "orders",
            "ackDeadline": "30s",
            "retentionDuration": "168h0m0s",
            "secret": {"name": "google-cloud-key", "key": "key.json"},
            "sink": {"ref": {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "name": "fulfil"}},
        },
    })
}

pub fn all() -> Vec<Load> {
    let changed = |change: Value| {
        let mut object = defaulted();
        json_patch::merge(&mut object, &change);
        object
    };
    let denied =
        changed(json!({"metadata": {"annotations": {CLASS: "hpa.autoscaling.knative.dev"}}}));
    let mut bare = changed(json!({"spec": {"ackDeadline": null, "retentionDuration": null}}));
    bare["metadata"]["annotations"] = json!({CLASS: "keda.autoscaling.knative.dev"});
    let load = |name, mutating, allowed, review: Value| Load {
        name,
        mutating,
        allowed,
        body: review.to_string(),
        for_peers: true,
        new_connections: false,
    };
    let create = |object| review(&applied(object), &Value::Null);
    vec![
        load("allowed", false, true, create(defaulted())),
        load("denied", false, false, create(denied)),
        load("defaulting", true, true, create(bare)),
        load("400 KB update, text", false, true, update(200_000, 0)),
        load(
            "400 KB update, mixed",
            false,
            true,
            update(100_000, 100_000),
        ),
        load(
            "4 MB update, mixed",
            false,
            true,
            update(1_000_000, 1_000_000),
        ),
        Load {
            for_peers: false,
            ..load("stamping a Pod", true, true, create(pod()))
        },
        Load {
            new_connections: true,
            ..load(
                "allowed, new TLS connection",
                false,
                true,
                create(defaulted()),
            )
        },
    ]
}

/// As `kubectl apply` leaves it.
fn applied(mut object: Value) -> Value {
    let (last_applied, fields) = (object.to_string(), fields(&object));
    object["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] =
        last_applied.into();
    object["metadata"]["managedFields"] = json!([manager("kubectl-client-side-apply", fields)]);
    object
}

fn manager(name: &str, fields: Value) -> Value {
    json!({"manager": name, "operation": "Update", "time": "2026-03-04T05:06:07Z", "fieldsType": "FieldsV1", "fieldsV1": fields})
}

fn fields(value: &Value) -> Value {
    let entries = value.as_object().into_iter().flatten();
    entries
        .map(|(key, value)| (format!("f:{key}"), fields(value)))
        .collect::<Map<_, _>>()
        .into()
}

/// Each object has about `text` bytes in one annotation, and `structure` bytes of managedFields.
pub fn update(text: usize, structure: usize) -> Value {
    let mut old = applied(defaulted());
    let line =
        "Orders from the shop, for the fulfilment service to pick, pack and send on their way.\n";
    old["metadata"]["annotations"]["example.com/notes"] = line.repeat(text / line.len()).into();
    let entry = manager("a-controller", fields(&defaulted()));
    let managers = old["metadata"]["managedFields"].as_array_mut().unwrap();
    managers.extend(vec![entry.clone(); structure / entry.to_string().len()]);
    let mut new = old.clone();
    new["metadata"]["annotations"]["autoscaling.knative.dev/maxScale"] = "9".into();
    review(&new, &old)
}

/// A child of examples/owner.yaml.
fn pod() -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "controller": true, "uid": "6f1c2a34-9b1e-4c57-8d20-3a7e5b9c0d11"});
    let env: Vec<_> = (0..12)
        .map(|it| json!({"name": format!("SETTING_{it}"), "value": "some value"}))
        .collect();
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"generateName": "web-", "namespace": "shop", "labels": {"app": "web"}, "ownerReferences": [owner]},
        "spec": {"containers": [{"name": "web", "image": "nginx:1.28", "env": env, "ports": [{"containerPort": 80}]}]},
    })
}
