//! The verdicts that health rules give.

use std::fmt;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use super::{Pod, Unreadable};

/// How a workload is, ordered from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Health {
    /// It runs as its spec says, which may be with no pods at all.
    Healthy,
    /// It is on its way there.
    Progressing,
    /// Something that decides could not be read.
    Unknown,
    /// It has failed, or is failing.
    Degraded,
}

impl Health {
    /// A report of this health. `reason` is one CamelCase word, as in a condition.
    pub fn because(self, reason: impl Into<String>, message: impl Into<String>) -> Report {
        Report {
            health: self,
            reason: reason.into(),
            message: message.into(),
            parts: Vec::new(),
        }
    }
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// A health and its cause.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Report {
    /// The verdict.
    pub health: Health,
    /// The cause, for programs.
    pub reason: String,
    /// The cause, for people.
    pub message: String,
    /// What the workload is made of, where it has more than pods.
    pub parts: Vec<Part>,
}

/// One link of a workload's chain.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Part {
    /// What it does for the workload, such as `adapter`.
    pub role: String,
    /// Its own name; empty when it has none.
    pub name: String,
    /// Shown, but left out of the workload's health.
    pub informational: bool,
    /// How it is.
    #[serde(flatten)]
    pub report: Report,
}

impl Report {
    /// This report, as the part of a larger one.
    pub fn into_part(self, role: &str, name: &str) -> Part {
        Part {
            role: role.to_owned(),
            name: name.to_owned(),
            informational: false,
            report: self,
        }
    }

    /// Attaches `parts`, and takes the verdict of the first of the worst if that is worse.
    #[must_use]
    pub fn no_better_than(mut self, parts: Vec<Part>) -> Self {
        for Part {
            report, role, name, ..
        } in parts.iter().filter(|part| !part.informational)
        {
            if report.health > self.health {
                let part = format!("{role} {name}");
                let message = format!("{}: {}", part.trim_end(), report.message);
                self = report.health.because(&report.reason, message);
            }
        }
        Self { parts, ..self }
    }
}

impl From<Unreadable> for Report {
    fn from(error: Unreadable) -> Self {
        Health::Unknown.because(error.reason, error.message)
    }
}

/// All that is known of one workload at one moment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Status {
    /// Its health.
    #[serde(flatten)]
    pub report: Report,
    /// Its pods, by name; `None` when they could not be read.
    pub pods: Option<Vec<Pod>>,
    #[serde(skip)]
    pub(super) expires: Option<Timestamp>,
}

impl Status {
    /// How long until a deadline may change the verdict, though no object changes.
    pub fn time_left(&self) -> Option<Duration> {
        let left = Timestamp::now().duration_until(self.expires?);
        Some(left.try_into().unwrap_or_default())
    }
}
