//! What the kinds of load share: a steady pace, and a count of the API server's answers.

use std::time::Duration;

use tokio::time::{MissedTickBehavior, interval, timeout};
use tokio_util::sync::CancellationToken;

/// A client gives up on a call after this long, as it would on a dead connection.
const CALL_TIMEOUT: Duration = Duration::from_secs(15);

/// Calls `work` once a `period`, or as often as it can, until `stop`. No call is cut short.
pub async fn repeat(period: Duration, stop: &CancellationToken, mut work: impl AsyncFnMut()) {
    let mut ticks = interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while stop.run_until_cancelled(ticks.tick()).await.is_some() {
        work().await;
    }
}

/// The stored object or admission's denial, or `None` if something was down.
pub async fn answer<T>(write: impl Future<Output = kube::Result<T>>) -> Option<Result<T, String>> {
    match timeout(CALL_TIMEOUT, write).await.ok()? {
        Ok(stored) => Some(Ok(stored)),
        Err(kube::Error::Api(status)) if status.message.contains("denied the request") => {
            Some(Err(status.message))
        }
        Err(_) => None,
    }
}

#[derive(Default)]
pub struct Tally {
    pub right: usize,
    pub unanswered: usize,
    pub wrong: Vec<String>,
}

impl Tally {
    pub fn count(&mut self, judgement: Option<Result<(), String>>) {
        match judgement {
            Some(Ok(())) => self.right += 1,
            Some(Err(wrong)) => self.wrong.push(wrong),
            None => self.unanswered += 1,
        }
    }
}
