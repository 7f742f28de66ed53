//! A cluster on which replicas of the example program run, and a record of their heartbeats.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use futures::StreamExt;
use k8s_openapi::{
    api::{
        coordination::v1::{Lease, LeaseSpec},
        core::v1::ConfigMap,
        events::v1::Event,
    },
    jiff::Timestamp,
};
use kube::Api;
use parking_lot::Mutex;
use testbed::{Cluster, NAMESPACE, Server, eventually, until};
use tidegate::watch::by_name;

/// The rights that the example's controllers need, beyond the chart's.
const EXAMPLE_RIGHTS: &str = "
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: example, namespace: tidegate-system}
rules: [{apiGroups: [''], resources: [configmaps], verbs: [list, watch, create, patch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: example, namespace: tidegate-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: example}
subjects: [{kind: ServiceAccount, name: tidegate, namespace: tidegate-system}]
";

pub fn example() -> PathBuf {
    let path =
        Path::new(env!("CARGO_BIN_EXE_tidegate")).with_file_name("examples/custom_controller");
    assert!(
        path.exists(),
        "run `cargo build --example custom_controller` first"
    );
    path
}

/// One write of the heartbeat controller, with the time at which it was begun.
#[derive(Clone, Debug)]
pub struct Beat {
    pub replica: String,
    pub time: Timestamp,
}

pub struct Stage {
    pub cluster: Cluster,
    beats: Arc<Mutex<Vec<Beat>>>,
}

impl Stage {
    pub async fn set(helm_args: &[&str]) -> Self {
        let cluster = Cluster::start().await;
        cluster.install(helm_args);
        cluster.apply(EXAMPLE_RIGHTS).unwrap();
        let beats = Arc::<Mutex<Vec<Beat>>>::default();
        let api = Api::<ConfigMap>::namespaced(cluster.client.clone(), NAMESPACE);
        let record = beats.clone();
        tokio::spawn(by_name(api, "heartbeat").for_each(move |write| {
            if let Some(data) = write.and_then(|write| write.data) {
                let (replica, time) = (data["replica"].clone(), data["time"].parse().unwrap());
                record.lock().push(Beat { replica, time });
            }
            async {}
        }));
        Self { cluster, beats }
    }

    /// The example's `serve`, for a replica that signs its beats with `name`.
    pub fn command(&self, name: &str, flags: &[&str]) -> Command {
        let mut command = self.cluster.serve_command(example());
        command.env("POD_NAME", name).args(flags);
        command
    }

    /// Starts a replica that runs only the heartbeat, and waits until it has joined the election.
    pub async fn replica(&self, name: &str, flags: &[&str]) -> Server {
        Self::join(self.command(name, flags).arg("--controllers=heartbeat")).await
    }

    pub async fn join(command: &mut Command) -> Server {
        command.arg("--heartbeat-interval=100ms");
        let mut server = Server::spawn(command, testbed::address());
        server.ready().await;
        logged(&server, "joining the election").await;
        server
    }

    pub fn beats(&self) -> Vec<Beat> {
        self.beats.lock().clone()
    }

    /// Waits for a beat that this replica begins from now on.
    pub async fn beating(&self, replica: &str) {
        let now = Timestamp::now();
        let fresh = |beat: &Beat| beat.replica == replica && beat.time > now;
        until(&format!("a beat of {replica}"), async || {
            self.beats.lock().iter().any(fresh)
        })
        .await;
    }

    /// The replicas in the order in which they began writes, once for each unbroken run of them.
    pub fn turns(&self) -> Vec<String> {
        let mut beats = self.beats();
        beats.sort_by_key(|beat| beat.time);
        let mut turns: Vec<_> = beats.into_iter().map(|beat| beat.replica).collect();
        turns.dedup();
        turns
    }

    /// The Lease `NAME` of Tidegate's namespace, or `NAMESPACE/NAME`.
    pub async fn lease(&self, name: &str) -> LeaseSpec {
        let (namespace, name) = name.split_once('/').unwrap_or((NAMESPACE, name));
        let api = Api::<Lease>::namespaced(self.cluster.client.clone(), namespace);
        eventually("the Lease", async || api.get(name).await)
            .await
            .spec
            .unwrap()
    }

    /// Waits while the Lease is renewed for this long, and asserts that its holder stays.
    pub async fn held_for(&self, name: &str, seconds: f64) {
        let first = self.lease(name).await;
        until("renewals", async || {
            let lease = self.lease(name).await;
            assert_eq!(lease.holder_identity, first.holder_identity);
            seconds_between(
                first.renew_time.as_ref().unwrap().0,
                lease.renew_time.unwrap().0,
            ) >= seconds
        })
        .await;
    }
}

pub fn seconds_between(earlier: Timestamp, later: Timestamp) -> f64 {
    later.duration_since(earlier).as_secs_f64()
}

pub async fn logged(server: &Server, text: &str) {
    until(text, async || server.process.log().contains(text)).await;
}

/// Waits until a metric has this value.
pub async fn reads(server: &Server, metric: &str, labels: &[&str], value: f64) {
    until(&format!("{metric}{labels:?} to be {value}"), async || {
        server.metric(metric, labels).await == value
    })
    .await;
}

/// Waits for an Event with this reason whose note holds this text.
pub async fn event(cluster: &Cluster, reason: &str, text: &str) -> Event {
    let api = Api::<Event>::all(cluster.client.clone());
    eventually(&format!("an Event {reason} about {text}"), async || {
        let events = api.list(&Default::default()).await.unwrap().items;
        let fits = |event: &&Event| {
            event.reason.as_deref() == Some(reason)
                && event.note.as_ref().is_some_and(|note| note.contains(text))
        };
        events.iter().find(fits).cloned().ok_or(events)
    })
    .await
}
