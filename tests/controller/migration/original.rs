//! A cluster as knative-gcp leaves it.

use kube::api::PostParams;
use serde_json::{Value, json};
use testbed::world::*;
use testbed::{eventually, shared_data};
use tidegate::pullsubscription::RESOURCE;

pub const SYSTEM: &str = "cloud-run-events";
pub const SOURCE: Kind = Kind("events.cloud.google.com", "v1", "CloudPubSubSource");
pub const DEAD_LETTERS: &str = "projects/acme/topics/dead";
const CRD: Kind = Kind("apiextensions.k8s.io", "v1", "CustomResourceDefinition");
const OLD_PULL: Kind = Kind(PULL.0, "v1beta1", PULL.2);

/// Its objects, in the namespace `shop`. Each has an adapter, and a backlog of one message.
pub struct Original<'a> {
    /// Has a key, and a subscription with settings made by hand.
    pub orders: Pull<'a>,
    /// Stored as v1beta1, with an `adapterType` that was ignored.
    pub ancient: Pull<'a>,
    /// Made by a source, which owns it and its ServiceAccount.
    pub sourced: Pull<'a>,
    /// Never gets the class.
    pub retired: Pull<'a>,
    /// Has a value that the original admitted and Tidegate does not.
    pub faulty: Pull<'a>,
    /// Has a field of the wrong type, where the original's schema did not look.
    pub misshapen: Pull<'a>,
}

impl<'a> Original<'a> {
    pub async fn install(world: &'a World) -> Self {
        install_control_plane(world).await;
        let shop = world.space("shop").await;
        // The original's pods are not restricted.
        let unrestricted = json!({"metadata": {"labels": null}});
        world
            .existing("")
            .patch(NAMESPACES, shop.name, unrestricted)
            .await;
        world.emulator.create_topic(DEAD_LETTERS).await;
        let key = json!({"name": "google-cloud-key", "key": "key.json"});

        define(world, "v1beta1", false).await;
        let fields = json!({"spec": {"secret": key, "adapterType": "pubsub"}});
        let ancient = reconciled(shop, OLD_PULL, "ancient", fields, json!({})).await;

        define(world, "v1", false).await;
        let fields = json!({"spec": {"secret": key, "retentionDuration": "24h"}});
        let orders = reconciled(shop, PULL, "orders", fields, by_hand()).await;
        let retired = reconciled(shop, PULL, "retired", json!({}), json!({})).await;

        let fields = json!({"spec": {"ackDeadline": "5s"}});
        let faulty = reconciled(shop, PULL, "faulty", fields, json!({})).await;
        let fields = json!({"spec": {"ceOverrides": {"extensions": {"count": 1}}}});
        let misshapen = reconciled(shop, PULL, "misshapen", fields, json!({})).await;

        let finalizers = json!({"metadata": {"finalizers": [SOURCE.0]}});
        let source = shop.create(SOURCE, "source", finalizers).await;
        let owned = json!({"metadata": {"ownerReferences": [owner(&source)]}});
        shop.create(ACCOUNT, "of-source", owned.clone()).await;
        shop.create(CONFIG_MAP, "of-source", owned.clone()).await;
        let mut fields = owned;
        fields["metadata"]["labels"] = json!({"events.cloud.google.com/source-name": "source"});
        fields["spec"] = json!({"adapterType": "pubsub", "serviceAccountName": "of-source"});
        let sourced = reconciled(shop, PULL, "sourced", fields, json!({})).await;

        shop.publish("backlog").await;
        define(world, "v1", true).await;
        eventually(
            "the object stored as v1beta1 to be unreadable",
            async || match shop.api(PULL).get("ancient").await {
                Err(error) if error.to_string().contains("conversion webhook") => Ok(()),
                other => Err(other),
            },
        )
        .await;
        Self {
            orders,
            ancient,
            sourced,
            retired,
            faulty,
            misshapen,
        }
    }
}

/// Subscription settings that the spec of `orders` does not have.
pub fn by_hand() -> Value {
    json!({
        "ackDeadlineSeconds": 45,
        "messageRetentionDuration": "259200s",
        "retainAckedMessages": true,
        "retryPolicy": {"minimumBackoff": "20s", "maximumBackoff": "40s"},
        "deadLetterPolicy": {"deadLetterTopic": DEAD_LETTERS, "maxDeliveryAttempts": 7},
    })
}

async fn install_control_plane(world: &World) {
    let (cluster, system) = (world.existing(""), world.existing(SYSTEM));
    cluster.create(NAMESPACES, SYSTEM, json!({})).await;
    for name in ["controller", "webhook"] {
        let pod = json!({"containers": [{"name": name, "image": "original"}]});
        system
            .create(DEPLOYMENT, name, deployment(json!({"role": name}), pod))
            .await;
    }
    for (kind, name) in [
        ("MutatingWebhookConfiguration", "webhook"),
        ("ValidatingWebhookConfiguration", "validation.webhook"),
        ("ValidatingWebhookConfiguration", "config.webhook"),
    ] {
        let kind = Kind("admissionregistration.k8s.io", "v1", kind);
        cluster
            .create(kind, &format!("{name}.events.cloud.google.com"), json!({}))
            .await;
    }
    let auth = "clusterDefaults: {workloadIdentityMapping: {puller: puller@acme.example}}";
    for (name, data) in [
        ("config-gcp-auth", json!({"default-auth-config": auth})),
        (
            "config-observability",
            json!({"metrics.backend-destination": "stackdriver"}),
        ),
    ] {
        system.create(CONFIG_MAP, name, json!({"data": data})).await;
    }
    world
        .cluster
        .apply(&labelled(SOURCE.definition()).to_string())
        .unwrap();
    world
        .cluster
        .api("events.cloud.google.com/v1", SOURCE.2, "shop")
        .await;
}

