//! The commands that read a cluster, against a real API server. Each size has its own namespace.

use futures::{StreamExt, stream};
use kube::api::{Api, DynamicObject, Patch};
use serde_json::{Value, json};
use testbed::Cluster;
use tidegate::pullsubscription::crd;

use crate::{Case, compare, files};

const SIZES: [(&str, usize); 2] = [("usual", 1), ("tenfold", 10)];
const STORED: usize = 250;
const PODS: usize = 50;
/// As many are outdated as are current.
const OUTDATED: usize = 50;

pub fn run() {
    let runtime = tokio::runtime::Runtime::new().expect("a runtime");
    let cluster = runtime.block_on(Cluster::start());
    let widgets = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.com"},
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{
                "name": "v1", "served": true, "storage": true,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            }],
        },
    });
    cluster
        .apply(&format!("{widgets}{}", json!(crd::definition())))
        .expect("the CRDs");
    let owners = SIZES.map(|(namespace, scale)| runtime.block_on(fill(&cluster, namespace, scale)));

    let kubeconfig = cluster.file("admin.kubeconfig");
    let cases = |args: &str, prints: fn(usize) -> String| {
        SIZES.map(|(namespace, scale)| Case {
            args: format!(
                "{args} -n {namespace} --kubeconfig {}",
                kubeconfig.display()
            ),
            prints: prints(scale),
        })
    };
    let stored = cases("check --cluster", |scale| files::summary(STORED * scale));
    compare(
        &format!("check --cluster: {STORED} objects"),
        stored,
        |_| {},
    );
    for command in ["status", "status --wait"] {
        let ready = |scale| format!("{} pods are ready", PODS * scale);
        compare(
            &format!("{command}: {PODS} pods"),
            cases(&format!("{command} deploy/web"), ready),
            |_| {},
        );
    }
    let last = |scale| format!("configmap/generation-0-{}", OUTDATED * scale - 1);
    let listing = cases("subresources widget/blue", last);
    compare(
        &format!("subresources: {} children", 2 * OUTDATED),
        listing,
        |_| {},
    );
    let pruning = cases("subresources widget/blue --prune --yes", |_| {
        "  deleted\n".into()
    });
    compare(
        &format!("subresources --prune: {OUTDATED} outdated"),
        pruning,
        |size| {
            let (namespace, scale) = SIZES[size];
            runtime.block_on(children(&cluster, namespace, &owners[size], 0, scale));
        },
    );
}

/// Returns the owner.
async fn fill(cluster: &Cluster, namespace: &str, scale: usize) -> Value {
    cluster
        .kubectl(&["create", "namespace", namespace])
        .expect("a namespace");
    for kind in ["PullSubscription", "ConfigMap"] {
        let stored = (0..STORED * scale).map(files::manifest);
        create(
            cluster,
            namespace,
            stored.filter(|it| it["kind"] == kind).collect(),
        )
        .await;
    }

    let (pods, labels) = (
        PODS * scale,
        json!({"app": "web", "pod-template-hash": "5d4f"}),
    );
    let spec = json!({"containers": [{"name": "app", "image": "app:1"}]});
    let deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
        "spec": {"replicas": pods, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}},
        "status": {"observedGeneration": 1, "replicas": pods, "updatedReplicas": pods, "readyReplicas": pods, "availableReplicas": pods},
    });
    create(cluster, namespace, vec![deployment]).await;
    let owners = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-5d4f", "uid": "1", "controller": true}]);
    let pod = |number| {
        json!({
            "apiVersion": "v1", "kind": "Pod", "spec": spec,
            "metadata": {"name": format!("web-{number}"), "labels": labels, "ownerReferences": owners},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
        })
    };
    create(cluster, namespace, (0..pods).map(pod).collect()).await;

    let widget = json!({
        "apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "blue"},
        "status": {"observedGeneration": 1},
    });
    let api = cluster.api("example.com/v1", "Widget", namespace).await;
    let owner = json!(
        api.create(&Default::default(), &typed(&widget))
            .await
            .expect("the owner")
    );
    for generation in [0, 1] {
        children(cluster, namespace, &owner, generation, scale).await;
    }
    owner
}

async fn children(
    cluster: &Cluster,
    namespace: &str,
    owner: &Value,
    generation: u32,
    scale: usize,
) {
    let uid = &owner["metadata"]["uid"];
    let child = |number| {
        json!({
            "apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {
                "name": format!("generation-{generation}-{number}"),
                "labels": {"controller": uid, "generation": format!("{generation:05}")},
                "ownerReferences": [{"apiVersion": "example.com/v1", "kind": "Widget", "name": "blue", "uid": uid, "controller": true}],
            },
        })
    };
    create(
        cluster,
        namespace,
        (0..OUTDATED * scale).map(child).collect(),
    )
    .await;
}

/// Creates those of these objects of one kind that are not there, each with its status.
async fn create(cluster: &Cluster, namespace: &str, objects: Vec<Value>) {
    let field = |name| objects[0][name].as_str().expect("a type");
    let api = cluster
        .api(field("apiVersion"), field("kind"), namespace)
        .await;
    let create_one = |object| create_one(&api, object);
    stream::iter(&objects)
        .for_each_concurrent(8, create_one)
        .await;
}

async fn create_one(api: &Api<DynamicObject>, object: &Value) {
    let created = match api.create(&Default::default(), &typed(object)).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => return,
        created => created.expect("a create"),
    };
    if let (Some(name), Some(status)) = (created.metadata.name, object.get("status")) {
        let patch = Patch::Merge(json!({"status": status}));
        api.patch_status(&name, &Default::default(), &patch)
            .await
            .expect("a status");
    }
}

fn typed(object: &Value) -> DynamicObject {
    let mut typed: DynamicObject = serde_json::from_value(object.clone()).expect("an object");
    typed.metadata.namespace = None;
    typed
}
