//! The `tidegate` program.

use std::process::ExitCode;

use tidegate::{cli, health, manager};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    cli::main(manager::Registry::new(), health::Kinds::builtin())
}
