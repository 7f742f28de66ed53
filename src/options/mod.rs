//! The generic options of a controller manager, and the judgement of ConfigMaps that hold them.
//!
//! One parser, [`parse`], serves Tidegate's flags, its own ConfigMap, the webhook and `check`.
//! Plain data goes in and a verdict comes out.

mod catalogue;
mod catalogues;
mod configmap;
mod key;
mod kubeadm;
mod kubernetes;
mod migration;
mod parser;
mod selection;
mod value;

use std::{path::PathBuf, time::Duration};

pub use catalogue::{Catalogue, KnownController};
pub use catalogues::{CatalogueError, Catalogues};
pub use configmap::{MANAGER_LABEL, judge_configmap, parse_configmap};
pub use key::Key;
pub use kubeadm::{KUBEADM_CONFIG, judge_kubeadm_config};
pub use kubernetes::Release;
pub use migration::{Migration, Placement};
pub use parser::{Parsed, Setting, Source, parse};
pub use selection::Selection;

/// A manager's options, parsed and checked.
#[derive(Debug, Clone, PartialEq)]
pub struct Options {
    /// The controllers that run.
    pub controllers: Selection,
    /// The least time between resyncs. Zero turns them off.
    pub min_resync_period: Duration,
    /// The least pause before each controller starts.
    pub controller_start_interval: Duration,
    /// The limit on the controllers' requests, if there is one.
    pub rate_limit: Option<RateLimit>,
    /// The election, unless it is turned off.
    pub election: Option<Election>,
    /// Whether CPU profiles are served.
    pub profiling: bool,
    /// Whether the runtime's scheduling figures are served. Never without `profiling`.
    pub contention_profiling: bool,
}

/// A token bucket's figures.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RateLimit {
    /// Tokens a second: finite, and above 0.
    pub qps: f64,
    /// The bucket's size, at least 1.
    pub burst: u32,
}

/// How replicas choose the one that runs controllers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Election {
    /// How long standbys wait on a Lease that does not change.
    pub lease_duration: Duration,
    /// How long the leader goes on without a renewal. Below `lease_duration`.
    pub renew_deadline: Duration,
    /// The pause between attempts. Above 0.
    pub retry_period: Duration,
    /// The Lease's name.
    pub name: String,
    /// The Lease's namespace, unless that is left to the manager.
    pub namespace: Option<String>,
    /// The leader migration file, when migration is on.
    pub migration_config: Option<PathBuf>,
}
