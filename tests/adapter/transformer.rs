//! What a transformer's answer does to a message. Its good replies are among the recorded cases.

use std::sync::atomic::{AtomicUsize, Ordering};

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use testbed::{Sink, address};

use crate::{adapter, feed, numbers};

fn reply(body: impl Into<Body>) -> Response {
    let core = [
        ("ce-specversion", "1.0"),
        ("ce-id", "7"),
        ("ce-source", "/t"),
        ("ce-type", "t"),
    ];
    (core, body.into()).into_response()
}

/// Sent with no `Content-Length`.
fn chunks(mebibytes: usize) -> Body {
    let chunks = (0..mebibytes).map(|_| std::io::Result::Ok(vec![7_u8; 1 << 20]));
    Body::from_stream(futures::stream::iter(chunks))
}

#[tokio::test]
async fn any_failure_starts_again_from_the_transformer_and_no_reply_filters() {
    let next = AtomicUsize::new(0);
    let transformer = Sink::answering(address(), move |_| {
        std::future::ready(match next.fetch_add(1, Ordering::Relaxed) {
            0 => StatusCode::SERVICE_UNAVAILABLE.into_response(),
            1 => [("ce-specversion", "9.9")].into_response(),
            2 => ([("content-type", "application/cloudevents+json")], "{").into_response(),
            3 => reply(vec![0; 17 << 20]),
            4 => reply(chunks(17)),
            5 => reply("changed"),
            _ => "not an event".into_response(),
        })
    });
    let sink = Sink::answering(address(), |_| async { StatusCode::BAD_GATEWAY });
    let feed = feed().await;
    feed.publish(["original"]).await;
    let adapter = adapter(
        &feed,
        &sink.url(),
        &[("TRANSFORMER_URI", &transformer.url())],
    );

    adapter.wait_for(1, "filtered").await;
    assert_eq!(adapter.deliveries("bad_reply").await, 4.0);
    assert_eq!(adapter.deliveries("rejected").await, 2.0);
    assert_eq!(
        adapter
            .metric("source_event_count", &[r#"event_type="t""#])
            .await,
        1.0
    );
    adapter.stop().await;

    let (asked, sent) = (transformer.received(), sink.received());
    assert!(asked.len() == 7 && asked.iter().all(|request| request.body == "original"));
    assert!(sent.len() == 1 && sent[0].body == "changed");
    assert_eq!(
        sent[0].header("traceparent"),
        asked[5].header("traceparent")
    );
}

#[tokio::test]
async fn large_replies_take_turns_and_all_arrive() {
    let transformer = Sink::answering(address(), |_| async { reply(chunks(3)) });
    let sink = Sink::forgetful(address(), |request| async move {
        assert_eq!(request.body.len(), 3 << 20);
    });
    let feed = feed().await;
    feed.publish(numbers(40)).await;
    let adapter = adapter(
        &feed,
        &sink.url(),
        &[("TRANSFORMER_URI", &transformer.url())],
    );
    adapter.wait_for(40, "delivered").await;
}
