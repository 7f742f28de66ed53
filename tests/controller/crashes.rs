//! The leader is killed at every step of a create and of a delete.
//!
//! One leader takes on as many objects as there are steps. The n-th write for the n-th object takes
//! effect but is never answered, and once every object stands so, the leader gets SIGKILL.

use serde_json::json;
use testbed::{Server, address, until};

use crate::identity::grant;
use testbed::world::*;

const ELECTION: [&str; 3] = [
    "--leader-elect-lease-duration=4s",
    "--leader-elect-renew-deadline=3s",
    "--leader-elect-retry-period=200ms",
];
/// More than there are steps, and no more than the controller has workers.
const ROOM: usize = 16;

fn names(round: &str, steps: usize) -> Vec<String> {
    (1..=steps)
        .map(|step| format!("{round}-{step:02}"))
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn killing_the_leader_leaves_no_duplicate_and_no_orphan() {
    let world = &World::start(crate::TIDEGATE).await;
    world.cluster.install(&[]);
    install_keda(&world.cluster).await;
    world
        .map_accounts(
            &[
                names("trial", 1),
                names("kept", ROOM),
                names("dropped", ROOM),
            ]
            .concat(),
        )
        .await;
    world.run_controller_manager("garbagecollector");
    let _webhooks = crate::serve_alone(world, &["--controllers="]).await;
    let candidate = || Server::spawn(crate::serve(world).args(ELECTION), address());
    let space = world.space("crashes").await;
    let create = async |name: &str| space.pull(name, json!({"serviceAccountName": name})).await;

    let leader = candidate();
    let trial = create("trial-01").await;
    trial.reports("Subscribed", "True", &[]).await;
    let steps = async |last: &str| {
        let done = || {
            world
                .front
                .writes("trial-01")
                .last()
                .is_some_and(|it| it.contains(last))
        };
        until("the last write", async || done()).await;
        std::mem::take(&mut world.front.script().writes)
            .iter()
            .filter(|it| it.contains("trial-01"))
            .count()
    };
    let create_steps = steps("Subscribed").await;
    trial.delete().await;
    let delete_steps = steps("FinalizerUpdate").await;
    assert!(
        (9..=ROOM).contains(&create_steps) && delete_steps >= 4,
        "{create_steps}, {delete_steps}"
    );

    // The successor finishes the create. A label that changes meanwhile must not rename anything.
    let mut kept = Vec::new();
    let cut = names("kept", create_steps);
    kill_part_way(world, leader, &cut, async |name| {
        kept.push(create(name).await)
    })
    .await;
    let source = json!({"metadata": {"labels": {"events.cloud.google.com/source-name": "late"}}});
    for pull in &kept {
        space.patch(PULL, &pull.name, source.clone()).await;
    }
    let leader = candidate();
    for pull in &kept {
        let object = pull.reports("ScaledObjectReady", "True", &[]).await;
        assert_eq!(
            object["status"]["workloadIdentity"]["granted"], true,
            "{}",
            pull.name
        );
        assert_eq!(
            world.front.bindings(&pull.name),
            json!([grant("crashes", &pull.name)])
        );
    }
    assert_eq!(census(space).await, [create_steps; 5]);

    // The successor finishes the delete.
    kill_part_way(world, leader, &cut[..delete_steps], async |name| {
        space.delete(PULL, name).await
    })
    .await;
    let leader = candidate();
    for pull in &kept[delete_steps..] {
        pull.delete().await;
    }

    // The successor finds the object deleted half-made.
    let dropped = names("dropped", create_steps);
    kill_part_way(world, leader, &dropped, async |name| _ = create(name).await).await;
    for name in &dropped {
        space.patch(PULL, name, source.clone()).await;
        space.delete(PULL, name).await;
    }
    let _leader = candidate();
    until("the objects to go", async || {
        space.list(PULL).await.is_empty()
    })
    .await;
    assert_eq!(census(space).await[0], 0, "subscriptions");
    for name in cut.iter().chain(&dropped) {
        assert_eq!(world.front.bindings(name), json!([]), "{name}");
    }
    until("the children to go", async || census(space).await == [0; 5]).await;
}

/// Starts something for each name, and kills the leader after 1, 2, 3… writes for them.
async fn kill_part_way(
    world: &World,
    leader: Server,
    names: &[String],
    mut start: impl AsyncFnMut(&str),
) {
    world.front.script().writes.clear();
    world.front.script().cuts = names.iter().cloned().zip(1..).collect();
    for name in names {
        start(name).await;
    }
    let stands = |(name, step): (&String, usize)| world.front.writes(name).len() == step;
    until("every object to reach its step", async || {
        names.iter().zip(1..).all(stands)
    })
    .await;
    drop(leader);
    world.front.script().cuts.clear();
}

/// How many subscriptions, Deployments, ScaledObjects, TriggerAuthentications and accounts exist.
async fn census(space: Space<'_>) -> [usize; 5] {
    let listed = space
        .world
        .emulator
        .get("projects/acme/subscriptions")
        .await
        .unwrap();
    [
        listed["subscriptions"].as_array().map_or(0, Vec::len),
        space.list(DEPLOYMENT).await.len(),
        space.list(SCALED_OBJECT).await.len(),
        space.list(AUTHENTICATION).await.len(),
        space.list(ACCOUNT).await.len(),
    ]
}
