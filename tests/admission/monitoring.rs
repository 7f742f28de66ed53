//! Metrics, alerts, the dashboard and traces.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::process::Command;

use http_body_util::{BodyExt, Full};
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::{Value, json};
use testbed::{
    Cluster, Process, Standalone, address, checkout, eventually, http_client, output, review, tool,
};

use crate::chart::rendered;
use crate::{TIDEGATE, pullsubscription};

fn alert_rules() -> Value {
    rendered("PrometheusRule", &["--set=metrics.alerts.enabled=true"])["spec"].take()
}

#[test]
fn the_alerts_fire_when_they_should_and_each_is_explained() {
    let (folder, rules) = (tempfile::tempdir().unwrap(), alert_rules());
    std::fs::write(folder.path().join("rules.json"), rules.to_string()).unwrap();
    std::fs::write(folder.path().join("test.yaml"), include_str!("alerts.yaml")).unwrap();
    let tested = output(
        tool("promtool")
            .current_dir(&folder)
            .args(["test", "rules", "test.yaml"]),
        "",
    );
    tested.unwrap_or_else(|error| panic!("{error}"));

    let manual = std::fs::read_to_string(checkout("docs/operations.md")).unwrap();
    for rule in rules["groups"][0]["rules"].as_array().unwrap() {
        assert!(
            manual.contains(rule["alert"].as_str().unwrap()),
            "{}",
            rule["alert"]
        );
    }
}

#[tokio::test]
async fn every_metric_that_the_chart_names_is_exported() {
    let cluster = Cluster::start().await;
    cluster.install(&[]);
    let server = cluster.serve(&mut cluster.serve_command(TIDEGATE)).await;
    cluster
        .apply(&pullsubscription("reconciled").to_string())
        .unwrap();
    let plain = address();
    let _adapter = Process::spawn(Command::new(TIDEGATE).arg("adapter").envs([
        ("PUBSUB_EMULATOR_HOST", "127.0.0.1:1"),
        ("PROJECT_ID", "acme"),
        ("PUBSUB_TOPIC_ID", "orders"),
        ("PUBSUB_SUBSCRIPTION_ID", "orders"),
        ("SINK_URI", "http://127.0.0.1:1"),
        ("METRICS_LISTEN", &plain.to_string()),
    ]));

    let dashboard = rendered("ConfigMap", &["--set=metrics.dashboard.enabled=true"]);
    let dashboard: Value =
        serde_json::from_str(dashboard["data"]["tidegate.json"].as_str().unwrap()).unwrap();
    let text = format!("{dashboard}{}", alert_rules());
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
    let named: BTreeSet<_> = words.filter(|it| it.starts_with("tidegate_")).collect();
    assert!(named.len() > 10);
    let expositions = eventually("every named metric", async || {
        let adapter = async {
            http_client()
                .get(format!("http://{plain}/metrics"))
                .send()
                .await?
                .text()
                .await
        };
        let both = [
            server.get("/metrics").await?,
            adapter.await.map_err(|it| it.to_string())?,
        ];
        let lines = both.iter().flat_map(|it| it.lines());
        let exported: BTreeSet<_> = lines.filter_map(|it| it.split(['{', ' ']).next()).collect();
        let missing = named.difference(&exported).next().map(|it| it.to_string());
        missing.map_or(Ok(both), Err)
    })
    .await;
    output(tool("promtool").args(["check", "metrics"]), &expositions[0]).unwrap();

    let panels = dashboard["panels"].as_array().unwrap().iter();
    let queries = panels.map(|it| {
        it["targets"][0]["expr"]
            .as_str()
            .unwrap()
            .replace("$__rate_interval", "5m")
    });
    let rules: Vec<_> = queries
        .map(|it| json!({"record": "panel", "expr": it}))
        .collect();
    let rules = json!({"groups": [{"name": "dashboard", "rules": rules}]});
    output(
        tool("promtool").args(["check", "rules", "/dev/stdin"]),
        &rules.to_string(),
    )
    .unwrap();
}

#[tokio::test]
async fn a_review_continues_the_api_servers_trace() {
    let collector = tokio::net::TcpListener::bind(address()).await.unwrap();
    let flag = format!("--otlp-endpoint=http://{}", collector.local_addr().unwrap());
    let tidegate = Standalone::start(TIDEGATE, &[&flag]).await;
    let (trace, parent) = ([0xab; 16], [0xcd; 8]);
    for traceparent in [
        format!("00-{}-{}-01", "ab".repeat(16), "cd".repeat(8)),
        format!("00-{}-{}-00", "ef".repeat(16), "cd".repeat(8)),
    ] {
        let request = tidegate
            .client
            .post(format!("https://{}/validate", tidegate.address()));
        let request = request.header("traceparent", traceparent);
        request
            .json(&review(&pullsubscription("a"), &Value::Null))
            .send()
            .await
            .unwrap();
    }
    tidegate.server.process.signal("TERM");

    let (sender, mut exports) = tokio::sync::mpsc::unbounded_channel();
    let service = service_fn(move |request: http::Request<hyper::body::Incoming>| {
        let sender = sender.clone();
        async move {
            assert!(request.uri().path().ends_with("TraceService/Export"));
            sender
                .send(request.collect().await.unwrap().to_bytes())
                .unwrap();
            Ok::<_, Infallible>(http::Response::new(Full::<bytes::Bytes>::default()))
        }
    });
    let accepted = tokio::time::timeout(testbed::PATIENCE, collector.accept()).await;
    let stream = TokioIo::new(accepted.unwrap().unwrap().0);
    tokio::spawn(http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service));
    let export = exports.recv().await.unwrap();
    let holds = |part: &[u8]| export.windows(part.len()).any(|it| it == part);
    assert!(holds(&trace) && holds(&parent) && holds(b"/validate") && holds(b"pullsubscription"));
    assert!(
        !holds(&[0xef; 16]),
        "a trace that its caller did not sample was exported"
    );
}
