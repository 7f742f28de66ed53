//! Reads a PullSubscription's sink, and builds its `SinkHealthy` condition.

use k8s_openapi::jiff::Timestamp;
use kube::api::{DynamicObject, ObjectMeta};
use serde::Deserialize;
use serde_json::json;

use crate::health::{Health, KnativeService, Report};
use crate::pullsubscription::Condition;

const TYPE: &str = "SinkHealthy";

/// A Knative Service.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sink {
    pub namespace: String,
    pub name: String,
}

impl Sink {
    /// The object's sink, if that is a Knative Service.
    pub fn of(object: &DynamicObject) -> Option<Self> {
        let reference = &object.data["spec"]["sink"]["ref"];
        let field = |name: &str| reference[name].as_str().filter(|text| !text.is_empty());
        let (group, _) = field("apiVersion")?.split_once('/')?;
        if group != KnativeService::GROUP || field("kind")? != "Service" {
            return None;
        }
        Some(Self {
            namespace: field("namespace")
                .or(object.metadata.namespace.as_deref())?
                .to_owned(),
            name: field("name")?.to_owned(),
        })
    }
}

/// Drops all that this controller does not read, since it keeps a copy of every object.
pub fn trim(object: &mut DynamicObject) {
    let sink = Sink::of(object).map(|_| object.data["spec"]["sink"].take());
    object.data = match (sink, stored(object)) {
        (None, None) => json!(null),
        (sink, stored) => {
            json!({"spec": {"sink": sink}, "status": {"conditions": stored.as_slice()}})
        }
    };
    object.metadata = ObjectMeta {
        name: object.metadata.name.take(),
        namespace: object.metadata.namespace.take(),
        ..Default::default()
    };
}

pub fn stored(object: &DynamicObject) -> Option<Condition> {
    let mut conditions = object.data["status"]["conditions"].as_array()?.iter();
    Condition::deserialize(conditions.find(|condition| condition["type"] == TYPE)?).ok()
}

pub fn from(report: &Report, stored: Option<&Condition>) -> Condition {
    let status = match report.health {
        Health::Healthy => "True",
        Health::Degraded => "False",
        Health::Progressing | Health::Unknown => "Unknown",
    };
    let unchanged = stored.filter(|stored| stored.status == status);
    let now = || Timestamp::now().strftime("%FT%TZ").to_string();
    Condition {
        type_: TYPE.to_owned(),
        status: status.to_owned(),
        reason: Some(report.reason.clone()),
        message: Some(format!("{}: {}", report.health, report.message)),
        severity: Some("Info".to_owned()),
        last_transition_time: Some(
            unchanged
                .and_then(|c| c.last_transition_time.clone())
                .unwrap_or_else(now),
        ),
    }
}
