//! Deletion always finishes.

use kube::api::DeleteParams;
use serde_json::json;

use testbed::world::*;

pub async fn it_waits_for_pub_sub_and_for_nothing_else(world: &World) {
    let space = world.space("outage").await;
    let pull = space
        .pull(
            "orders",
            json!({"secret": {"name": "missing", "key": "key.json"}}),
        )
        .await;
    let abandoned = space.pull("abandoned", json!({})).await;
    pull.ready().await;
    abandoned.ready().await;
    // With no KEDA running, nothing will ever remove this.
    space
        .patch(
            SCALED_OBJECT,
            &pull.workload,
            json!({"metadata": {"finalizers": ["finalizer.keda.sh"]}}),
        )
        .await;
    world.emulator.delete(&space.topic()).await;

    world
        .front
        .script()
        .refusals
        .insert("_outage_", (503, "UNAVAILABLE"));
    for it in [&pull, &abandoned] {
        space.delete(PULL, &it.name).await;
        it.reports(
            "Ready",
            "False",
            &["SubscriptionDeleteFailed", "UNAVAILABLE", &it.id, "Retain"],
        )
        .await;
    }
    space
        .event("SubscriptionDeleteFailed", "deletion is waiting")
        .await;
    abandoned.edit(json!({"deletionPolicy": "Retain"})).await;
    space.gone(PULL, &abandoned.name).await;

    world.front.script().refusals.remove("_outage_");
    space.gone(PULL, &pull.name).await;
    assert_eq!(pull.live().await, None);
    assert!(abandoned.live().await.is_some());
}

pub async fn it_finishes_with_the_namespace(world: &World) {
    let space = world.space("doomed").await;
    let pull = space
        .pull("orders", json!({"serviceAccountName": "doomed"}))
        .await;
    pull.ready().await;
    world.existing("").delete(NAMESPACES, space.name).await;
    space.gone(PULL, &pull.name).await;
    assert_eq!(pull.live().await, None);
    assert_eq!(world.front.bindings("doomed"), json!([]));
}

#[tokio::test(flavor = "multi_thread")]
async fn children_go_with_no_garbage_collector_unless_they_are_to_be_orphans() {
    let world = &World::start(crate::TIDEGATE).await;
    world.cluster.install(&[]);
    install_keda(&world.cluster).await;
    let _server = crate::serve_alone(world, &[]).await;
    let space = world.space("uncollected").await;
    let deleted = space.pull("deleted", json!({})).await;
    let orphaning = space.pull("orphaning", json!({})).await;
    for pull in [&deleted, &orphaning] {
        pull.reports("ScaledObjectReady", "True", &[]).await;
    }

    deleted.delete().await;
    let api = space.api(PULL);
    api.delete(&orphaning.name, &DeleteParams::orphan())
        .await
        .unwrap();
    let is_released = |it: &serde_json::Value| it["metadata"]["finalizers"] == json!(["orphan"]);
    space.until(PULL, &orphaning.name, is_released).await;
    for kind in [DEPLOYMENT, SCALED_OBJECT, AUTHENTICATION] {
        assert_eq!(space.get(kind, &deleted.workload).await, None);
        assert!(space.get(kind, &orphaning.workload).await.is_some());
    }
}
