//! The defaults that a write lacks, as JSON Patch operations. Given values are never rewritten.

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, PatchOperation, RemoveOperation};
use serde_json::{Value, json};

use super::annotations::{Annotations, CLASS, NUMBERS};
use super::auth::Scope;
use super::validate::{DEFAULT_ACK_DEADLINE, DEFAULT_RETENTION};
use super::{PullSubscriptionSpec, SecretSelector, given};
use crate::duration::from_std;

/// Writes the missing numbers of an object with the class, and drops those of one with none.
pub fn annotations(annotations: &Annotations, patch: &mut Vec<PatchOperation>) {
    for number in &NUMBERS {
        let path = || PointerBuf::from_tokens(["metadata", "annotations", number.key]);
        let is_set = |key| annotations.get(key).is_some();
        if is_set(number.key) {
            if !is_set(CLASS) {
                patch.push(PatchOperation::Remove(RemoveOperation { path: path() }));
            }
        } else if annotations.has_keda_class() && !number.hyphenated.is_some_and(is_set) {
            let (path, value) = (path(), number.default.to_string().into());
            patch.push(PatchOperation::Add(AddOperation { path, value }));
        }
    }
}

/// Writes the missing durations, and the credentials of `scope` if the spec names none.
pub fn spec(
    spec: &PullSubscriptionSpec,
    stored: Option<&PullSubscriptionSpec>,
    scope: Option<&Scope>,
    patch: &mut Vec<PatchOperation>,
) {
    let path = |field| PointerBuf::from_tokens(["spec", field]);
    let add = |field, value: Value| {
        let path = path(field);
        PatchOperation::Add(AddOperation { path, value })
    };
    for (field, value, default) in [
        ("ackDeadline", &spec.ack_deadline, DEFAULT_ACK_DEADLINE),
        (
            "retentionDuration",
            &spec.retention_duration,
            DEFAULT_RETENTION,
        ),
    ] {
        if value.is_none() {
            patch.push(add(field, from_std(default).to_string().into()));
        }
    }
    if spec.secret.as_ref().is_some_and(SecretSelector::is_empty) {
        let path = path("secret");
        patch.push(PatchOperation::Remove(RemoveOperation { path }));
    }
    // An object that runs without credentials must not gain some through an unrelated update.
    if let Some(scope) = scope
        && !names_credentials(spec)
        && stored.is_none_or(names_credentials)
    {
        let account = given(&scope.service_account_name);
        patch.extend(account.map(|name| add("serviceAccountName", name.into())));
        let secret = scope.secret.as_ref().filter(|secret| !secret.is_empty());
        patch.extend(secret.map(|secret| add("secret", json!(secret))));
    }
}

fn names_credentials(spec: &PullSubscriptionSpec) -> bool {
    given(&spec.service_account_name).is_some()
        || spec
            .secret
            .as_ref()
            .is_some_and(|secret| !secret.is_empty())
}
