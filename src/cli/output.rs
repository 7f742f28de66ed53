//! How every command reports: text or JSON, colour on a terminal only, progress, and the exit status.

use std::borrow::Cow;
use std::fmt::{Display, Write as _};
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use anyhow::Context;
use indicatif::{ProgressBar, ProgressFinish};
use serde::Serialize;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const RED: Style = AnsiColor::Red.on_default();

/// How a command ended, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Fine = 0,
    /// Refused or unhealthy.
    Failed = 1,
    CouldNotTell = 2,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct OutputArgs {
    /// How to print the result
    #[arg(
        short = 'o',
        long = "output",
        value_name = "FORMAT",
        default_value = "text"
    )]
    pub format: Format,
}

impl OutputArgs {
    /// Prints `report` as JSON, or else what `text` makes of it.
    pub fn print<R: Serialize>(
        self,
        report: &R,
        text: impl FnOnce(&R) -> String,
    ) -> anyhow::Result<()> {
        match self.format {
            Format::Text => print(&text(report)),
            Format::Json => print(&(serde_json::to_string_pretty(report)? + "\n")),
        }
    }
}

/// Writes to standard output. A reader that has gone is no error, and changes no exit status.
pub fn print(text: &str) -> anyhow::Result<()> {
    // Line by line, as the standard stream writes, a long report would be mostly system calls.
    let result = match anstream::AutoStream::choice(&io::stdout()) {
        anstream::ColorChoice::Never => {
            io::stdout().write_all(&anstream::adapter::strip_bytes(text.as_bytes()).into_vec())
        }
        _ => anstream::stdout().write_all(text.as_bytes()),
    };
    match result.and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the result"),
    }
}

/// Writes to standard error, where a failure has nowhere to be reported.
pub fn note(text: &str) {
    let _ = anstream::stderr().write_all(text.as_bytes());
}

pub fn error_line(cause: impl Display) -> String {
    format!("{} {}\n", paint(RED.bold(), "error:"), paint(PLAIN, cause))
}

/// `text` in `style`, on one line. Control characters are spelled out, so that text from a file or
/// a cluster cannot steer the terminal or forge a line.
pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", printable(&text.to_string()))
}

fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    let spell = |c: char| match c.is_control() {
        true => c.escape_default().to_string(),
        false => c.to_string(),
    };
    text.trim_end().chars().map(spell).collect()
}

/// "1 pod", "2 pods".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Rows of styled cells, in aligned columns.
#[derive(Default)]
pub struct Table(Vec<Vec<(Style, String)>>);

impl Table {
    pub fn with_header(titles: &[&str]) -> Self {
        let mut table = Self::default();
        table.row(titles.iter().map(|title| (BOLD, *title)));
        table
    }

    pub fn row<'a>(&mut self, cells: impl IntoIterator<Item = (Style, &'a str)>) {
        let cells = cells
            .into_iter()
            .map(|(style, text)| (style, printable(text).into_owned()));
        self.0.push(cells.collect());
    }

    pub fn render(&self) -> String {
        let mut widths = Vec::new();
        for row in &self.0 {
            widths.resize(widths.len().max(row.len()), 0);
            for (width, (_, text)) in widths.iter_mut().zip(row) {
                *width = text.chars().count().max(*width);
            }
        }
        let mut out = String::new();
        for row in &self.0 {
            let mut gap = 0;
            for ((style, text), width) in row.iter().zip(&widths) {
                if !text.is_empty() {
                    out.extend(std::iter::repeat_n(' ', std::mem::take(&mut gap)));
                    let _ = write!(out, "{style}{text}{style:#}");
                }
                gap += width - text.chars().count() + 2;
            }
            out.push('\n');
        }
        out
    }
}

/// A spinner on standard error, hidden off a terminal and cleared when dropped.
pub fn progress(message: impl Into<Cow<'static, str>>) -> ProgressBar {
    let spinner = ProgressBar::new_spinner()
        .with_message(message)
        .with_finish(ProgressFinish::AndClear);
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(Duration::from_millis(100));
    }
    spinner
}
