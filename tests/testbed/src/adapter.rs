//! A receive adapter, run as its Deployment would run it, on a topic and subscription of its own.

use std::ffi::OsStr;
use std::net::SocketAddr;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::Value;

use crate::{Emulator, Process, address, eventually, http_client, metric};

/// A topic with one subscription, in a project that nothing else uses.
pub struct Feed<'a> {
    /// The emulator that holds them.
    pub emulator: &'a Emulator,
    /// The project's ID.
    pub project: String,
    /// The full name of the topic `orders`.
    pub topic: String,
    /// The full name of the subscription `sub`.
    pub subscription: String,
}

impl<'a> Feed<'a> {
    /// Creates both, the subscription with `settings`.
    pub async fn new(emulator: &'a Emulator, settings: Value) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let project = format!("acme-{}-prod", NEXT.fetch_add(1, Ordering::Relaxed));
        let topic = format!("projects/{project}/topics/orders");
        let subscription = format!("projects/{project}/subscriptions/sub");
        emulator.create_topic(&topic).await;
        emulator
            .create_subscription(&subscription, &topic, settings)
            .await;
        Self {
            emulator,
            project,
            topic,
            subscription,
        }
    }

    /// Publishes each of `payloads`, in requests of a size that Pub/Sub takes.
    pub async fn publish(&self, payloads: impl IntoIterator<Item: AsRef<[u8]>>) {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for payload in payloads {
            bytes += payload.as_ref().len();
            batch.push(Emulator::message(payload));
            if batch.len() == 1000 || bytes >= 2_000_000 {
                self.emulator.publish(&self.topic, batch.drain(..)).await;
                bytes = 0;
            }
        }
        if !batch.is_empty() {
            self.emulator.publish(&self.topic, batch).await;
        }
    }

    /// Makes `adapter` stream this feed to `sink`, by the environment that knative-gcp gave its own.
    pub fn configure(&self, adapter: &mut Command, sink: &str) {
        adapter.envs([
            (
                "PUBSUB_EMULATOR_HOST",
                &*self.emulator.address().to_string(),
            ),
            ("PROJECT_ID", &self.project),
            ("PUBSUB_TOPIC_ID", "orders"),
            ("PUBSUB_SUBSCRIPTION_ID", "sub"),
            ("SINK_URI", sink),
            ("TRANSFORMER_URI", ""),
            ("ADAPTER_TYPE", "pubsub_pull"),
            ("K_CE_EXTENSIONS", ""),
            ("K_LOGGING_CONFIG", r#"{"zap-logger-config":""}"#),
            ("K_METRICS_CONFIG", METRICS_CONFIG),
            ("K_TRACING_CONFIG", r#"{"Backend":"none"}"#),
            ("NAME", "billing"),
            ("NAMESPACE", "shop"),
            (
                "RESOURCE_GROUP",
                "pullsubscriptions.internal.events.cloud.google.com",
            ),
        ]);
    }
}

const METRICS_CONFIG: &str = r#"{"Domain":"cloud.google.com/events","Component":"source",
    "ConfigMap":{"metrics.backend-destination":"prometheus"}}"#;

/// A running `tidegate adapter`.
pub struct Adapter {
    /// Its process.
    pub process: Process,
    probes: SocketAddr,
}

impl Adapter {
    /// Starts the program `tidegate` on `feed`, with `env` over the usual environment.
    pub fn start(
        tidegate: impl AsRef<OsStr>,
        feed: &Feed,
        sink: &str,
        env: &[(&str, &str)],
    ) -> Self {
        let probes = address();
        let mut command = Command::new(tidegate);
        feed.configure(command.arg("adapter"), sink);
        command.env("METRICS_LISTEN", probes.to_string());
        Self {
            process: Process::spawn(command.envs(env.iter().copied())),
            probes,
        }
    }

    /// The status and text of one of its probes, once it listens.
    pub async fn get(&self, path: &str) -> (u16, String) {
        let url = format!("http://{}{path}", self.probes);
        let client = http_client();
        eventually(&url, async || {
            let response = client.get(&url).send().await?;
            reqwest::Result::Ok((response.status().as_u16(), response.text().await?))
        })
        .await
    }

    /// Waits until `/readyz` says `text`, which is `ok` when it is ready, and gives the status.
    pub async fn wait_for_readiness(&self, text: &str) -> u16 {
        eventually(&format!("/readyz to say {text:?}"), async || {
            let (status, said) = self.get("/readyz").await;
            let is_it = said.contains(text) && (text == "ok") == (said == "ok\n");
            is_it.then_some(status).ok_or(said)
        })
        .await
    }

    /// See [`metric`].
    pub async fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        metric(&self.get("/metrics").await.1, name, labels)
    }

    /// How many deliveries have had `outcome`.
    pub async fn deliveries(&self, outcome: &str) -> f64 {
        let label = format!("outcome=\"{outcome}\"");
        self.metric("tidegate_adapter_deliveries_total", &[&label])
            .await
    }

    /// Waits until at least `count` deliveries have had `outcome`.
    pub async fn wait_for(&self, count: u32, outcome: &str) {
        eventually(&format!("{count} to be {outcome}"), async || {
            let counted = self.deliveries(outcome).await;
            (counted >= count.into()).ok_or(counted)
        })
        .await;
    }

    /// Sends SIGTERM, checks that it exits 0, and gives its log.
    pub async fn stop(mut self) -> String {
        self.process.signal("TERM");
        let status = self.process.exit().await;
        assert!(status.success(), "the adapter ended with {status}");
        self.process.log()
    }
}
