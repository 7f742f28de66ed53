//! Whatever stops the pull shows in `/readyz`, never ends the process, and mends without help.

use std::sync::atomic::{AtomicBool, Ordering};

use http::StatusCode;
use serde_json::json;
use testbed::{Relay, Sink, address, until};

use crate::{adapter, feed, text};

#[tokio::test]
async fn a_restarted_sink_gets_what_it_missed() {
    let (feed, sink) = (feed().await, Sink::start());
    let adapter = adapter(&feed, &sink.url(), &[]);
    feed.publish(["before"]).await;
    adapter.wait_for(1, "delivered").await;

    let address = sink.address();
    drop(sink);
    feed.publish(["meanwhile"]).await;
    adapter.wait_for(2, "unreachable").await;
    assert_eq!(adapter.get("/readyz").await.0, 200);

    let sink = Sink::answering(address, |_| async {});
    assert_eq!(text(&sink.wait_for(1).await[0]), "meanwhile");
}

#[tokio::test]
async fn a_broken_stream_is_unready_until_it_heals() {
    let (feed, sink, front) = (feed().await, Sink::start(), address());
    let front_host = front.to_string();
    let adapter = adapter(&feed, &sink.url(), &[("PUBSUB_EMULATOR_HOST", &front_host)]);
    // Published again and again, because the emulator goes on serving the stream that was cut.
    let arrives = async |payload| {
        until(payload, async || {
            feed.publish([payload]).await;
            sink.received().iter().any(|r| text(r) == payload)
        })
        .await;
    };
    assert_eq!(adapter.wait_for_readiness("cannot connect").await, 503);
    assert_eq!(adapter.get("/healthz").await.0, 200);

    let relay = Relay::start(front, &[feed.emulator.address()]).await;
    arrives("first").await;
    assert_eq!(adapter.get("/readyz").await.0, 200);

    relay.cut().await;
    adapter.wait_for_readiness("cannot pull").await;
    let _relay = Relay::start(front, &[feed.emulator.address()]).await;
    // With nothing to pull, too, it finds out that it can.
    assert_eq!(adapter.wait_for_readiness("ok").await, 200);
    arrives("second").await;
    assert!(
        adapter
            .metric("tidegate_adapter_pull_failures_total", &[])
            .await
            >= 2.0
    );
}

#[tokio::test]
async fn a_deleted_subscription_is_unready_until_it_is_made_again() {
    let (feed, sink) = (feed().await, Sink::start());
    let adapter = adapter(&feed, &sink.url(), &[]);
    feed.publish(["before"]).await;
    adapter.wait_for(1, "delivered").await;

    feed.emulator.delete(&feed.subscription).await;
    adapter.wait_for_readiness("NOT_FOUND").await;
    feed.emulator
        .create_subscription(&feed.subscription, &feed.topic, json!({}))
        .await;
    feed.publish(["after"]).await;
    adapter.wait_for(2, "delivered").await;
    assert_eq!(adapter.get("/readyz").await.0, 200);
}

#[tokio::test]
async fn the_project_comes_from_the_metadata_server_once_that_answers() {
    let (feed, sink) = (feed().await, Sink::start());
    let (project, is_up) = (feed.project.clone(), AtomicBool::new(false));
    let metadata = Sink::answering(address(), move |_| {
        let answer = is_up.swap(true, Ordering::Relaxed).then(|| project.clone());
        std::future::ready(answer.ok_or(StatusCode::SERVICE_UNAVAILABLE))
    });
    feed.publish(["hi"]).await;
    let host = metadata.address().to_string();
    let _adapter = adapter(
        &feed,
        &sink.url(),
        &[("PROJECT_ID", ""), ("GCE_METADATA_HOST", &host)],
    );

    assert!(
        sink.wait_for(1).await[0]
            .header("ce-source")
            .ends_with(&feed.topic)
    );
    let asked = metadata.received().remove(1);
    assert_eq!(asked.uri, "/computeMetadata/v1/project/project-id");
    assert_eq!(asked.header("metadata-flavor"), "Google");
}
