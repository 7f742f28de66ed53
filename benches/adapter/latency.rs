//! Time from the start of a publish call to the event's arrival, one 1 KB message at a time.
//! Most of it is the emulator's wait for the next poll of one of the program's streams.

use std::time::{Duration, Instant};

use http::StatusCode;
use serde_json::json;
use testbed::{Emulator, Feed, Sink, address};
use tokio::sync::mpsc;

use crate::program::Program;

const WARM_UP: usize = 100;
/// The emulator looks for messages this often. Random gaps keep the publishes out of step with it.
const EMULATOR_PERIOD: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Latency {
    /// Messages for each program
    #[arg(long, default_value_t = 500)]
    messages: usize,
}

impl Latency {
    pub async fn run(&self, programs: &[Program], emulator: &Emulator) {
        let (arrival, mut arrivals) = mpsc::unbounded_channel();
        let sink = Sink::forgetful(address(), move |_| {
            arrival.send(Instant::now()).unwrap();
            async { StatusCode::ACCEPTED }
        });
        let mut running = Vec::new();
        for program in programs {
            let feed = Feed::new(emulator, json!({})).await;
            let process = program.start(&feed, &sink.url(), &[]);
            running.push((feed, process, Vec::new()));
        }
        // The programs take turns, so that both meet the same emulator.
        for _ in 0..WARM_UP + self.messages {
            for (feed, _, times) in &mut running {
                let began = Instant::now();
                feed.publish([[b'x'; 1000]]).await;
                times.push(arrivals.recv().await.unwrap() - began);
                tokio::time::sleep(EMULATOR_PERIOD.mul_f64(fastrand::f64())).await;
            }
        }

        println!("| program | median | 90th percentile | 99th |\n| --- | --- | --- | --- |");
        for (program, (_, _, times)) in programs.iter().zip(&mut running) {
            let times = &mut times[WARM_UP..];
            times.sort();
            let [median, p90, p99] = [50, 90, 99].map(|share| times[times.len() * share / 100]);
            println!(
                "| {} | {median:.2?} | {p90:.2?} | {p99:.2?} |",
                program.name()
            );
        }
    }
}
