//! JSON logs on standard error, with levels that change while the process runs.

use std::collections::BTreeMap;
use std::error::Error;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, fmt, reload};

/// The ConfigMap that sets log levels.
pub const CONFIG_MAP: &str = "config-logging";

/// Parses one of zap's level names, which `config-logging` uses.
pub fn parse_level(name: &str) -> Result<LevelFilter, String> {
    match name.trim().to_ascii_lowercase().as_str() {
        "debug" => Ok(LevelFilter::DEBUG),
        "info" => Ok(LevelFilter::INFO),
        "warn" => Ok(LevelFilter::WARN),
        "error" | "dpanic" | "panic" | "fatal" => Ok(LevelFilter::ERROR),
        _ => Err(format!("{name:?} is not debug, info, warn or error")),
    }
}

/// The level that the data of `config-logging` gives `component` (`webhook`, `controller` or
/// `receive_adapter`): its own key, else the level in `zap-logger-config`, else none.
pub fn configured_level(
    data: &BTreeMap<String, String>,
    component: &str,
) -> Result<Option<LevelFilter>, String> {
    #[derive(serde::Deserialize)]
    struct Zap {
        level: Option<String>,
    }
    let set = |key: &str| data.get(key).filter(|value| !value.trim().is_empty());
    let key = format!("loglevel.{component}");
    if let Some(name) = set(&key) {
        return parse_level(name)
            .map(Some)
            .map_err(|why| format!("{key}: {why}"));
    }
    let Some(json) = set("zap-logger-config") else {
        return Ok(None);
    };
    serde_json::from_str::<Zap>(json)
        .map_err(|error| error.to_string())
        .and_then(|zap| zap.level.as_deref().map(parse_level).transpose())
        .map_err(|why| format!("zap-logger-config: {why}"))
}

/// Changes the levels of the running process.
pub struct Levels(reload::Handle<Targets, Registry>);

impl Levels {
    /// Sets the level of the webhooks, and that of everything else.
    pub fn set(&self, webhook: LevelFilter, rest: LevelFilter) {
        // This fails only once the subscriber is gone, and then nothing logs.
        let _ = self.0.reload(targets(webhook, rest));
    }
}

/// Starts logging at `level`. Call it once.
pub fn init(level: LevelFilter) -> Levels {
    let (filter, handle) = reload::Layer::new(targets(level, level));
    let json = fmt::layer()
        .json()
        .flatten_event(true)
        .with_current_span(false)
        .with_span_list(false)
        .with_writer(std::io::stderr);
    // A program that embeds Tidegate may have a subscriber of its own, which then stays.
    let _ = tracing::subscriber::set_global_default(Registry::default().with(filter).with(json));
    Levels(handle)
}

/// Libraries never log below `warn`: their debug lines can hold payloads and tokens.
fn targets(webhook: LevelFilter, rest: LevelFilter) -> Targets {
    const LIBRARIES: [&str; 10] = [
        "google_cloud",
        "h2",
        "hyper",
        "kube",
        "opentelemetry",
        "reqwest",
        "rustls",
        "tonic",
        "tower",
        "axum",
    ];
    Targets::new()
        .with_default(rest)
        .with_targets(LIBRARIES.map(|library| (library, rest.min(LevelFilter::WARN))))
        .with_targets(["tidegate::admission", "tidegate::tls"].map(|module| (module, webhook)))
}

/// An error's message followed by those of its causes, none of them twice.
pub fn chain(error: &(dyn Error + 'static)) -> String {
    let mut text = String::new();
    for error in std::iter::successors(Some(error), |error| (*error).source()) {
        // kube's own message and that of its source each dump the whole Status.
        let boxed = || error.downcast_ref::<Box<kube::Error>>().map(AsRef::as_ref);
        let refusal = match error.downcast_ref().or_else(boxed) {
            Some(kube::Error::Api(status)) => Some(status.message.clone()),
            _ => None,
        };
        let message = refusal.clone().unwrap_or_else(|| error.to_string());
        if !text.contains(&message) {
            text += if text.is_empty() { "" } else { ": " };
            text += &message;
        }
        if refusal.is_some() {
            break;
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_component_level_wins_over_the_shared_one() {
        let data = BTreeMap::from(
            [
                (
                    "zap-logger-config",
                    r#"{"level": "warn", "encoding": "json"}"#,
                ),
                ("loglevel.webhook", "Debug\n"),
                ("loglevel.controller", "loud"),
            ]
            .map(|(key, value)| (key.to_owned(), value.to_owned())),
        );
        let level = |component| configured_level(&data, component);
        assert_eq!(level("webhook"), Ok(Some(LevelFilter::DEBUG)));
        assert_eq!(level("receive_adapter"), Ok(Some(LevelFilter::WARN)));
        assert!(level("controller").unwrap_err().contains("\"loud\""));
        assert_eq!(configured_level(&BTreeMap::new(), "webhook"), Ok(None));
    }
}
