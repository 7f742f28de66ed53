//! Follows the ConfigMaps that every replica needs, leader or not. An unreadable one changes nothing.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;

use futures::{Stream, StreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};
use tokio::sync::SetOnce;
use tracing::level_filters::LevelFilter;

use crate::admission::Rules;
use crate::pullsubscription::auth::{self, AuthConfig};
use crate::telemetry::logging::{self, Levels, configured_level};
use crate::watch;

/// Gives `rules` the default credentials. `looked` is set once they are known, or known to be none.
pub(super) async fn follow_auth(client: Client, rules: Arc<Rules>, looked: Arc<SetOnce<()>>) {
    let mut versions = pin!(data(client, auth::CONFIG_MAP));
    while let Some(data) = versions.next().await {
        match data.as_ref().map(AuthConfig::parse).transpose() {
            Ok(config) => rules.set_auth(config.unwrap_or_default()),
            Err(error) => tracing::warn!(error, "keeping the earlier default credentials"),
        }
        let _ = looked.set(());
    }
}

pub(super) async fn follow_logging(client: Client, levels: Levels, default: LevelFilter) {
    let mut versions = pin!(data(client, logging::CONFIG_MAP));
    while let Some(data) = versions.next().await {
        let data = data.unwrap_or_default();
        let level = |part| configured_level(&data, part).map(|it| it.unwrap_or(default));
        match (level("webhook"), level("controller")) {
            (Ok(webhook), Ok(rest)) => levels.set(webhook, rest),
            (Err(error), _) | (_, Err(error)) => {
                tracing::warn!(
                    error,
                    "config-logging is not valid; keeping the earlier levels"
                );
            }
        }
    }
}

fn data(
    client: Client,
    name: &'static str,
) -> impl Stream<Item = Option<BTreeMap<String, String>>> {
    let versions = watch::by_name(Api::<ConfigMap>::default_namespaced(client), name);
    versions.map(|version| Some(version?.data.unwrap_or_default()))
}
