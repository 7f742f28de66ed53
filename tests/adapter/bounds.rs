//! A slow or dead sink costs bounded memory and bounded effort.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::StatusCode;
use testbed::{Sink, address};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use crate::{adapter, feed, numbers};

/// Time for a request to show up that should never be made.
const OPPORTUNITY: Duration = Duration::from_millis(300);

/// A sink that answers nothing until the semaphore is closed.
pub fn gated_sink() -> (Sink, Arc<Semaphore>) {
    let gate = Arc::new(Semaphore::new(0));
    let sinks_gate = gate.clone();
    let sink = Sink::answering(address(), move |_| {
        let gate = sinks_gate.clone();
        async move { drop(gate.acquire().await) }
    });
    (sink, gate)
}

#[tokio::test]
async fn a_slow_sink_gets_exactly_the_concurrency() {
    let (feed, (sink, gate)) = (feed().await, gated_sink());
    feed.publish(numbers(400)).await;
    let adapter = adapter(&feed, &sink.url(), &[("DELIVERY_CONCURRENCY", "150")]);
    sink.wait_for(150).await;
    sleep(OPPORTUNITY).await;
    assert_eq!(sink.received().len(), 150);
    assert_eq!(
        adapter
            .metric("tidegate_adapter_in_flight_messages", &[])
            .await,
        150.0
    );
    gate.close();
    adapter.wait_for(400, "delivered").await;
}

#[tokio::test]
async fn a_slow_sink_gets_no_more_than_64_mib() {
    let (feed, (sink, gate)) = (feed().await, gated_sink());
    feed.publish(vec![vec![0; 4 << 20]; 18]).await;
    let adapter = adapter(&feed, &sink.url(), &[]);
    sink.wait_for(16).await;
    sleep(OPPORTUNITY).await;
    assert_eq!(sink.received().len(), 16);
    let bytes = adapter
        .metric("tidegate_adapter_in_flight_bytes", &[])
        .await;
    assert_eq!(bytes, f64::from(64 << 20));
    gate.close();
    adapter.wait_for(18, "delivered").await;
}

#[tokio::test]
async fn a_failing_sink_is_not_hammered_though_the_backlog_is_deep() {
    let feed = feed().await;
    let sink = Sink::answering(address(), |_| async { StatusCode::SERVICE_UNAVAILABLE });
    feed.publish(numbers(1000)).await;
    let _adapter = adapter(&feed, &sink.url(), &[("DELIVERY_CONCURRENCY", "20")]);
    sink.wait_for(20).await;
    let began = Instant::now();
    sleep(Duration::from_secs(2)).await;
    // Each place waits 75 ms twice, and then at least three quarters as long as it has been failing.
    let rounds = 4.0 + (began.elapsed().as_secs_f64() / 0.075).log(1.75);
    let requests = sink.received().len();
    assert!((requests as f64) < 20.0 * rounds, "{requests} requests");
}
