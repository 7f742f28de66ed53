//! Whole cycles beside KEDA's operator, with default settings. Adapters are real processes. Cloud
//! Monitoring is a stand-in that lags as far as Google says that it may.

use std::collections::{BTreeSet, HashMap};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use futures::future::join_all;
use kube::runtime::{WatchStreamExt, watcher};
use parking_lot::Mutex;
use serde_json::json;
use testbed::world::*;
use testbed::{Process, Received, Sink, address, output};
use tokio::time::sleep;

use crate::{TIDEGATE, row, serve};

const SAMPLING: Duration = Duration::from_secs(60);
const METRIC_LAG: Duration = Duration::from_secs(120);
const AT_REST: Duration = Duration::from_mins(1);
const LONGEST_WAIT: Duration = Duration::from_mins(10);
/// Seconds before each message. Together they outlast a hold and a cooldown twice over.
const TRICKLE: [u64; 12] = [0, 5, 20, 45, 10, 70, 3, 30, 90, 15, 40, 25];

pub async fn measure(operator: &str, crds: &str) {
    let world = &World::start(TIDEGATE).await;
    world.cluster.install(&[]);
    world
        .cluster
        .kubectl(&["apply", "--server-side", "-f", crds])
        .unwrap();
    world
        .cluster
        .kubectl(&["wait", "--for=condition=Established", "crd", "--all"])
        .unwrap();
    world.run_controller_manager("deployment,replicaset");
    let monitoring = Monitoring::start();
    let _operator = start_operator(world, operator, &monitoring);
    let url = format!("--monitoring-url={}", monitoring.server.url());
    let _leader = world.cluster.serve(serve(world).arg(url)).await;

    // With the switch off, the wait depends on where the publish falls between two samples.
    let runs: [(_, _, &[u64]); _] = [
        ("one-message", true, &[0]),
        ("trickle", true, &TRICKLE),
        ("off-one-message-a", false, &[0]),
        ("off-one-message-b", false, &[20]),
        ("off-one-message-c", false, &[40]),
        ("off-trickle", false, &TRICKLE),
    ];
    join_all(runs.map(|(name, is_fast, gaps)| follow(world, &monitoring, name, is_fast, gaps)))
        .await;

    let before = versions(world);
    sleep(AT_REST).await;
    let after = versions(world);
    let autoscalers = after.iter().filter(|it| it.starts_with("Horizontal"));
    println!("\nat rest for {AT_REST:?}");
    row(
        "HPAs that KEDA made",
        format!("{} of {}", autoscalers.count(), runs.len()),
    );
    let written = Vec::from_iter(after.difference(&before));
    row(
        "objects written",
        format!("{} of {} {written:?}", written.len(), after.len()),
    );
}

/// The kind, name and resourceVersion of everything that Tidegate or KEDA writes.
fn versions(world: &World) -> BTreeSet<String> {
    let kinds = "pullsubscriptions,deployments,scaledobjects,triggerauthentications,hpa";
    let columns = "-ocustom-columns=:.kind,:.metadata.name,:.metadata.resourceVersion";
    let table = world
        .cluster
        .kubectl(&["get", kinds, "-A", "--no-headers", columns])
        .unwrap();
    table.lines().map(str::to_owned).collect()
}

/// Waits for zero, publishes a message after each gap, and waits for zero again.
async fn follow(
    world: &World,
    monitoring: &Monitoring,
    name: &'static str,
    is_fast: bool,
    gaps: &[u64],
) {
    let log = Arc::<Log>::default();
    let delivered = log.clone();
    let sink = Sink::forgetful(address(), move |_| {
        delivered.lock().delivered.push(Instant::now());
        async {}
    });
    let space = world.space(name).await;
    let mut object = pull_subscription(name);
    object["spec"]["sink"]["uri"] = sink.url().into();
    object["metadata"]["annotations"]["tidegate.dev/fast-wake"] = is_fast.to_string().into();
    let pull = space.handle(&space.create(PULL, name, object).await);
    monitoring.logs.lock().insert(pull.id.clone(), log.clone());

    let publish = async {
        wait(&log, |it| it.stopped.len() == 1).await;
        for gap in gaps {
            sleep(Duration::from_secs(*gap)).await;
            log.lock().published.push(Instant::now());
            space.publish("order").await;
        }
        wait(&log, |it| {
            it.delivered.len() >= gaps.len() && it.stopped.len() == it.started.len()
        })
        .await;
    };
    tokio::select! {
        () = publish => {}
        () = run_adapters(&pull, &log) => unreachable!("the watch ended"),
    }

    let Times {
        published,
        started,
        delivered,
        stopped,
    } = &*log.lock();
    let waits = delivered
        .iter()
        .zip(published)
        .map(|(delivered, published)| *delivered - *published);
    println!("\n{name}");
    row(
        "delivered",
        format!("{} of {}", delivered.len(), published.len()),
    );
    row("adapter starts", started.len() - 1);
    row(
        "first publish to 1 replica",
        format!("{:.1?}", started[1] - published[0]),
    );
    row(
        "longest wait of a message",
        format!("{:.1?}", waits.max().unwrap()),
    );
    row(
        "last publish to 0 replicas",
        format!(
            "{:.0?}",
            *stopped.last().unwrap() - *published.last().unwrap()
        ),
    );
}

