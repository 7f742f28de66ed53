//! The Deployment and KEDA's objects, and what the status says of them.

use serde_json::{Value, json};
use testbed::eventually;
use testbed::world::*;
use tidegate::pullsubscription::build::{ADAPTER_LABEL, names::Origin, subscription};

pub async fn children_are_stamped_owned_and_collected(world: &World) {
    let space = world.space("children").await;
    let spec = json!({
        "secret": {"name": "keys", "key": "puller.json"},
        "ceOverrides": {"extensions": {"region": "eu"}},
        "ackDeadline": "45s",
        "delivery": {"timeout": "7s", "concurrency": 9},
    });
    let pull = space.pull("orders", spec).await;
    let status = pull.ready().await["status"].take();
    assert_eq!(
        [&status["projectId"], &status["subscriptionId"]],
        ["acme", &pull.id]
    );
    space
        .event("PullSubscriptionReconciled", "\"children/orders\"")
        .await;
    let writes = world.front.writes("/namespaces/children/");
    assert!(writes.len() <= 8, "{writes:#?}");

    let deployment = pull.adapter_gets("PUBSUB_SUBSCRIPTION_ID", &pull.id).await;
    for (name, value) in [
        ("PROJECT_ID", "acme"),
        ("PUBSUB_TOPIC_ID", "children"),
        ("SINK_URI", "http://sink.example/"),
        ("ADAPTER_TYPE", "pubsub_pull"),
        ("K_CE_EXTENSIONS", "eyJyZWdpb24iOiJldSJ9"),
        ("ACK_DEADLINE", "45s"),
        ("DELIVERY_TIMEOUT", "7s"),
        ("DELIVERY_CONCURRENCY", "9"),
        (
            "GOOGLE_APPLICATION_CREDENTIALS",
            "/var/secrets/google/puller.json",
        ),
    ] {
        assert_eq!(variable(&deployment, name), value, "{name}");
    }
    let scaled = pull.child(SCALED_OBJECT, |_| true).await["spec"].take();
    let trigger = &scaled["triggers"][0]["metadata"];
    assert_eq!(
        [
            &scaled["minReplicaCount"],
            &scaled["pollingInterval"],
            &scaled["cooldownPeriod"]
        ],
        [0, 15, 120]
    );
    assert_eq!(
        trigger["serverAddress"],
        "https://monitoring.googleapis.com/v1/projects/acme/location/global/prometheus"
    );
    assert!(trigger["query"].as_str().unwrap().contains(&pull.id));
    pull.child(AUTHENTICATION, |it| {
        it["spec"]["secretTargetRef"][0]["key"] == "puller.json"
    })
    .await;

    pull.annotate("autoscaling.knative.dev/max-scale", "5")
        .await;
    pull.annotate("autoscaling.knative.dev/minScale", "2").await;
    let scaled = pull
        .child(SCALED_OBJECT, |it| it["spec"]["minReplicaCount"] == 2)
        .await;
    assert_eq!(
        [
            &scaled["spec"]["maxReplicaCount"],
            &scaled["spec"]["pollingInterval"]
        ],
        [&json!(5), &Value::Null]
    );

    pull.edit(json!({"sink": {"uri": "http://other.example/"}}))
        .await;
    for kind in [DEPLOYMENT, AUTHENTICATION, SCALED_OBJECT] {
        let child = pull
            .child(kind, |it| it["metadata"]["labels"]["generation"] == "00002")
            .await;
        let owner = &child["metadata"]["ownerReferences"][0];
        assert_eq!(
            [&child["metadata"]["labels"]["controller"], &owner["uid"]],
            [&pull.uid; 2].map(String::as_str)
        );
        assert_eq!(
            [&owner["controller"], &owner["blockOwnerDeletion"]],
            [true, true]
        );
    }

    let source = json!({"metadata": {"labels": {"events.cloud.google.com/source-name": "late"}}});
    space.patch(PULL, &pull.name, source).await;
    pull.adapter_gets("ADAPTER_TYPE", "").await;
    assert_eq!(
        space.list(DEPLOYMENT).await.len(),
        1,
        "a label renames nothing"
    );

    pull.delete().await;
    assert_eq!(pull.live().await, None);
    for kind in [DEPLOYMENT, AUTHENTICATION, SCALED_OBJECT] {
        space.gone(kind, &pull.workload).await;
    }
}

