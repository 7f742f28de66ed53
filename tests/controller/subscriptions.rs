//! The Pub/Sub subscription.

use serde_json::{Value, json};

use testbed::world::*;

pub async fn settings_change_in_place(world: &World) {
    let space = world.space("settings").await;
    world
        .emulator
        .create_topic("projects/partner/topics/dead")
        .await;
    let pull = space
        .pull(
            "orders",
            json!({"filter": "attributes:region", "ordered": true}),
        )
        .await;
    pull.ready().await;
    let live = pull.live().await.unwrap();
    assert_eq!(live["ackDeadlineSeconds"], 30);
    assert_eq!(live["expirationPolicy"], json!({}));
    assert_eq!(
        live["retryPolicy"],
        json!({"minimumBackoff": "1s", "maximumBackoff": "600s"})
    );
    assert_eq!(
        [&live["filter"], &live["enableMessageOrdering"]],
        [&json!("attributes:region"), &json!(true)]
    );

    space.publish("kept").await;
    let delivery = json!({"minBackoff": "5s", "deadLetterTopic": "projects/partner/topics/dead", "maxAttempts": 7});
    let edit = json!({"ackDeadline": "1m", "retentionDuration": "1h", "retainAckedMessages": true, "delivery": delivery});
    pull.edit(edit).await;
    pull.ready().await;
    let live = pull.live().await.unwrap();
    assert_eq!(
        [
            &live["ackDeadlineSeconds"],
            &live["deadLetterPolicy"]["maxDeliveryAttempts"]
        ],
        [60, 7]
    );
    assert_eq!(
        [
            &live["messageRetentionDuration"],
            &live["retryPolicy"]["minimumBackoff"]
        ],
        ["3600s", "5s"]
    );
    assert_eq!(live["retainAckedMessages"], true);

    pull.edit(json!({"delivery": null, "deletionPolicy": "Retain"}))
        .await;
    let object = pull.ready().await;
    assert_eq!(condition(&object, "Subscribed")["message"], Value::Null);
    let live = pull.live().await.unwrap();
    assert_eq!(live["deadLetterPolicy"]["deadLetterTopic"], Value::Null);
    assert_eq!(live["retryPolicy"]["minimumBackoff"], "1s");
    pull.delete().await;
    assert_eq!(world.emulator.pull(&pull.subscription).await.len(), 1);
}

pub async fn a_backlog_outlives_its_topic(world: &World) {
    const RECREATE: &str = "tidegate.dev/recreate-subscription";
    let space = world.space("topicless").await;
    let pull = space.pull("orders", json!({})).await;
    pull.ready().await;
    space.publish("kept").await;
    world.emulator.delete(&space.topic()).await;
    pull.annotate(RECREATE, "true").await;
    pull.reports("Ready", "False", &["waits for it to exist again"])
        .await;

    pull.annotate(RECREATE, "false").await;
    pull.reports("Ready", "False", &["only drains", RECREATE])
        .await;
    world.emulator.create_topic(&space.topic()).await;
    pull.edit(json!({"sink": {"uri": "http://moved/"}})).await;
    pull.reports("Ready", "False", &["only drains"]).await;
    pull.adapter_gets("SINK_URI", "http://moved/").await;
    assert_eq!(world.emulator.pull(&pull.subscription).await.len(), 1);

    pull.annotate(RECREATE, "true").await;
    assert_eq!(
        pull.ready().await["metadata"]["annotations"][RECREATE],
        Value::Null
    );
    assert_eq!(pull.live().await.unwrap()["topic"], space.topic());
    space.event("SubscriptionRecreated", &pull.id).await;
}

pub async fn an_adopted_one_is_left_as_it_is(world: &World) {
    let space = world.space("adopted").await;
    let name = "projects/acme/subscriptions/legacy";
    let pull = space
        .pull("orders", json!({"subscription": "legacy"}))
        .await;
    pull.reports("Ready", "False", &[name, "does not exist"])
        .await;
    let settings = json!({"ackDeadlineSeconds": 77, "expirationPolicy": {"ttl": "2678400s"}});
    world
        .emulator
        .create_subscription(name, &space.topic(), settings)
        .await;
    let before = world.emulator.get(name).await;
    pull.reports("Subscribed", "True", &["can expire", "one replica"])
        .await;
    pull.child(SCALED_OBJECT, |it| it["spec"]["minReplicaCount"] == 1)
        .await;
    pull.adapter_gets("PUBSUB_SUBSCRIPTION_ID", "legacy").await;

    let elsewhere = space
        .pull("other", json!({"subscription": "legacy", "topic": "other"}))
        .await;
    elsewhere
        .reports("Ready", "False", &["not on projects/acme/topics/other"])
        .await;
    assert_eq!(space.get(DEPLOYMENT, &elsewhere.workload).await, None);

    let lasting = json!({"expirationPolicy": {}});
    world
        .emulator
        .create_subscription(&format!("{name}-lasting"), &space.topic(), lasting)
        .await;
    let lasting = space
        .pull("lasting", json!({"subscription": "legacy-lasting"}))
        .await;
    lasting
        .child(SCALED_OBJECT, |it| it["spec"]["minReplicaCount"] == 0)
        .await;

    pull.delete().await;
    elsewhere.delete().await;
    assert_eq!(world.emulator.get(name).await, before);
}

pub async fn failures_name_cause_and_cure(world: &World) {
    let space = world.space("failures").await;
    world
        .front
        .script()
        .refusals
        .insert("/projects/closed/", (403, "PERMISSION_DENIED"));
    let denied = space.pull("denied", json!({"project": "closed"})).await;
    let words = [
        "PERMISSION_DENIED: as scripted",
        &denied.id,
        "Tidegate's own credentials",
        "roles/pubsub.editor",
    ];
    denied.reports("Ready", "False", &words).await;
    space
        .event("SubscriptionReconcileFailed", "PERMISSION_DENIED")
        .await;
    denied.delete().await;

    for (name, spec) in [
        ("project", json!({"project": "rival"})),
        ("topic", json!({"topic": "projects/rival/topics/secrets"})),
        (
            "dead",
            json!({"delivery": {"deadLetterTopic": "projects/rival/topics/dead"}}),
        ),
    ] {
        let refused = space.pull(name, spec).await;
        refused
            .reports("Ready", "False", &["ProjectNotAllowed", "rival"])
            .await;
        refused.delete().await;
    }
    assert_eq!(world.front.writes("/v1/projects/rival"), [""; 0]);

    let topic = "projects/partner/topics/late";
    let early = space.pull("early", json!({"topic": topic})).await;
    early.reports("Ready", "False", &["NOT_FOUND", topic]).await;
    world.emulator.create_topic(topic).await;
    early.ready().await;
    early.adapter_gets("PUBSUB_TOPIC_ID", topic).await;
}

pub async fn a_passing_fault_is_not_reported(world: &World) {
    let space = world.space("blips").await;
    world.front.script().blips = vec!["_blips_"; 2];
    space.pull("orders", json!({})).await.ready().await;
    assert!(world.front.script().blips.is_empty());
    let writes = world.front.writes("/namespaces/blips/");
    assert!(
        !writes.concat().contains("SubscriptionReconcileFailed"),
        "{writes:#?}"
    );
}
