//! The flags of `tidegate serve`, but for the controller manager's.

use std::path::PathBuf;
use std::time::Duration;

use tracing::level_filters::LevelFilter;

use crate::admission::Rule;
use crate::duration::parse_unsigned;
use crate::listen::Listen;
use crate::telemetry::logging::parse_level;

/// The flags of `tidegate serve`.
#[derive(Debug, clap::Args)]
pub struct ServeArgs {
    /// HTTPS, for the webhooks
    #[arg(long, value_name = "[HOST:]PORT", default_value = "8443")]
    pub(super) listen: Listen,
    /// Plain HTTP, for /metrics, /healthz and /readyz
    #[arg(long, value_name = "[HOST:]PORT", default_value = "9090")]
    pub(super) metrics_listen: Listen,
    /// Run with no cluster: webhooks only, on loopback unless a host is given
    #[arg(long, conflicts_with_all = ["kubeconfig", "namespace"])]
    pub(super) standalone: bool,
    /// Manifests that stand in for the cluster's owners
    #[arg(long, value_name = "PATH", requires = "standalone")]
    pub(super) owners: Vec<PathBuf>,
    /// The kubeconfig file [default: the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub(super) kubeconfig: Option<PathBuf>,
    /// Tidegate's own namespace [default: the pod's, or the kubeconfig's]
    #[arg(short, long, value_name = "NAME")]
    pub(super) namespace: Option<String>,
    /// Rules that admit with a warning where they would deny
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    pub(super) warn_only: Vec<Rule>,
    /// The largest review, in MiB. Four times as much may be in flight
    #[arg(long, value_name = "MIB", default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..=512))]
    pub(super) max_body_mib: u16,
    /// How long to go on answering after SIGTERM [default: 10s; standalone, 0s]
    #[arg(long, value_name = "DURATION", value_parser = parse_unsigned)]
    pub(super) drain: Option<Duration>,
    /// debug, info, warn or error, for what config-logging does not set
    #[arg(long, value_name = "LEVEL", default_value = "info", value_parser = parse_level)]
    pub(super) log_level: LevelFilter,
    /// An OTLP/gRPC collector, to send a span for each review that is sampled
    #[arg(long, value_name = "URL", env = "OTEL_EXPORTER_OTLP_ENDPOINT")]
    pub(super) otlp_endpoint: Option<String>,
    #[command(flatten)]
    pub(super) tls: TlsArgs,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Certificates")]
pub(super) struct TlsArgs {
    /// Where standalone keeps ca.crt, tls.crt and tls.key, made on first start
    #[arg(
        long,
        value_name = "DIR",
        default_value = "certs",
        requires = "standalone"
    )]
    pub cert_dir: PathBuf,
    /// Your own certificate, reloaded when it changes
    #[arg(long, value_name = "FILE", requires = "tls_private_key_file")]
    pub tls_cert_file: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE", requires = "tls_cert_file")]
    pub tls_private_key_file: Option<PathBuf>,
    /// Require client certificates from a CA in this file
    #[arg(long, value_name = "FILE")]
    pub client_ca_file: Option<PathBuf>,
    /// The Secret in which replicas share Tidegate's own certificate
    #[arg(long, value_name = "NAME", default_value = "tidegate-tls")]
    pub tls_secret: String,
    /// How long Tidegate's own certificates are valid. They renew with a third of it left
    #[arg(long, value_name = "DURATION", default_value = "8760h", value_parser = parse_lifetime)]
    pub certificate_lifetime: Duration,
    /// The name of both webhook configurations
    #[arg(long, value_name = "NAME", default_value = "tidegate")]
    pub webhook_configuration: String,
}

/// Anything shorter would expire before every replica had switched.
fn parse_lifetime(text: &str) -> Result<Duration, String> {
    let lifetime = Some(parse_unsigned(text)?).filter(|it| *it >= Duration::from_secs(10));
    lifetime.ok_or_else(|| "must be at least 10s".to_owned())
}
