//! What concerns the whole install: its ConfigMaps, its flags, and restarts.

use serde_json::json;
use testbed::{NAMESPACE, Server, until};

use testbed::world::*;

pub async fn adapters_follow_the_config_maps(world: &World, server: &Server) {
    let (system, space) = (world.existing(NAMESPACE), world.space("configured").await);
    let pull = space.pull("orders", json!({})).await;
    pull.adapter_gets("K_LOGGING_CONFIG", r#"{"level":"info"}"#)
        .await;
    let logs_passes = || server.process.log().contains("finished a pass");
    assert!(!logs_passes());
    for (name, data, replacement) in [
        (
            "config-observability",
            json!({"metrics.backend-destination": "stackdriver"}),
            "Managed Service for Prometheus",
        ),
        (
            "config-tracing",
            json!({"backend": "zipkin"}),
            "otlp-endpoint",
        ),
    ] {
        system.create(CONFIG_MAP, name, json!({"data": data})).await;
        system.event("SettingIgnored", replacement).await;
    }
    system
        .create(
            CONFIG_MAP,
            "config-logging",
            json!({"data": {"loglevel.receive_adapter": "debug", "loglevel.controller": "debug"}}),
        )
        .await;
    pull.adapter_gets("K_LOGGING_CONFIG", r#"{"level":"debug"}"#)
        .await;
    let otlp = json!({"backend": "otlp", "otlp-endpoint": "http://otel:4317", "debug": "true"});
    system
        .patch(CONFIG_MAP, "config-tracing", json!({"data": otlp}))
        .await;
    pull.adapter_gets(
        "K_TRACING_CONFIG",
        r#"{"endpoint":"http://otel:4317","sampleRate":1.0}"#,
    )
    .await;
    pull.ready().await;
    until("a line at the debug level", async || logs_passes()).await;
}

/// Continues from [`adapters_follow_the_config_maps`].
pub async fn a_restart_writes_nothing(world: &World, server: Server, limit: &str) {
    let space = world.existing("configured");
    let pull = space.handle(&space.get(PULL, "orders").await.unwrap());
    let rolled_out = |it: &serde_json::Value| {
        it["status"]["observedGeneration"] == it["metadata"]["generation"]
            && it["status"]["replicas"] == 1
    };
    pull.child(DEPLOYMENT, rolled_out).await;
    pull.ready().await;
    drop(server);
    world.front.script().writes.clear();
    let server = crate::serve_alone(world, &[limit]).await;
    let objects = world.existing("").list(PULL).await.len() as f64;
    let passes = async || {
        server
            .metric("tidegate_reconcile_total", &["pullsubscription"])
            .await
    };
    until("a pass over every object", async || {
        passes().await >= objects
    })
    .await;
    for namespace in ["configured", "adopted", "drift", "topicless", "moving"] {
        assert_eq!(
            world.front.writes(&format!("/namespaces/{namespace}/")),
            [""; 0]
        );
    }
    assert_eq!(world.front.writes("/v1/projects/"), [""; 0]);

    drop(server);
    let named = [
        limit,
        "--cluster-trigger-authentication=monitoring",
        "--monitoring-url=http://127.0.0.1:1/base/",
    ];
    let _server = crate::serve_alone(world, &named).await;
    let reference = json!({"kind": "ClusterTriggerAuthentication", "name": "monitoring"});
    let scaled = pull
        .child(SCALED_OBJECT, |it| {
            it["spec"]["triggers"][0]["authenticationRef"] == reference
        })
        .await;
    let address = &scaled["spec"]["triggers"][0]["metadata"]["serverAddress"];
    assert_eq!(
        address,
        "http://127.0.0.1:1/base/v1/projects/acme/location/global/prometheus"
    );
    space.gone(AUTHENTICATION, &pull.workload).await;
}
