//! With `ORDERED`, each key is delivered in order and keys run side by side.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::StatusCode;
use parking_lot::Mutex;
use serde_json::{Value, json};
use testbed::{Emulator, Feed, Sink, address};

use crate::bounds::gated_sink;
use crate::{adapter, emulator, feed, feed_with_dead_letters, numbers, text};

const ORDERED: (&str, &str) = ("ORDERED", "true");

/// The numbers below `count`, on each of `keys`.
async fn publish(feed: &Feed<'_>, keys: &[&str], count: usize) {
    for key in keys {
        let messages = numbers(count).map(|number| {
            let mut message = Emulator::message(number);
            message["orderingKey"] = json!(key);
            message["attributes"] = json!({"key": key});
            message
        });
        feed.emulator.publish(&feed.topic, messages).await;
    }
}

/// The emulator sends a key's messages one by one where the subscription is ordered. Pub/Sub
/// sends them in batches, which an unordered subscription of the emulator stands in for.
fn subscriptions() -> [Value; 2] {
    [true, false].map(|on| json!({"enableMessageOrdering": on, "ackDeadlineSeconds": 600}))
}

#[tokio::test]
async fn each_key_stays_in_order_through_failures() {
    const KEYS: [&str; 4] = ["a", "b", "c", "d"];
    for settings in subscriptions() {
        let accepted = Arc::new(Mutex::new(BTreeMap::<String, Vec<String>>::new()));
        let (ledger, random) = (accepted.clone(), Mutex::new(fastrand::Rng::with_seed(3)));
        let sink = Sink::answering(address(), move |request| {
            let (ledger, roll) = (ledger.clone(), random.lock().u64(..20));
            async move {
                tokio::time::sleep(Duration::from_millis(roll)).await;
                if roll % 4 == 0 {
                    return StatusCode::INTERNAL_SERVER_ERROR;
                }
                let (key, number) = (request.header("ce-key").into(), text(&request).into());
                ledger.lock().entry(key).or_default().push(number);
                StatusCode::OK
            }
        });
        let feed = Feed::new(emulator().await, settings).await;
        publish(&feed, &KEYS, 10).await;
        let adapter = adapter(&feed, &sink.url(), &[ORDERED]);

        adapter.wait_for(40, "delivered").await;
        assert!(adapter.deliveries("rejected").await > 0.0);
        let in_order = KEYS.map(|key| (key.to_owned(), numbers(10).collect()));
        assert_eq!(*accepted.lock(), BTreeMap::from(in_order));
    }
}

#[tokio::test]
async fn a_stalled_key_holds_back_no_other_and_its_queue_is_handed_back_on_sigterm() {
    let (feed, (sink, gate)) = (feed().await, gated_sink());
    publish(&feed, &["a", "b", "c"], 4).await;
    publish(&feed, &[""], 2).await;
    let mut adapter = adapter(&feed, &sink.url(), &[ORDERED]);
    sink.wait_for(5).await;

    adapter.process.signal("TERM");
    adapter.wait_for(9, "handed_back").await;
    gate.close();
    assert!(adapter.process.exit().await.success());
    let received = sink.received();
    let mut sent: Vec<_> = received
        .iter()
        .map(|r| [r.header("ce-key"), text(r)].concat())
        .collect();
    sent.sort();
    assert_eq!(sent, ["0", "1", "a0", "b0", "c0"]);
    assert_eq!(feed.emulator.pull(&feed.subscription).await.len(), 9);
}

#[tokio::test]
async fn with_a_dead_letter_topic_a_failure_nacks_the_head_and_all_behind_it() {
    // At a concurrency of one, those behind the head have not even been taken in when it fails.
    for concurrency in ["1000", "1"] {
        let (feed, _dead) = feed_with_dead_letters(json!({"ackDeadlineSeconds": 600})).await;
        let has_failed = AtomicBool::new(false);
        let sink = Sink::answering(address(), move |_| {
            let stalls = has_failed.swap(true, Ordering::Relaxed);
            async move {
                if stalls {
                    std::future::pending::<()>().await;
                }
                StatusCode::BAD_REQUEST
            }
        });
        publish(&feed, &["a"], 3).await;
        let env = [ORDERED, ("DELIVERY_CONCURRENCY", concurrency)];
        let adapter = adapter(&feed, &sink.url(), &env);
        sink.wait_for(2).await;
        assert_eq!(adapter.deliveries("handed_back").await, 2.0);
    }
}
