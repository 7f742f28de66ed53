//! Tidegate's events are the original's, header for header and byte for byte.

use std::future::ready;

use futures::StreamExt;
use serde_json::json;
use testbed::{Emulator, Sink, until};

use crate::cases::{self, Stage};
use crate::{adapter, emulator, feed};

#[tokio::test]
async fn every_converter_matches_the_original_but_for_its_faults() {
    let emulator = emulator().await;
    let check = async |case: cases::Case| {
        let stage = Stage::set(&case, emulator).await;
        let adapter = adapter(&stage.feed, &stage.sink.url(), &stage.env());
        until(&case.name, async || {
            adapter
                .metric("tidegate_adapter_deliveries_total", &[])
                .await
                > 0.0
        })
        .await;
        let expected = match case.differs_because {
            Some(_) => case.tidegate,
            None => case.original,
        };
        let (name, arrived) = (case.name, stage.arrived());
        (arrived != expected)
            .then(|| format!("{name}\n     got {arrived:?}\nexpected {expected:?}"))
    };
    let checks = futures::stream::iter(cases::load()).map(check);
    let wrong: Vec<_> = checks.buffer_unordered(4).filter_map(ready).collect().await;
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
async fn empty_binary_and_10_mb_payloads_arrive_byte_for_byte() {
    let mut largest = vec![0; 10_000_000];
    fastrand::Rng::with_seed(1).fill(&mut largest);
    let payloads = [Vec::new(), (0..=255).collect(), largest];

    let (feed, sink) = (feed().await, Sink::start());
    for (number, payload) in payloads.iter().enumerate() {
        let mut message = Emulator::message(payload);
        message["attributes"] = json!({"number": number.to_string()});
        feed.emulator.publish(&feed.topic, [message]).await;
    }
    let _adapter = adapter(&feed, &sink.url(), &[]);

    let mut received = sink.wait_for(payloads.len()).await;
    received.sort_by_key(|request| request.header("ce-number").to_owned());
    for (request, payload) in received.iter().zip(&payloads) {
        assert!(request.body == payload, "{} bytes", payload.len());
    }
}
