//! Fast wake, with no KEDA running: whatever lifts an adapter here is Tidegate.
//!
//! Three leaders follow one another. The first makes the objects, the second wakes them, and the
//! third takes over from it. Each is killed.

use futures::future::{LocalBoxFuture, join_all};
use kube::api::Patch;
use serde_json::{Value, json};
use testbed::world::*;
use testbed::{Server, Sink, address, eventually, until};

const FORCE: &str = "autoscaling.keda.sh/force-activation";
const PAUSED: &str = "autoscaling.keda.sh/paused";
const HELD: &str = "tidegate.dev/held";
const SWITCH: &str = "tidegate.dev/fast-wake";
const PAYLOAD: &str = "a payload that no log may show";
const ELECTION: [&str; 3] = [
    "--leader-elect-lease-duration=4s",
    "--leader-elect-renew-deadline=3s",
    "--leader-elect-retry-period=200ms",
];

#[tokio::test(flavor = "multi_thread")]
async fn adapters_are_woken_from_zero() {
    let world = &World::start(crate::TIDEGATE).await;
    world.cluster.install(&[]);
    install_keda(&world.cluster).await;
    world.run_controller_manager("deployment,replicaset");
    let pubsub = world.relay_pubsub().await.to_string();
    let serve = |flags: &[&str]| {
        let mut command = world.serve_command();
        command.env("PUBSUB_EMULATOR_HOST", &pubsub).args(flags);
        command
    };
    let sink = Sink::start();

    let first = world
        .cluster
        .serve(&mut serve(&["--leader-elect=false"]))
        .await;
    let names = [
        "woken", "large", "forced", "paused", "at-zero", "in-hold", "busy",
    ];
    let pulls =
        join_all(names.map(|name| create(world, name, json!({"sink": {"uri": sink.url()}})))).await;
    let [woken, large, forced, paused, at_zero, in_hold, busy] = &pulls[..] else {
        unreachable!()
    };
    drop(first);
    // Where the first hold and KEDA's cooldown would leave them, minutes later.
    for pull in &pulls {
        annotate_scaler(pull, json!({FORCE: null, HELD: null})).await;
        pull.scale(0).await;
    }

    let second = world.cluster.serve(&mut serve(&ELECTION)).await;
    reaches(
        &second,
        "tidegate_wake_objects",
        &["listening"],
        pulls.len(),
    )
    .await;
    a_publish_starts_the_adapter(woken, &second, &sink).await;
    let mut third = Server::spawn(&mut serve(&ELECTION), address());
    join_all::<[LocalBoxFuture<()>; _]>([
        Box::pin(third.ready()),
        Box::pin(wake(in_hold, PAYLOAD)),
        Box::pin(wake(large, &PAYLOAD.repeat(30_000))),
        Box::pin(a_users_activation_is_left(forced)),
        Box::pin(a_pause_is_respected(paused, &second)),
        Box::pin(a_higher_count_is_never_lowered(busy)),
    ])
    .await;
    assert!(!second.process.log().contains(PAYLOAD));
    drop(second);
    let _webhooks = world
        .cluster
        .serve(&mut serve(&["--controllers=", "--leader-elect=false"]))
        .await;

    join_all::<[LocalBoxFuture<()>; _]>([
        Box::pin(wake(at_zero, "published with no leader")),
        Box::pin(the_next_leader_ends_a_hold(in_hold)),
        Box::pin(the_subscription_lasts_as_long_as_it_is_wanted(world)),
        Box::pin(a_lost_subscription_is_made_again(world)),
        Box::pin(a_refusal_is_reported_and_blocks_nothing(world)),
    ])
    .await;
    assert_eq!(scaler_annotations(forced).await[FORCE], "true");
    let seeks = world.front.writes(":seek");
    assert!(
        !seeks.is_empty() && seeks.iter().all(|it| it.contains("/tidegate-wake_")),
        "{seeks:?}"
    );
    drop(third);

    let _switched_off = Server::spawn(
        &mut serve(&["--leader-elect=false", "--fast-wake=false"]),
        address(),
    );
    for pull in &pulls {
        is_off(pull).await;
    }
}

async fn a_publish_starts_the_adapter(pull: &Pull<'_>, leader: &Server, sink: &Sink) {
    wake(pull, PAYLOAD).await;
    reaches(leader, "tidegate_wakeups_total", &[], 1).await;
    reaches(leader, "tidegate_wake_latency_seconds_count", &[], 1).await;
    assert!(
        leader
            .metric("tidegate_wake_latency_seconds_sum", &[])
            .await
            > 0.0
    );

    let _adapter = pull
        .space
        .world
        .run_adapter(&pull.child(DEPLOYMENT, |_| true).await);
    assert_eq!(sink.wait_for(1).await.len(), 1);
}

