//! Compares each stored PullSubscription with its status, its children and Pub/Sub.

use std::collections::HashMap;

use kube::api::{Api, DynamicObject};
use serde_json::{Value, json};
use testbed::world::{AUTHENTICATION, DEPLOYMENT, SCALED_OBJECT, condition, variable};
use tidegate::duration;

use crate::objects::{MAX_SCALE, NAMESPACE, Objects};
use crate::system::{PROJECT, System};

/// Every difference, orphan and duplicate.
pub async fn faults(system: &System<'_>, objects: &Objects) -> Vec<String> {
    let mut faults = Vec::new();
    let mut owned: HashMap<String, HashMap<&str, Value>> = HashMap::new();
    let mut own = |uid: &str, kind, child| {
        if owned
            .entry(uid.to_owned())
            .or_default()
            .insert(kind, child)
            .is_some()
        {
            faults.push(format!("{uid} has a second {kind}"));
        }
    };
    for kind in [DEPLOYMENT, SCALED_OBJECT, AUTHENTICATION] {
        for child in list(&kind.api(system.cluster, NAMESPACE)).await {
            own(
                &text(&child["metadata"]["ownerReferences"][0]["uid"]),
                kind.2,
                child,
            );
        }
    }
    let path = format!("projects/{PROJECT}/subscriptions?pageSize=100000");
    let listed = system.emulator.get(&path).await.unwrap_or_default();
    for subscription in listed["subscriptions"].as_array().into_iter().flatten() {
        let name = text(&subscription["name"]);
        let (prefix, uid) = name.rsplit_once('_').expect("an ID that ends in a uid");
        let kind = if prefix.ends_with("/tidegate-wake") {
            "wake subscription"
        } else {
            "subscription"
        };
        own(uid, kind, subscription.clone());
    }
    for object in list(&objects.api).await {
        let children = owned
            .remove(&text(&object["metadata"]["uid"]))
            .unwrap_or_default();
        faults.extend(differences(&object, &Value::from_iter(children)));
    }
    let orphans = owned
        .iter()
        .map(|(uid, children)| format!("{uid} is gone, and left its {:?}", children.keys()));
    faults.into_iter().chain(orphans).collect()
}

fn differences(object: &Value, children: &Value) -> Vec<String> {
    let (metadata, spec) = (&object["metadata"], &object["spec"]);
    let (deployment, scaled_object) = (&children[DEPLOYMENT.2], &children[SCALED_OBJECT.2]);
    let stamp = |child: &Value| text(&child["metadata"]["labels"]["generation"]);
    let generation = format!("{:0>5}", text(&metadata["generation"]));
    let backoff = |value: &Value| format!("{:?}", duration::parse(value.as_str().unwrap_or("10m")));
    #[rustfmt::skip]
    let rows = [
        ("deletionTimestamp", text(&metadata["deletionTimestamp"]), text(&Value::Null)),
        ("observedGeneration", text(&object["status"]["observedGeneration"]), text(&metadata["generation"])),
        ("Ready", text(&condition(object, "Ready")["status"]), "True".to_owned()),
        ("the Deployment's stamp", stamp(deployment), generation.clone()),
        ("the ScaledObject's stamp", stamp(scaled_object), generation.clone()),
        ("the TriggerAuthentication's stamp", stamp(&children[AUTHENTICATION.2]), generation),
        ("SINK_URI", variable(deployment, "SINK_URI").to_owned(), text(&spec["sink"]["uri"])),
        ("maxReplicaCount", text(&scaled_object["spec"]["maxReplicaCount"]), text(&metadata["annotations"][MAX_SCALE])),
        ("the topic", text(&children["subscription"]["topic"]), format!("projects/{PROJECT}/topics/{}", text(&spec["topic"]))),
        ("maximumBackoff", backoff(&children["subscription"]["retryPolicy"]["maximumBackoff"]), backoff(&spec["delivery"]["maxBackoff"])),
    ];
    let differing = rows
        .into_iter()
        .filter(|(_, found, wanted)| found != wanted);
    differing
        .map(|(what, found, wanted)| {
            format!("{}: {what} is {found}, not {wanted}", metadata["name"])
        })
        .collect()
}

async fn list(api: &Api<DynamicObject>) -> Vec<Value> {
    let listed = testbed::eventually("a list", async || api.list(&Default::default()).await).await;
    listed.iter().map(|object| json!(object)).collect()
}

fn text(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}
