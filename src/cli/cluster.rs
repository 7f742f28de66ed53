//! The flags that pick a cluster and an object in it, as kubectl's do.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use crate::api_client;
use crate::subresources::Discovery;

const FIRST_ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
/// Longer than the API server's own limit on a request. A quiet watch that it cuts is opened again.
const READ_TIMEOUT: Duration = Duration::from_secs(90);

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterArgs {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAME", value_parser = path_segment)]
    pub namespace: Option<String>,
}

/// A cluster that has answered.
pub struct Cluster {
    /// Its default namespace is the one that the flags chose.
    pub client: Client,
    pub discovery: Discovery,
}

impl ClusterArgs {
    /// A client and the kinds that its cluster serves.
    pub async fn connect(&self) -> anyhow::Result<Cluster> {
        let (client, discovery) = self.greet(Discovery::read).await?;
        ensure!(
            !discovery.kinds.is_empty(),
            "the cluster lists no kinds; this command needs Kubernetes 1.30 or later"
        );
        Ok(Cluster { client, discovery })
    }

    /// A client and the answer to its `first` request, which shows that the cluster is there.
    pub async fn greet<T>(
        &self,
        first: impl AsyncFnOnce(&Client) -> kube::Result<T>,
    ) -> anyhow::Result<(Client, T)> {
        let mut config = self.config().await?;
        if let Some(namespace) = &self.namespace {
            config.default_namespace.clone_from(namespace);
        }
        config.read_timeout = Some(READ_TIMEOUT);
        let unreachable = format!("cannot read the cluster at {}", config.cluster_url);
        let client = api_client::new(config).with_context(|| unreachable.clone())?;
        let answer = tokio::time::timeout(FIRST_ANSWER_TIMEOUT, first(&client))
            .await
            .with_context(|| unreachable.clone())?
            .context(unreachable)?;
        Ok((client, answer))
    }

    async fn config(&self) -> anyhow::Result<Config> {
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..Default::default()
        };
        Ok(match (&self.kubeconfig, &self.context) {
            (Some(path), _) => {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
            }
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer().await.map_err(|error| {
                let cause = std::error::Error::source(&error).map(ToString::to_string);
                anyhow!(
                    "no cluster: give --kubeconfig or set KUBECONFIG ({})",
                    cause.unwrap_or_default()
                )
            })?,
        })
    }
}

/// `KIND/NAME`.
#[derive(Clone, Debug)]
pub struct ObjectName {
    pub kind: String,
    pub name: String,
}

impl FromStr for ObjectName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, name) = text
            .split_once('/')
            .ok_or("write it as KIND/NAME, such as deployment/web")?;
        Ok(Self {
            kind: kind.to_owned(),
            name: path_segment(name)?,
        })
    }
}

/// Names go into the paths and selectors of requests, where they must stay names.
fn path_segment(name: &str) -> Result<String, String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-._:@".contains(c);
    if name.chars().all(allowed) && !["", ".", ".."].contains(&name) {
        Ok(name.to_owned())
    } else {
        Err(format!("{name:?} is not the name of a Kubernetes object"))
    }
}

/// `deployment.apps`, as kubectl prints a kind and takes it back.
pub fn kind_name(resource: &kube::core::ApiResource) -> String {
    let name = format!("{}.{}", resource.kind.to_lowercase(), resource.group);
    name.trim_end_matches('.').to_owned()
}
