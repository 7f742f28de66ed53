//! The validating rules and the server's settings, through a real API server.

use kube::api::Patch;
use serde_json::json;
use testbed::{Cluster, NAMESPACE, Server, https_client, review, until};

use crate::{
    NO_CONTROLLERS, PULL, TIDEGATE, assert_mentions, controller_configmap, example,
    pullsubscription, typed,
};

#[tokio::test]
async fn writes_are_judged_and_an_outage_wedges_nothing() {
    let mut cluster = Cluster::start().await;
    cluster.install(&[]);
    let server = cluster
        .serve(cluster.serve_command(TIDEGATE).arg(NO_CONTROLLERS))
        .await;
    cluster.apply(&example("deployment.yaml")).unwrap();
    cluster.apply(&example("pullsubscription.yaml")).unwrap();

    refusals_read_well(&cluster);
    config_maps_apply_at_once(&cluster, &server).await;
    validation_outlasts_the_api_server(&mut cluster, &server).await;
    drop(server);
    only_what_must_be_judged_fails_closed(&cluster).await;
}

fn refusals_read_well(cluster: &Cluster) {
    let printed = cluster
        .apply(&example("refused/pullsubscription.yaml"))
        .unwrap_err();
    assert!(
        printed.starts_with("The PullSubscription \"refunds\" is invalid"),
        "{printed}"
    );
    let class = "\n* metadata.annotations[autoscaling.knative.dev/class]: ";
    assert_mentions(
        printed,
        &[
            class,
            "\"keda.autoscaling.knative.dev\"",
            "\n* spec.ackDeadline: ",
        ],
    );
    let printed = cluster
        .apply(&example("refused/controllers.yaml"))
        .unwrap_err();
    assert!(
        printed.starts_with("The ConfigMap \"controllers\" is invalid: data"),
        "{printed}"
    );
    assert_mentions(printed, &["cronjob-controler", "cronjob-controller"]);
}

async fn config_maps_apply_at_once(cluster: &Cluster, server: &Server) {
    let set = |name: &str, data| {
        let metadata = json!({"name": name, "namespace": NAMESPACE});
        let config_map =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
        cluster.apply(&config_map.to_string()).unwrap();
    };
    let api = cluster.api(PULL, "PullSubscription", "shop").await;
    let dry_run = kube::api::PostParams {
        dry_run: true,
        ..Default::default()
    };
    let account = async || {
        let admitted = api
            .create(&dry_run, &typed(pullsubscription("tried")))
            .await
            .unwrap();
        admitted.data["spec"]["serviceAccountName"].clone()
    };
    set(
        "config-gcp-auth",
        json!({"default-auth-config": "namespaceDefaults: {shop: {serviceAccountName: puller}}"}),
    );
    until("default credentials", async || account().await == "puller").await;
    set("config-gcp-auth", json!({"default-auth-config": "["}));
    until("a warning", async || {
        server.process.log().contains("earlier default credentials")
    })
    .await;
    assert_eq!(account().await, "puller");

    assert!(!server.process.log().contains("tried"));
    set("config-logging", json!({"loglevel.webhook": "debug"}));
    until("debug lines", async || {
        account().await == "puller" && server.process.log().contains("tried")
    })
    .await;
}

async fn validation_outlasts_the_api_server(cluster: &mut Cluster, server: &Server) {
    let template = "-ogo-template={{index .data \"ca.crt\" | base64decode}}";
    let ca = cluster
        .kubectl(&["get", "secret/tidegate-tls", "-n", NAMESPACE, template])
        .unwrap();
    let client = https_client(ca.as_bytes()).build().unwrap();
    let ask = async |path: &str, object| {
        let request = client.post(format!("https://{}{path}", server.webhook));
        let response = request
            .json(&review(&object, &json!(null)))
            .send()
            .await
            .unwrap();
        response.text().await.unwrap()
    };
    let mut child =
        serde_json::from_str::<serde_json::Value>(&example("reviews/child.json")).unwrap();
    child["request"]["object"]["metadata"]["namespace"] = json!("shop");

    cluster.apiserver.signal("STOP");
    let stamped = ask("/mutate?timeout=1s", child["request"]["object"].take()).await;
    assert_mentions(stamped, &["\"allowed\":true", "could not be read in time"]);
    cluster.apiserver.signal("KILL");
    cluster.apiserver.exit().await;
    until("it to notice", async || {
        server.process.log().contains("cannot watch")
    })
    .await;
    assert_mentions(
        ask("/validate", controller_configmap("a", "nobody")).await,
        &["\"allowed\":false"],
    );
    server.get("/readyz").await.unwrap();
    cluster.apiserver = cluster.run("apiserver", &[]);
    cluster.ready().await;
    cluster.admitting().await;
}

async fn only_what_must_be_judged_fails_closed(cluster: &Cluster) {
    let apply = |object: serde_json::Value| cluster.apply(&object.to_string());
    assert_mentions(
        apply(pullsubscription("new")).unwrap_err(),
        &["failed calling webhook"],
    );
    assert_mentions(
        apply(controller_configmap("new", "*")).unwrap_err(),
        &["failed calling webhook"],
    );

    let mut own = controller_configmap("tidegate-controllers", "*");
    own["metadata"]["namespace"] = json!(NAMESPACE);
    apply(own).unwrap();
    cluster
        .kubectl(&["create", "configmap", "unlabelled"])
        .unwrap();
    let api = cluster.api(PULL, "PullSubscription", "shop").await;
    for finalizers in [
        json!(["a.example/one", "a.example/two"]),
        json!(["a.example/two"]),
        json!(null),
    ] {
        let patch = Patch::Merge(json!({"metadata": {"finalizers": finalizers}}));
        api.patch("orders", &Default::default(), &patch)
            .await
            .unwrap();
    }
    api.delete("orders", &Default::default()).await.unwrap();

    let both = "mutatingwebhookconfiguration,validatingwebhookconfiguration";
    cluster.kubectl(&["delete", both, "tidegate"]).unwrap();
    until("the way out to open", async || {
        apply(pullsubscription("new")).is_ok()
    })
    .await;
}
