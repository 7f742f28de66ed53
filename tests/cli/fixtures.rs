//! Puts objects in a cluster, playing the part of kubelets and of other people's controllers.

use std::path::PathBuf;

use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use testbed::{Cluster, eventually};

pub const PULL_SUBSCRIPTIONS: &str = "internal.events.cloud.google.com/v1";

fn api(cluster: &Cluster, object: &Value) -> Api<DynamicObject> {
    let types = serde_json::from_value::<kube::api::TypeMeta>(object.clone()).unwrap();
    let resource = ApiResource::from_gvk(&GroupVersionKind::try_from(types).unwrap());
    let namespace = object["metadata"]["namespace"]
        .as_str()
        .unwrap_or("default");
    Api::namespaced_with(cluster.client.clone(), namespace, &resource)
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// Creates the object, then writes its status if it has one.
pub async fn create(cluster: &Cluster, object: Value) -> Value {
    let (api, typed) = (
        api(cluster, &object),
        serde_json::from_value(object.clone()).unwrap(),
    );
    // A new CRD takes a moment to be served.
    let created = eventually("a create", async || {
        match api.create(&Default::default(), &typed).await {
            Err(kube::Error::Api(status)) if status.code != 404 => panic!("{object}: {status}"),
            result => result,
        }
    })
    .await;
    match &object["status"] {
        Value::Null => json!(created),
        status => set_status(cluster, &object, status.clone()).await,
    }
}

pub async fn set_status(cluster: &Cluster, object: &Value, status: Value) -> Value {
    let (api, patch) = (
        api(cluster, object),
        Patch::Merge(json!({"status": status})),
    );
    json!(
        api.patch_status(name(object), &Default::default(), &patch)
            .await
            .unwrap()
    )
}

pub async fn patch(cluster: &Cluster, object: &Value, patch: Value) -> Value {
    let api = api(cluster, object);
    json!(
        api.patch(name(object), &Default::default(), &Patch::Merge(patch))
            .await
            .unwrap()
    )
}

pub async fn get(cluster: &Cluster, object: &Value) -> Option<Value> {
    api(cluster, object)
        .get_opt(name(object))
        .await
        .unwrap()
        .map(|found| json!(found))
}

pub async fn delete(cluster: &Cluster, object: &Value) {
    api(cluster, object)
        .delete(name(object), &Default::default())
        .await
        .unwrap();
}

/// The names of the objects of a kind in `default`.
pub async fn names(cluster: &Cluster, api_version: &str, kind: &str) -> Vec<String> {
    let api = api(cluster, &json!({"apiVersion": api_version, "kind": kind}));
    api.list(&Default::default())
        .await
        .unwrap()
        .iter()
        .map(ResourceExt::name_any)
        .collect()
}

pub fn conditions(all: &[(&str, &str, &str)]) -> Value {
    let condition = |(kind, status, reason): &(&str, &str, &str)| json!({"type": kind, "status": status, "reason": reason, "message": format!("because {reason}")});
    all.iter().map(condition).collect()
}

pub fn owned_by(owner: &Value) -> Value {
    json!([{
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name(owner),
        "uid": owner["metadata"]["uid"], "controller": true,
    }])
}

pub fn stamp(owner: &Value, generation: u32) -> Value {
    json!({"controller": owner["metadata"]["uid"], "generation": format!("{generation:05}")})
}

/// A pod that is `ready`, `starting` or `unschedulable`, or else waits for that reason.
pub fn pod(name: &str, labels: Value, state: &str) -> Value {
    let waiting = |reason| {
        json!({"containerStatuses": [{
            "name": "app", "image": "app", "imageID": "", "ready": false, "restartCount": 3,
            "state": {"waiting": {"reason": reason}},
        }]})
    };
    let status = match state {
        "ready" => json!({"phase": "Running", "conditions": conditions(&[("Ready", "True", "")])}),
        "unschedulable" => {
            json!({"conditions": conditions(&[("PodScheduled", "False", "Unschedulable")])})
        }
        "starting" => waiting("ContainerCreating"),
        reason => waiting(reason),
    };
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels},
        "spec": {"containers": [{"name": "app", "image": format!("app@sha256:{}", "0".repeat(64))}]},
        "status": status,
    })
}

/// A Deployment or a StatefulSet.
pub fn workload(kind: &str, name: &str, replicas: u32) -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name},
        "spec": {
            "replicas": replicas, "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {"containers": [{"name": "app", "image": "app:1"}]},
            },
        },
    })
}

pub fn pull_subscription(name: &str, sink: Value) -> Value {
    json!({
        "apiVersion": PULL_SUBSCRIPTIONS, "kind": "PullSubscription",
        "metadata": {"name": name, "annotations": {"autoscaling.knative.dev/class": "keda.autoscaling.knative.dev"}},
        "spec": {"project": "acme-prod", "topic": "orders", "sink": sink},
    })
}

/// Installs another project's CRD, or where that is not at hand one that takes any object.
pub async fn install_crd(
    cluster: &Cluster,
    real: Option<PathBuf>,
    api_version: &str,
    kind: &str,
    short: &[&str],
) {
    let (group, version) = api_version.split_once('/').unwrap();
    let plural = format!("{}s", kind.to_lowercase());
    let stand_in = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural, "shortNames": short},
            "versions": [{
                "name": version, "served": true, "storage": true, "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            }],
        },
    });
    let crd = real.map_or(stand_in, |file| {
        tidegate::manifests::objects(&[file]).unwrap().remove(0)
    });
    define(cluster, &crd).await;
}

pub async fn define(cluster: &Cluster, crd: &Value) {
    cluster.apply(&crd.to_string()).unwrap();
    eventually("discovery", async || {
        let discovery = tidegate::subresources::Discovery::read(&cluster.client)
            .await
            .unwrap();
        discovery.resolve(name(crd)).map(drop)
    })
    .await;
}

/// A kubeconfig for a user whose one Role, in `default`, has `rules`.
pub async fn user(cluster: &Cluster, name: &str, rules: Value) -> PathBuf {
    let rbac = "rbac.authorization.k8s.io/v1";
    create(
        cluster,
        json!({"apiVersion": rbac, "kind": "Role", "metadata": {"name": name}, "rules": rules}),
    )
    .await;
    let binding = json!({
        "apiVersion": rbac, "kind": "RoleBinding", "metadata": {"name": name},
        "roleRef": {"kind": "Role", "name": name}, "subjects": [{"kind": "User", "name": name}],
    });
    create(cluster, binding).await;
    let resource = rules[0]["resources"][0].as_str().unwrap();
    let resource = format!("{resource}.{}", rules[0]["apiGroups"][0].as_str().unwrap());
    let can_get = [
        "auth",
        "can-i",
        "get",
        resource.trim_end_matches('.'),
        "--as",
        name,
    ];
    eventually("the role to apply", async || cluster.kubectl(&can_get)).await;

    let admin = std::fs::read_to_string(cluster.file("admin.kubeconfig")).unwrap();
    let file = cluster.file(&format!("{name}.kubeconfig"));
    std::fs::write(
        &file,
        admin.replace("{token:", &format!("{{as: {name}, token:")),
    )
    .unwrap();
    file
}
