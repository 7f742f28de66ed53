//! The part of a cluster that has been read so far, as a health rule sees it.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};

use k8s_openapi::api::core::v1;
use k8s_openapi::jiff::Timestamp;
use kube::core::ApiResource;
use serde_json::Value;

use super::{Kinds, Pod, Report, Status, Target};

/// Why something could not be read. A rule passes it on with `?`, and the verdict is Unknown.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unreadable {
    /// One CamelCase word, such as `Forbidden`.
    pub reason: String,
    /// What was being read, and the cause.
    pub message: String,
}

impl Unreadable {
    /// `reason` is one CamelCase word.
    pub fn new(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            message: message.into(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Select {
    Name(String),
    Labels(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Query {
    pub resource: ApiResource,
    pub namespace: String,
    pub select: Select,
}

pub(super) type Answer = Result<Vec<Value>, Unreadable>;
pub(super) type Answers = HashMap<Query, Answer>;

/// What a rule may look at.
///
/// What has not been read yet is an error here. That verdict is thrown away, and the rule runs
/// again once it has been read, so a rule must have no effects.
pub struct View<'a> {
    kinds: &'a Kinds,
    answers: &'a Answers,
    now: Timestamp,
    asked: RefCell<HashSet<Query>>,
    expires: Cell<Option<Timestamp>>,
}

impl<'a> View<'a> {
    /// Judges `target`, and returns what that took. The verdict holds if `answers` has all of it.
    pub(super) fn judge(
        kinds: &'a Kinds,
        answers: &'a Answers,
        target: &Target,
    ) -> (Status, HashSet<Query>) {
        let view = Self {
            kinds,
            answers,
            now: Timestamp::now(),
            asked: RefCell::default(),
            expires: Cell::default(),
        };
        let (report, pods) = view.assess(target);
        let status = Status {
            report,
            pods,
            expires: view.expires.get(),
        };
        (status, view.asked.into_inner())
    }

    /// The object of this name, if there is one.
    pub fn get(
        &self,
        resource: &ApiResource,
        namespace: &str,
        name: &str,
    ) -> Result<Option<&'a Value>, Unreadable> {
        let found = self.ask(resource, namespace, Select::Name(name.to_owned()))?;
        Ok(found.first())
    }

    /// The objects that match a label selector, by name.
    pub fn list(
        &self,
        resource: &ApiResource,
        namespace: &str,
        selector: &str,
    ) -> Result<&'a [Value], Unreadable> {
        self.ask(resource, namespace, Select::Labels(selector.to_owned()))
    }

    /// The pods that match a label selector, by name.
    pub fn pods(&self, namespace: &str, selector: &str) -> Result<Vec<Pod>, Unreadable> {
        let pods = self.list(&ApiResource::erase::<v1::Pod>(&()), namespace, selector)?;
        Ok(pods.iter().map(Pod::from).collect())
    }

    /// Whether `moment` has come. If not, the workload is judged again when it does.
    pub fn has_passed(&self, moment: Timestamp) -> bool {
        if moment > self.now {
            let soonest = self.expires.get().map_or(moment, |other| other.min(moment));
            self.expires.set(Some(soonest));
        }
        moment <= self.now
    }

    /// The health of another workload, or `None` if its kind has no rule.
    pub fn health_of(
        &self,
        group: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Option<Report> {
        let target = self.kinds.target(group, kind, namespace, name)?;
        Some(self.assess(&target).0)
    }

    fn assess(&self, target: &Target) -> (Report, Option<Vec<Pod>>) {
        let Target {
            workload,
            namespace,
            name,
        } = target;
        let resource = workload.resource();
        let found = self.get(&resource, namespace, name).and_then(|object| {
            let message = format!(
                "there is no {} {name} in namespace {namespace}",
                resource.kind
            );
            object.ok_or(Unreadable::new("NotFound", message))
        });
        let object = match found {
            Ok(object) => object,
            Err(error) => return (error.into(), None),
        };
        let report = workload.health(object, self).unwrap_or_else(Report::from);
        match workload.pods(object, self) {
            Ok(pods) => (report, Some(pods)),
            // Whatever the rule says, an error is never Healthy.
            Err(error) if report.health == super::Health::Healthy => {
                let parts = report.parts;
                (
                    Report {
                        parts,
                        ..error.into()
                    },
                    None,
                )
            }
            Err(_) => (report, None),
        }
    }

    fn ask(
        &self,
        resource: &ApiResource,
        namespace: &str,
        select: Select,
    ) -> Result<&'a [Value], Unreadable> {
        let query = Query {
            resource: resource.clone(),
            namespace: namespace.to_owned(),
            select,
        };
        let answer = self.answers.get(&query);
        self.asked.borrow_mut().insert(query);
        match answer {
            Some(answer) => answer.as_deref().map_err(Clone::clone),
            None => Err(Unreadable::new("NotRead", "not read yet")),
        }
    }
}

/// The string at a JSON pointer, or an empty one.
pub(super) fn text<'v>(object: &'v Value, pointer: &str) -> &'v str {
    object
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or("")
}

/// The items of an array, or none.
pub(super) fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}
