//! The sink-health and pruner controllers, under the chart's service account.

use serde_json::{Value, json};
use testbed::{Cluster, Server, eventually, until};

use crate::fixtures::{self, create, get, names, patch, set_status, stamp};
use crate::knative;
use crate::program::{PROGRAM, as_admin, run};
use crate::subresources::{SPARED, WIDGETS, child, family, observed, widget};

#[tokio::test]
async fn controllers_with_the_charts_rights() {
    let cluster = Cluster::start().await;
    fixtures::install_crd(&cluster, None, WIDGETS, "Widget", &[]).await;
    cluster.install(&[
        r#"--set-json=pruner.kinds=[{"apiGroups":[""],"resources":["configmaps","pods"]}]"#,
        r#"--set-json=stamp.owners=[{"apiGroups":["example.com","apps"],"resources":["widgets","statefulsets"]}]"#,
    ]);
    let mut serve = cluster.serve_command(PROGRAM);
    serve.args([
        "--leader-elect=false",
        "--controllers=*,pruner",
        "--pruner-kinds=configmaps,pods",
    ]);
    let server = cluster.serve(&mut serve).await;

    let orders = create(
        &cluster,
        fixtures::pull_subscription("orders", knative::sink("fulfil")),
    )
    .await;
    prunes_for_owners_that_opt_in(&cluster, &server).await;
    assert_eq!(
        condition(&cluster, &orders, "SinkHealthy").await,
        Value::Null
    );
    reports_on_knative_sinks(&cluster, &orders).await;

    let log = server.process.log();
    let complaint =
        |line: &&str| line.contains("sink-health") && line.to_lowercase().contains(r#""warn"#);
    assert_eq!(log.lines().find(complaint), None);
}

async fn condition(cluster: &Cluster, object: &Value, kind: &str) -> Value {
    let stored = get(cluster, object).await.unwrap();
    let mut conditions = stored["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions
        .find(|condition| condition["type"] == kind)
        .cloned()
        .unwrap_or_default()
}

async fn reports_on_knative_sinks(cluster: &Cluster, orders: &Value) {
    let becomes = async |status: &str, reason: &str| {
        eventually(reason, async || {
            let found = condition(cluster, orders, "SinkHealthy").await;
            (found["status"] == status && found["reason"] == reason)
                .then(|| found.clone())
                .ok_or(found)
        })
        .await
    };
    knative::install(cluster).await;
    becomes("Unknown", "NotFound").await;
    knative::revision(cluster, "fulfil-1", &[], &[]).await;
    let mut fulfil = knative::service("fulfil", &[100]);
    fulfil["status"]["address"] = json!({"url": "http://fulfil.default.svc"});
    create(cluster, fulfil).await;
    assert_eq!(becomes("True", "Ready").await["severity"], "Info");

    // Only a pod changes, and no object of Knative's.
    let crashing = knative::add_pod(cluster, "fulfil-1", 0, "CrashLoopBackOff").await;
    let degraded = becomes("False", "CrashLoopBackOff").await;
    assert!(
        degraded["message"]
            .as_str()
            .unwrap()
            .contains("fulfil-1-pod-0"),
        "{degraded}"
    );
    until("the sink to resolve", async || {
        condition(cluster, orders, "SinkProvided").await["status"] == "True"
    })
    .await;
    assert_ne!(
        condition(cluster, orders, "Ready").await["reason"],
        "CrashLoopBackOff"
    );
    run(as_admin(cluster, "status pullsubscription/orders"))
        .expect(1, "pod fulfil-1-pod-0 is failing");
    fixtures::delete(cluster, &crashing).await;
    becomes("True", "Ready").await;

    patch(
        cluster,
        orders,
        json!({"spec": {"sink": {"ref": null, "uri": "http://elsewhere"}}}),
    )
    .await;
    until("the condition to go", async || {
        condition(cluster, orders, "SinkHealthy").await.is_null()
    })
    .await;
    assert_ne!(condition(cluster, orders, "Ready").await, Value::Null);
}

async fn prunes_for_owners_that_opt_in(cluster: &Cluster, server: &Server) {
    let opt_in = json!({"metadata": {"annotations": {"tidegate.dev/prune": "true"}}});
    let with_old_child = async |name: &str| {
        let owner = widget(cluster, name).await;
        let old = child(
            cluster,
            "ConfigMap",
            &format!("{name}-old"),
            Some(&owner),
            stamp(&owner, 1),
        )
        .await;
        let new = child(
            cluster,
            "ConfigMap",
            &format!("{name}-new"),
            Some(&owner),
            stamp(&owner, 2),
        )
        .await;
        (owner, old, new)
    };
    let (quiet, quiet_old, quiet_new) = with_old_child("quiet").await;
    set_status(cluster, &quiet, observed(2, "True")).await;
    let (behind, behind_old, behind_new) = with_old_child("behind").await;
    patch(cluster, &behind, opt_in.clone()).await;

    let db = create(cluster, fixtures::workload("StatefulSet", "db", 2)).await;
    for generation in [0, 1] {
        let mut pod = fixtures::pod(&format!("db-{generation}"), stamp(&db, generation), "ready");
        pod["metadata"]["ownerReferences"] = fixtures::owned_by(&db);
        create(cluster, pod).await;
    }
    set_status(
        cluster,
        &db,
        json!({"observedGeneration": 1, "replicas": 2}),
    )
    .await;
    patch(cluster, &db, opt_in.clone()).await;

    let blue = widget(cluster, "blue").await;
    family(cluster, &blue).await;
    child(cluster, "Secret", "successor", Some(&blue), stamp(&blue, 2)).await;
    set_status(cluster, &blue, observed(2, "True")).await;
    patch(cluster, &blue, opt_in.clone()).await;

    until("the Events", async || {
        let events = cluster.kubectl(&["get", "events"]).unwrap();
        [
            "StatefulSet are never pruned",
            "deleted the outdated ConfigMap older",
        ]
        .iter()
        .all(|note| events.contains(note))
    })
    .await;
    assert_eq!(names(cluster, "v1", "Pod").await, ["db-0", "db-1"]);
    assert_eq!(
        names(cluster, "v1", "Secret").await,
        ["only-one", "successor"]
    );

    // Each of these was seen before the owner that has been pruned, and is pruned only now.
    for (old, new, owner, change) in [
        (quiet_old, quiet_new, quiet, Some(opt_in)),
        (behind_old, behind_new, behind, None),
    ] {
        assert!(get(cluster, &old).await.is_some());
        match change {
            Some(change) => patch(cluster, &owner, change).await,
            None => set_status(cluster, &owner, observed(2, "True")).await,
        };
        until("the old child to go", async || {
            get(cluster, &old).await.is_none()
        })
        .await;
        fixtures::delete(cluster, &new).await;
    }
    let late = child(cluster, "ConfigMap", "late", Some(&blue), stamp(&blue, 1)).await;
    until("the late child to go", async || {
        get(cluster, &late).await.is_none()
    })
    .await;
    assert_eq!(names(cluster, "v1", "ConfigMap").await, SPARED);
    until("the count", async || {
        server.metric("tidegate_pruned_children_total", &[]).await == 5.0
    })
    .await;

    let account = format!("--as=system:serviceaccount:{}:tidegate", testbed::NAMESPACE);
    assert!(
        cluster
            .kubectl(&["auth", "can-i", "delete", "secrets", &account])
            .is_err()
    );
}
