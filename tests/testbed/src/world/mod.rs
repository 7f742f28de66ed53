//! A cluster and the emulator together, with the means to drive PullSubscriptions through both.

pub mod front;
mod kinds;
pub mod kubelet;
mod pubsub_relay;
mod space;

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use kube::config::Kubeconfig;
use parking_lot::Mutex;
use serde_json::{Map, json};

use self::front::{Front, google_account};
pub use self::kinds::*;
pub use self::kubelet::UNATTENDED;
pub use self::space::{Pull, Space, variable};
use crate::{Cluster, Emulator, NAMESPACE, Process, address};

/// Those of kube-controller-manager's controllers that have a part in a PullSubscription's life.
pub const ALL_CONTROLLERS: &str =
    "garbagecollector,namespace,deployment,replicaset,clusterrole-aggregation";

/// All that Tidegate talks to. Dropping it stops it.
pub struct World {
    /// What [`Self::serve_command`] calls in place of the API server and of Google.
    pub front: Arc<Front>,
    /// Pub/Sub.
    pub emulator: Emulator,
    controller_manager: Mutex<Option<Process>>,
    /// The control plane, with nothing installed at first.
    pub cluster: Cluster,
    program: PathBuf,
}

impl World {
    /// `program` is usually `env!("CARGO_BIN_EXE_tidegate")`. It needs a multi-threaded runtime,
    /// since kubectl and Helm block the thread that calls them.
    pub async fn start(program: impl Into<PathBuf>) -> Self {
        let (emulator, cluster) = tokio::join!(Emulator::start(), Cluster::start());
        tokio::spawn(kubelet::report_pods(cluster.client.clone()));
        Self {
            front: Front::start(emulator.address()).await,
            emulator,
            controller_manager: Mutex::default(),
            cluster,
            program: program.into(),
        }
    }

    /// Call it after installing CRDs: its garbage collector is slow to notice new ones.
    /// A second call replaces the first one's process.
    pub fn run_controller_manager(&self, controllers: &str) {
        let flags = [&format!("--controllers={controllers}"), "--kube-api-qps=-1"];
        *self.controller_manager.lock() = Some(self.cluster.run("controller-manager", &flags));
    }

    /// `tidegate serve` for the project `acme`, under the chart's service account and with no
    /// client limit. All its calls go through the [`Front`].
    pub fn serve_command(&self) -> Command {
        let front = self.front.address.to_string();
        let kubeconfig = self.cluster.file("front.kubeconfig");
        self.front.script().kube.get_or_insert_with(|| {
            let config = json!({
                "current-context": "front",
                "clusters": [{"name": "front", "cluster": {"server": format!("http://{front}")}}],
                "contexts": [{"name": "front", "context": {"cluster": "front", "namespace": NAMESPACE}}],
            });
            std::fs::write(&kubeconfig, config.to_string()).unwrap();
            let own = Kubeconfig::read_from(self.cluster.file("tidegate.kubeconfig"));
            own.expect("the chart is installed").try_into().unwrap()
        });
        let hosts = [
            "PUBSUB_EMULATOR_HOST",
            "IAM_EMULATOR_HOST",
            "GCE_METADATA_HOST",
        ];
        let mut command = Command::new(&self.program);
        command
            .args(["serve", "--drain=0s", "--kube-api-qps=-1", "--kubeconfig"])
            .arg(kubeconfig)
            .envs(hosts.map(|name| (name, &front)))
            .env("PUBSUB_RA_IMAGE", "tidegate.example/tidegate:test")
            .env("PROJECT_ID", "acme");
        command
    }

    /// Runs a Deployment's adapter as a process, straight against the emulator.
    pub fn run_adapter(&self, deployment: &serde_json::Value) -> Process {
        Process::spawn(
            kubelet::command(&self.program, deployment)
                .env("PUBSUB_EMULATOR_HOST", self.emulator.address().to_string())
                .env("METRICS_LISTEN", address().to_string()),
        )
    }

    /// Maps each ServiceAccount, in every namespace, to the Google account of the same name.
    pub async fn map_accounts(&self, names: &[impl AsRef<str>]) {
        let pair = |name: &str| (name.to_owned(), google_account(name).into());
        let mapping: Map<_, _> = names.iter().map(|name| pair(name.as_ref())).collect();
        let config = json!({"clusterDefaults": {"workloadIdentityMapping": mapping}});
        let data = json!({"data": {"default-auth-config": config.to_string()}});
        self.existing(NAMESPACE)
            .create(CONFIG_MAP, "config-gcp-auth", data)
            .await;
    }

    /// A new namespace that admits only restricted pods, and a topic of the same name.
    pub async fn space(&self, name: &'static str) -> Space<'_> {
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let namespace = json!({"metadata": {"labels": labels}});
        self.existing("").create(NAMESPACES, name, namespace).await;
        let space = self.existing(name);
        self.emulator.create_topic(&space.topic()).await;
        space
    }

    /// A namespace that is there already; with `""`, the whole cluster.
    pub fn existing(&self, name: &'static str) -> Space<'_> {
        Space { world: self, name }
    }
}
