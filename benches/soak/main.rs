//! Two replicas under load, while each part of the system is taken away in turn.
//!
//!     scripts/soak 20m

mod adapters;
mod convergence;
mod faults;
mod footprint;
mod load;
mod messages;
mod objects;
mod system;
mod verdicts;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use fastrand::Rng;
use testbed::world::World;
use tidegate::duration;
use tokio_util::sync::CancellationToken;

use adapters::Adapters;
use footprint::Footprint;
use messages::Messages;
use objects::Objects;
use system::{System, TIDEGATE};

/// The controller's longest pause before a retry is five minutes.
const RECOVERY_TIMEOUT: Duration = Duration::from_mins(6);

#[derive(Parser)]
struct Args {
    /// How long the load and the faults go on
    #[arg(default_value = "20m", value_parser = duration::parse_unsigned)]
    duration: Duration,
    /// How many PullSubscriptions there are
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u16).range(10..))]
    objects: u16,
    /// Decides the changes, and how long each outage lasts
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Passed by cargo
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

#[tokio::main(worker_threads = 1)]
async fn main() -> ExitCode {
    let args = Args::parse();
    let mut random = Rng::with_seed(args.seed);
    let mut world = World::start(TIDEGATE).await;
    let mut system = System::start(&mut world).await;
    let messages = Messages::start(system.emulator).await;
    let adapters = Adapters::start(system.cluster);
    let objects = Objects::create(system.cluster, args.objects.into(), messages.sink_url()).await;
    let began = Instant::now();
    let unready = recover(async || convergence::faults(&system, &objects).await).await;
    assert!(unready.is_empty(), "before any fault: {unready:#?}");
    println!(
        "{} objects are ready after {:.0?}",
        args.objects,
        began.elapsed()
    );

    let prober = verdicts::Prober::new(system.cluster).await;
    let (emulator, stop, mut churn) = (system.emulator, CancellationToken::new(), random.fork());
    let mut footprint = Footprint::default();
    let faults = async {
        let sample =
            |round: &faults::Round, system: &System| footprint.sample(round, system, &adapters);
        let count = faults::inject(&mut system, args.duration, &mut random, sample).await;
        stop.cancel();
        count
    };
    let (faults, changes, verdicts, ()) = tokio::join!(
        faults,
        objects.change(&mut churn, &stop),
        prober.run(&stop),
        messages.publish(emulator, &stop),
    );

    let calm = Instant::now();
    let astray = recover(async || convergence::faults(&system, &objects).await).await;
    let converged = calm.elapsed();
    let lost = recover(async || messages.missing()).await;
    let (published, duplicates) = messages.counts();
    let (started, crashed) = adapters.counts();
    let growth = footprint.report();

    println!("\nfaults: {faults}");
    println!(
        "changes: {} stored, {} not answered",
        changes.right, changes.unanswered
    );
    println!(
        "verdicts: {} right, {} not answered, {} wrong",
        verdicts.right,
        verdicts.unanswered,
        verdicts.wrong.len()
    );
    println!(
        "messages: {published} published, {} lost, {duplicates} duplicates",
        lost.len()
    );
    println!("adapters: {started} started, {} crashed", crashed.len());
    println!(
        "convergence: {} astray, {converged:.0?} after the load ended",
        astray.len()
    );
    let failures = [
        changes.wrong,
        verdicts.wrong,
        lost,
        crashed,
        astray,
        growth,
        system.stop().await,
    ];
    for failure in failures.iter().flat_map(|kind| kind.iter().take(10)) {
        println!("FAILED: {failure}");
    }
    println!("logs: {}", system::logs().display());
    ExitCode::from(u8::from(failures.iter().any(|kind| !kind.is_empty())))
}

/// Waits until `faults` finds none, and gives those that remain when time is up.
async fn recover(faults: impl AsyncFn() -> Vec<String>) -> Vec<String> {
    let (began, mut said) = (Instant::now(), Instant::now());
    loop {
        let faults = faults().await;
        if faults.is_empty() || began.elapsed() > RECOVERY_TIMEOUT {
            return faults;
        }
        if said.elapsed().as_secs() >= 20 {
            println!("waiting on {} faults, such as: {}", faults.len(), faults[0]);
            said = Instant::now();
        }
        tokio::time::sleep(Duration::from_secs(3)).await;
    }
}
