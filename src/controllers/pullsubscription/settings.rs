//! What the ConfigMaps in Tidegate's namespace mean for adapters. No I/O.

use std::collections::BTreeMap;

use serde_json::json;
use tracing::level_filters::LevelFilter;
use url::Url;

use crate::pullsubscription::auth::{self, AuthConfig};
use crate::pullsubscription::build::AdapterTelemetry;
use crate::telemetry::logging;
use crate::telemetry::traces::TraceConfig;

const OBSERVABILITY: &str = "config-observability";
const TRACING: &str = "config-tracing";
pub(super) const CONFIG_MAPS: [&str; 4] = [
    auth::CONFIG_MAP,
    logging::CONFIG_MAP,
    OBSERVABILITY,
    TRACING,
];

type Data = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Settings {
    /// `None` if it has never been readable. That must not be taken for an empty mapping, which
    /// would revoke every grant.
    pub auth: Option<AuthConfig>,
    level: LevelFilter,
    tracing: TraceConfig,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            auth: None,
            level: LevelFilter::INFO,
            tracing: TraceConfig::default(),
        }
    }
}

impl Settings {
    /// Takes in a ConfigMap, or its absence, and returns any warning about it. One that cannot be
    /// read leaves the settings as they were.
    pub fn read(&mut self, name: &str, data: Option<&Data>) -> Option<String> {
        let empty = Data::new();
        let read = match (name, data.unwrap_or(&empty)) {
            (logging::CONFIG_MAP, data) => self.read_logging(data),
            (OBSERVABILITY, data) => Ok(metrics_warning(data)),
            (TRACING, data) => self.read_tracing(data),
            _ => self.read_auth(data),
        };
        read.unwrap_or_else(|why| Some(format!("{why}; the earlier settings stay in force")))
    }

    pub fn telemetry(&self) -> AdapterTelemetry {
        AdapterTelemetry {
            logging: json!({"level": self.level.to_string()}).to_string(),
            tracing: json!(self.tracing).to_string(),
        }
    }

    fn read_auth(&mut self, data: Option<&Data>) -> Result<Option<String>, String> {
        self.auth = Some(data.map(AuthConfig::parse).transpose()?.unwrap_or_default());
        Ok(None)
    }

    fn read_logging(&mut self, data: &Data) -> Result<Option<String>, String> {
        let level = logging::configured_level(data, "receive_adapter")?;
        self.level = level.unwrap_or(LevelFilter::INFO);
        Ok(None)
    }

    fn read_tracing(&mut self, data: &Data) -> Result<Option<String>, String> {
        let backend = value(data, "backend").unwrap_or("none");
        if backend == "otlp" {
            self.tracing = otlp(data)?;
            return Ok(None);
        }
        self.tracing = TraceConfig::default();
        Ok((backend != "none").then(|| {
            format!(
                "backend {backend:?} is not supported, so tracing is off: set backend to \"otlp\" and \
                 otlp-endpoint to an OpenTelemetry Collector, which exports to Zipkin and Cloud Trace"
            )
        }))
    }
}

fn value<'a>(data: &'a Data, key: &str) -> Option<&'a str> {
    data.get(key)
        .map(|it| it.trim())
        .filter(|it| !it.is_empty())
}

fn otlp(data: &Data) -> Result<TraceConfig, String> {
    let is_http =
        |it: &&str| Url::parse(it).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    let endpoint = value(data, "otlp-endpoint").filter(is_http);
    let endpoint = endpoint.ok_or("otlp-endpoint must be an http or https URL")?;
    let debug = value(data, "debug").is_some_and(|it| it.eq_ignore_ascii_case("true"));
    let sample_rate = match value(data, "sample-rate") {
        _ if debug => 1.0,
        None => TraceConfig::default().sample_rate,
        Some(text) => (text.parse().ok())
            .filter(|rate| (0.0..=1.0).contains(rate))
            .ok_or_else(|| format!("sample-rate: {text:?} must be from 0 to 1"))?,
    };
    Ok(TraceConfig {
        endpoint: Some(endpoint.to_owned()),
        sample_rate,
    })
}

fn metrics_warning(data: &Data) -> Option<String> {
    let backend = value(data, "metrics.backend-destination").filter(|it| *it != "prometheus")?;
    Some(format!(
        "metrics.backend-destination {backend:?} is not supported: metrics are served for Prometheus \
         on port 9090, from where Managed Service for Prometheus takes them to Cloud Monitoring"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_faulty_config_map_changes_nothing() {
        let mut settings = Settings::default();
        let mut read =
            |name, data| settings.read(name, Some(&serde_json::from_value(data).unwrap()));
        let tracing = |rate| json!({"backend": "otlp", "otlp-endpoint": "http://otel:4317", "sample-rate": rate});
        assert_eq!(read(TRACING, tracing("0.5")), None);
        assert!(
            read(TRACING, tracing("NaN"))
                .unwrap()
                .contains("sample-rate")
        );
        assert!(
            read(TRACING, json!({"backend": "otlp"}))
                .unwrap()
                .contains("otlp-endpoint")
        );
        assert!(read(auth::CONFIG_MAP, json!({"default-auth-config": "["})).is_some());
        assert_eq!((settings.tracing.sample_rate, &settings.auth), (0.5, &None));
        assert_eq!(settings.read(auth::CONFIG_MAP, None), None);
        assert_eq!(settings.auth, Some(AuthConfig::default()));
    }
}
