//! `tidegate check` beside a real API server that has the CRD and no webhook.

use serde_json::{Value, json};
use testbed::Cluster;

use crate::check::{CONTROLLERS, ORDERS, SERVICE, check};
use crate::fixtures::{self, create, owned_by};
use crate::program::{as_admin, as_user, run};

#[tokio::test]
async fn check_beside_a_real_api_server() {
    let cluster = Cluster::start().await;
    run(as_admin(&cluster, "check --cluster")).expect(0, "does not serve pullsubscriptions");
    fixtures::define(
        &cluster,
        &json!(tidegate::pullsubscription::crd::definition()),
    )
    .await;
    cluster.kubectl(&["create", "namespace", "shop"]).unwrap();
    refuses_what_the_api_server_cannot_decode(&cluster);
    lists_what_a_migration_must_mend(&cluster).await;
}

fn refuses_what_the_api_server_cannot_decode(cluster: &Cluster) {
    let service = format!("{SERVICE}  annotations: {{a: VALUE}}\nspec: {{ports: [{{port: 80}}]}}");
    let mut deployment = fixtures::workload("Deployment", "web", 1);
    deployment["spec"]["template"]["metadata"]["annotations"] = json!({"a": 5});
    for (manifest, fault) in [
        (ORDERS.to_owned(), None),
        (
            ORDERS.replace("\"5\"", "5"),
            Some("reads this as the number 5; quote it"),
        ),
        (
            ORDERS.replace("  annotations:", "  labels: {a: no}\n  annotations:"),
            Some("the boolean false"),
        ),
        (
            ORDERS.replace("  namespace:", "  labels: [a]\n  namespace:"),
            Some("must be a map of strings"),
        ),
        (
            ORDERS.replace("  namespace:", "  lables: {}\n  namespace:"),
            Some("did you mean \"labels\""),
        ),
        (
            ORDERS.replace("    uri:", "    url: a\n    uri:"),
            Some("spec.sink.url: unknown field"),
        ),
        (
            ORDERS.replace("  name: orders\n", ""),
            Some("metadata.name: required"),
        ),
        (ORDERS.replace("  name:", "  generateName:"), None),
        (
            ORDERS.replace("PullSubscription", "Pullsubscription"),
            Some("did you mean \"PullSubscription\""),
        ),
        (
            ORDERS.replace("name: orders", "name: Orders_1"),
            Some("lower-case"),
        ),
        (
            ORDERS.replace("name: orders", "name: 1"),
            Some("1 must be a string"),
        ),
        (
            ORDERS.replace("com/v1", "com/v1beta1"),
            Some("\"v1beta1\" is not served"),
        ),
        (
            format!("{ORDERS}  filter:\n  ceOverrides: {{extensions: {{a: null}}}}"),
            None,
        ),
        (
            service.replace("VALUE", "1.5"),
            Some("metadata.annotations[a]"),
        ),
        (service.replace("VALUE", "1.5.0"), None),
        (service.replace("VALUE", "null"), None),
        (
            deployment.to_string(),
            Some("spec.template.metadata.annotations[a]"),
        ),
        (
            CONTROLLERS.replace("*,prunner", "pruner\n  leader-elect: true"),
            Some("data[leader-elect]"),
        ),
    ] {
        let args = ["create", "--dry-run=server", "-f", "-"];
        let theirs = testbed::output(cluster.tool("kubectl").args(args), &manifest);
        assert_eq!(theirs.is_ok(), fault.is_none(), "{manifest}\n{theirs:?}");
        check("", &manifest).expect(fault.is_some().into(), fault.unwrap_or_default());
    }
}

async fn lists_what_a_migration_must_mend(cluster: &Cluster) {
    cluster.apply(ORDERS).unwrap();
    run(as_admin(cluster, "check --cluster")).expect(0, "1 allowed, 0 refused\n");

    let parent = |api_version, kind| {
        owned_by(
            &json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "uploads", "uid": "1"}}),
        )
    };
    for (name, owners) in [
        (
            "sourced",
            parent("events.cloud.google.com/v1", "CloudStorageSource"),
        ),
        ("ours", parent("example.com/v1", "Widget")),
    ] {
        let mut object = fixtures::pull_subscription(name, json!({"uri": "http://fulfil"}));
        object["metadata"]["ownerReferences"] = owners;
        create(cluster, object).await;
    }
    run(as_admin(cluster, "check --cluster"))
        .expect(1, "3 allowed, 0 refused, 1 still owned by knative-gcp\n");

    let mut classless = fixtures::pull_subscription("classless", json!({"uri": "http://fulfil"}));
    classless["metadata"]["annotations"].take();
    create(cluster, classless).await;
    cluster.apply(CONTROLLERS).unwrap();
    let report = run(as_admin(cluster, "check --cluster -o json"))
        .expect(1, "")
        .json();
    let brief = |it: &Value| json!([it["name"], it["faults"][0]["field"], it["ownedBy"]]);
    assert_eq!(
        report["results"]
            .as_array()
            .unwrap()
            .iter()
            .map(brief)
            .collect::<Value>(),
        json!([
            [
                "classless",
                "metadata.annotations[autoscaling.knative.dev/class]",
                []
            ],
            ["ours", null, []],
            ["sourced", null, ["CloudStorageSource/uploads"]],
            ["orders", null, []],
            ["controllers", "data[controllers]", []],
        ])
    );
    run(as_admin(cluster, "check --cluster -n shop")).expect(0, "1 allowed, 0 refused\n");
    let saved = cluster.kubectl(&[
        "get",
        "pullsubscriptions",
        "-A",
        "-o",
        "yaml",
        "--show-managed-fields",
    ]);
    check("", saved.unwrap()).expect(1, "3 allowed, 1 refused\n");

    // More than one page.
    for number in 0..520 {
        let metadata = json!({"name": format!("c{number}"), "namespace": "shop", "labels": {"tidegate.dev/controller-manager": "katalyst"}});
        create(
            cluster,
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}),
        )
        .await;
    }
    run(as_admin(cluster, "check --cluster -n shop")).expect(0, "521 allowed, 0 refused\n");

    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list"]}]);
    let reader = fixtures::user(cluster, "reader", rules).await;
    run(as_user(&reader, "check --cluster -n default")).expect(2, "cannot list pullsubscriptions");
}
