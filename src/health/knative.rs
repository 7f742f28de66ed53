//! The health of a Knative Service: its own conditions, then the pods of each Revision it routes to.

use std::time::Duration;

use kube::core::{ApiResource, GroupVersionKind};
use serde_json::Value;

use super::Health::{Degraded, Healthy, Progressing};
use super::pods::{count_ready, ready_phrase};
use super::view::{items, text};
use super::{Condition, Pod, Report, Unreadable, View, Workload, catching_up};
use crate::duration;

const REVISION_LABEL: &str = "serving.knative.dev/revision";
const PROGRESS_DEADLINE: &str = "serving.knative.dev/progress-deadline";
const DEFAULT_PROGRESS_DEADLINE: Duration = Duration::from_secs(600);

/// The rule for `services.serving.knative.dev`.
pub struct KnativeService;

impl KnativeService {
    /// Knative Serving's API group.
    pub const GROUP: &str = "serving.knative.dev";
    /// Names the Service on its Revisions and pods.
    pub const LABEL: &str = "serving.knative.dev/service";

    /// The kind `Revision`.
    pub fn revisions() -> ApiResource {
        ApiResource::from_gvk(&GroupVersionKind::gvk(Self::GROUP, "v1", "Revision"))
    }
}

impl Workload for KnativeService {
    fn resource(&self) -> ApiResource {
        ApiResource::from_gvk(&GroupVersionKind::gvk(Self::GROUP, "v1", "Service"))
    }

    fn pods(&self, service: &Value, view: &View) -> Result<Vec<Pod>, Unreadable> {
        let selector = format!("{}={}", Self::LABEL, text(service, "/metadata/name"));
        view.pods(text(service, "/metadata/namespace"), &selector)
    }

    fn health(&self, service: &Value, view: &View) -> Result<Report, Unreadable> {
        let own = catching_up(service).unwrap_or_else(|| Condition::judge(service, "Ready"));
        if own.health != Healthy {
            return Ok(own);
        }
        // Ready does not prove that pods are up now.
        let targets = items(&service["status"]["traffic"]).iter();
        let mut names: Vec<_> = targets.filter_map(|t| t["revisionName"].as_str()).collect();
        names.sort_unstable();
        names.dedup();
        let namespace = text(service, "/metadata/namespace");
        let revisions = names.into_iter().map(|name| {
            let report = revision_health(namespace, name, view).unwrap_or_else(Report::from);
            report.into_part("revision", name)
        });
        let ready = Healthy.because("Ready", "every revision that it routes to is healthy");
        Ok(ready.no_better_than(revisions.collect()))
    }
}

fn revision_health(namespace: &str, name: &str, view: &View) -> Result<Report, Unreadable> {
    let revision = view.get(&KnativeService::revisions(), namespace, name);
    // Not the Service's pods, filtered: a route may name a Revision of another Service.
    let pods = view.pods(namespace, &format!("{REVISION_LABEL}={name}"));
    let (revision, pods) = (revision?, pods?);
    let Some(revision) = revision else {
        return Ok(Degraded.because("RevisionMissing", "it is routed to, but does not exist"));
    };
    let active = Condition::of(revision, "Active");
    let not_ready = Condition::of(revision, "Ready").filter(|ready| ready.is_false());
    let cannot_wake = active.filter(|active| active.is_false() && active.reason() == "TimedOut");
    if let Some(failed) = not_ready.or(cannot_wake) {
        return Ok(failed.report(Degraded));
    }

    let annotations = &revision["metadata"]["annotations"];
    let min = bound(annotations, ["min-scale", "minScale"])?;
    let max = bound(annotations, ["max-scale", "maxScale"])?;
    let ready = count_ready(&pods);
    let count = ready_phrase(ready);
    if ready < min.max(1)
        && let Some(failure) = pods.iter().find_map(Pod::failure)
    {
        return Ok(failure);
    }
    Ok(if ready < min {
        let message = format!("{count}; the minimum is {min}");
        let deadline = progress_deadline(annotations)?;
        let inactive_since = active.filter(|a| !a.is_true()).and_then(Condition::since);
        match inactive_since.and_then(|since| since.checked_add(deadline).ok()) {
            Some(due) if view.has_passed(due) => Degraded.because(
                "ProgressDeadlineExceeded",
                format!("{message}, due by {due}"),
            ),
            _ => Progressing.because("BelowMinScale", message),
        }
    } else if max > 0 && ready > max {
        Progressing.because("AboveMaxScale", format!("{count}; the maximum is {max}"))
    } else if ready == 0 {
        Healthy.because("ScaledToZero", "no pod is ready, and none has to be")
    } else {
        Healthy.because("Ready", count)
    })
}

/// The first of the spellings that is set, or 0.
fn bound(annotations: &Value, spellings: [&str; 2]) -> Result<u64, Unreadable> {
    let keys = spellings.map(|spelling| format!("autoscaling.knative.dev/{spelling}"));
    let set = keys
        .iter()
        .find_map(|key| Some((key, annotations[key].as_str()?)));
    set.map_or(Ok(0), |(key, value)| {
        value.parse().map_err(|_| invalid(key, value))
    })
}

fn progress_deadline(annotations: &Value) -> Result<Duration, Unreadable> {
    let Some(value) = annotations[PROGRESS_DEADLINE].as_str() else {
        return Ok(DEFAULT_PROGRESS_DEADLINE);
    };
    duration::parse_unsigned(value).map_err(|_| invalid(PROGRESS_DEADLINE, value))
}

fn invalid(key: &str, value: &str) -> Unreadable {
    Unreadable::new(
        "InvalidAnnotation",
        format!("cannot read {value:?} in {key}"),
    )
}
