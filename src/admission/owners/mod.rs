//! Where stamps come from: the cluster, or manifests that stand in for it.

mod live;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use prometheus::IntCounterVec;
use serde::Deserialize;
use serde_json::Value;

use super::review::OwnerReference;
use crate::labels::{Mode, Stamp};
use crate::telemetry::metrics::Metrics;

/// The owners that children are stamped from.
pub struct Owners {
    source: Source,
    failures: IntCounterVec,
}

enum Source {
    Cluster(Arc<live::Reader>),
    ByUid(HashMap<String, Counters>),
}

/// All that a stamp needs of its owner.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Counters {
    uid: Option<String>,
    generation: Option<i64>,
    resource_version: Option<String>,
}

/// Why there is no stamp. Each message follows the owner's name in a warning.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("was not found")]
    Gone,
    #[error("has another uid")]
    Replaced,
    #[error("may not be read; add {0} to the chart's value stamp.owners")]
    Forbidden(String),
    #[error("could not be read in time")]
    Timeout,
    #[error("could not be read: {0}")]
    Other(String),
}

impl Failure {
    const REASONS: [&str; 5] = ["gone", "replaced", "forbidden", "timeout", "error"];

    fn reason(&self) -> &'static str {
        Self::REASONS[match self {
            Self::Gone => 0,
            Self::Replaced => 1,
            Self::Forbidden(_) => 2,
            Self::Timeout => 3,
            Self::Other(_) => 4,
        }]
    }
}

impl Owners {
    /// Reads each owner live. `client` should neither retry nor keep to a rate limit.
    pub fn in_cluster(client: kube::Client, metrics: &Metrics) -> Self {
        Self::new(Source::Cluster(live::Reader::new(client, metrics)), metrics)
    }

    /// Looks owners up in `objects`, by uid. Objects with no uid can own nothing, and are ignored.
    pub fn from_manifests(objects: &[Value], metrics: &Metrics) -> Result<Self, String> {
        let mut by_uid = HashMap::new();
        for metadata in objects.iter().filter_map(|object| object.get("metadata")) {
            let counters: Counters = serde_path_to_error::deserialize(metadata)
                .map_err(|error| format!("the owner {}: metadata.{error}", metadata["name"]))?;
            by_uid.extend(counters.uid.clone().map(|uid| (uid, counters)));
        }
        Ok(Self::new(Source::ByUid(by_uid), metrics))
    }

    fn new(source: Source, metrics: &Metrics) -> Self {
        let failures = metrics.counter(
            "tidegate_admission_owner_read_failures_total",
            "Objects admitted without a stamp because their owner could not be read.",
            &["reason"],
        );
        for reason in Failure::REASONS {
            failures.with_label_values(&[reason]);
        }
        Self { source, failures }
    }

    pub(super) async fn stamp(
        &self,
        namespace: &str,
        owner: &OwnerReference<'_>,
        mode: Mode,
        patience: Duration,
    ) -> Result<Stamp, Failure> {
        let counters = match &self.source {
            Source::Cluster(reader) => reader.read(namespace, owner, patience).await,
            Source::ByUid(owners) => owners.get(&*owner.uid).cloned().ok_or(Failure::Gone),
        };
        let stamp = counters.and_then(|counters| {
            if counters.uid.as_deref() != Some(&owner.uid) {
                return Err(Failure::Replaced);
            }
            let metadata = ObjectMeta {
                uid: counters.uid,
                generation: counters.generation,
                resource_version: counters.resource_version,
                ..ObjectMeta::default()
            };
            Stamp::of(mode, &metadata).ok_or_else(|| Failure::Other("no resourceVersion".into()))
        });
        stamp.inspect_err(|failure| self.failures.with_label_values(&[failure.reason()]).inc())
    }
}
