//! How long to wait after a failure. Pure, but for its jitter.

use std::time::Duration;

use tokio::time::Instant;

const SHORTEST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(10);

/// The weight of the latest delivery in the share that fail.
const LATEST_WEIGHT: f32 = 1.0 / 16.0;

/// Pauses between the tries of one thing, doubling each time.
#[derive(Clone)]
pub(super) struct Backoff(Duration);

impl Default for Backoff {
    fn default() -> Self {
        Self(SHORTEST)
    }
}

impl Backoff {
    pub fn next_pause(&mut self) -> Duration {
        let pause = jitter(self.0);
        self.0 = LONGEST.min(self.0 * 2);
        pause
    }
}

/// Decides how long a failed message keeps its place before it is nacked.
///
/// Without a retry policy Pub/Sub redelivers at once, and even with one a backlog has fresh
/// messages to burn. While most deliveries fail, each is held for as long as that has been so,
/// which doubles the pause with every round. A few bad messages among good ones slow nothing.
#[derive(Default)]
pub(super) struct Brake {
    failing_share: f32,
    failing_since: Option<Instant>,
}

impl Brake {
    pub fn succeeded(&mut self) {
        self.failing_share *= 1.0 - LATEST_WEIGHT;
        if self.failing_share <= 0.5 {
            self.failing_since = None;
        }
    }

    pub fn failed(&mut self, now: Instant) -> Duration {
        self.failing_share += (1.0 - self.failing_share) * LATEST_WEIGHT;
        if self.failing_share > 0.5 {
            self.failing_since.get_or_insert(now);
        }
        let failing_for = now - self.failing_since.unwrap_or(now);
        jitter(failing_for.clamp(SHORTEST, LONGEST))
    }
}

fn jitter(pause: Duration) -> Duration {
    pause.mul_f64(1.0 - fastrand::f64() / 4.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dead_sink_is_tried_ever_more_slowly_and_forgiven_when_it_returns() {
        let (mut brake, start) = (Brake::default(), Instant::now());
        let (mut now, mut tries) = (start, 0);
        while now - start < Duration::from_secs(60) {
            now += brake.failed(now);
            tries += 1;
        }
        assert!((20..35).contains(&tries), "{tries} tries in a minute");
        assert!(brake.failed(now) >= LONGEST / 2);

        (0..12).for_each(|_| brake.succeeded());
        assert!(brake.failed(now) <= SHORTEST);
    }

    #[test]
    fn one_failure_in_five_never_builds_up() {
        let (mut brake, start) = (Brake::default(), Instant::now());
        for second in 0..1000 {
            (0..4).for_each(|_| brake.succeeded());
            assert!(brake.failed(start + Duration::from_secs(second)) <= SHORTEST);
        }
    }

    #[test]
    fn pauses_double_up_to_the_longest() {
        let mut backoff = Backoff::default();
        let pauses: Vec<_> = (0..20).map(|_| backoff.next_pause()).collect();
        assert!(pauses[0] <= SHORTEST && pauses[..8].is_sorted());
        assert!((LONGEST / 2..=LONGEST).contains(&pauses[19]));
    }
}
