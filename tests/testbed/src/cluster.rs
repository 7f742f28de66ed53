//! A control plane of one's own: etcd and kube-apiserver, with no nodes.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use kube::api::{Api, DynamicObject, GroupVersionKind};
use kube::config::{KubeConfigOptions, Kubeconfig};
use tempfile::TempDir;

use crate::{Process, Server, address, checkout, eventually, output};

/// The namespace that the chart is installed in.
pub const NAMESPACE: &str = "tidegate-system";

/// A running control plane. Dropping it stops it.
pub struct Cluster {
    /// A client with every right.
    pub client: kube::Client,
    /// Where the API server listens.
    pub address: SocketAddr,
    /// Where [`Self::install`] aims the webhooks.
    pub webhook: SocketAddr,
    /// kube-apiserver. Replace it with [`Self::run`] to restart it.
    pub apiserver: Process,
    /// etcd, likewise.
    pub etcd: Process,
    folder: TempDir,
}

impl Cluster {
    /// Starts an empty cluster.
    pub async fn start() -> Self {
        Self::start_with(&[]).await
    }

    /// Starts an empty cluster, with more flags for the API server.
    pub async fn start_with(flags: &[&str]) -> Self {
        crate::install_crypto();
        let folder = TempDir::new().expect("a folder for the cluster");
        let api = address();
        let (host, port) = (api.ip().to_string(), api.port().to_string());
        output(&mut script("init", folder.path(), &[&host, &port]), "").expect("keys and tools");
        let cluster = Self {
            client: client(&folder.path().join("admin.kubeconfig")).await,
            address: api,
            webhook: address(),
            etcd: Process::spawn(&mut script("etcd", folder.path(), &[])),
            apiserver: Process::spawn(&mut script("apiserver", folder.path(), flags)),
            folder,
        };
        cluster.ready().await;
        cluster
    }

    /// Waits until the API server is ready.
    pub async fn ready(&self) {
        assert!(self.run("wait", &[]).exit().await.success());
    }

    /// Starts `etcd`, `apiserver` or `controller-manager` for this cluster. Name the controllers
    /// that the last should run, as in `--controllers=garbagecollector,namespace`.
    pub fn run(&self, part: &str, flags: &[&str]) -> Process {
        Process::spawn(&mut script(part, self.folder.path(), flags))
    }

    /// A file in the cluster's folder, which holds `admin.kubeconfig` and, once the chart is
    /// installed, `tidegate.kubeconfig` for its service account.
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Installs or upgrades the chart with Helm, as the release `tidegate` in [`NAMESPACE`].
    pub fn install(&self, helm_args: &[&str]) {
        let url = format!("https://{}", self.webhook);
        let args = [&[url.as_str()], helm_args].concat();
        let installed = output(&mut script("install", self.folder.path(), &args), "");
        installed.unwrap_or_else(|error| panic!("installing the chart: {error}"));
    }

    /// `PROGRAM serve` under the chart's service account, for [`Server::spawn`] once you have added
    /// to it. `program` is usually `env!("CARGO_BIN_EXE_tidegate")`.
    pub fn serve_command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .args(["serve", "--drain=0s", "--kubeconfig"])
            .arg(self.file("tidegate.kubeconfig"))
            .env("PUBSUB_RA_IMAGE", "tidegate.example/tidegate:test")
            // Unless the test gives an emulator, Pub/Sub is a closed port and never Google's.
            .env("PUBSUB_EMULATOR_HOST", "127.0.0.1:1");
        command
    }

    /// Runs `command` where the webhooks are aimed, and waits until the API server gets its verdicts.
    /// A second replica is a plain [`Server::spawn`] on another address.
    pub async fn serve(&self, command: &mut Command) -> Server {
        let mut server = Server::spawn(command, self.webhook);
        server.ready().await;
        self.admitting().await;
        server
    }

    /// Waits until a PullSubscription's review reaches Tidegate and comes back.
    pub async fn admitting(&self) {
        let probe = serde_json::json!({
            "apiVersion": "internal.events.cloud.google.com/v1",
            "kind": "PullSubscription",
            "metadata": {
                "name": "probe",
                "annotations": {"autoscaling.knative.dev/class": "keda.autoscaling.knative.dev"},
            },
            "spec": {"topic": "probe", "sink": {"uri": "http://probe"}},
        });
        let probe = serde_json::from_value(probe).expect("an object");
        let api = self
            .api(
                "internal.events.cloud.google.com/v1",
                "PullSubscription",
                "default",
            )
            .await;
        let dry_run = kube::api::PostParams {
            dry_run: true,
            ..Default::default()
        };
        eventually("the webhooks to answer", async || {
            let admitted = api
                .create(&dry_run, &probe)
                .await
                .map_err(|it| it.to_string())?;
            let defaulted = admitted.data["spec"]["ackDeadline"].is_string();
            defaulted.ok_or("not defaulted".to_owned())
        })
        .await;
    }

    /// The objects of any kind in a namespace, once the API server serves that kind.
    pub async fn api(&self, api_version: &str, kind: &str, namespace: &str) -> Api<DynamicObject> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let gvk = GroupVersionKind::gvk(group, version, kind);
        let discover = async || kube::discovery::pinned_kind(&self.client, &gvk).await;
        let (resource, _) = eventually(kind, discover).await;
        Api::namespaced_with(self.client.clone(), namespace, &resource)
    }

    /// Runs kubectl as the admin.
    pub fn kubectl(&self, args: &[&str]) -> Result<String, String> {
        output(self.tool("kubectl").args(args), "")
    }

    /// Runs `kubectl apply` on YAML or JSON.
    pub fn apply(&self, manifests: &str) -> Result<String, String> {
        output(self.tool("kubectl").args(["apply", "-f", "-"]), manifests)
    }

    /// A program that `scripts/tools` knows, such as `kubectl` or `helm`, aimed at this cluster.
    pub fn tool(&self, name: &str) -> Command {
        let mut command = crate::tool(name);
        command
            .env("KUBECONFIG", self.file("admin.kubeconfig"))
            .env("KUBECACHEDIR", self.file("cache"));
        command
    }
}

fn script(part: &str, folder: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(checkout("scripts/testbed"));
    command.arg(part).arg(folder).args(args);
    command
}

async fn client(kubeconfig: &Path) -> kube::Client {
    let kubeconfig = Kubeconfig::read_from(kubeconfig).expect("the kubeconfig");
    let config =
        kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
    kube::Client::try_from(config.expect("a usable kubeconfig")).expect("a client")
}