fn labelled(mut definition: Value) -> Value {
    definition["metadata"]["labels"]["events.cloud.google.com/crd-install"] = "true".into();
    definition
}

/// Applies the original's CRD, or one like it. Its conversion webhook is a closed port.
async fn define(world: &World, stored: &str, converts: bool) {
    let mut crd = match shared_data("knative-gcp/pullsubscription-crd.yaml") {
        Some(file) => {
            let file = file.to_str().unwrap();
            let print = [
                "create",
                "--dry-run=client",
                "--validate=false",
                "-o=json",
                "-f",
                file,
            ];
            serde_json::from_str(&world.cluster.kubectl(&print).unwrap()).unwrap()
        }
        None => {
            let [mut crd, mut old] = [PULL, OLD_PULL].map(Kind::definition);
            let versions = crd["spec"]["versions"].as_array_mut().unwrap();
            versions.push(old["spec"]["versions"][0].take());
            labelled(crd)
        }
    };
    for version in crd["spec"]["versions"].as_array_mut().unwrap() {
        version["storage"] = (version["name"] == stored).into();
    }
    crd["spec"]["conversion"] = match converts {
        true => json!({"strategy": "Webhook", "webhook": {
            "conversionReviewVersions": ["v1"],
            "clientConfig": {"url": "https://127.0.0.1:1/"},
        }}),
        false => json!({"strategy": "None"}),
    };
    world.cluster.apply(&crd.to_string()).unwrap();
    let established = |it: &Value| condition(it, "Established")["status"] == "True";
    world.existing("").until(CRD, RESOURCE, established).await;
}

/// An object with no class, as the original reconciled it.
async fn reconciled<'a>(
    shop: Space<'a>,
    kind: Kind,
    name: &str,
    fields: Value,
    settings: Value,
) -> Pull<'a> {
    let mut object = json!({
        "metadata": {"finalizers": [RESOURCE]},
        "spec": {
            "topic": shop.name,
            "sink": {"uri": "http://sink.example/"},
            "ackDeadline": "30s",
            "retentionDuration": "168h0m0s",
        },
    });
    json_patch::merge(&mut object, &fields);
    let object = shop.create(kind, name, object).await;
    let pull = shop.handle(&object);
    let status = json!({
        "observedGeneration": 1,
        "projectId": "acme",
        "subscriptionId": pull.id,
        "conditions": (["Deployed", "Ready", "SinkProvided", "Subscribed"].map(|it| json!({"type": it, "status": "True"}))),
    });
    shop.set_status(kind, name, status).await;

    let mut subscription = json!({"ackDeadlineSeconds": 30, "messageRetentionDuration": "604800s"});
    json_patch::merge(&mut subscription, &settings);
    let emulator = &shop.world.emulator;
    emulator
        .create_subscription(&pull.subscription, &shop.topic(), subscription)
        .await;

    let labels = json!({
        "internal.events.cloud.google.com/pullsubscription": name,
        "internal.events.cloud.google.com/controller": "cloud-run-events-pubsub-pullsubscription-controller",
    });
    let mut adapter = deployment(labels, adapter_pod(&object["spec"]));
    adapter["metadata"]["ownerReferences"] = json!([owner(&object)]);
    let as_original = PostParams {
        field_manager: Some("controller".to_owned()),
        ..Default::default()
    };
    let adapter = DEPLOYMENT.object(&pull.workload, adapter);
    shop.api(DEPLOYMENT)
        .create(&as_original, &adapter)
        .await
        .unwrap();
    pull
}

fn adapter_pod(spec: &Value) -> Value {
    let mut pod = json!({
        "serviceAccountName": spec["serviceAccountName"],
        "containers": [{
            "name": "receive-adapter",
            "image": "original",
            "env": [{"name": "SINK_URI", "value": spec["sink"]["uri"]}],
            "ports": [{"name": "metrics", "containerPort": 9090}, {"name": "http", "containerPort": 8080}],
            "livenessProbe": {"httpGet": {"path": "/healthz", "port": 8080}, "initialDelaySeconds": 5},
        }],
    });
    if let Some(secret) = spec.get("secret") {
        pod["volumes"] =
            json!([{"name": "google-cloud-key", "secret": {"secretName": secret["name"]}}]);
        let container = &mut pod["containers"][0];
        container["volumeMounts"] =
            json!([{"name": "google-cloud-key", "mountPath": "/var/secrets/google"}]);
        container["env"].as_array_mut().unwrap().extend([
            json!({"name": "GOOGLE_APPLICATION_CREDENTIALS", "value": "/var/secrets/google/key.json"}),
            json!({"name": "GOOGLE_APPLICATION_CREDENTIALS_JSON", "valueFrom": {"secretKeyRef": secret}}),
        ]);
    }
    pod
}

fn deployment(labels: Value, pod: Value) -> Value {
    json!({
        "metadata": {"labels": labels},
        "spec": {
            "replicas": 1,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    })
}

fn owner(object: &Value) -> Value {
    json!({
        "apiVersion": object["apiVersion"],
        "kind": object["kind"],
        "name": object["metadata"]["name"],
        "uid": object["metadata"]["uid"],
        "controller": true,
    })
}
