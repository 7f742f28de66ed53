//! Child processes that never outlive their test.

use std::ffi::OsStr;
use std::io::Write;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use tempfile::NamedTempFile;

/// A running program. Dropping it kills it, and prints the end of its log if the test is failing.
pub struct Process {
    child: Child,
    name: String,
    log: NamedTempFile,
}

impl Process {
    /// Starts `command`, with its output in a log and Google's metadata server out of its reach.
    pub fn spawn(command: &mut Command) -> Self {
        let log = NamedTempFile::new().expect("a log file");
        let sink = || log.as_file().try_clone().expect("a second handle");
        // The kernel kills the child even when this process is killed and drops nothing.
        let mut guarded = Command::new("setpriv");
        guarded
            .args(["--pdeathsig", "KILL"])
            .arg(command.get_program())
            .args(command.get_args())
            .env("GCE_METADATA_HOST", "127.0.0.1:1")
            .stdin(Stdio::null())
            .stdout(sink())
            .stderr(sink());
        for (key, value) in command.get_envs() {
            match value {
                Some(value) => guarded.env(key, value),
                None => guarded.env_remove(key),
            };
        }
        if let Some(folder) = command.get_current_dir() {
            guarded.current_dir(folder);
        }
        let words = std::iter::once(command.get_program()).chain(command.get_args().take(1));
        Self {
            child: spawn_from_lasting_thread(guarded),
            name: words
                .map(OsStr::to_string_lossy)
                .collect::<Vec<_>>()
                .join(" "),
            log,
        }
    }

    /// Runs one of the servers of `scripts/testbed`.
    pub fn testbed<S: AsRef<OsStr>>(args: impl IntoIterator<Item = S>) -> Self {
        Self::spawn(Command::new(crate::checkout("scripts/testbed")).args(args))
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends it a signal, such as `TERM`, `KILL` or `STOP`.
    pub fn signal(&self, name: &str) {
        let script = format!("kill -s {name} {}", self.id());
        output(Command::new("sh").args(["-c", &script]), "").expect("a live process");
    }

    /// How it ended, if it has.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("our own child")
    }

    /// Waits for it to end.
    pub async fn exit(&mut self) -> ExitStatus {
        let what = format!("{} to exit", self.name);
        crate::eventually(&what, async || self.status().ok_or("running")).await
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).expect("the log")).into_owned()
    }

    /// The CPU time that it has used.
    pub fn cpu_time(&self) -> Duration {
        Self::cpu_time_of(self.id())
    }

    /// A size from its `/proc` status in bytes: `VmRSS` now, or `VmHWM` at its peak.
    pub fn memory(&self, field: &str) -> u64 {
        Self::memory_of(self.id(), field)
    }

    /// Its resident memory now and at its peak, for a benchmark to print.
    pub fn footprint(&self) -> String {
        let [now, peak] = ["VmRSS", "VmHWM"].map(|it| self.memory(it) as f64 / 1e6);
        format!("{now:.1} MB, peak {peak:.1} MB")
    }

    /// [`Self::cpu_time`] of any process.
    pub fn cpu_time_of(id: u32) -> Duration {
        let stat = std::fs::read_to_string(format!("/proc/{id}/stat")).expect("a live process");
        let (_, fields) = stat.rsplit_once(") ").expect("the end of its name");
        let ticks = fields.split(' ').skip(11).take(2);
        let ticks: u64 = ticks.map(|it| it.parse::<u64>().expect("a count")).sum();
        Duration::from_millis(ticks * 10)
    }

    /// [`Self::memory`] of any process.
    pub fn memory_of(id: u32, field: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{id}/status")).expect("a live process");
        let line = status.lines().find(|line| line.starts_with(field));
        let kibibytes = line.and_then(|line| line.split_whitespace().nth(1)?.parse::<u64>().ok());
        kibibytes.expect("a size") * 1024
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = if self.name.contains("scripts/testbed") {
                4
            } else {
                40
            };
            let tail = &lines[lines.len().saturating_sub(tail)..];
            eprintln!("--- {}\n{}", self.name, tail.join("\n"));
        }
    }
}

/// The death signal comes when the thread that spawned the child ends, so that thread must last.
fn spawn_from_lasting_thread(command: Command) -> Child {
    type Order = (Command, mpsc::Sender<Child>);
    static SPAWNER: LazyLock<mpsc::Sender<Order>> = LazyLock::new(|| {
        let (sender, orders) = mpsc::channel::<Order>();
        std::thread::spawn(move || {
            for (mut command, reply) in orders {
                let _ = reply.send(command.spawn().expect("util-linux's setpriv on PATH"));
            }
        });
        sender
    });
    let (reply, child) = mpsc::channel();
    SPAWNER.send((command, reply)).expect("the spawner runs");
    child.recv().expect("a child")
}

/// Runs `command` to its end on `input`. Success gives its standard output followed by its standard
/// error, where kubectl prints warnings; failure gives the same as the error.
pub fn output(command: &mut Command, input: &str) -> Result<String, String> {
    let mut stdin = NamedTempFile::new().expect("an input file");
    stdin
        .write_all(input.as_bytes())
        .expect("room for the input");
    let result = command.stdin(stdin.reopen().expect("the input")).output();
    let result = result.unwrap_or_else(|error| panic!("running {command:?}: {error}"));
    let text = String::from_utf8_lossy(&[result.stdout, result.stderr].concat()).into_owned();
    if result.status.success() {
        Ok(text)
    } else {
        Err(text)
    }
}
