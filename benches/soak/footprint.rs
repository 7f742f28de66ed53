//! Memory and file descriptors, round by round.
//!
//! A sample is of the largest replica and the largest adapter, since leadership moves. A round's
//! figure is its median, as a relist or a backlog makes a peak that is no leak.

use std::collections::BTreeMap;

use testbed::Process;

use crate::adapters::Adapters;
use crate::faults::Round;
use crate::system::System;

const MIB: f64 = (1 << 20) as f64;
/// Each column, and how much it may grow beyond a tenth.
const COLUMNS: [(&str, f64); 4] = [
    ("replica MiB", 2.0),
    ("replica fds", 8.0),
    ("adapter MiB", 2.0),
    ("adapter fds", 8.0),
];

#[derive(Default)]
pub struct Footprint {
    rounds: BTreeMap<u32, Vec<[f64; 4]>>,
    /// The first round of the replicas that last to the end.
    baseline: Option<u32>,
}

impl Footprint {
    pub fn sample(&mut self, round: &Round, system: &System, adapters: &Adapters) {
        if !round.restarts_replicas {
            self.baseline.get_or_insert(round.number);
        }
        let [a, b] = largest(system.replicas().map(|replica| replica.process.id()));
        let [c, d] = adapters.inspect(largest);
        self.rounds
            .entry(round.number)
            .or_default()
            .push([a, b, c, d]);
    }

    /// Prints the table, and says what grew between the baseline and the last round.
    pub fn report(&self) -> Vec<String> {
        println!("\nround  {}", COLUMNS.map(|(name, _)| name).join("  "));
        for (number, samples) in &self.rounds {
            let cells = medians(samples).map(|figure| format!("{figure:11.1}"));
            println!("{number:5}  {}", cells.join("  "));
        }
        let first = medians(&self.rounds[&self.baseline.expect("a late round")]);
        let last = medians(self.rounds.values().last().expect("a round"));
        let columns = COLUMNS.iter().zip(first.into_iter().zip(last));
        columns
            .filter(|((_, slack), (first, last))| *last > first * 1.1 + slack)
            .map(|((name, _), (first, last))| format!("{name} grew from {first:.1} to {last:.1}"))
            .collect()
    }
}

fn largest(ids: impl IntoIterator<Item = u32>) -> [f64; 2] {
    ids.into_iter().fold([0.0; 2], |[memory, descriptors], id| {
        let open = std::fs::read_dir(format!("/proc/{id}/fd")).expect("a live process");
        // Pages of the program's own file come and go with the machine's load.
        let heap = Process::memory_of(id, "RssAnon") as f64 / MIB;
        [heap.max(memory), (open.count() as f64).max(descriptors)]
    })
}

fn medians(samples: &[[f64; 4]]) -> [f64; 4] {
    std::array::from_fn(|column| {
        let mut figures: Vec<_> = samples.iter().map(|sample| sample[column]).collect();
        figures.sort_by(f64::total_cmp);
        figures[figures.len() / 2]
    })
}
