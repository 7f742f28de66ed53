//! Watches the ConfigMaps that hold the [`Settings`].

use std::collections::HashMap;
use std::sync::Arc;

use futures::channel::mpsc;
use futures::{Stream, StreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Resource};
use tokio::sync::SetOnce;

use super::settings::{CONFIG_MAPS, Settings};
use crate::manager::{Context, EventType};
use crate::watch;

#[derive(Default)]
pub(super) struct Config {
    settings: arc_swap::ArcSwap<Settings>,
    loaded: SetOnce<()>,
}

impl Config {
    /// Also returns a stream that ticks when the settings change.
    pub fn watch(context: &Context) -> (Arc<Self>, impl Stream<Item = ()> + use<>) {
        let (config, (changed, changes)) = (Arc::<Self>::default(), mpsc::unbounded());
        context.spawn(
            "ConfigMaps",
            config.clone().follow(context.clone(), changed),
        );
        (config, changes)
    }

    /// Waits until each ConfigMap has been looked for, lest a restart roll every adapter twice.
    pub async fn settings(&self) -> Arc<Settings> {
        self.loaded.wait().await;
        self.settings.load_full()
    }

    async fn follow(self: Arc<Self>, context: Context, changed: mpsc::UnboundedSender<()>) {
        let api = Api::<ConfigMap>::namespaced(context.client(), context.namespace());
        let mut versions = stream::select_all(CONFIG_MAPS.map(|name| {
            let versions = watch::by_name(api.clone(), name);
            versions.map(move |version| (name, version)).boxed()
        }));
        let mut warnings = HashMap::new();
        while let Some((name, config_map)) = versions.next().await {
            let mut settings = Settings::clone(&self.settings.load());
            let data = config_map
                .as_ref()
                .map(|it| it.data.clone().unwrap_or_default());
            let warning = settings.read(name, data.as_ref());
            if *self.settings.swap(Arc::new(settings.clone())) != settings
                && self.loaded.initialized()
            {
                let _ = changed.unbounded_send(());
            }
            let earlier = warnings.insert(name, warning.clone()).flatten();
            if warnings.len() == CONFIG_MAPS.len() {
                let _ = self.loaded.set(());
            }
            if let Some(config_map) = config_map
                && let Some(warning) = warning.filter(|it| Some(it) != earlier.as_ref())
            {
                tracing::warn!(config_map = name, "{warning}");
                let about = config_map.object_ref(&());
                context
                    .event(&about, EventType::Warning, "SettingIgnored", &warning)
                    .await;
            }
        }
    }
}