async fn a_users_activation_is_left(pull: &Pull<'_>) {
    wake(pull, PAYLOAD).await;
    annotate_scaler(pull, json!({FORCE: "true"})).await;
    annotate_scaler(pull, json!({PAUSED: "true"})).await;
    has_hold(pull, false).await;
    assert_eq!(scaler_annotations(pull).await[FORCE], "true");

    pull.scale(0).await;
    annotate_scaler(pull, json!({PAUSED: null})).await;
    has_replicas(pull, 1).await;
    assert_eq!(scaler_annotations(pull).await[HELD], Value::Null);
}

async fn a_pause_is_respected(pull: &Pull<'_>, leader: &Server) {
    annotate_scaler(pull, json!({PAUSED: "true"})).await;
    pull.reports("FastWake", "True", &["Paused"]).await;
    until("the task to pause", async || {
        leader.metric("tidegate_wake_objects", &["paused"]).await > 0.0
    })
    .await;
    pull.space.publish(PAYLOAD).await;
    // A whole pass takes longer than a lift would.
    pull.edit(json!({"ackDeadline": "45s"})).await;
    pull.reports("FastWake", "True", &["Paused"]).await;
    assert_eq!(lifts(pull), 0);

    annotate_scaler(pull, json!({PAUSED: null})).await;
    has_replicas(pull, 1).await;
    has_hold(pull, true).await;
}

async fn a_higher_count_is_never_lowered(pull: &Pull<'_>) {
    pull.scale(3).await;
    pull.child(DEPLOYMENT, |it| it["status"]["availableReplicas"] == 3)
        .await;
    pull.space.publish(PAYLOAD).await;
    has_hold(pull, true).await;

    // Another object's lift stands in for one that the autoscaler has overtaken.
    let world = pull.space.world;
    let lift = world.front.writes("/scale ").remove(0);
    let lift = Patch::Json::<()>(serde_json::from_str(&lift[lift.find('[').unwrap()..]).unwrap());
    let deployments = pull.space.api(DEPLOYMENT);
    let late = deployments
        .patch_scale(&pull.workload, &Default::default(), &lift)
        .await;
    std::assert_matches!(late, Err(kube::Error::Api(it)) if it.code == 422);
    has_replicas(pull, 3).await;

    // The message is still free for an adapter to take: Tidegate has not so much as leased it.
    assert_eq!(world.emulator.pull(&pull.subscription).await.len(), 1);
}

async fn the_next_leader_ends_a_hold(pull: &Pull<'_>) {
    pull.scale(0).await;
    has_replicas(pull, 1).await;
    has_hold(pull, false).await;
    assert_eq!(scaler_annotations(pull).await[FORCE], Value::Null);
    assert!(
        pull.space
            .world
            .emulator
            .pull(&wake_name(pull))
            .await
            .is_empty()
    );

    pull.scale(0).await;
    wake(pull, "and once more").await;
}

async fn the_subscription_lasts_as_long_as_it_is_wanted(world: &World) {
    let filter = r#"attributes.kind = "order""#;
    let pull = &create(
        world,
        "switched",
        json!({"filter": filter, "deletionPolicy": "Retain"}),
    )
    .await;
    let made = wake_subscription(pull).await.unwrap();
    assert_eq!(made["topic"], pull.space.topic());
    assert_eq!(made["filter"], filter);
    assert_eq!(made["messageRetentionDuration"], "600s");
    assert_eq!(made["expirationPolicy"]["ttl"], "604800s");

    for (key, off, on) in [
        (SWITCH, "false", "true"),
        ("autoscaling.knative.dev/minScale", "1", "0"),
    ] {
        pull.annotate(key, off).await;
        is_off(pull).await;
        pull.annotate(key, on).await;
        is_on(pull).await;
    }
    pull.annotate(SWITCH, "flase").await;
    pull.reports("FastWake", "True", &["AnnotationIgnored", "flase"])
        .await;

    pull.delete().await;
    assert_eq!(wake_subscription(pull).await, None);
    assert!(pull.live().await.is_some());
}

