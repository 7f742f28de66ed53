//! How fast bad bodies are refused and what they cost in memory, and how fast the server starts.

use std::process::Command;
use std::time::{Duration, Instant};

use futures::future::join_all;
use testbed::{Server, Standalone, address, stall};

use crate::{TIDEGATE, loads, megabytes, quantile};

pub async fn run() {
    let tidegate = Standalone::start(TIDEGATE, &[]).await;
    let ca = std::fs::read(tidegate.certs.path().join("ca.crt")).unwrap();
    let peak = || megabytes(tidegate.server.process.id(), "VmHWM");
    let _stalled = stall::stalled(tidegate.address(), &ca, 500);
    let mut bodies = stall::bad_bodies();
    bodies.push((
        "a 6 MB update",
        loads::update(1_500_000, 1_500_000).to_string().into(),
        200,
        "",
    ));
    println!(
        "| beside 500 stalled connections | status | ms | peak MB so far |\n|{}",
        " --- |".repeat(4)
    );
    for (name, body, status, _) in bodies {
        let start = Instant::now();
        assert_eq!(tidegate.post("/validate", body).await.status(), status);
        println!(
            "| {name} | {status} | {:.1} | {:.0} |",
            start.elapsed().as_secs_f64() * 1e3,
            peak()
        );
    }

    let largest = bytes::Bytes::from(loads::update(4_000_000, 4_000_000).to_string());
    let start = Instant::now();
    let mut served = 0;
    for _ in 0..5 {
        let answers = join_all((0..16).map(|_| tidegate.post("/validate", largest.clone()))).await;
        assert!(
            answers
                .iter()
                .all(|it| [200, 429].contains(&it.status().as_u16()))
        );
        served += answers.iter().filter(|it| it.status() == 200).count();
    }
    let millis = start.elapsed().as_millis() / 5;
    println!(
        "| 16 updates of 16 MB at once, five times | {served} × 200, the rest 429 | {millis} | {:.0} |",
        peak()
    );

    let mut starts = Vec::new();
    for _ in 0..11 {
        starts.push(time_to_ready().await);
    }
    println!(
        "standalone, from start to ready with a new certificate: {:.0?}",
        quantile(&mut starts, 0.5)
    );
}

async fn time_to_ready() -> Duration {
    let certs = tempfile::tempdir().unwrap();
    let mut command = Command::new(TIDEGATE);
    command
        .args(["serve", "--standalone", "--cert-dir"])
        .arg(certs.path());
    let start = Instant::now();
    let server = Server::spawn(&mut command, address());
    while server.get("/readyz").await.is_err() {
        assert!(start.elapsed() < testbed::PATIENCE);
    }
    start.elapsed()
}
