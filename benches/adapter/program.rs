//! The two adapters, started alike.

use std::path::PathBuf;
use std::process::Command;

use testbed::{Adapter, Feed, Process};

pub const TIDEGATE: &str = env!("CARGO_BIN_EXE_tidegate");

#[derive(Clone)]
pub enum Program {
    Original(PathBuf),
    Tidegate,
}

impl Program {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Original(_) => "original",
            Self::Tidegate => "tidegate",
        }
    }

    pub fn start(&self, feed: &Feed, sink: &str, env: &[(&str, &str)]) -> Process {
        match self {
            Self::Tidegate => Adapter::start(TIDEGATE, feed, sink, env).process,
            Self::Original(path) => {
                let mut command = Command::new(path);
                feed.configure(&mut command, sink);
                Process::spawn(command.envs(env.iter().copied()))
            }
        }
    }
}
