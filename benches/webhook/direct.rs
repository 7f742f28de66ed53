//! Reviews sent straight to Tidegate, to a route that does nothing, and to any peer.

use std::path::PathBuf;
use std::process::Command;

use crate::chart::{self, Bar};
use serde_json::Value;
use testbed::{Standalone, checkout};

use crate::h2load::{self, Figures};
use crate::loads::{self, Load};
use crate::noop::Noop;
use crate::{TIDEGATE, megabytes};

#[derive(clap::Args)]
pub struct Peer {
    /// Another webhook to measure, such as https://127.0.0.1:8444. Start it under `taskset -c 0`
    #[arg(long, requires = "peer_pid")]
    peer_url: Option<String>,
    /// Its process id
    #[arg(long, requires = "peer_url")]
    peer_pid: Option<u32>,
    /// Its mutating path
    #[arg(long, default_value = "/defaulting")]
    peer_mutate: String,
    /// Its validating path
    #[arg(long, default_value = "/validation")]
    peer_validate: String,
    /// Draw the ratios to the peer in this SVG file
    #[arg(long, requires = "peer_url")]
    chart: Option<PathBuf>,
}

struct Target {
    name: &'static str,
    process: u32,
    /// For validating, and for mutating.
    urls: [String; 2],
}

impl Target {
    fn url(&self, load: &Load) -> &str {
        &self.urls[usize::from(load.mutating)]
    }

    /// A server that gives the wrong answer may have skipped the work.
    async fn check(&self, load: &Load) {
        // The peer's CA is not known, and nothing sent is secret.
        let client = testbed::https_client(b"").tls_danger_accept_invalid_certs(true);
        let request = client
            .build()
            .unwrap()
            .post(self.url(load))
            .body(load.body.clone());
        let request = request.header("content-type", "application/json");
        let answer: Value = request.send().await.unwrap().json().await.unwrap();
        let verdict = (
            answer["response"]["allowed"] == true,
            answer["response"]["patch"].is_string(),
        );
        assert_eq!(
            verdict,
            (load.allowed, load.mutating),
            "{}, {}: {answer}",
            self.name,
            load.name
        );
    }
}

async fn start(cores: &str) -> (Standalone, Target) {
    let mut command = Command::new("taskset");
    command.args(["-c", cores, TIDEGATE]);
    let owners = checkout("examples/owner.yaml");
    let tidegate = Standalone::start_as(command, &["--owners", owners.to_str().unwrap()]).await;
    let target = Target {
        name: "Tidegate",
        process: tidegate.server.process.id(),
        urls: ["validate", "mutate"].map(|path| format!("https://{}/{path}", tidegate.address())),
    };
    (tidegate, target)
}

pub async fn run(peer: &Peer) {
    let (_server, tidegate) = start("0").await;
    let noop = Noop::start("0").await;
    let floor = Target {
        name: "does nothing",
        process: noop.process.id(),
        urls: [(); 2].map(|()| format!("https://{}/validate", noop.address)),
    };
    let other = peer
        .peer_url
        .as_ref()
        .zip(peer.peer_pid)
        .map(|(url, process)| Target {
            name: "peer",
            process,
            urls: [&peer.peer_validate, &peer.peer_mutate].map(|path| format!("{url}{path}")),
        });
    let targets: Vec<_> = [tidegate, floor].into_iter().chain(other).collect();
    let idle: Vec<_> = targets
        .iter()
        .map(|it| megabytes(it.process, "VmRSS"))
        .collect();

    println!(
        "| load | bytes | server | CPU µs | ÷ Tidegate | requests/s | p99 ms | RSS MB |\n|{}",
        " --- |".repeat(8)
    );
    let mut bars = Vec::new();
    for load in loads::all() {
        let targets = &targets[..targets.len().min(if load.for_peers { 3 } else { 2 })];
        for target in targets.iter().step_by(2) {
            target.check(&load).await;
        }
        let medians = medians(&load, targets);
        for (
            target,
            Figures {
                cpu_micros,
                per_second,
                p99,
            },
        ) in targets.iter().zip(&medians)
        {
            let ratio = cpu_micros / medians[0].cpu_micros;
            println!(
                "| {} | {} | {} | {cpu_micros:.1} | {ratio:.2} | {per_second:.0} | {:.2} | {:.0} |",
                load.name,
                load.body.len(),
                target.name,
                p99.as_secs_f64() * 1e3,
                megabytes(target.process, "VmRSS"),
            );
        }
        let ratio = medians
            .get(2)
            .map(|peer| peer.cpu_micros / medians[0].cpu_micros);
        bars.extend(ratio.map(|ratio| Bar {
            label: load.name.to_owned(),
            ratio,
        }));
    }
    for (target, idle) in targets.iter().zip(idle) {
        let peak = megabytes(target.process, "VmHWM");
        println!(
            "{}: {idle:.1} MB idle, {peak:.1} MB at the peak",
            target.name
        );
    }
    if let Some(path) = &peer.chart {
        std::fs::write(
            path,
            chart::bars("Times less CPU a request than the peer", &bars),
        )
        .unwrap();
    }

    let (_server, both) = start("0,1").await;
    for load in loads::all().iter().step_by(4) {
        let Figures {
            cpu_micros,
            per_second,
            ..
        } = h2load::run(load, both.url(load), both.process, "0,1");
        println!(
            "{}, on two cores shared with the load: {cpu_micros:.1} µs, {per_second:.0} requests/s",
            load.name
        );
    }
}

/// The servers take turns, so that a slow spell of the machine falls on all of them.
fn medians(load: &Load, targets: &[Target]) -> Vec<Figures> {
    let round = || {
        targets
            .iter()
            .map(|it| h2load::run(load, it.url(load), it.process, "1"))
            .collect()
    };
    let rounds: [Vec<Figures>; 3] = std::array::from_fn(|_| round());
    let median = |index: usize| {
        let mut runs = rounds.each_ref().map(|round| round[index]);
        runs.sort_by(|a, b| a.cpu_micros.total_cmp(&b.cpu_micros));
        runs[1]
    };
    (0..targets.len()).map(median).collect()
}
