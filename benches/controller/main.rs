//! How the PullSubscription controller scales, on a real API server, kube-controller-manager and
//! Pub/Sub emulator.
//!
//!     cargo bench --bench controller [-- COUNT...]
//!
//! Each count gets a cluster of its own. The objects exist before the controller starts, and pods
//! are reported as running as soon as they are made.

use std::collections::HashSet;
use std::process::Command;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use kube::ResourceExt;
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::{Value, json};
use testbed::world::*;
use testbed::{Server, address, until};

const COUNTS: [usize; 2] = [100, 1000];
/// Of each kind, for each PullSubscription.
const UNRELATED: usize = 10;
const REST: Duration = Duration::from_secs(10);
const CLIENTS: usize = 16;

#[tokio::main]
async fn main() {
    let counts = std::env::args().skip(1).filter(|it| it != "--bench");
    let counts: Vec<usize> = counts.map(|it| it.parse().expect("a count")).collect();
    for &count in if counts.is_empty() {
        &COUNTS[..]
    } else {
        &counts
    } {
        println!("\n{count} PullSubscriptions");
        measure(count).await;
    }
}

fn serve(world: &World) -> Command {
    let mut command = world.serve_command();
    command.args(["--leader-elect=false", "--fast-wake=false"]);
    command
}

async fn measure(count: usize) {
    let world = &World::start(env!("CARGO_BIN_EXE_tidegate")).await;
    world.cluster.install(&[]);
    let _webhooks = world
        .cluster
        .serve(serve(world).arg("--controllers="))
        .await;
    row("KEDA noticed after", seconds(notice_keda(world).await));
    world.run_controller_manager("deployment,replicaset");
    let space = world.space("measured").await;
    create(space, PULL, count, &pull_subscription(space.name)).await;

    let writes = |path: &str| world.front.writes(path).len();
    let api_writes = || writes("/namespaces/measured/");
    let start = Instant::now();
    let leader = Server::spawn(&mut serve(world), address());
    all_ready(space, count).await;
    let took = start.elapsed();
    row("all Ready after", seconds(took));
    row("  an object", format!("{:.1?}", took / count as u32));
    row(
        "Tidegate's CPU an object",
        format!("{:.1?}", leader.process.cpu_time() / count as u32),
    );
    until("the last Event", async || {
        writes("PullSubscriptionReconciled") >= count
    })
    .await;
    row(
        "API writes an object",
        format!("{:.2}", api_writes() as f64 / count as f64),
    );
    row(
        "  at most",
        most_writes(&world.front.writes("/namespaces/measured/")),
    );
    row(
        "Pub/Sub writes an object",
        format!("{:.2}", writes("/v1/projects/") as f64 / count as f64),
    );

    world.front.script().writes.clear();
    tokio::time::sleep(REST).await;
    row("memory", leader.process.footprint());

    // Left running, it would spend minutes on the Deployments below.
    world.run_controller_manager("");
    add_unrelated(world.space("unrelated").await, count * UNRELATED).await;
    let beside = format!("  beside {} of each unrelated kind", count * UNRELATED);
    row(&beside, leader.process.footprint());
    row("writes at rest", api_writes() + writes("/v1/projects/"));

    drop(leader);
    let mut leader = Server::spawn(&mut serve(world), address());
    leader.ready().await;
    let passes = async || {
        leader
            .metric("tidegate_reconcile_total", &["pullsubscription"])
            .await
    };
    until("a pass over every object", async || {
        passes().await >= count as f64
    })
    .await;
    row("memory after a restart", leader.process.footprint());
    row(
        "writes in that restart",
        api_writes() + writes("/v1/projects/"),
    );
}

/// From when KEDA's kinds are served until a waiting object has its ScaledObject.
async fn notice_keda(world: &World) -> Duration {
    let _leader = Server::spawn(&mut serve(world), address());
    let pull = world.space("early").await.pull("orders", json!({})).await;
    pull.reports("ScaledObjectReady", "False", &["KedaNotInstalled"])
        .await;
    // By now the controller looks for KEDA as seldom as it ever will.
    tokio::time::sleep(Duration::from_secs(5)).await;
    install_keda(&world.cluster).await;
    let start = Instant::now();
    pull.child(SCALED_OBJECT, |_| true).await;
    let took = start.elapsed();
    pull.delete().await;
    world.front.script().writes.clear();
    took
}

async fn create(space: Space<'_>, kind: Kind, count: usize, fields: &Value) {
    let create = async |index| _ = space.create(kind, &name(index), fields.clone()).await;
    stream::iter(0..count)
        .for_each_concurrent(CLIENTS, create)
        .await;
}

fn name(index: usize) -> String {
    format!("object-{index:06}")
}

/// The most writes that name any one object.
fn most_writes(writes: &[String]) -> usize {
    let mut names: Vec<_> = (writes.iter())
        .filter_map(|write| write[write.find("object-")?..].get(..name(0).len()))
        .collect();
    names.sort_unstable();
    names
        .chunk_by(PartialEq::eq)
        .map(<[_]>::len)
        .max()
        .unwrap_or(0)
}

async fn all_ready(space: Space<'_>, count: usize) {
    let versions = watcher(space.api(PULL), Default::default()).default_backoff();
    let mut versions = versions.applied_objects().boxed();
    let mut ready = HashSet::new();
    while ready.len() < count {
        let next = tokio::time::timeout(testbed::PATIENCE, versions.next()).await;
        if let Some(Ok(object)) = next.expect("progress")
            && condition(&object.data, "Ready")["status"] == "True"
        {
            ready.insert(object.name_any());
        }
    }
}

async fn add_unrelated(space: Space<'_>, count: usize) {
    let (labels, data) = (json!({"app": "other"}), json!({"key": "AAAA".repeat(256)}));
    let deployment = json!({"spec": {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": "app"}]}},
    }});
    create(space, DEPLOYMENT, count, &deployment).await;
    for kind in [CONFIG_MAP, Kind("", "v1", "Secret")] {
        create(space, kind, count, &json!({"data": data})).await;
    }
}

fn seconds(duration: Duration) -> String {
    format!("{:.1} s", duration.as_secs_f64())
}

fn row(what: &str, figure: impl std::fmt::Display) {
    println!("  {what:<42}{figure}");
}
