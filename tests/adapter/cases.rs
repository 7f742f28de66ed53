//! The cases of `events.jsonl`: a message, and the request that knative-gcp's adapter made of it.
//! The benchmark's `record` command writes those requests; the tests hold Tidegate to them.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderMap, StatusCode};
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use testbed::{Emulator, Feed, Received, Sink, address, checkout, eventually};

pub const FILE: &str = "tests/adapter/events.jsonl";

/// Headers that name the client or the server, and say nothing of the event.
const INCIDENTAL: [&str; 3] = ["host", "user-agent", "accept-encoding"];

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Case {
    pub name: String,
    pub adapter_type: String,
    pub attributes: BTreeMap<String, String>,
    pub data: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub overrides: BTreeMap<String, String>,
    /// What a transformer answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply: Option<Http>,
    /// What the original's sink received, if anything.
    pub original: Option<Http>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub differs_because: Option<String>,
    /// What Tidegate's sink receives, where the two differ.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tidegate: Option<Http>,
}

/// `{project}`, `{id}`, `{time}`, `{trace}` and `{span}` stand for what changes from run to run.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Http {
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

pub fn load() -> Vec<Case> {
    let lines = std::fs::read_to_string(checkout(FILE)).unwrap();
    lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// A case whose message is published, with all that an adapter needs to deliver it.
pub struct Stage<'a> {
    pub feed: Feed<'a>,
    pub sink: Sink,
    _transformer: Option<Sink>,
    env: [(&'static str, String); 3],
    id: String,
    time: String,
}

impl<'a> Stage<'a> {
    pub async fn set(case: &Case, emulator: &'a Emulator) -> Self {
        let feed = Feed::new(emulator, json!({})).await;
        // A second subscription is the only way to learn the publish time.
        let witness = format!("{}-witness", feed.subscription);
        emulator
            .create_subscription(&witness, &feed.topic, json!({}))
            .await;
        let mut message = Emulator::message(&case.data);
        message["attributes"] = json!(case.attributes);
        let id = emulator.publish(&feed.topic, [message]).await.remove(0);
        let pull = async || emulator.pull(&witness).await.pop().ok_or("nothing");
        let seen = eventually("the message", pull).await;
        let time = seen["message"]["publishTime"].as_str().unwrap();

        let transformer = case.reply.clone().map(|Http { headers, body }| {
            let headers = headers
                .iter()
                .map(|(k, v)| (k.parse().unwrap(), v.parse().unwrap()));
            let reply = (StatusCode::OK, HeaderMap::from_iter(headers), body);
            Sink::answering(address(), move |_| std::future::ready(reply.clone()))
        });
        let overrides = BASE64_STANDARD.encode(json!(case.overrides).to_string());
        Self {
            feed,
            sink: Sink::start(),
            env: [
                ("ADAPTER_TYPE", case.adapter_type.clone()),
                ("K_CE_EXTENSIONS", overrides),
                (
                    "TRANSFORMER_URI",
                    transformer.iter().map(Sink::url).collect(),
                ),
            ],
            _transformer: transformer,
            id,
            time: time.parse::<Timestamp>().unwrap().to_string(),
        }
    }

    pub fn env(&self) -> Vec<(&str, &str)> {
        self.env
            .iter()
            .map(|(name, value)| (*name, value.as_str()))
            .collect()
    }

    /// The first request to the sink.
    pub fn arrived(&self) -> Option<Http> {
        let request = self.sink.received().into_iter().next()?;
        assert_eq!(request.method, "POST");
        let body = str::from_utf8(&request.body).unwrap();
        let names = request.headers.keys().map(|name| name.as_str());
        let mut headers: BTreeMap<_, _> = names
            .filter(|name| !INCIDENTAL.contains(name))
            .map(|name| (name.to_owned(), self.header(&request, name)))
            .collect();
        assert_eq!(
            headers.remove("content-length"),
            Some(body.len().to_string())
        );
        let body = body
            .replace(
                &format!(r#""messageId":"{}""#, self.id),
                r#""messageId":"{id}""#,
            )
            .replace(&self.time, "{time}");
        Some(Http { headers, body })
    }

    fn header(&self, request: &Received, name: &str) -> String {
        assert_eq!(request.headers.get_all(name).iter().count(), 1, "{name}");
        let value = request.header(name);
        match name {
            "ce-id" if value == self.id => "{id}".to_owned(),
            "ce-time" if value == self.time => "{time}".to_owned(),
            "traceparent" => {
                assert_eq!(
                    value.split('-').map(str::len).collect::<Vec<_>>(),
                    [2, 32, 16, 2]
                );
                let (trace, flags) = (&value[3..35], &value[53..]);
                let inherited = request.header("ce-traceparent").contains(trace);
                format!(
                    "00-{}-{{span}}-{flags}",
                    if inherited { trace } else { "{trace}" }
                )
            }
            _ => value.replace(&self.feed.project, "{project}"),
        }
    }
}
