//! Runs `tidegate` as a user would.

use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use testbed::Cluster;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_tidegate");

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    #[track_caller]
    pub fn expect(self, code: i32, phrase: &str) -> Self {
        assert_eq!(self.code, code, "{self:#?}");
        assert!(
            self.out.contains(phrase) || self.err.contains(phrase),
            "no {phrase:?} in {self:#?}"
        );
        self
    }
}

/// `tidegate ARGS`, with no cluster within its reach.
pub fn tidegate(args: &str) -> Command {
    let mut command = Command::new(PROGRAM);
    command.args(args.split_whitespace()).env_clear();
    command
        .env("KUBECONFIG", "/dev/null")
        .env("GCE_METADATA_HOST", "127.0.0.1:1");
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

pub fn as_user(kubeconfig: &Path, args: &str) -> Command {
    let mut command = tidegate(args);
    command.arg("--kubeconfig").arg(kubeconfig);
    command
}

pub fn as_admin(cluster: &Cluster, args: &str) -> Command {
    as_user(&cluster.file("admin.kubeconfig"), args)
}

pub fn run(command: Command) -> Ran {
    feed(command, "")
}

pub fn feed(mut command: Command, input: impl AsRef<[u8]>) -> Ran {
    finish(command.spawn().unwrap(), input)
}

pub fn finish(mut child: Child, input: impl AsRef<[u8]>) -> Ran {
    // The program may end without reading.
    let _ = child.stdin.take().unwrap().write_all(input.as_ref());
    let output = child.wait_with_output().unwrap();
    Ran {
        code: output.status.code().unwrap(),
        out: String::from_utf8(output.stdout).unwrap(),
        err: String::from_utf8(output.stderr).unwrap(),
    }
}

/// Reads a running program's standard error up to `phrase`.
pub fn read_until(child: &mut Child, phrase: &str) -> String {
    use std::io::Read;
    let (stderr, mut seen, mut byte) = (child.stderr.as_mut().unwrap(), Vec::new(), [0]);
    while !seen.ends_with(phrase.as_bytes()) {
        let read = stderr.read(&mut byte).unwrap();
        assert_eq!(
            read,
            1,
            "no {phrase:?} in {:?}",
            String::from_utf8_lossy(&seen)
        );
        seen.push(byte[0]);
    }
    String::from_utf8(seen).unwrap()
}
