//! The receive adapter, as a process, against Google's Pub/Sub emulator.

mod attributes;
mod bounds;
mod cases;
mod credentials;
mod delivery;
mod events;
mod healing;
mod ordering;
mod settings;
mod shutdown;
mod soak;
mod transformer;
mod wire;

use std::num::NonZeroUsize;

use serde_json::{Value, json};
use testbed::{Adapter, Emulator, Feed, Received};
use tokio::sync::OnceCell;

const TIDEGATE: &str = env!("CARGO_BIN_EXE_tidegate");

/// Longer than any test waits, so that a message that comes back was nacked and did not expire.
const LONG_LEASE: (&str, &str) = ("ACK_DEADLINE", "10m");

async fn emulator() -> &'static Emulator {
    static SHARED: OnceCell<Emulator> = OnceCell::const_new();
    SHARED.get_or_init(Emulator::start).await
}

/// A feed that redelivers nothing of its own accord while a test runs.
async fn feed() -> Feed<'static> {
    Feed::new(emulator().await, json!({"ackDeadlineSeconds": 600})).await
}

/// A feed that gives up after five attempts, and the feed that it then sends messages to.
async fn feed_with_dead_letters(mut settings: Value) -> (Feed<'static>, Feed<'static>) {
    let dead = feed().await;
    settings["deadLetterPolicy"] = json!({"deadLetterTopic": dead.topic, "maxDeliveryAttempts": 5});
    (Feed::new(emulator().await, settings).await, dead)
}

fn adapter(feed: &Feed, sink: &str, env: &[(&str, &str)]) -> Adapter {
    Adapter::start(TIDEGATE, feed, sink, &[&[LONG_LEASE], env].concat())
}

fn numbers(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|number| number.to_string())
}

fn text(request: &Received) -> &str {
    str::from_utf8(&request.body).unwrap()
}

#[tokio::test]
async fn nothing_is_lost_through_a_bad_sink_and_restarts() {
    let soak = soak::Soak {
        messages: 2000,
        restarts: NonZeroUsize::MIN,
        replicas: 8,
        concurrency: 100,
        seed: 6,
    };
    let report = soak.run(TIDEGATE, emulator().await).await;
    assert_eq!((report.lost, report.redirects_followed), (0, 0));
    assert!(report.faults > 300, "{report:?}");
}
