//! CPU a message and peak memory, draining a backlog into a sink that answers 202.
//!
//! The programs take turns, each on a fresh backlog, and each figure is the median of the rounds.
//! CPU is the process's user and system time, less what it uses to start and sit idle.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use http::StatusCode;
use serde_json::json;
use testbed::{Emulator, Feed, Sink, address, until};
use tokio::time::sleep;

use crate::program::Program;

/// The emulator drops a publish once larger backlogs have passed through it a few times.
const MAX_BACKLOG_BYTES: usize = 200_000_000;
const IDLE: Duration = Duration::from_secs(3);
const LAST_ACKS: Duration = Duration::from_millis(300);

#[derive(clap::Parser)]
pub struct Cost {
    /// Payload sizes in bytes
    #[arg(long, value_delimiter = ',', default_value = "100,1000,1000000")]
    sizes: Vec<usize>,
    /// Messages in a backlog, as far as 200 MB allows
    #[arg(long, default_value_t = 20_000)]
    messages: usize,
    /// Backlogs for each program and size
    #[arg(long, default_value_t = 3)]
    rounds: usize,
}

/// CPU in µs a message, peak memory in MB, and messages a second.
type Figures = [f64; 3];

impl Cost {
    pub async fn run(&self, programs: &[Program], emulator: &Emulator) {
        let mut starts = Vec::new();
        for program in programs {
            let (feed, sink) = (Feed::new(emulator, json!({})).await, Sink::start());
            let process = program.start(&feed, &sink.url(), &[]);
            sleep(IDLE).await;
            let (memory, cpu) = (process.memory("VmRSS") as f64 / 1e6, process.cpu_time());
            println!(
                "{}: idle at {memory:.1} MB, after {cpu:?} of CPU",
                program.name()
            );
            starts.push(cpu);
            // The emulator's JIT needs this, and it would favour whichever program came second.
            drain(program, emulator, 100, self.messages, cpu).await;
        }

        println!(
            "\n| payload | program | CPU, µs a message | peak memory, MB | messages a second |"
        );
        println!("| --- | --- | --- | --- | --- |");
        for &size in &self.sizes {
            let count = self.messages.min(MAX_BACKLOG_BYTES / size.max(1));
            let mut rounds = vec![Vec::new(); programs.len()];
            for _ in 0..self.rounds {
                for ((program, start), rounds) in programs.iter().zip(&starts).zip(&mut rounds) {
                    rounds.push(drain(program, emulator, size, count, *start).await);
                }
            }
            let medians: Vec<_> = rounds.iter().map(|rounds| median(rounds)).collect();
            for (program, [cpu, memory, rate]) in programs.iter().zip(&medians) {
                println!(
                    "| {size} B | {} | {cpu:.1} | {memory:.1} | {rate:.0} |",
                    program.name()
                );
            }
            if let [theirs, ours] = medians[..] {
                let (cpu, memory) = (theirs[0] / ours[0], theirs[1] / ours[1]);
                let rate = ours[2] / theirs[2];
                println!("| | ratio | {cpu:.1}× less | {memory:.1}× less | {rate:.1}× |");
            }
        }
    }
}

async fn drain(
    program: &Program,
    emulator: &Emulator,
    size: usize,
    count: usize,
    start: Duration,
) -> Figures {
    let feed = Feed::new(emulator, json!({"ackDeadlineSeconds": 60})).await;
    feed.publish(std::iter::repeat_n(&vec![b'x'; size], count))
        .await;
    let arrived = Arc::new(AtomicUsize::new(0));
    let counter = arrived.clone();
    let sink = Sink::forgetful(address(), move |request| {
        assert_eq!(request.body.len(), size);
        counter.fetch_add(1, Ordering::Relaxed);
        async { StatusCode::ACCEPTED }
    });

    let began = Instant::now();
    let process = program.start(&feed, &sink.url(), &[("ACK_DEADLINE", "60s")]);
    until("the backlog", async || {
        arrived.load(Ordering::Relaxed) >= count
    })
    .await;
    let took = began.elapsed();
    sleep(LAST_ACKS).await;
    let figures = [
        process.cpu_time().saturating_sub(start).as_secs_f64() * 1e6 / count as f64,
        process.memory("VmHWM") as f64 / 1e6,
        count as f64 / took.as_secs_f64(),
    ];
    emulator.delete(&feed.subscription).await;
    emulator.delete(&feed.topic).await;
    figures
}

fn median(rounds: &[Figures]) -> Figures {
    std::array::from_fn(|column| {
        let mut values: Vec<_> = rounds.iter().map(|round| round[column]).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    })
}
