//! A real control plane, Google's emulator and Tidegate itself, as processes on loopback.
//!
//! `scripts/testbed` knows how each is started, so the demo runs the same set-up. Whatever goes
//! wrong here panics with the cause, since the caller is a test or a benchmark.

mod adapter;
mod cluster;
mod emulator;
mod process;
mod relay;
mod review;
mod server;
mod sink;
pub mod stall;
pub mod world;

use std::fmt::Debug;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

pub use adapter::{Adapter, Feed};
pub use cluster::{Cluster, NAMESPACE};
pub use emulator::Emulator;
pub use process::{Process, output};
pub use relay::Relay;
pub use review::{Standalone, https_client, review};
pub use server::{Server, http_client, metric};
pub use sink::{Received, Sink};

/// How long a condition may take to come true on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// A path in the checkout.
pub fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
}

/// Another project's manifest, such as `keda/keda.sh_scaledobjects.yaml`, if `TIDEGATE_TEST_DATA`
/// names a folder of them. Without it, a test uses a stand-in of its own.
pub fn shared_data(path: &str) -> Option<PathBuf> {
    let file = Path::new(&std::env::var_os("TIDEGATE_TEST_DATA")?).join(path);
    assert!(file.exists(), "TIDEGATE_TEST_DATA has no {path}");
    Some(file)
}

/// A free loopback address; the next three ports are free too.
///
/// Each process has a host of its own in 127/8 and counts its ports, so nothing races for one.
pub fn address() -> SocketAddr {
    static NEXT_PORT: AtomicU16 = AtomicU16::new(20_000);
    let host = Ipv4Addr::from_bits(0x7f40_0000 | std::process::id());
    (host, NEXT_PORT.fetch_add(4, Ordering::Relaxed)).into()
}

/// Repeats `attempt` until it succeeds, or panics with `what` and its last error.
pub async fn eventually<T, E: Debug>(
    what: &str,
    mut attempt: impl AsyncFnMut() -> Result<T, E>,
) -> T {
    let start = Instant::now();
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) => assert!(start.elapsed() < PATIENCE, "waiting for {what}: {error:?}"),
        }
        let pause =
            (start.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(500));
        tokio::time::sleep(pause).await;
    }
}

/// Waits until `condition` holds.
pub async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    eventually(what, async || condition().await.ok_or("not yet")).await;
}

/// Lets this process use rustls.
#[expect(deprecated, reason = "ring is the provider that Tidegate ships with")]
pub fn install_crypto() {
    // An error only says that an earlier test has done it.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// A program that `scripts/tools` finds or installs.
pub fn tool(name: &str) -> std::process::Command {
    let found = output(
        std::process::Command::new(checkout("scripts/tools")).arg(name),
        "",
    );
    let found = found.unwrap_or_else(|advice| panic!("{advice}"));
    std::process::Command::new(found.lines().next().expect("a path"))
}