async fn a_lost_subscription_is_made_again(world: &World) {
    let pull = &create(world, "lost", json!({})).await;
    world.emulator.delete(&wake_name(pull)).await;
    until("a new wake subscription", async || {
        wake_subscription(pull).await.is_some()
    })
    .await;

    let topic = pull.space.topic();
    world.emulator.delete(&topic).await;
    world.emulator.create_topic(&topic).await;
    pull.annotate("tidegate.dev/recreate-subscription", "true")
        .await;
    until("one on the new topic", async || {
        wake_subscription(pull)
            .await
            .is_some_and(|it| it["topic"] == topic)
    })
    .await;
    is_on(pull).await;

    pull.delete().await;
    assert_eq!(
        (wake_subscription(pull).await, pull.live().await),
        (None, None)
    );
}

async fn a_refusal_is_reported_and_blocks_nothing(world: &World) {
    let pull = &create(world, "refused", json!({})).await;
    let name: &str = wake_name(pull).leak();
    let refuse = |path| {
        world
            .front
            .script()
            .refusals
            .insert(path, (403, "PERMISSION_DENIED"))
    };

    let seek: &str = format!("{name}:seek").leak();
    refuse(seek);
    let object = pull
        .reports("FastWake", "False", &["PurgeFailed", "PERMISSION_DENIED"])
        .await;
    assert_eq!(condition(&object, "FastWake")["severity"], "Info");

    refuse(name);
    world.emulator.delete(name).await;
    pull.reports(
        "FastWake",
        "False",
        &["WakeSubscriptionFailed", name, "PERMISSION_DENIED"],
    )
    .await;
    pull.space
        .event("FastWakeFailed", "KEDA still wakes the adapter")
        .await;
    pull.ready().await;
    pull.delete().await;
    pull.space.event("FastWakeFailed", "expires after").await;
}

/// A PullSubscription with the shortest round, in a namespace and on a topic of its own.
async fn create<'a>(world: &'a World, name: &'static str, spec: Value) -> Pull<'a> {
    let space = world.space(name).await;
    let mut object = pull_subscription(name);
    let annotations = json!({"keda.autoscaling.knative.dev/pollingInterval": "5"});
    json_patch::merge(
        &mut object,
        &json!({"metadata": {"annotations": annotations}, "spec": spec}),
    );
    let pull = space.handle(&space.create(PULL, name, object).await);
    is_on(&pull).await;
    pull
}

async fn wake(pull: &Pull<'_>, payload: &str) {
    has_replicas(pull, 0).await;
    pull.space.publish(payload).await;
    has_replicas(pull, 1).await;
    has_hold(pull, true).await;
}

/// A new wake subscription starts with a hold.
async fn is_on(pull: &Pull<'_>) {
    pull.reports("FastWake", "True", &[]).await;
    has_hold(pull, true).await;
    assert!(wake_subscription(pull).await.is_some());
}

async fn is_off(pull: &Pull<'_>) {
    pull.space
        .until(PULL, &pull.name, |it| condition(it, "FastWake").is_null())
        .await;
    assert_eq!(scaler_annotations(pull).await[HELD], Value::Null);
    assert_eq!(wake_subscription(pull).await, None);
}

async fn has_replicas(pull: &Pull<'_>, count: i32) {
    pull.child(DEPLOYMENT, |it| it["spec"]["replicas"] == count)
        .await;
}

async fn has_hold(pull: &Pull<'_>, is_held: bool) {
    let scaled_object = pull
        .child(SCALED_OBJECT, |it| {
            it["metadata"]["annotations"][HELD].is_string() == is_held
        })
        .await;
    assert!(!is_held || scaled_object["metadata"]["annotations"][FORCE] == "True");
}

async fn scaler_annotations(pull: &Pull<'_>) -> Value {
    pull.child(SCALED_OBJECT, |_| true).await["metadata"]["annotations"].take()
}

async fn annotate_scaler(pull: &Pull<'_>, annotations: Value) {
    let patch = json!({"metadata": {"annotations": annotations}});
    pull.space.patch(SCALED_OBJECT, &pull.workload, patch).await;
}

fn lifts(pull: &Pull<'_>) -> usize {
    pull.space
        .world
        .front
        .writes(&format!("{}/scale ", pull.workload))
        .len()
}

fn wake_name(pull: &Pull<'_>) -> String {
    format!("projects/acme/subscriptions/tidegate-wake_{}", pull.uid)
}

async fn wake_subscription(pull: &Pull<'_>) -> Option<Value> {
    pull.space.world.emulator.get(&wake_name(pull)).await
}

async fn reaches(server: &Server, metric: &str, labels: &[&str], count: usize) {
    eventually(metric, async || {
        let value = server.metric(metric, labels).await;
        (value == count as f64).ok_or(value)
    })
    .await;
}
