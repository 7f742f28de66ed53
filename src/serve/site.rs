//! Where the server runs, in a cluster or standalone, and what each choice gives it.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};

use super::args::{ServeArgs, TlsArgs};
use crate::admission::Owners;
use crate::api_client;
use crate::lifecycle::Readiness;
use crate::manifests;
use crate::telemetry::metrics::Metrics;
use crate::tls::{Files, Keeper, Served, Source};

const NO_CLUSTER: &str = "no cluster: this is not a pod, and there is no --kubeconfig; \
                          to serve the webhooks without one, pass --standalone";

pub(super) struct Cluster {
    /// Its default namespace is Tidegate's own.
    pub config: Config,
    /// For admission and certificates: it keeps to no rate limit, and retries nothing.
    pub client: Client,
}

impl Cluster {
    /// `~/.kube/config` is never used unasked: a server would take over whatever cluster it names.
    pub async fn connect(args: &ServeArgs) -> anyhow::Result<Option<Self>> {
        let mut config = match &args.kubeconfig {
            _ if args.standalone => return Ok(None),
            Some(path) => {
                let file = Kubeconfig::read_from(path)?;
                Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?
            }
            None => Config::incluster().context(NO_CLUSTER)?,
        };
        if let Some(namespace) = &args.namespace {
            config.default_namespace.clone_from(namespace);
        }
        let client = api_client::new(config.clone())?;
        Ok(Some(Self { config, client }))
    }
}

pub(super) fn owners(
    args: &ServeArgs,
    cluster: Option<&Cluster>,
    metrics: &Metrics,
) -> anyhow::Result<Owners> {
    match cluster {
        Some(cluster) => Ok(Owners::in_cluster(cluster.client.clone(), metrics)),
        None => Owners::from_manifests(&manifests::objects(&args.owners)?, metrics)
            .map_err(|why| anyhow!("--owners: {why}")),
    }
}

pub(super) fn keeper(
    args: &ServeArgs,
    cluster: Option<&Cluster>,
    served: Arc<Served>,
    readiness: Readiness,
) -> anyhow::Result<Keeper> {
    let TlsArgs {
        tls_cert_file,
        tls_private_key_file,
        ..
    } = &args.tls;
    let lifetime = args.tls.certificate_lifetime;
    let source = match (
        tls_cert_file.clone().zip(tls_private_key_file.clone()),
        cluster,
    ) {
        (Some((certificate, key)), _) => Source::Files(Files { certificate, key }),
        (None, Some(cluster)) => Source::Secret {
            api: Api::default_namespaced(cluster.client.clone()).into(),
            name: args.tls.tls_secret.clone(),
            lifetime,
        },
        (None, None) => {
            let mut hosts = ["localhost", "127.0.0.1", "::1"]
                .map(str::to_owned)
                .to_vec();
            let own = args.listen.host.filter(|host| !host.is_unspecified());
            hosts.extend(
                own.map(|it| it.to_string())
                    .filter(|it| !hosts.contains(it)),
            );
            Source::Files(Files::ensure(&args.tls.cert_dir, hosts, lifetime)?)
        }
    };
    if let Source::Files(files) = &source {
        // Later, a bad pair leaves the last good one. Now there is none, so it stops the start.
        let certificate = Arc::new(files.load()?);
        if cluster.is_none() {
            served.set(certificate);
            readiness.set_ready();
        }
    }
    let name = args.tls.webhook_configuration.clone();
    Ok(Keeper {
        source,
        configurations: cluster.map(|cluster| (cluster.client.clone(), name)),
        served,
        readiness,
    })
}
