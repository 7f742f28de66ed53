//! One cluster's whole life: from knative-gcp, through `docs/migration.md`, to `docs/uninstall.md`.
//! KEDA comes late and goes early.

mod original;

use serde_json::{Value, json};
use testbed::world::*;
use testbed::{NAMESPACE, Server, Sink};

use self::original::{Original, SOURCE, by_hand};
use crate::guide::Guide;
use crate::identity::grant;

#[tokio::test(flavor = "multi_thread")]
async fn the_migration_and_uninstall_guides_lose_nothing() {
    let world = &World::start(crate::TIDEGATE).await;
    let original = Original::install(world).await;
    let Original {
        orders,
        ancient,
        sourced,
        retired,
        ..
    } = &original;
    let shop = orders.space;
    let before = shop.list(DEPLOYMENT).await;

    let mut guide = Guide::open("docs/migration.md", &world.cluster);
    guide.follow("1. Stop knative-gcp");
    world.run_controller_manager(ALL_CONTROLLERS);
    guide.follow("2. Free the owned objects");
    guide.follow("3. Copy the ConfigMaps");
    guide.follow("4. Store every object as v1");
    guide.follow("5. Install Tidegate");
    // An upgrade, which also gets the service account's token.
    world.cluster.install(&[]);
    let server = crate::serve_alone(world, &[]).await;
    world
        .existing(NAMESPACE)
        .event("SettingIgnored", "stackdriver")
        .await;

    adapters_run_until_keda_is_installed(world).await;
    let specs = |all: &[Value]| Vec::from_iter(all.iter().map(|it| it["spec"].clone()));
    assert_eq!(specs(&shop.list(DEPLOYMENT).await), specs(&before));
    assert_eq!(world.front.writes("shop"), [""; 0]);
    retired.delete().await;
    assert_eq!(retired.live().await, None);

    guide.follow("6. Move the objects");
    for pull in [orders, ancient, sourced] {
        pull.reports("ScaledObjectReady", "True", &[]).await;
        pull.ready().await;
        let now = pull.adapter_gets("PUBSUB_SUBSCRIPTION_ID", &pull.id).await;
        let was = before
            .iter()
            .find(|it| it["metadata"]["uid"] == now["metadata"]["uid"]);
        assert_eq!(was.unwrap()["spec"]["selector"], now["spec"]["selector"]);
        assert!(
            !pod(&now).contains("8080") && !pod(&now).contains("_JSON"),
            "{now}"
        );
        assert_eq!(
            now["metadata"]["annotations"]["deployment.kubernetes.io/revision"],
            "2"
        );
    }
    shop.event("AdapterTypeApplied", "events now come from pubsub")
        .await;
    assert_eq!(
        ancient.live().await.unwrap()["retryPolicy"]["minimumBackoff"],
        "1s"
    );

    let lifts_expiry = |it: &String| it.contains(r#""updateMask":"expirationPolicy""#);
    assert!(world.front.writes(&orders.id).iter().any(lifts_expiry));
    faulty_objects_wait_to_be_mended(&original).await;

    guide.follow("7. Remove the rest of knative-gcp");
    guide.assert_followed();
    assert!(shop.api(SOURCE).get("source").await.is_err());
    shop.gone(CONFIG_MAP, "of-source").await;
    assert!(shop.get(ACCOUNT, "of-source").await.is_some());

    a_key_gives_way_to_workload_identity(orders).await;
    backlogs_are_delivered(&original).await;
    settings_made_by_hand_stay_until_edited(orders).await;
    adapters_run_once_keda_is_gone(ancient).await;
    uninstall(&original, server).await;
}

fn pod(deployment: &Value) -> String {
    deployment["spec"]["template"].to_string()
}

async fn adapters_run_until_keda_is_installed(world: &World) {
    let pull = world.space("early").await.pull("orders", json!({})).await;
    pull.reports("Ready", "False", &["KedaNotInstalled", "Install KEDA"])
        .await;
    pull.child(DEPLOYMENT, |it| it["status"]["availableReplicas"] == 1)
        .await;
    install_keda(&world.cluster).await;
    pull.ready().await;
    pull.child(SCALED_OBJECT, |_| true).await;
}

async fn faulty_objects_wait_to_be_mended(original: &Original<'_>) {
    for (pull, field) in [
        (&original.faulty, "spec.ackDeadline"),
        (&original.misshapen, "extensions.count"),
    ] {
        pull.reports("Ready", "False", &["InvalidSpec", field])
            .await;
        pull.child(DEPLOYMENT, |it| pod(it).contains(r#""image":"original""#))
            .await;
    }
    original.faulty.edit(json!({"ackDeadline": "10s"})).await;
    original.faulty.ready().await;
}

async fn adapters_run_once_keda_is_gone(pull: &Pull<'_>) {
    pull.scale(0).await;
    let crds = [
        "delete",
        "crd",
        "scaledobjects.keda.sh",
        "triggerauthentications.keda.sh",
    ];
    pull.space.world.cluster.kubectl(&crds).unwrap();
    pull.reports("Ready", "False", &["KedaNotInstalled"]).await;
    pull.child(DEPLOYMENT, |it| it["spec"]["replicas"] == 1)
        .await;
}

async fn a_key_gives_way_to_workload_identity(pull: &Pull<'_>) {
    let with_key = pod(&pull.child(DEPLOYMENT, |_| true).await);
    pull.edit(json!({"secret": null, "serviceAccountName": "puller"}))
        .await;
    pull.reports("WorkloadIdentityConfigured", "True", &[])
        .await;
    let without = pod(&pull
        .adapter_gets("K_GCP_AUTH_TYPE", "workload-identity-gsa")
        .await);
    for trace in [
        "google-cloud-key",
        "/var/secrets",
        "GOOGLE_APPLICATION_CREDENTIALS",
    ] {
        assert!(
            with_key.contains(trace) && !without.contains(trace),
            "{trace}: {without}"
        );
    }
    pull.child(AUTHENTICATION, |it| {
        it["spec"] == json!({"podIdentity": {"provider": "gcp"}})
    })
    .await;
    assert_eq!(
        pull.space.world.front.bindings("puller"),
        json!([grant("shop", "puller")])
    );
}

/// By the real adapter, run with the arguments and the environment of each Deployment.
async fn backlogs_are_delivered(original: &Original<'_>) {
    let in_envelope = r#""data":"YmFja2xvZw==""#;
    for (pull, body) in [
        (&original.orders, "backlog"),
        (&original.ancient, in_envelope),
        (&original.sourced, in_envelope),
    ] {
        let sink = Sink::start();
        let overrides = json!({"extensions": {"region": "eu"}});
        pull.edit(json!({"sink": {"uri": sink.url()}, "ceOverrides": overrides}))
            .await;
        let deployment = pull.adapter_gets("SINK_URI", &sink.url()).await;
        let _adapter = pull.space.world.run_adapter(&deployment);
        let event = &sink.wait_for(1).await[0];
        assert!(
            String::from_utf8_lossy(&event.body).contains(body),
            "{:?}",
            event.body
        );
        assert_eq!(
            event.header("ce-source"),
            "//pubsub.googleapis.com/projects/acme/topics/shop"
        );
        assert_eq!(event.header("ce-region"), "eu");
    }
}

async fn settings_made_by_hand_stay_until_edited(pull: &Pull<'_>) {
    let mut expected = by_hand();
    let assert_live = async |expected: &Value, kept: usize| {
        let status = pull.ready().await["status"].take();
        assert_eq!(
            status["keptSettings"].as_array().unwrap().len(),
            kept,
            "{status}"
        );
        let live = pull.live().await.unwrap();
        for (setting, value) in expected.as_object().unwrap() {
            assert_eq!(&live[setting], value, "{setting}");
        }
    };
    assert_live(&expected, 5).await;
    pull.edit(json!({"retentionDuration": "48h"})).await;
    expected["messageRetentionDuration"] = "172800s".into();
    assert_live(&expected, 4).await;
}

async fn uninstall(original: &Original<'_>, server: Server) {
    let world = original.orders.space.world;
    let mut guide = Guide::open("docs/uninstall.md", &world.cluster);
    let printed = guide.follow("1. Keep the backlogs that you want");
    assert!(printed.contains(&original.orders.id));
    guide.follow("2. Delete the objects");
    let left = world
        .emulator
        .get("projects/acme/subscriptions")
        .await
        .unwrap();
    assert_eq!(left["subscriptions"], json!([original.orders.live().await]));
    assert_eq!(world.front.bindings("puller"), json!([]));

    let space = world.space("forgotten").await;
    let forgotten = space.pull("orders", json!({})).await;
    forgotten.reports("Subscribed", "True", &[]).await;
    drop(server);
    guide.follow("3. Uninstall the chart");
    assert!(space.get(DEPLOYMENT, &forgotten.workload).await.is_some());
    world.existing("").delete(NAMESPACES, space.name).await;
    let blocked = |it: &Value| condition(it, "NamespaceFinalizersRemaining")["status"] == "True";
    world
        .existing("")
        .until(NAMESPACES, space.name, blocked)
        .await;

    assert!(guide.follow("Objects left behind").contains(&forgotten.id));
    assert_eq!(space.get(PULL, &forgotten.name).await, None);
    guide.follow("4. Delete the CRD and the namespace");
    guide.assert_followed();
}
