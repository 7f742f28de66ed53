//! Makes an event of a Cloud Logging entry that holds an audit log.

use bytes::Bytes;
use k8s_openapi::jiff::Timestamp;
use md5::{Digest, Md5};
use serde::Deserialize;

use super::{Draft, Unconvertible, schema};
use crate::cloudevents::{Event, extension_headers, uri_value};

const PAYLOAD_TYPE: &str = "google.cloud.audit.AuditLog";
const PARENT_KINDS: [&str; 4] = ["projects", "organizations", "billingAccounts", "folders"];

/// Protobuf's JSON allows both spellings of a field, and `null` for one that is unset.
#[derive(Deserialize)]
struct LogEntry {
    #[serde(alias = "insertId")]
    insert_id: Option<String>,
    #[serde(alias = "logName")]
    log_name: Option<String>,
    timestamp: Option<String>,
    #[serde(alias = "protoPayload")]
    proto_payload: Option<AuditLog>,
}

#[derive(Deserialize)]
struct AuditLog {
    #[serde(rename = "@type")]
    type_url: Option<String>,
    #[serde(alias = "serviceName")]
    service_name: Option<String>,
    #[serde(alias = "methodName")]
    method_name: Option<String>,
    #[serde(alias = "resourceName")]
    resource_name: Option<String>,
}

pub(super) fn convert(payload: &Bytes) -> Result<Event, Unconvertible> {
    use Unconvertible::AuditLog as Not;

    // The parser's own message is left out, because it can quote the payload.
    let entry: LogEntry = serde_json::from_slice(payload)
        .map_err(|_| Not("it is not JSON in the form of a LogEntry"))?;
    let log_name = text(&entry.log_name);
    let source = source(log_name).ok_or(Not(
        "its logName is not in a project, organization, billing account or folder",
    ))?;
    let time: Timestamp = text(&entry.timestamp)
        .parse()
        .map_err(|_| Not("it has no RFC 3339 timestamp"))?;
    let audit = entry
        .proto_payload
        .filter(|audit| text(&audit.type_url).rsplit('/').next() == Some(PAYLOAD_TYPE))
        .ok_or(Not("it has no protoPayload of the type AuditLog"))?;

    let id = Md5::digest(format!("{}{log_name}{time}", text(&entry.insert_id)));
    let (service, resource) = (text(&audit.service_name), text(&audit.resource_name));
    let kind = "google.cloud.audit.log.v1.written";
    let mut event = Draft::new(&hex::encode(id), Some(time), kind, uri_value(&source))
        .subject(&format!("{service}/{resource}"))
        .json(schema!("audit"), payload.clone());
    event.headers.extend(extension_headers([
        ("servicename", service),
        ("methodname", text(&audit.method_name)),
        ("resourcename", resource),
    ]));
    Ok(event)
}

fn source(log_name: &str) -> Option<String> {
    let mut segments = log_name.split('/');
    let kind = segments.next().filter(|kind| PARENT_KINDS.contains(kind))?;
    let parent = segments.next().filter(|parent| !parent.is_empty())?;
    let source = format!("//cloudaudit.googleapis.com/{kind}/{parent}");
    Some(match log_name.split("%2F").nth(1) {
        Some(log) if !log.is_empty() => format!("{source}/logs/{log}"),
        _ => source,
    })
}

fn text(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or_default()
}
