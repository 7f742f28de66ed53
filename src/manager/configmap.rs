//! Follows Tidegate's own controller ConfigMap, and publishes the options that it and the flags give.

use std::{collections::BTreeMap, pin::pin, sync::OnceLock};

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Shared, flags::Flags};
use crate::{
    options::{Election, Key, Options, Parsed, parse_configmap},
    verdict::summary,
    watch::by_name,
};

type Data = BTreeMap<String, String>;

pub(super) struct Follower<'a> {
    shared: &'a Shared,
    flags: &'a Flags,
    options: &'a watch::Sender<Options>,
    loaded: CancellationToken,
    election_in_use: OnceLock<Option<Election>>,
}

impl<'a> Follower<'a> {
    pub fn new(shared: &'a Shared, flags: &'a Flags, options: &'a watch::Sender<Options>) -> Self {
        Self {
            shared,
            flags,
            options,
            loaded: CancellationToken::new(),
            election_in_use: OnceLock::new(),
        }
    }

    /// Waits until the ConfigMap has been read, or is known to be absent. Acting sooner could
    /// start a controller that it turns off, or seek another Lease than it names.
    pub async fn loaded(&self) {
        self.loaded.cancelled().await;
    }

    /// Notes the election that this process keeps, so that a change to it earns a warning.
    pub fn settle(&self, election: Option<Election>) {
        self.election_in_use.get_or_init(|| election);
    }

    /// Applies each version of the ConfigMap, for ever.
    pub async fn follow(&self) {
        let api = Api::<ConfigMap>::namespaced(self.shared.client.clone(), &self.shared.namespace);
        let mut versions = pin!(by_name(api, &self.flags.configmap));
        let mut seen = None;
        while let Some(version) = versions.next().await {
            let ConfigMap { data, metadata, .. } = version.unwrap_or_default();
            let data = data.unwrap_or_default();
            if seen.as_ref() != Some(&data) {
                self.apply(seen.insert(data), metadata.uid).await;
            }
        }
    }

    async fn apply(&self, data: &Data, uid: Option<String>) {
        let configmap = &self.flags.configmap;
        let Parsed { options, verdict } = self.parse(data);
        self.shared.metrics.options_judged(options.is_some());
        let Some(options) = options else {
            if !self.loaded.is_cancelled() {
                self.salvage_election(data);
                self.loaded.cancel();
            }
            let note = format!(
                "The last good options stay in force: {}",
                summary(&verdict.faults)
            );
            tracing::error!(configmap, "{note}");
            return self.shared.report(uid, "InvalidOptions", &note).await;
        };
        for warning in &verdict.warnings {
            tracing::warn!(configmap, "{warning}");
        }
        for (key, _) in self
            .flags
            .settings()
            .iter()
            .filter(|(key, _)| data.contains_key(key.name()))
        {
            tracing::warn!(
                configmap,
                "data[{0}]: has no effect, since the flag --{0} wins",
                key.name()
            );
        }
        let pending = self
            .election_in_use
            .get()
            .is_some_and(|in_use| *in_use != options.election);
        self.shared.metrics.election_change_pending(pending);
        let controllers = options.controllers.iter().collect::<Vec<_>>().join(",");
        tracing::info!(controllers, "applying the controller options");
        self.options.send_replace(options);
        self.loaded.cancel();
        if pending {
            let note =
                "The election's options have changed, and take effect when Tidegate next starts";
            tracing::warn!(configmap, "{note}");
            self.shared.report(uid, "RestartNeeded", note).await;
        }
    }

    /// A replica that starts under an invalid ConfigMap has no last good options. It must still
    /// seek the same Lease as the replicas that started before the fault, or two would lead.
    fn salvage_election(&self, data: &Data) {
        let mut election = data.clone();
        election.retain(|name, _| Key::named(name).is_some_and(Key::is_election));
        if let Some(options) = self.parse(&election).options {
            self.options.send_replace(options);
        }
    }

    fn parse(&self, data: &Data) -> Parsed {
        parse_configmap(data, &self.flags.settings(), &self.flags.catalogue)
    }
}
