//! Leases while a delivery runs, and what SIGTERM does with messages in each state.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::json;
use testbed::{Adapter, Feed, Sink};

use crate::bounds::gated_sink;
use crate::{TIDEGATE, adapter, emulator, feed, numbers, text};

#[tokio::test]
async fn sigterm_finishes_what_is_in_flight_and_hands_back_the_rest_at_once() {
    let (feed, (slow_sink, gate)) = (feed().await, gated_sink());
    feed.publish(numbers(500)).await;
    let mut first = adapter(&feed, &slow_sink.url(), &[("DELIVERY_CONCURRENCY", "10")]);
    slow_sink.wait_for(10).await;

    first.process.signal("TERM");
    assert_eq!(first.wait_for_readiness("stopping").await, 503);
    first.wait_for(1, "handed_back").await;
    let sink = Sink::start();
    let second = adapter(&feed, &sink.url(), &[]);
    sink.wait_for(490).await;

    assert!(first.process.status().is_none(), "it left its deliveries");
    gate.close();
    assert!(first.process.exit().await.success());
    second.stop().await;

    let received = [slow_sink.received(), sink.received()].concat();
    assert_eq!(received.len(), 500);
    assert_eq!(
        received.iter().map(text).collect::<BTreeSet<_>>().len(),
        500
    );
    assert!(feed.emulator.pull(&feed.subscription).await.is_empty());
}

#[tokio::test]
async fn an_idle_adapter_leaves_no_stream_behind() {
    let (feed, sink) = (feed().await, Sink::start());
    let adapter = adapter(&feed, &sink.url(), &[]);
    adapter.wait_for_readiness("ok").await;
    adapter.stop().await;
    feed.publish(["later"]).await;
    // A stream that the emulator still served would take it within 50 ms.
    tokio::time::sleep(Duration::from_millis(300)).await;
    assert_eq!(feed.emulator.pull(&feed.subscription).await.len(), 1);
}

/// These take as long as the times that they are about, so they run together.
#[tokio::test]
async fn deadlines() {
    tokio::join!(
        a_delivery_outlasts_the_ack_deadline(),
        a_request_that_outlasts_the_grace_period_is_nacked(),
        the_last_acks_are_sent_before_the_exit(),
    );
}

/// Well past a deadline of 10 s.
const EXPIRY: Duration = Duration::from_secs(16);

async fn short_lease() -> Feed<'static> {
    Feed::new(emulator().await, json!({"ackDeadlineSeconds": 10})).await
}

async fn a_delivery_outlasts_the_ack_deadline() {
    let (feed, (sink, _gate)) = (short_lease().await, gated_sink());
    feed.publish(["kept"]).await;
    let _adapter = Adapter::start(TIDEGATE, &feed, &sink.url(), &[]);
    sink.wait_for(1).await;
    tokio::time::sleep(EXPIRY).await;
    assert_eq!(sink.received().len(), 1);
}

async fn a_request_that_outlasts_the_grace_period_is_nacked() {
    let (feed, (sink, _gate)) = (feed().await, gated_sink());
    feed.publish(["stuck"]).await;
    let adapter = adapter(&feed, &sink.url(), &[]);
    sink.wait_for(1).await;
    assert!(adapter.stop().await.contains(r#""outcome":"abandoned""#));
    assert_eq!(feed.emulator.pull(&feed.subscription).await.len(), 1);
}

async fn the_last_acks_are_sent_before_the_exit() {
    let (feed, (sink, gate)) = (short_lease().await, gated_sink());
    feed.publish(numbers(3)).await;
    let env = [("DELIVERY_CONCURRENCY", "2")];
    let mut adapter = Adapter::start(TIDEGATE, &feed, &sink.url(), &env);
    sink.wait_for(2).await;
    adapter.process.signal("TERM");
    adapter.wait_for(1, "handed_back").await;
    gate.close();
    assert!(adapter.process.exit().await.success());
    tokio::time::sleep(EXPIRY).await;
    assert_eq!(feed.emulator.pull(&feed.subscription).await.len(), 1);
}