/// Runs a process while the Deployment asks for one.
async fn run_adapters(pull: &Pull<'_>, log: &Log) {
    let versions = watcher(pull.space.api(DEPLOYMENT), Default::default()).applied_objects();
    let (mut versions, mut adapter) = (Box::pin(versions), None::<Process>);
    while let Some(deployment) = versions.try_next().await.unwrap() {
        let is_wanted = deployment.data["spec"]["replicas"] != 0;
        if is_wanted && adapter.is_none() {
            log.lock().started.push(Instant::now());
            adapter = Some(pull.space.world.run_adapter(&json!(deployment)));
        } else if let Some(mut adapter) = adapter.take_if(|_| !is_wanted) {
            adapter.signal("TERM");
            adapter.exit().await;
            log.lock().stopped.push(Instant::now());
        }
    }
}

type Log = Mutex<Times>;

#[derive(Debug, Default)]
struct Times {
    published: Vec<Instant>,
    started: Vec<Instant>,
    delivered: Vec<Instant>,
    stopped: Vec<Instant>,
}

impl Times {
    fn backlog_at(&self, time: Instant) -> usize {
        let by_then = |times: &[Instant]| times.partition_point(|it| *it <= time);
        by_then(&self.published).saturating_sub(by_then(&self.delivered))
    }
}

async fn wait(log: &Log, is_done: impl Fn(&Times) -> bool) {
    let start = Instant::now();
    while !is_done(&log.lock()) {
        assert!(start.elapsed() < LONGEST_WAIT, "{:?}", log.lock());
        sleep(Duration::from_secs(1)).await;
    }
}

/// Answers KEDA's query, and the metadata server's part in getting a token for it.
struct Monitoring {
    server: Sink,
    /// By subscription ID.
    logs: Arc<Mutex<HashMap<String, Arc<Log>>>>,
}

impl Monitoring {
    fn start() -> Self {
        let (logs, began) = (
            Arc::<Mutex<HashMap<String, Arc<Log>>>>::default(),
            Instant::now(),
        );
        let known = logs.clone();
        let answer = move |request: Received| {
            let Some(query) = request
                .uri
                .query()
                .filter(|_| request.uri.path().ends_with("/api/v1/query"))
            else {
                return json!({"access_token": "token", "token_type": "Bearer", "expires_in": 3600});
            };
            assert_eq!(request.headers["authorization"], "Bearer token");
            let sampled = began
                .elapsed()
                .checked_sub(METRIC_LAG)
                .map(|shown| began + SAMPLING * shown.div_duration_f64(SAMPLING) as u32);
            let known = known.lock();
            let log = known.iter().find(|(id, _)| query.contains(*id));
            let series = log.zip(sampled).map(
                |((_, log), time)| json!({"value": [0, log.lock().backlog_at(time).to_string()]}),
            );
            json!({"data": {"result": Vec::from_iter(series)}})
        };
        let server = Sink::forgetful(address(), move |request| {
            std::future::ready(answer(request).to_string())
        });
        Self { server, logs }
    }
}

fn start_operator(world: &World, program: &str, monitoring: &Monitoring) -> Process {
    let certificates = world.cluster.file("keda");
    std::fs::create_dir(&certificates).unwrap();
    let script = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=keda -keyout tls.key -out tls.crt && cp tls.crt ca.crt";
    output(
        Command::new("sh")
            .args(["-c", script])
            .current_dir(&certificates),
        "",
    )
    .unwrap();
    Process::spawn(
        Command::new(program)
            .arg("--cert-dir")
            .arg(certificates)
            .args(["--metrics-bind-address=0", "--health-probe-bind-address=0"])
            .arg(format!("--metrics-service-bind-address={}", address()))
            .env("KUBECONFIG", world.cluster.file("admin.kubeconfig"))
            .env("GCE_METADATA_HOST", monitoring.server.address().to_string())
            .env_remove("GOOGLE_APPLICATION_CREDENTIALS")
            .envs([
                ("WATCH_NAMESPACE", ""),
                ("KEDA_CLUSTER_OBJECT_NAMESPACE", "default"),
                ("POD_NAMESPACE", "default"),
            ]),
    )
}
