//! CloudEvents in HTTP's binary content mode: `ce-` headers and a body. Pure.

mod binary;
mod extensions;
mod names;
mod structured;
mod text;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use k8s_openapi::jiff::Timestamp;

pub use extensions::{OVERFLOW, extension_headers};
pub use names::{is_core_name, is_extension_name};
pub use text::{escape_json, header_value, uri_value};

/// The header of the `specversion` attribute.
pub const SPEC_VERSION: HeaderName = HeaderName::from_static("ce-specversion");
/// The header of the `id` attribute.
pub const ID: HeaderName = HeaderName::from_static("ce-id");
/// The header of the `source` attribute.
pub const SOURCE: HeaderName = HeaderName::from_static("ce-source");
/// The header of the `type` attribute.
pub const TYPE: HeaderName = HeaderName::from_static("ce-type");
/// The header of the `subject` attribute.
pub const SUBJECT: HeaderName = HeaderName::from_static("ce-subject");
/// The header of the `time` attribute.
pub const TIME: HeaderName = HeaderName::from_static("ce-time");
/// The header of the `dataschema` attribute.
pub const DATA_SCHEMA: HeaderName = HeaderName::from_static("ce-dataschema");

const PREFIX: &str = "ce-";

/// An event, ready to be sent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Event {
    /// `ce-` headers and `Content-Type`, each at most once.
    pub headers: HeaderMap,
    /// The request's body.
    pub data: Bytes,
}

/// Why something that claims to be an event is not one. Never quotes the data.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    /// `specversion` is absent, or not one that is known.
    #[error("the event's specversion is neither 1.0 nor 0.3")]
    SpecVersion,
    /// `time` does not parse.
    #[error("the event's time is not an RFC 3339 timestamp")]
    Time,
    /// The content type names a format other than JSON, or a batch.
    #[error("of the structured formats, only application/cloudevents+json is read")]
    Format,
    /// The structured body does not parse.
    #[error("the event is not a JSON object: see line {line}, column {column}")]
    Json {
        /// Counted from 1.
        line: usize,
        /// Counted from 1.
        column: usize,
    },
    /// The structured data is not base64, though it claims to be.
    #[error("the event's data is not base64")]
    Base64,
}

impl Event {
    /// Reads the event that a Pub/Sub message or an HTTP response carries in either content mode,
    /// given its attributes or headers. `None` means that it does not claim to be one.
    pub fn parse<'a>(
        fields: impl IntoIterator<Item = (&'a str, &'a str)>,
        body: Bytes,
    ) -> Result<Option<Self>, Malformed> {
        let mut fields: Vec<_> = fields.into_iter().collect();
        // Where names differ only in case, the lower-case one comes first and wins.
        fields.sort_by(|a, b| b.0.cmp(a.0));
        let field = |header: HeaderName| {
            let named = |(name, _): &&(&str, &str)| name.eq_ignore_ascii_case(header.as_str());
            fields.iter().find(named).map(|&(_, value)| value)
        };
        let content_type = field(CONTENT_TYPE);
        if let Some(content_type) = content_type.filter(|t| structured::is_claimed_by(t)) {
            return structured::parse(content_type, &body).map(Some);
        }
        if field(SPEC_VERSION).is_none() {
            return Ok(None);
        }
        let attributes = fields.iter().filter_map(|&(name, value)| {
            let (prefix, name) = name.split_at_checked(PREFIX.len())?;
            prefix.eq_ignore_ascii_case(PREFIX).then_some((name, value))
        });
        let content_type = content_type.map(|value| ("datacontenttype", value));
        binary::assemble(content_type.into_iter().chain(attributes), body).map(Some)
    }

    /// Whether a response with these headers claims to carry an event.
    pub fn is_claimed_by(headers: &HeaderMap) -> bool {
        let content_type = headers.get(CONTENT_TYPE).and_then(|t| t.to_str().ok());
        headers.contains_key(SPEC_VERSION) || content_type.is_some_and(structured::is_claimed_by)
    }
}

/// A time as events carry it: RFC 3339 in UTC, with no trailing zeros in the fraction.
pub fn time_value(time: Timestamp) -> HeaderValue {
    header_value(&time.to_string())
}
