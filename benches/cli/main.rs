//! Times each command at the usual size and at ten times that.
//!
//! `cargo bench --bench cli [-- files|cluster]`. Each time is the median of several runs of the
//! whole program, and each run's output is checked.

mod cluster;
mod files;

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const RUNS: usize = 7;

struct Case {
    args: String,
    /// What shows that it did all of its work.
    prints: String,
}

impl Case {
    fn time(&self) -> Duration {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tidegate"));
        command.args(self.args.split(' ')).stdin(Stdio::null());
        let began = Instant::now();
        let output = command.output().expect("the program");
        let took = began.elapsed();
        assert!(
            String::from_utf8_lossy(&output.stdout).contains(&self.prints),
            "`{}` did not print {:?}: {}",
            self.args,
            self.prints,
            String::from_utf8_lossy(&output.stderr)
        );
        took
    }
}

/// Prints one row, for one size or two. `prepare` is called with the index of a case before each run.
fn compare<const N: usize>(title: &str, cases: [Case; N], mut prepare: impl FnMut(usize)) {
    let mut times = [const { Vec::new() }; N];
    // The sizes take turns, so that a busy moment does not fall on one of them alone.
    for size in (0..N * RUNS).map(|run| run % N) {
        prepare(size);
        times[size].push(cases[size].time());
    }
    let medians = times.map(|mut times| {
        times.sort();
        times[RUNS / 2].as_secs_f64() * 1e3
    });
    let mut row = format!("{title:<48}");
    row.extend(medians.map(|median| format!("{median:>9.1} ms")));
    if let [usual, tenfold] = medians[..] {
        row += &format!("{:>8.1}", tenfold / usual);
    }
    println!("{row}");
}

fn main() {
    let named: Vec<_> = std::env::args()
        .skip(1)
        .filter(|arg| !arg.starts_with('-'))
        .collect();
    let wanted = |part: &str| named.is_empty() || named.iter().any(|name| name == part);
    println!(
        "{:<48}{:>12}{:>12}{:>8}",
        "command, and its usual size", "usual", "ten times", "ratio"
    );
    if wanted("files") {
        for (args, prints) in [
            ("controllers", "sink-health"),
            ("completions bash", "dry-run"),
        ] {
            compare(
                args,
                [Case {
                    args: args.into(),
                    prints: prints.into(),
                }],
                |_| {},
            );
        }
        files::run();
    }
    if wanted("cluster") {
        cluster::run();
    }
}
