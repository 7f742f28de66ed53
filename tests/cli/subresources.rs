//! `tidegate subresources`, and the guards on pruning, on a real API server.

use serde_json::{Value, json};
use testbed::{Cluster, until};
use tidegate::subresources::{self, Deletion};

use crate::fixtures::{self, conditions, create, get, names, owned_by, patch, set_status, stamp};
use crate::program::{as_admin, as_user, feed, finish, read_until, run};

pub const WIDGETS: &str = "example.com/v1";

/// A Widget at generation 2, which its controller has not seen yet.
pub async fn widget(cluster: &Cluster, name: &str) -> Value {
    let widget = json!({"apiVersion": WIDGETS, "kind": "Widget", "metadata": {"name": name}, "spec": {"size": 1}});
    create(cluster, widget.clone()).await;
    set_status(cluster, &widget, observed(1, "True")).await;
    patch(cluster, &widget, json!({"spec": {"size": 2}})).await
}

pub fn observed(generation: u32, ready: &str) -> Value {
    json!({"observedGeneration": generation, "conditions": conditions(&[("Ready", ready, "")])})
}

pub async fn child(
    cluster: &Cluster,
    kind: &str,
    name: &str,
    owner: Option<&Value>,
    labels: Value,
) -> Value {
    let metadata = json!({"name": name, "labels": labels, "ownerReferences": owner.map(owned_by)});
    create(
        cluster,
        json!({"apiVersion": "v1", "kind": kind, "metadata": metadata}),
    )
    .await
}

/// Outdated children `old` and `older`, and beside them everything that must be spared.
pub async fn family(cluster: &Cluster, owner: &Value) {
    let current = child(
        cluster,
        "ConfigMap",
        "current",
        Some(owner),
        stamp(owner, 2),
    )
    .await;
    for (kind, name, parent, labels) in [
        ("ConfigMap", "old", Some(owner), stamp(owner, 1)),
        ("ConfigMap", "older", Some(owner), stamp(owner, 0)),
        ("ConfigMap", "newer", Some(owner), stamp(owner, 3)),
        ("ConfigMap", "unstamped", Some(owner), json!({})),
        (
            "ConfigMap",
            "half-stamped",
            Some(owner),
            json!({"controller": owner["metadata"]["uid"]}),
        ),
        (
            "ConfigMap",
            "foreign-stamp",
            Some(owner),
            json!({"controller": "nginx", "generation": "00001"}),
        ),
        ("ConfigMap", "grandchild", Some(&current), stamp(owner, 1)),
        ("ConfigMap", "orphan", None, stamp(owner, 1)),
        ("Secret", "only-one", Some(owner), stamp(owner, 1)),
    ] {
        child(cluster, kind, name, parent, labels).await;
    }
}

pub const SPARED: [&str; 7] = [
    "current",
    "foreign-stamp",
    "grandchild",
    "half-stamped",
    "newer",
    "orphan",
    "unstamped",
];

#[tokio::test]
async fn subresources_on_a_real_api_server() {
    let cluster = Cluster::start().await;
    let _manager = cluster.run(
        "controller-manager",
        &["--controllers=deployment,replicaset,statefulset"],
    );
    fixtures::install_crd(&cluster, None, WIDGETS, "Widget", &[]).await;
    let blue = widget(&cluster, "blue").await;
    family(&cluster, &blue).await;
    lists_children_by_stamp(&cluster).await;
    prunes_only_what_is_safe(&cluster, &blue).await;
    spares_what_changes_while_it_asks(&cluster).await;
    refuses_live_work(&cluster).await;
}

async fn lists_children_by_stamp(cluster: &Cluster) {
    assert_eq!(
        run(as_admin(cluster, "subresources widget/blue"))
            .expect(0, "")
            .out,
        "widget.example.com/blue in default, at generation 2

STANDING   STAMP         CHILD                    NOTE
newer      generation 3  configmap/newer
current    generation 2  configmap/current
outdated   generation 1  configmap/old
outdated   generation 1  secret/only-one
outdated   generation 0  configmap/older
unstamped  -             configmap/foreign-stamp
unstamped  -             configmap/half-stamped
unstamped  -             configmap/unstamped
inherited  generation 1  configmap/grandchild     has the labels, but is not its child
inherited  generation 1  configmap/orphan         has the labels, but is not its child
"
    );
    let old = run(as_admin(
        cluster,
        "subresources widget/blue --old --kinds cm -o json",
    ))
    .json();
    let names: Vec<_> = old["children"]
        .as_array()
        .unwrap()
        .iter()
        .map(|child| &child["name"])
        .collect();
    assert_eq!(names, ["old", "older"]);

    let rules = json!([{"apiGroups": ["example.com", ""], "resources": ["widgets", "configmaps"], "verbs": ["get", "list"]}]);
    let reader = fixtures::user(cluster, "reader", rules).await;
    run(as_user(&reader, "subresources widget/blue"))
        .expect(0, "configmap/old")
        .expect(0, "you may not list");
    run(as_admin(cluster, "subresources widget/green")).expect(2, "\"green\" not found");
}

