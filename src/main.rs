//! The `tidegate` program.

use std::process::ExitCode;

use tidegate::{cli, controllers, health};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    cli::main(controllers::registry(), health::Kinds::builtin())
}
