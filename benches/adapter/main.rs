//! The receive adapter on Google's emulator, beside knative-gcp's if `--original` gives it.
//!
//!     cargo bench --bench adapter -- cost --original PATH

#[path = "../../tests/adapter/cases.rs"]
mod cases;
mod cost;
mod latency;
mod program;
mod record;
#[path = "../../tests/adapter/soak.rs"]
mod soak;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Instant;

use clap::{Parser, Subcommand};
use testbed::Emulator;

use program::{Program, TIDEGATE};

#[derive(Parser)]
struct Args {
    #[command(subcommand)]
    work: Option<Work>,
    /// knative-gcp's receive_adapter
    #[arg(long, global = true)]
    original: Option<PathBuf>,
    /// Set once this program has moved to a network namespace
    #[arg(long, global = true, hide = true)]
    isolated: bool,
    /// Passed by cargo
    #[arg(long = "bench", global = true, hide = true)]
    _bench: bool,
}

#[derive(Subcommand)]
enum Work {
    /// CPU and memory to drain a backlog (the default)
    Cost(cost::Cost),
    /// Time from a publish to the sink
    Latency(latency::Latency),
    /// Count what is lost through a bad sink and restarts
    Soak(soak::Soak),
    /// Record the original's events in tests/adapter/events.jsonl
    Record,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let args = Args::parse();
    if args.original.is_some() && !args.isolated {
        panic!("cannot run unshare: {}", isolate());
    }
    let original = args.original.map(Program::Original);
    let programs: Vec<_> = original
        .iter()
        .cloned()
        .chain([Program::Tidegate])
        .collect();
    let emulator = Emulator::start().await;
    match args.work {
        None => {
            cost::Cost::parse_from(["cost"])
                .run(&programs, &emulator)
                .await
        }
        Some(Work::Cost(cost)) => cost.run(&programs, &emulator).await,
        Some(Work::Latency(latency)) => latency.run(&programs, &emulator).await,
        Some(Work::Record) => record::run(&original.expect("--original"), &emulator).await,
        Some(Work::Soak(soak)) => {
            let began = Instant::now();
            let report = soak.run(TIDEGATE, &emulator).await;
            println!("{soak:?}\n{report:?} in {:.0?}", began.elapsed());
            if report.lost + report.redirects_followed > 0 {
                return ExitCode::FAILURE;
            }
        }
    }
    ExitCode::SUCCESS
}

/// Starts again where there is only loopback, since the original listens on every interface.
fn isolate() -> std::io::Error {
    Command::new("unshare")
        .args(["--net", "--map-root-user", "sh", "-c"])
        .args([r#"ip link set lo up && exec "$@" --isolated"#, "sh"])
        .args(std::env::args_os())
        .exec()
}
