//! How fast an adapter is woken from zero, on a real API server and Pub/Sub emulator.
//!
//!     cargo bench --bench wake [-- IDLE [REST_SECONDS]]
//!     cargo bench --bench wake -- keda OPERATOR CRD_FOLDER
//!
//! The first times wake-ups with no KEDA, alone and beside IDLE objects that listen. The second
//! follows whole cycles beside KEDA's operator, and takes about a quarter of an hour. It needs all
//! of KEDA's CRDs.

mod keda;
mod latency;

use std::process::Command;
use std::time::Duration;

use testbed::world::World;

const TIDEGATE: &str = env!("CARGO_BIN_EXE_tidegate");
/// Long enough to take in the controller's periodic check of every subscription.
const REST: Duration = Duration::from_mins(6);

#[tokio::main]
async fn main() {
    let args: Vec<_> = std::env::args()
        .skip(1)
        .filter(|it| it != "--bench")
        .collect();
    let number = |text: &String| text.parse::<usize>().expect("a whole number");
    match &args[..] {
        [mode, operator, crds] if mode == "keda" => keda::measure(operator, crds).await,
        [] => {
            latency::measure(0, Duration::ZERO).await;
            latency::measure(1000, REST).await;
        }
        [idle] => latency::measure(number(idle), REST).await,
        [idle, rest] => {
            latency::measure(number(idle), Duration::from_secs(number(rest) as u64)).await
        }
        _ => panic!("see the top of benches/wake/main.rs"),
    }
}

/// `tidegate serve` with its defaults, straight against the API server and the emulator.
fn serve(world: &World) -> Command {
    let mut command = world.cluster.serve_command(TIDEGATE);
    command
        .env("PUBSUB_EMULATOR_HOST", world.emulator.address().to_string())
        .env("PROJECT_ID", "acme");
    command
}

fn row(what: &str, figure: impl std::fmt::Display) {
    println!("  {what:<46}{figure}");
}
