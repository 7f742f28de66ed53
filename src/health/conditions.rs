//! Reads the conventions that statuses share: conditions and `observedGeneration`.

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::view::{items, text};
use super::{Health, Report};

/// One entry of `status.conditions`.
#[derive(Debug, Clone, Copy)]
pub struct Condition<'a>(&'a Value);

impl<'a> Condition<'a> {
    /// The condition of this type, if the object has it.
    pub fn of(object: &'a Value, kind: &str) -> Option<Self> {
        let conditions = items(&object["status"]["conditions"]);
        conditions.iter().find(|c| c["type"] == kind).map(Self)
    }

    /// Whether its status is `True`.
    pub fn is_true(self) -> bool {
        self.0["status"] == "True"
    }

    /// Whether its status is `False`, as opposed to `True` or `Unknown`.
    pub fn is_false(self) -> bool {
        self.0["status"] == "False"
    }

    /// Its reason, or an empty string.
    pub fn reason(self) -> &'a str {
        text(self.0, "/reason")
    }

    /// When its status last changed.
    pub fn since(self) -> Option<Timestamp> {
        text(self.0, "/lastTransitionTime").parse().ok()
    }

    /// A report of `health` in the condition's own words.
    pub fn report(self, health: Health) -> Report {
        let (kind, status) = (text(self.0, "/type"), text(self.0, "/status"));
        let reason = match self.reason() {
            "" if self.is_true() => kind.to_owned(),
            "" => format!("Not{kind}"),
            reason => reason.to_owned(),
        };
        match text(self.0, "/message") {
            "" => health.because(reason, format!("{kind} is {status}")),
            message => health.because(reason, message),
        }
    }

    /// Healthy if the condition is True, Degraded if False, and otherwise Progressing.
    pub fn judge(object: &Value, kind: &str) -> Report {
        match Condition::of(object, kind) {
            Some(condition) if condition.is_true() => condition.report(Health::Healthy),
            Some(condition) if condition.is_false() => condition.report(Health::Degraded),
            Some(condition) => condition.report(Health::Progressing),
            None => {
                Health::Progressing.because("NotReported", format!("{kind} is not reported yet"))
            }
        }
    }
}

/// Progressing, when the object is being deleted or its status describes another generation.
pub fn catching_up(object: &Value) -> Option<Report> {
    if !object["metadata"]["deletionTimestamp"].is_null() {
        return Some(Health::Progressing.because("Terminating", "it is being deleted"));
    }
    let generation = &object["metadata"]["generation"];
    let message = match &object["status"]["observedGeneration"] {
        Value::Null => format!("its controller has not reported on generation {generation}"),
        observed if observed == generation => return None,
        observed => format!("its status is of generation {observed}, not {generation}"),
    };
    Some(Health::Progressing.because("GenerationNotObserved", message))
}
