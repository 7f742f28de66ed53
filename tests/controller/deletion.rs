//! Deletion always finishes.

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
