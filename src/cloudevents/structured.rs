//! Reads an event in the JSON format and turns it into binary content mode.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use serde_json::value::RawValue;

use super::{Event, Malformed, binary};

pub(super) fn is_claimed_by(content_type: &str) -> bool {
    media_type(content_type).starts_with("application/cloudevents")
}

pub(super) fn parse(content_type: &str, body: &[u8]) -> Result<Event, Malformed> {
    if media_type(content_type) != "application/cloudevents+json" {
        return Err(Malformed::Format);
    }
    let mut members: BTreeMap<String, &RawValue> =
        serde_json::from_slice(body).map_err(|error| Malformed::Json {
            line: error.line(),
            column: error.column(),
        })?;
    members.retain(|_, value| value.get() != "null");
    let data = take_data(&mut members)?;
    // Reversed, so that a lower-case name comes before its other spellings.
    let attributes: Vec<_> = members.iter().rev().map(|(n, v)| (n, text(v))).collect();
    binary::assemble(attributes.iter().map(|(n, v)| (n.as_str(), &**v)), data)
}

fn take_data(members: &mut BTreeMap<String, &RawValue>) -> Result<Bytes, Malformed> {
    let member = |name: &str| members.get(name).map(|value| text(value));
    let media_type = member("datacontenttype").map(|t| media_type(&t));
    // Version 0.3 had no `data_base64`.
    let declared_base64 = member("specversion").is_some_and(|version| version == "0.3")
        && member("datacontentencoding").is_some_and(|e| e.eq_ignore_ascii_case("base64"));
    if declared_base64 {
        members.remove("datacontentencoding");
    }
    let is_json = matches!(
        media_type.as_deref(),
        None | Some("" | "application/json" | "text/json")
    );
    match (members.remove("data_base64"), members.remove("data")) {
        (Some(encoded), _) => decode(encoded),
        (None, Some(encoded)) if declared_base64 => decode(encoded),
        (None, Some(json)) if is_json => Ok(json.get().to_owned().into()),
        (None, Some(other)) => Ok(text(other).into_owned().into()),
        (None, None) => Ok(Bytes::new()),
    }
}

fn decode(encoded: &RawValue) -> Result<Bytes, Malformed> {
    let decoded = BASE64_STANDARD.decode(text(encoded).as_bytes());
    decoded.map(Bytes::from).map_err(|_| Malformed::Base64)
}

/// A string's content, or any other value as it was written.
fn text(value: &RawValue) -> Cow<'_, str> {
    serde_json::from_str::<String>(value.get()).map_or(Cow::Borrowed(value.get()), Cow::Owned)
}

fn media_type(content_type: &str) -> String {
    let essence = content_type.split(';').next().unwrap_or_default();
    essence.trim().to_ascii_lowercase()
}
