//! One run of h2load against one server.

use std::process::Command;
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;
use testbed::{Process, output, tool};

use crate::loads::Load;
use crate::quantile;

const SECONDS: u32 = 2;
const CONNECTIONS: u32 = 3000;

#[derive(Clone, Copy)]
pub struct Figures {
    pub cpu_micros: f64,
    pub per_second: f64,
    pub p99: Duration,
}

/// Sends `load` to `url` from `cores`, over 16 connections, and charges `process` for it.
pub fn run(load: &Load, url: &str, process: u32, cores: &str) -> Figures {
    let (body, log) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
    std::fs::write(&body, &load.body).unwrap();
    let mut command = Command::new("taskset");
    command
        .args(["-c", cores])
        .arg(tool("h2load").get_program());
    command.args(["--h1", "-c16", "-HContent-Type: application/json", url]);
    if load.new_connections {
        // h2load never ends a timed run in which it has to reconnect.
        command.args(["-HConnection: close", &format!("-n{CONNECTIONS}")]);
    } else {
        command.arg(format!("-D{SECONDS}"));
    }
    command
        .arg("-d")
        .arg(body.path())
        .arg("--log-file")
        .arg(log.path());
    let (before, start) = (Process::cpu_time_of(process), Instant::now());
    output(&mut command, "").unwrap();
    let (cpu, took) = (Process::cpu_time_of(process) - before, start.elapsed());

    let log = std::fs::read_to_string(&log).unwrap();
    let latency = |line: &str| {
        let fields: Vec<_> = line.split('\t').collect();
        assert_eq!(fields[1], "200", "{} at {url}", load.name);
        Duration::from_micros(fields[2].parse().unwrap())
    };
    let mut latencies: Vec<_> = log.lines().map(latency).collect();
    Figures {
        cpu_micros: cpu.as_secs_f64() * 1e6 / latencies.len() as f64,
        per_second: latencies.len() as f64 / took.as_secs_f64(),
        p99: quantile(&mut latencies, 0.99),
    }
}
