//! Google's Pub/Sub emulator, driven over REST. Names are full: `projects/P/topics/T`.

use std::net::SocketAddr;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use crate::{Process, address, checkout, eventually, http_client};

/// A running emulator. Dropping it kills it.
pub struct Emulator {
    address: SocketAddr,
    client: reqwest::Client,
    _process: Process,
}

impl Emulator {
    /// Starts one, and waits until it answers.
    pub async fn start() -> Self {
        let address = address();
        let mut process = Process::spawn(
            Command::new(checkout("scripts/testbed")).args(["emulator", &address.to_string()]),
        );
        eventually("the Pub/Sub emulator", async || {
            assert!(process.status().is_none(), "{}", process.log());
            http_client().get(format!("http://{address}/")).send().await
        })
        .await;
        Self {
            address,
            client: http_client(),
            _process: process,
        }
    }

    /// Where it listens: the value of `PUBSUB_EMULATOR_HOST`.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Creates a topic.
    pub async fn create_topic(&self, topic: &str) {
        self.expect(Method::PUT, topic, json!({})).await;
    }

    /// Creates a subscription. `settings` is an object such as `{"ackDeadlineSeconds": 10}`.
    pub async fn create_subscription(&self, subscription: &str, topic: &str, mut settings: Value) {
        settings["topic"] = topic.into();
        self.expect(Method::PUT, subscription, settings).await;
    }

    /// A topic, a subscription or a list of them, or `None` if there is no such thing.
    pub async fn get(&self, name: &str) -> Option<Value> {
        match self.call(Method::GET, name, Value::Null).await {
            Ok(found) => Some(found),
            Err((StatusCode::NOT_FOUND, _)) => None,
            Err(refusal) => panic!("getting {name}: {refusal:?}"),
        }
    }

    /// Deletes a topic or a subscription.
    pub async fn delete(&self, name: &str) {
        self.expect(Method::DELETE, name, Value::Null).await;
    }

    /// A message for [`Self::publish`], to which `attributes` and `orderingKey` may be added.
    pub fn message(data: impl AsRef<[u8]>) -> Value {
        json!({"data": BASE64_STANDARD.encode(data)})
    }

    /// Publishes `messages` in one request, and gives their IDs.
    pub async fn publish(
        &self,
        topic: &str,
        messages: impl IntoIterator<Item = Value>,
    ) -> Vec<String> {
        let request = json!({"messages": Value::from_iter(messages)});
        let path = format!("{topic}:publish");
        let mut published = self.expect(Method::POST, &path, request).await;
        serde_json::from_value(published["messageIds"].take()).expect("a list of IDs")
    }

    /// Leases the messages that are waiting, up to a thousand, without acking them.
    pub async fn pull(&self, subscription: &str) -> Vec<Value> {
        let request = json!({"returnImmediately": true, "maxMessages": 1000});
        let path = format!("{subscription}:pull");
        let mut pulled = self.expect(Method::POST, &path, request).await;
        serde_json::from_value(pulled["receivedMessages"].take()).unwrap_or_default()
    }

    /// Any call of the REST API, at `/v1/PATH`, with no body if `body` is null.
    pub async fn call(
        &self,
        method: Method,
        path: &str,
        body: Value,
    ) -> Result<Value, (StatusCode, String)> {
        let url = format!("http://{}/v1/{path}", self.address);
        // A pooled connection would die with its runtime, and tests that share an emulator have one each.
        let mut request = self
            .client
            .request(method, url)
            .header("connection", "close");
        if !body.is_null() {
            request = request.json(&body);
        }
        let response = request.send().await.expect("the emulator answers");
        let status = response.status();
        let text = response.text().await.expect("a whole answer");
        if !status.is_success() {
            return Err((status, text));
        }
        Ok(serde_json::from_str(&text).expect("JSON"))
    }

    async fn expect(&self, method: Method, path: &str, body: Value) -> Value {
        let answer = self.call(method.clone(), path, body).await;
        answer.unwrap_or_else(|refusal| panic!("{method} {path}: {refusal:?}"))
    }
}
