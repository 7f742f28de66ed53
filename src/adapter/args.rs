//! The adapter's settings: knative-gcp's environment and a few additions, each also a flag.

use std::collections::BTreeMap;
use std::option::Option as Blank;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clap::ValueEnum;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tracing::level_filters::LevelFilter;
use url::Url;

use super::convert::AdapterType;
use crate::duration::parse_unsigned;
use crate::listen::Listen;
use crate::pullsubscription::{RESOURCE, is_project};
use crate::telemetry::logging;
use crate::telemetry::traces::TraceConfig;

// A `Blank` is an `Option` under a name that clap does not treat specially, so that a variable
// that is set but empty, as controllers write them, can parse to `None`.

/// Stream a Pub/Sub subscription to an HTTP sink as CloudEvents.
#[derive(Clone, Debug, clap::Args)]
pub struct AdapterArgs {
    /// Project that holds the subscription; if empty, the metadata server's
    #[arg(long, env = "PROJECT_ID", value_name = "PROJECT_ID", default_value = "", value_parser = blank_or(project))]
    pub(super) project: Blank<String>,

    /// Topic that events name as their source: an ID, or projects/P/topics/T
    #[arg(long, env = "PUBSUB_TOPIC_ID", value_name = "PUBSUB_TOPIC_ID")]
    pub(super) topic: String,

    /// ID of the subscription to pull from
    #[arg(long, env = "PUBSUB_SUBSCRIPTION_ID", value_name = "PUBSUB_SUBSCRIPTION_ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub(super) subscription: String,

    /// URL that events are posted to
    #[arg(long, env = "SINK_URI", value_name = "SINK_URI", hide_env_values = true, value_parser = http_url)]
    pub(super) sink: Url,

    /// URL that events go to first; its reply goes to the sink
    #[arg(long, env = "TRANSFORMER_URI", value_name = "TRANSFORMER_URI", hide_env_values = true, default_value = "", value_parser = blank_or(http_url))]
    pub(super) transformer: Blank<Url>,

    /// pubsub_pull, pubsub, storage, scheduler, build or auditlogs; if empty, messages must be CloudEvents
    #[arg(long, env = "ADAPTER_TYPE", value_name = "ADAPTER_TYPE", default_value = "", value_parser = blank_or(adapter_type))]
    pub(super) adapter_type: Blank<AdapterType>,

    /// Extensions to set on every event, as the base64 of a JSON object
    #[arg(long, env = "K_CE_EXTENSIONS", value_name = "K_CE_EXTENSIONS", default_value = "", value_parser = extensions)]
    pub(super) extensions: BTreeMap<String, String>,

    /// The subscription's ack deadline, by which leases are extended
    #[arg(long, env = "ACK_DEADLINE", value_name = "ACK_DEADLINE", default_value = "10s", value_parser = parse_unsigned)]
    pub(super) ack_deadline: Duration,

    /// Bound on one request to the sink or the transformer
    #[arg(long, env = "DELIVERY_TIMEOUT", value_name = "DELIVERY_TIMEOUT", default_value = "10m", value_parser = positive_duration)]
    pub(super) timeout: Duration,

    /// Most messages in flight
    #[arg(long, env = "DELIVERY_CONCURRENCY", value_name = "DELIVERY_CONCURRENCY", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub(super) concurrency: u32,

    /// Deliver the messages of each ordering key one at a time, in order
    #[arg(long, env = "ORDERED", value_name = "ORDERED", action = clap::ArgAction::Set, num_args = 0..=1, default_value = "false", default_missing_value = "true", value_parser = switch)]
    pub(super) ordered: bool,

    /// Port, or address and port, of /metrics, /healthz and /readyz
    #[arg(
        long,
        env = "METRICS_LISTEN",
        value_name = "METRICS_LISTEN",
        default_value = "9090"
    )]
    pub(super) metrics_listen: Listen,

    /// The PullSubscription's name, for metrics and spans
    #[arg(long, env = "NAME", default_value = "")]
    pub(super) name: String,

    /// The PullSubscription's namespace, for metrics and spans
    #[arg(long, env = "NAMESPACE", default_value = "")]
    pub(super) namespace: String,

    /// The resource and group to report, for metrics and spans
    #[arg(long, env = "RESOURCE_GROUP", default_value = RESOURCE)]
    pub(super) resource_group: String,

    /// JSON such as {"level":"debug"}
    #[arg(long = "logging", env = "K_LOGGING_CONFIG", value_name = "K_LOGGING_CONFIG", default_value = "", value_parser = log_level)]
    pub(super) log_level: LevelFilter,

    /// JSON such as {"component":"channel"}, which names the event counter
    #[arg(long, env = "K_METRICS_CONFIG", value_name = "K_METRICS_CONFIG", default_value = "", value_parser = json::<MetricsConfig>)]
    pub(super) metrics: MetricsConfig,

    /// JSON such as {"endpoint":"http://collector:4317","sampleRate":0.1}
    #[arg(long, env = "K_TRACING_CONFIG", value_name = "K_TRACING_CONFIG", default_value = "", value_parser = json::<TraceConfig>)]
    pub(super) tracing: TraceConfig,
}

/// What the adapter reads of `K_METRICS_CONFIG`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct MetricsConfig {
    #[serde(alias = "Component")]
    pub component: String,
}

fn blank_or<T>(
    parse: fn(&str) -> Result<T, String>,
) -> impl Fn(&str) -> Result<Option<T>, String> + Clone {
    move |text| (!text.is_empty()).then(|| parse(text)).transpose()
}

fn project(text: &str) -> Result<String, String> {
    let project = is_project(text).then(|| text.to_owned());
    project.ok_or_else(|| "not a project ID or number".to_owned())
}

fn http_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|error| error.to_string())?;
    match url.scheme() {
        "http" | "https" => Ok(url),
        _ => Err("the scheme must be http or https".to_owned()),
    }
}

fn adapter_type(text: &str) -> Result<AdapterType, String> {
    AdapterType::from_str(text, false).map_err(|_| {
        let known = AdapterType::value_variants().iter();
        let known: Vec<_> = known.filter_map(ValueEnum::to_possible_value).collect();
        let names: Vec<_> = known.iter().map(|value| value.get_name()).collect();
        format!("expected one of {}", names.join(", "))
    })
}

fn extensions(text: &str) -> Result<BTreeMap<String, String>, String> {
    let decoded = BASE64_STANDARD.decode(text);
    let decoded = decoded.map_err(|error| format!("not base64: {error}"))?;
    json(&String::from_utf8_lossy(&decoded))
}

fn positive_duration(text: &str) -> Result<Duration, String> {
    let duration = Some(parse_unsigned(text)?).filter(|duration| !duration.is_zero());
    duration.ok_or_else(|| "must be more than zero".to_owned())
}

fn switch(text: &str) -> Result<bool, &'static str> {
    match text {
        "true" => Ok(true),
        "false" | "" => Ok(false),
        _ => Err("expected true or false"),
    }
}

fn log_level(text: &str) -> Result<LevelFilter, String> {
    #[derive(Default, Deserialize)]
    struct LoggingConfig {
        level: Option<String>,
    }
    let level = json::<LoggingConfig>(text)?.level;
    level.map_or(Ok(LevelFilter::INFO), |level| logging::parse_level(&level))
}

fn json<T: DeserializeOwned + Default>(text: &str) -> Result<T, String> {
    if text.is_empty() {
        return Ok(T::default());
    }
    serde_json::from_str(text).map_err(|error| format!("not the expected JSON: {error}"))
}
