//! Tidegate with two controllers of your own. They appear in `serve --help`, in `controllers`, in
//! `--controllers` and in the check of the controller ConfigMap with no more code.
//!
//! ```sh
//! cargo run --example custom_controller -- controllers
//! ```
//!
//! In a cluster they need the right to list, watch, create and patch ConfigMaps in Tidegate's
//! namespace.

use std::{process::ExitCode, sync::Arc, time::Duration};

use k8s_openapi::{api::core::v1::ConfigMap, jiff::Timestamp};
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{Controller, controller::Action, watcher},
};
use serde_json::json;
use tidegate::{
    cli, controllers, duration,
    health::Kinds,
    manager::{Context, Outcome, Registration, RegistryError, StartError},
};

fn main() -> Result<ExitCode, RegistryError> {
    let key_count = Registration::new(
        "key-count-controller",
        "Annotates labelled ConfigMaps with their number of keys",
        start_key_count,
    );
    let heartbeat = Registration::new(
        "heartbeat-controller",
        "Shows in a ConfigMap which replica is at work",
        start_heartbeat,
    );
    let mut registry = controllers::registry();
    registry
        .register(key_count.alias("key-count"))?
        .register(heartbeat.alias("heartbeat").off_by_default())?;
    Ok(cli::main(registry, Kinds::builtin()))
}

/// A reconcile loop, with no configuration.
async fn start_key_count(context: Context, (): ()) -> Result<Outcome, StartError> {
    let api = Api::<ConfigMap>::namespaced(context.client(), context.namespace());
    let labelled = watcher::Config::default().labels("example.com/count-keys");
    let controller = Controller::new(api.clone(), labelled);
    context.drive(controller, move |configmap| {
        count_keys(api.clone(), configmap)
    });
    Ok(Outcome::Started)
}

async fn count_keys(api: Api<ConfigMap>, configmap: Arc<ConfigMap>) -> kube::Result<Action> {
    let keys = configmap.data.iter().flatten().count().to_string();
    if configmap.annotations().get("example.com/keys") != Some(&keys) {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {"example.com/keys": keys}}}));
        api.patch(&configmap.name_any(), &PatchParams::default(), &patch)
            .await?;
    }
    Ok(Action::await_change())
}

#[derive(Clone, clap::Args)]
struct HeartbeatConfig {
    /// What this replica calls itself
    #[arg(long, env = "POD_NAME", value_name = "NAME")]
    heartbeat_name: Option<String>,
    /// The pause between beats
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration::parse_unsigned)]
    heartbeat_interval: Duration,
}

/// A plain task, with flags of its own.
async fn start_heartbeat(context: Context, config: HeartbeatConfig) -> Result<Outcome, StartError> {
    let name = config
        .heartbeat_name
        .ok_or("set --heartbeat-name or POD_NAME")?;
    let api = Api::<ConfigMap>::namespaced(context.client(), context.namespace());
    context.spawn("beat", async move {
        let params = PatchParams::apply("heartbeat").force();
        loop {
            let data = json!({"replica": name, "time": Timestamp::now().to_string()});
            let beat = Patch::Apply(json!({
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {"name": "heartbeat"},
                "data": data,
            }));
            if let Err(error) = api.patch("heartbeat", &params, &beat).await {
                tracing::warn!(%error, "missed a beat");
            }
            tokio::time::sleep(config.heartbeat_interval).await;
        }
    });
    Ok(Outcome::Started)
}