pub async fn names_of_any_length_work(world: &World) {
    let space = world.space("names").await;
    let lifecycles = [1, 20, 63, 253].map(async |length| {
        let name = "n".repeat(length);
        let mut pull = space.pull(&name, json!({})).await;
        let metadata = serde_json::from_value(pull.ready().await["metadata"].take()).unwrap();
        pull.workload = Origin::User.workload(&metadata);
        pull.subscription = subscription::name("acme", &Origin::User.subscription_id(&metadata));
        space
            .event("PullSubscriptionReconciled", &format!("/{name}\""))
            .await;
        assert!(pull.live().await.is_some());
        pull.child(DEPLOYMENT, |it| it["status"]["availableReplicas"] == 1)
            .await;
        pull.child(SCALED_OBJECT, |it| {
            it["spec"]["scaleTargetRef"]["name"] == pull.workload
        })
        .await;
        pull.delete().await;
        assert_eq!(pull.live().await, None);
    });
    futures::future::join_all(lifecycles).await;
}

pub async fn drift_is_repaired_and_replicas_are_left(world: &World) {
    let space = world.space("drift").await;
    let pull = space
        .pull("orders", json!({"serviceAccountName": "unmapped"}))
        .await;
    pull.ready().await;
    pull.scale(3).await;
    let pod = |deployment: &Value| deployment["spec"]["template"]["spec"].clone();
    let wanted = pod(&pull.child(DEPLOYMENT, |_| true).await);
    let mut tampered = wanted.clone();
    tampered["containers"][0]["image"] = "other".into();
    tampered["containers"][0]["env"][0] = json!({"name": "ADDED", "value": "by hand"});
    let restarted = json!({"annotations": {"kubectl.kubernetes.io/restartedAt": "today"}});
    for patch in [
        json!({"spec": {"template": {"spec": tampered}}}),
        json!({"spec": {"template": {"metadata": restarted, "spec": {"nodeSelector": {"added": "so"}}}}}),
        json!({"spec": {"template": {"spec": {"securityContext": null}}}}),
        json!({"metadata": {"labels": null, "ownerReferences": null}}),
    ] {
        space.patch(DEPLOYMENT, &pull.workload, patch).await;
        let repaired =
            |it: &Value| pod(it) == wanted && it["metadata"]["ownerReferences"].is_array();
        assert_eq!(
            pull.child(DEPLOYMENT, repaired).await["spec"]["replicas"],
            3
        );
    }
    pull.edit(json!({"serviceAccountName": null})).await;
    let deployment = pull
        .child(DEPLOYMENT, |it| !pod(it).to_string().contains("unmapped"))
        .await;
    assert_eq!(
        deployment["spec"]["template"]["metadata"]["annotations"],
        restarted["annotations"]
    );

    let mut triggers = pull.child(SCALED_OBJECT, |_| true).await["spec"]["triggers"].take();
    triggers[0]["metadata"]["authModes"] = "bearer".into();
    let pause = json!({"annotations": {"autoscaling.keda.sh/paused": "true"}});
    space
        .patch(
            SCALED_OBJECT,
            &pull.workload,
            json!({"metadata": pause, "spec": {"triggers": triggers}}),
        )
        .await;
    let scaled = pull
        .child(SCALED_OBJECT, |it| {
            !it["spec"].to_string().contains("authModes")
        })
        .await;
    assert_eq!(
        scaled["metadata"]["annotations"]["autoscaling.keda.sh/paused"],
        "true"
    );

    for kind in [DEPLOYMENT, AUTHENTICATION, SCALED_OBJECT] {
        space.delete(kind, &pull.workload).await;
        pull.child(kind, |_| true).await;
    }
    let writes = world.front.writes("/namespaces/drift/").concat();
    assert!(!writes.contains("UpdateFailed"), "a lost race is no fault");
}

