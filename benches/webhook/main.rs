//! What the webhooks cost. docs/performance.md has the method and the figures.

mod chart;
mod direct;
mod h2load;
mod limits;
mod loads;
mod noop;
mod write_path;

use std::time::Duration;

use clap::{Parser, ValueEnum};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const TIDEGATE: &str = env!("CARGO_BIN_EXE_tidegate");

#[derive(Parser)]
struct Args {
    #[arg(default_values = ["direct", "limits", "write-path"])]
    parts: Vec<Part>,
    #[command(flatten)]
    peer: direct::Peer,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// Reviews sent straight to the server
    Direct,
    /// Bad bodies and stalled connections, and the time to start
    Limits,
    /// Writes through a real API server
    WritePath,
}

#[tokio::main]
async fn main() {
    tidegate::tls::install_crypto_provider();
    noop::serve_if_asked().await;
    let args = Args::parse();
    for part in args.parts {
        match part {
            Part::Direct => direct::run(&args.peer).await,
            Part::Limits => limits::run().await,
            Part::WritePath => write_path::run().await,
        }
    }
}

fn quantile(samples: &mut [Duration], share: f64) -> Duration {
    samples.sort_unstable();
    samples[((samples.len() - 1) as f64 * share).round() as usize]
}

fn megabytes(process: u32, field: &str) -> f64 {
    testbed::Process::memory_of(process, field) as f64 / 1e6
}
