//! What the API server refuses by itself, whatever a webhook would say. No I/O.

use std::sync::LazyLock;

use kube::Resource;
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use crate::pullsubscription::{self, PullSubscription, crd, is_dns_name};
use crate::suggest::did_you_mean;
use crate::verdict::Fault;

/// Groups whose pod templates are known to be where Kubernetes' own workloads keep them.
const TEMPLATE_GROUPS: [&str; 3] = ["apps", "batch", "serving.knative.dev"];
const TEMPLATE_METADATA: [&str; 2] = [
    "spec.template.metadata",
    "spec.jobTemplate.spec.template.metadata",
];

/// A PullSubscription's fields. The status is not its author's, so anything goes there.
static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let crd = json!(crd::definition());
    json!({"properties": {
        "apiVersion": {},
        "kind": {},
        "metadata": schemars::schema_for!(ObjectMeta),
        "spec": crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"],
        "status": {},
    }})
});

/// Also mends `object` as far as it can so that the rules find the rest.
pub fn faults(object: &mut Value) -> Vec<Fault> {
    let api_version = object["apiVersion"].as_str().unwrap_or_default();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let is = |wanted_group, kind: &str| group == wanted_group && object["kind"] == kind;
    let is_config_map = is("", "ConfigMap");
    let is_pullsubscription = is(pullsubscription::GROUP, pullsubscription::KIND);
    let templates = match TEMPLATE_GROUPS.contains(&group) {
        true => &TEMPLATE_METADATA[..],
        false => &[],
    };

    let mut faults = Vec::new();
    if is_pullsubscription {
        if version != PullSubscription::version(&()) {
            let served = PullSubscription::api_version(&());
            let message = format!("{version:?} is not served; use {served}");
            faults.push(Fault::new("apiVersion", message));
        }
        faults.extend(name_fault(&object["metadata"]));
        unknown_fields(object, &SCHEMA, &mut Vec::new(), &mut faults);
    } else if group == pullsubscription::GROUP {
        faults.extend(mistyped_kind(object["kind"].as_str().unwrap_or_default()));
    }
    for metadata in ["metadata"].iter().chain(templates) {
        strings(object, &[metadata, "annotations"], &mut faults);
        strings(object, &[metadata, "labels"], &mut faults);
    }
    if is_config_map {
        strings(object, &["data"], &mut faults);
    }
    faults
}

/// The group also had knative-gcp's other kinds, so only a near miss is a fault.
fn mistyped_kind(kind: &str) -> Option<Fault> {
    let hint = did_you_mean(kind, [pullsubscription::KIND]);
    (!hint.is_empty()).then(|| Fault::new("kind", format!("{kind:?} is not served{hint}")))
}

fn name_fault(metadata: &Value) -> Option<Fault> {
    let message = match &metadata["name"] {
        Value::Null if metadata["generateName"].is_string() => return None,
        Value::Null => "required".to_owned(),
        Value::String(name) if is_dns_name(name) => return None,
        name => format!(
            "{name} must be a string of at most 253 lower-case letters, digits, - and ., with a letter or digit at each end"
        ),
    };
    Some(Fault::new("metadata.name", message))
}

/// Makes a string of each value in the map at `path`. Only null may be made one without a fault.
fn strings(object: &mut Value, path: &[&str], faults: &mut Vec<Fault>) {
    let mut steps = path.iter().flat_map(|part| part.split('.'));
    let map = match steps.try_fold(object, |parent, step| parent.get_mut(step)) {
        None | Some(Value::Null) => return,
        Some(Value::Object(map)) => map,
        Some(other) => {
            other.take();
            return faults.push(Fault::new(path.join("."), "must be a map of strings"));
        }
    };
    for (key, value) in map {
        let found = match value {
            Value::String(_) => continue,
            Value::Null => {
                *value = "".into();
                continue;
            }
            Value::Bool(_) => format!("the boolean {value}"),
            Value::Number(_) => format!("the number {value}"),
            Value::Array(_) => "a list".to_owned(),
            Value::Object(_) => "a map".to_owned(),
        };
        let message =
            format!("the API server takes only a string, and reads this as {found}; quote it");
        faults.push(Fault::new(format!("{}[{key}]", path.join(".")), message));
        *value = value.to_string().into();
    }
}

/// Finds what kubectl's strict validation refuses, and drops nulls as the API server does.
fn unknown_fields<'s>(
    value: &mut Value,
    schema: &'s Value,
    path: &mut Vec<&'s str>,
    faults: &mut Vec<Fault>,
) {
    let Value::Object(fields) = value else { return };
    let Some(known) = schema["properties"].as_object() else {
        if path.first() == Some(&"spec") {
            fields.retain(|_, value| !value.is_null());
        }
        return;
    };
    for (name, field) in fields {
        if let Some((name, schema)) = known.get_key_value(name) {
            path.push(name);
            unknown_fields(field, schema, path, faults);
            path.pop();
        } else {
            let hint = did_you_mean(name, known.keys().map(String::as_str));
            let field = [path, &[name.as_str()][..]].concat().join(".");
            faults.push(Fault::new(field, format!("unknown field{hint}")));
        }
    }
}
