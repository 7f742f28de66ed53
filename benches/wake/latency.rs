//! The time from a publish to `spec.replicas: 1`, and what listening costs the leader.

use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use kube::runtime::watcher::{self, Event, watcher};
use serde_json::json;
use testbed::world::*;
use testbed::{Emulator, Server, until};
use tokio::time::{sleep, timeout};

use crate::{TIDEGATE, row, serve};

const WAKEUPS: usize = 50;
const BETWEEN_WAKEUPS: Duration = Duration::from_millis(200);
const CLIENTS: usize = 16;

pub async fn measure(idle: usize, rest: Duration) {
    println!("\n{WAKEUPS} wake-ups beside {idle} idle PullSubscriptions");
    let world = &World::start(TIDEGATE).await;
    world.cluster.install(&[]);
    install_keda(&world.cluster).await;
    let count = WAKEUPS + idle;
    let pulls = create_asleep(world, count).await;

    let start = Instant::now();
    let leader = world.cluster.serve(&mut serve(world)).await;
    all_are(&leader, "listening", count).await;
    row(
        "a new leader listens to all after",
        format!("{:.1?}", start.elapsed()),
    );

    if !rest.is_zero() {
        let before = leader.process.cpu_time();
        sleep(rest).await;
        let share = (leader.process.cpu_time() - before).div_duration_f64(rest);
        row(
            &format!("CPU over {rest:?} at rest"),
            format!("{:.2}% of a core", share * 100.0),
        );
    }

    let mut times = Vec::new();
    for pull in &pulls[..WAKEUPS] {
        sleep(BETWEEN_WAKEUPS).await;
        times.push(wake(pull).await);
    }
    times.sort();
    for percent in [50, 90, 99] {
        let time = times[(WAKEUPS * percent).div_ceil(100) - 1];
        row(
            &format!("publish to 1 replica, p{percent}"),
            format!("{time:.1?}"),
        );
    }
    row("memory", leader.process.footprint());
    row(
        "failed calls",
        leader.metric("tidegate_wake_failures_total", &[]).await,
    );
}

/// Each has a topic of its own, and is left as its first hold and KEDA's cooldown would leave it.
async fn create_asleep(world: &World, count: usize) -> Vec<Pull<'_>> {
    let maker = world
        .cluster
        .serve(serve(world).args(["--leader-elect=false", "--kube-api-qps=-1"]))
        .await;
    let space = world.space("measured").await;
    let create = async |index| {
        let name = format!("object-{index}");
        world.emulator.create_topic(&topic(&name)).await;
        space.pull(&name, json!({"topic": name})).await
    };
    let pulls: Vec<_> = stream::iter(0..count)
        .map(create)
        .buffered(CLIENTS)
        .collect()
        .await;
    let held = async |pull| {
        _ = Pull::child(pull, SCALED_OBJECT, |it| {
            it["metadata"]["annotations"]["tidegate.dev/held"].is_string()
        })
        .await
    };
    stream::iter(&pulls).for_each(held).await;
    all_are(&maker, "holding", count).await;
    row(
        "memory of the leader that made them",
        maker.process.footprint(),
    );
    drop(maker);
    // The emulator goes on leasing messages to a killed client, until the subscription is deleted.
    let wake = |pull: &Pull| format!("projects/acme/subscriptions/tidegate-wake_{}", pull.uid);
    for pull in &pulls {
        world.emulator.delete(&wake(pull)).await;
    }

    let put_to_sleep = async |pull: &Pull<'_>| {
        let released =
            json!({"autoscaling.keda.sh/force-activation": null, "tidegate.dev/held": null});
        space
            .patch(
                SCALED_OBJECT,
                &pull.workload,
                json!({"metadata": {"annotations": released}}),
            )
            .await;
        pull.scale(0).await;
        world
            .emulator
            .create_subscription(&wake(pull), &topic(&pull.name), json!({}))
            .await;
    };
    stream::iter(&pulls)
        .for_each_concurrent(CLIENTS, put_to_sleep)
        .await;
    pulls
}

/// From before the publish is sent until a watch shows the new count.
async fn wake(pull: &Pull<'_>) -> Duration {
    let own = watcher::Config::default().fields(&format!("metadata.name={}", pull.workload));
    let mut events = watcher(pull.space.api(DEPLOYMENT), own).boxed();
    while !matches!(events.try_next().await.unwrap(), Some(Event::InitDone)) {}
    let lifted = async {
        while !matches!(events.try_next().await.unwrap(), Some(Event::Apply(it)) if it.data["spec"]["replicas"] == 1)
        {
        }
        Instant::now()
    };
    let (topic, start) = (topic(&pull.name), Instant::now());
    let published = pull
        .space
        .world
        .emulator
        .publish(&topic, [Emulator::message([0; 1000])]);
    let (_, lifted) = tokio::join!(published, timeout(testbed::PATIENCE, lifted));
    lifted.expect("a lift") - start
}

async fn all_are(leader: &Server, state: &str, count: usize) {
    until(state, async || {
        leader.metric("tidegate_wake_objects", &[state]).await == count as f64
    })
    .await;
}

fn topic(name: &str) -> String {
    format!("projects/acme/topics/{name}")
}