async fn prunes_only_what_is_safe(cluster: &Cluster, blue: &Value) {
    let prune = |flags| {
        as_admin(
            cluster,
            &format!("subresources widget/blue --prune {flags}"),
        )
    };
    let everything = names(cluster, "v1", "ConfigMap").await;
    run(prune("--yes")).expect(1, "left: the owner has not observed generation 2");
    for ready in ["False", "Unknown"] {
        set_status(cluster, blue, observed(2, ready)).await;
        run(prune("--yes")).expect(1, "left: the owner is not Ready");
    }
    set_status(cluster, blue, observed(2, "True")).await;
    run(prune("--dry-run --yes --kinds configmaps")).expect(0, "would be deleted");
    run(prune("")).expect(2, "pass --yes");
    feed(prune(""), "\n")
        .expect(1, "Delete 2 objects? [y/N]")
        .expect(1, "left: not confirmed");
    let reader = cluster.file("reader.kubeconfig");
    run(as_user(&reader, "subresources widget/blue --prune --yes")).expect(2, "cannot delete");
    assert_eq!(names(cluster, "v1", "ConfigMap").await, everything);

    feed(prune(""), "y\n")
        .expect(1, "deleted")
        .expect(1, "left: the owner has no current Secret");
    assert_eq!(names(cluster, "v1", "ConfigMap").await, SPARED);
    assert_eq!(names(cluster, "v1", "Secret").await, ["only-one"]);
    child(cluster, "Secret", "successor", Some(blue), stamp(blue, 2)).await;
    assert_eq!(
        run(prune("--yes -o json")).expect(0, "").json()["children"][0]["action"],
        "deleted"
    );
    assert_eq!(names(cluster, "v1", "Secret").await, ["successor"]);
}

async fn spares_what_changes_while_it_asks(cluster: &Cluster) {
    let red = widget(cluster, "red").await;
    set_status(cluster, &red, observed(2, "True")).await;
    let make = async |name, generation| {
        child(
            cluster,
            "ConfigMap",
            name,
            Some(&red),
            stamp(&red, generation),
        )
        .await
    };
    let ask = || {
        let mut asking = as_admin(cluster, "subresources widget/red --prune --kinds cm")
            .spawn()
            .unwrap();
        read_until(&mut asking, "[y/N]");
        asking
    };
    make("red-current", 2).await;
    let (recreated, edited, plain) = (
        make("recreated", 1).await,
        make("edited", 1).await,
        make("plain", 1).await,
    );

    let owner = serde_json::from_value(red["metadata"].clone()).unwrap();
    let kind = kube::api::ApiResource::erase::<k8s_openapi::api::core::v1::ConfigMap>(&());
    let listed = subresources::find(&cluster.client, &owner, &kind, &Default::default())
        .await
        .unwrap();
    let asking = ask();
    fixtures::delete(cluster, &recreated).await;
    make("recreated", 1).await;
    patch(cluster, &edited, json!({"data": {"in": "use"}})).await;
    finish(asking, "y\n").expect(1, "has changed since it was listed");
    assert_eq!(get(cluster, &plain).await, None);
    // The controller has no second look, and rests on the conditions of the delete alone.
    for (name, expected) in [
        ("recreated", Deletion::Changed),
        ("edited", Deletion::Changed),
        ("plain", Deletion::AlreadyGone),
    ] {
        let child = listed.iter().find(|child| child.name == name).unwrap();
        assert_eq!(
            subresources::delete(&cluster.client, child).await.unwrap(),
            expected,
            "{name}"
        );
    }

    let asking = ask();
    patch(cluster, &red, json!({"spec": {"size": 1}})).await;
    finish(asking, "y\n").expect(1, "has changed since it was listed");
    assert!(get(cluster, &recreated).await.is_some() && get(cluster, &edited).await.is_some());

    let by_version = json!({"controller": red["metadata"]["uid"], "version": "7"});
    child(cluster, "ConfigMap", "by-version", Some(&red), by_version).await;
    run(as_admin(cluster, "subresources widget/red --prune --yes"))
        .expect(1, "stamped by version are never pruned");
}

/// Stamps the children that `owner` has made since the last call, once there are `total`.
async fn stamp_new(cluster: &Cluster, owner: &Value, api_version: &str, kind: &str, total: usize) {
    let prefix = owner["metadata"]["name"].as_str().unwrap();
    let children = async || {
        let mut all = names(cluster, api_version, kind).await;
        all.retain(|name| name.starts_with(prefix));
        all
    };
    until("the controller's children", async || {
        children().await.len() == total
    })
    .await;
    let generation = owner["metadata"]["generation"].as_u64().unwrap() as u32;
    for name in children().await {
        let child = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
        if get(cluster, &child).await.unwrap()["metadata"]["labels"]["generation"].is_null() {
            patch(
                cluster,
                &child,
                json!({"metadata": {"labels": stamp(owner, generation)}}),
            )
            .await;
        }
    }
}

async fn refuses_live_work(cluster: &Cluster) {
    let web = create(cluster, fixtures::workload("Deployment", "web", 1)).await;
    stamp_new(cluster, &web, "apps/v1", "ReplicaSet", 1).await;
    let web = patch(
        cluster,
        &web,
        json!({"spec": {"template": {"metadata": {"labels": {"track": "2"}}}}}),
    )
    .await;
    stamp_new(cluster, &web, "apps/v1", "ReplicaSet", 2).await;

    let mut db = fixtures::workload("StatefulSet", "db", 1);
    db["spec"]["podManagementPolicy"] = json!("Parallel");
    let db = create(cluster, db).await;
    stamp_new(cluster, &db, "v1", "Pod", 1).await;
    let db = patch(cluster, &db, json!({"spec": {"replicas": 2}})).await;
    stamp_new(cluster, &db, "v1", "Pod", 2).await;

    for (owner, kind) in [("deployment/web", "Deployment"), ("sts/db", "StatefulSet")] {
        let report = run(as_admin(
            cluster,
            &format!("subresources {owner} --prune --yes -o json"),
        ))
        .expect(1, &format!("the children of a {kind} are never pruned"))
        .json();
        let outdated = &report["children"];
        assert_eq!(outdated.as_array().unwrap().len(), 1, "{report:#}");
        let again = run(as_admin(
            cluster,
            &format!("subresources {owner} --old -o json"),
        ))
        .json();
        assert_eq!(again["children"], *outdated);
    }
}
