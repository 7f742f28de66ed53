//! Sends each case's message through the original, and writes down what its sink receives.

use std::time::Duration;

use testbed::{Emulator, checkout};

use crate::cases::{self, Stage};
use crate::program::Program;

/// The original gives no sign of a message that it drops.
const SILENCE: Duration = Duration::from_secs(3);

pub async fn run(original: &Program, emulator: &Emulator) {
    let mut lines = String::new();
    for mut case in cases::load() {
        let stage = Stage::set(&case, emulator).await;
        let _adapter = original.start(&stage.feed, &stage.sink.url(), &stage.env());
        let _ = tokio::time::timeout(SILENCE, stage.sink.wait_for(1)).await;
        case.original = stage.arrived();
        lines += &(serde_json::to_string(&case).unwrap() + "\n");
    }
    std::fs::write(checkout(cases::FILE), lines).unwrap();
    println!("wrote {}", cases::FILE);
}
