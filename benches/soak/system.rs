//! The system under test, and how each part of it is stopped and started.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use testbed::world::{World, install_keda};
use testbed::{Cluster, Emulator, Process, Relay, Server, address};

pub const TIDEGATE: &str = env!("CARGO_BIN_EXE_tidegate");
pub const PROJECT: &str = "acme";

#[derive(Clone, Copy, Debug)]
pub enum Part {
    ApiServer,
    Etcd,
    PubSub,
    /// One of the two, and the signal that ends it.
    Replica(usize, &'static str),
}

pub struct System<'a> {
    replicas: [Option<Server>; 2],
    balancer: Relay,
    /// Tidegate and its adapters reach Pub/Sub only through a link at this address.
    link: (SocketAddr, Option<Relay>),
    /// The emulator, behind a relay that ends a lost client's streams as Pub/Sub would.
    pubsub: SocketAddr,
    /// Replicas that ended other than as they were told to.
    bad_ends: Vec<String>,
    pub emulator: &'a Emulator,
    pub cluster: &'a mut Cluster,
}

impl<'a> System<'a> {
    pub async fn start(world: &'a mut World) -> Self {
        // It need not exist yet.
        let _ = std::fs::remove_dir_all(logs());
        std::fs::create_dir_all(logs()).expect("a folder for logs");
        world.cluster.install(&[]);
        install_keda(&world.cluster).await;
        world.run_controller_manager("garbagecollector,deployment,replicaset");
        let mut system = Self {
            replicas: [None, None],
            balancer: Relay::start(world.cluster.webhook, &[]).await,
            link: (address(), None),
            pubsub: world.relay_pubsub().await,
            bad_ends: Vec::new(),
            emulator: &world.emulator,
            cluster: &mut world.cluster,
        };
        for part in [Part::PubSub, Part::Replica(0, ""), Part::Replica(1, "")] {
            system.restore(part).await;
        }
        system.cluster.admitting().await;
        system
    }

    pub fn replicas(&self) -> impl Iterator<Item = &Server> {
        self.replicas.iter().flatten()
    }

    pub async fn take_down(&mut self, part: Part) {
        match part {
            Part::ApiServer => kill(&mut self.cluster.apiserver).await,
            Part::Etcd => kill(&mut self.cluster.etcd).await,
            Part::PubSub => self.link.1.take().expect("a link").cut().await,
            Part::Replica(index, signal) => self.end_replica(index, signal).await,
        }
    }

    pub async fn restore(&mut self, part: Part) {
        match part {
            Part::ApiServer => self.cluster.apiserver = self.cluster.run("apiserver", &[]),
            Part::Etcd => self.cluster.etcd = self.cluster.run("etcd", &[]),
            Part::PubSub => self.link.1 = Some(Relay::start(self.link.0, &[self.pubsub]).await),
            Part::Replica(index, _) => self.start_replica(index).await,
        }
        self.cluster.ready().await;
    }

    /// Stops the replicas, and says which of them ever ended badly.
    pub async fn stop(mut self) -> Vec<String> {
        for index in 0..self.replicas.len() {
            self.end_replica(index, "TERM").await;
        }
        self.bad_ends
    }

    async fn start_replica(&mut self, index: usize) {
        let mut command = self.cluster.serve_command(TIDEGATE);
        command.arg("--drain=2s").env("PROJECT_ID", PROJECT);
        command.env("PUBSUB_EMULATOR_HOST", self.link.0.to_string());
        let mut replica = Server::spawn(&mut command, address());
        replica.ready().await;
        self.replicas[index] = Some(replica);
        self.route();
    }

    async fn end_replica(&mut self, index: usize, signal: &str) {
        let Server { mut process, .. } = self.replicas[index].take().expect("a replica");
        let was_running = process.status().is_none();
        if was_running {
            process.signal(signal);
        }
        self.route();
        let status = process.exit().await;
        let log = keep_log("replica", &process);
        if !was_running || (signal == "TERM" && !status.success()) {
            self.bad_ends
                .push(format!("a replica ended with {status}: {}", log.display()));
        } else if process.log().contains("panicked") {
            self.bad_ends
                .push(format!("a replica panicked: {}", log.display()));
        }
    }

    fn route(&self) {
        let ready: Vec<_> = self.replicas().map(|replica| replica.webhook).collect();
        self.balancer.route(&ready);
    }
}

async fn kill(process: &mut Process) {
    process.signal("KILL");
    process.exit().await;
}

pub fn logs() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("soak")
}

pub fn keep_log(kind: &str, process: &Process) -> PathBuf {
    let path = logs().join(format!("{kind}-{}.log", process.id()));
    std::fs::write(&path, process.log()).expect("room for a log");
    path
}