pub async fn a_failing_scaled_object_is_reported(world: &World) {
    let space = world.space("scaler").await;
    let pull = space.pull("orders", json!({})).await;
    pull.ready().await;
    let event = json!({
        "involvedObject": {"kind": "ScaledObject", "name": pull.workload, "namespace": space.name},
        "reason": "KEDAScalerFailed",
        "message": "status: 403",
    });
    space.create(EVENT, "read", event).await;
    let failing = |type_, status, reason| json!({"conditions": [{"type": type_, "status": status, "reason": reason, "message": "bad key"}]});
    for (status, word) in [
        (
            failing("Ready", "False", "ScaledObjectCheckFailed"),
            "bad key",
        ),
        (
            failing("Fallback", "True", "FallbackExists"),
            "FallbackExists",
        ),
        (
            json!({"conditions": null, "health": {"s0": {"status": "Failing"}}}),
            "the last read of the backlog failed (status: 403)",
        ),
    ] {
        space
            .set_status(SCALED_OBJECT, &pull.workload, status)
            .await;
        pull.reports("Ready", "False", &[word, "roles/monitoring.viewer"])
            .await;
    }
    space.event("DataPlaneReconcileFailed", "bad key").await;
    space
        .set_status(SCALED_OBJECT, &pull.workload, json!({"health": null}))
        .await;
    pull.ready().await;
}

pub async fn a_failing_adapter_is_reported(world: &World) {
    let space = world.space(UNATTENDED).await;
    let pull = space
        .pull(
            "orders",
            json!({"secret": {"name": "keys", "key": "k.json"}}),
        )
        .await;
    let new_pod = async |old: &str| {
        let pod = eventually("a pod", async || {
            space
                .list(POD)
                .await
                .into_iter()
                .find(|it| it["metadata"]["name"] != old)
                .ok_or(())
        });
        pod.await["metadata"]["name"].as_str().unwrap().to_owned()
    };
    let pod = new_pod("").await;
    let event = json!({
        "involvedObject": {"kind": "Pod", "name": pod, "namespace": UNATTENDED},
        "reason": "FailedMount",
        "message": "MountVolume.SetUp failed: secret \"keys\" not found",
    });
    space.create(EVENT, "mount", event).await;
    pull.reports(
        "Ready",
        "Unknown",
        &[
            "AuthenticationCheckPending",
            "not found",
            "Create that Secret",
        ],
    )
    .await;

    pull.scale(0).await;
    let at_zero = pull.ready().await;
    space.gone(POD, &pod).await;
    pull.scale(1).await;
    let pod = new_pod(&pod).await;
    pull.child(DEPLOYMENT, |it| {
        condition(it, "Available")["status"] == "False"
    })
    .await;
    pull.edit(json!({"deletionPolicy": "Delete"})).await;
    let waking = pull.reports("SinkProvided", "True", &[]).await;
    assert_eq!(condition(&waking, "Ready"), condition(&at_zero, "Ready"));

    let running = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    space.set_status(POD, &pod, running).await;
    pull.child(DEPLOYMENT, |it| it["status"]["availableReplicas"] == 1)
        .await;
    pull.scale(4).await;
    pull.child(DEPLOYMENT, |it| {
        condition(it, "Available")["status"] == "False"
    })
    .await;
    pull.edit(json!({"deletionPolicy": null})).await;
    let growing = pull.reports("SinkProvided", "True", &[]).await;
    assert_eq!(condition(&growing, "Ready"), condition(&at_zero, "Ready"));

    let crashing = json!({"phase": "Running", "containerStatuses": [{
        "name": "receive-adapter", "image": "i", "imageID": "", "ready": false, "restartCount": 3,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"exitCode": 1, "reason": "Error", "message": "PERMISSION_DENIED"}},
    }]});
    space.set_status(POD, &pod, crashing).await;
    let words = [
        "AdapterCrashing",
        "PERMISSION_DENIED",
        "Secret keys",
        &pull.subscription,
    ];
    pull.reports("Ready", "False", &words).await;

    let set_aside = json!({"metadata": {"labels": {ADAPTER_LABEL: "set-aside"}}});
    space.patch(POD, &pod, set_aside).await;
    let recovered = |it: &Value| condition(it, "Ready")["reason"] != "AdapterCrashing";
    space.until(PULL, &pull.name, recovered).await;
}
