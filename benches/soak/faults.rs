//! The schedule: rounds, in each of which every part is taken away once.

use std::time::Duration;

use fastrand::Rng;
use tokio::time::{Instant, sleep};

use crate::system::{Part, System};

const ROUND: Duration = Duration::from_secs(150);
const FEWEST_ROUNDS: u32 = 3;
/// Longer than the Lease, so that some outages end the leader's term and some do not.
const LONGEST_OUTAGE: Duration = Duration::from_secs(25);

pub struct Round {
    pub number: u32,
    /// Only the early rounds do, since a leak shows only in a process that lasts.
    pub restarts_replicas: bool,
}

impl Round {
    fn parts(&self) -> Vec<Part> {
        let mut signals = ["TERM", "KILL"];
        signals.rotate_left(self.number as usize % 2);
        let [first, second] = [0, 1].map(|index| Part::Replica(index, signals[index]));
        match self.restarts_replicas {
            true => vec![Part::ApiServer, first, Part::Etcd, second, Part::PubSub],
            false => vec![Part::ApiServer, Part::Etcd, Part::PubSub],
        }
    }
}

/// Runs for about `duration`, calls `sample` each second, and gives the number of faults.
pub async fn inject(
    system: &mut System<'_>,
    duration: Duration,
    random: &mut Rng,
    mut sample: impl FnMut(&Round, &System),
) -> usize {
    let rounds = (duration.div_duration_f64(ROUND) as u32).max(FEWEST_ROUNDS);
    let began = Instant::now();
    let (mut next, mut faults) = (began, 0);
    for number in 1..=rounds {
        let round = Round {
            number,
            restarts_replicas: number <= rounds * 3 / 8,
        };
        let mut pass_until = async |system: &System, end: Instant| {
            loop {
                sample(&round, system);
                match end.checked_duration_since(Instant::now()) {
                    Some(left) => sleep(left.min(Duration::from_secs(1))).await,
                    None => return,
                }
            }
        };
        let parts = round.parts();
        let slot = duration / rounds / parts.len() as u32;
        for part in parts {
            let (at, outage) = (
                Instant::now(),
                LONGEST_OUTAGE.min(slot / 2).mul_f64(random.f64()),
            );
            system.take_down(part).await;
            pass_until(system, at + outage).await;
            system.restore(part).await;
            println!(
                "{:5} s: {part:?} was away for {:.1?}",
                (at - began).as_secs(),
                at.elapsed()
            );
            (next, faults) = (next + slot, faults + 1);
            pass_until(system, next).await;
        }
    }
    faults
}
