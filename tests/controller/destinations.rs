//! Sinks and transformers.

use serde_json::{Value, json};

use testbed::world::*;

/// An Addressable.
pub const CHANNEL: Kind = Kind("messaging.example", "v1", "Channel");

fn channel(name: &str) -> Value {
    json!({"uri": null, "ref": {"apiVersion": "messaging.example/v1", "kind": "Channel", "name": name}})
}

fn address(url: &str) -> Value {
    json!({"address": {"url": url}})
}

pub async fn a_sink_is_followed(world: &World) {
    let space = world.space("sinks").await;
    let service = json!({"ref": {"apiVersion": "v1", "kind": "Service", "name": "web", "namespace": "far"}, "uri": "/in"});
    let pull = space.pull("orders", json!({"sink": service})).await;
    let url = pull.ready().await["status"]["sinkUri"]
        .as_str()
        .unwrap()
        .to_owned();
    assert!(
        url.starts_with("http://web.far.svc.") && url.ends_with("/in"),
        "{url}"
    );

    pull.edit(json!({"sink": {"ref": {"kind": "Nonesuch"}}}))
        .await;
    pull.reports("Ready", "False", &["InvalidSink", "does not serve"])
        .await;
    let mut sink = channel("inbox");
    (sink["uri"], sink["ref"]["namespace"]) = ("b".into(), Value::Null);
    pull.edit(json!({"sink": sink})).await;
    pull.reports(
        "Ready",
        "False",
        &[
            "(messaging.example/v1): channels.messaging.example is forbidden",
            "duck.knative.dev/addressable",
        ],
    )
    .await;

    let role = json!({
        "metadata": {"labels": {"duck.knative.dev/addressable": "true"}},
        "rules": [{"apiGroups": [CHANNEL.0], "resources": ["channels"], "verbs": ["get", "list", "watch"]}],
    });
    world
        .existing("")
        .create(
            Kind("rbac.authorization.k8s.io", "v1", "ClusterRole"),
            "channels",
            role,
        )
        .await;
    pull.reports("Ready", "False", &["sinks/inbox", "does not exist"])
        .await;
    space.create(CHANNEL, "inbox", json!({})).await;
    pull.reports("Ready", "False", &["status.address.url"])
        .await;
    for host in ["one", "two"] {
        space
            .set_status(CHANNEL, "inbox", address(&format!("http://{host}/ns/x")))
            .await;
        pull.adapter_gets("SINK_URI", &format!("http://{host}/ns/b"))
            .await;
        pull.ready().await;
    }
    space.delete(CHANNEL, "inbox").await;
    pull.reports("Ready", "False", &["does not exist"]).await;
    space.event("InvalidSink", "does not exist").await;
}

/// Needs the ClusterRole that [`a_sink_is_followed`] makes.
pub async fn a_transformer_is_never_bypassed(world: &World) {
    let space = world.space("transformers").await;
    let pull = space.pull("orders", json!({"transformer": {}})).await;
    pull.ready().await;
    pull.edit(json!({"transformer": channel("filter")})).await;
    pull.reports("Ready", "False", &["InvalidTransformer", "does not exist"])
        .await;
    assert_eq!(space.get(DEPLOYMENT, &pull.workload).await, None);
    assert!(pull.live().await.is_some());

    space.create(CHANNEL, "filter", json!({})).await;
    space
        .set_status(CHANNEL, "filter", address("http://filter/"))
        .await;
    assert_eq!(
        pull.ready().await["status"]["transformerUri"],
        "http://filter/"
    );
    space.delete(CHANNEL, "filter").await;
    pull.reports("Ready", "False", &["InvalidTransformer"])
        .await;
    pull.adapter_gets("TRANSFORMER_URI", "http://filter/").await;

    pull.edit(json!({"transformer": null})).await;
    assert_eq!(pull.ready().await["status"]["transformerUri"], Value::Null);
    pull.adapter_gets("TRANSFORMER_URI", "").await;
}
