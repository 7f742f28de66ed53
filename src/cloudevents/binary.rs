//! Builds an event from named attributes, checking the core ones.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};

use super::{
    DATA_SCHEMA, Event, ID, Malformed, SOURCE, SPEC_VERSION, SUBJECT, TIME, TYPE,
    extension_headers, header_value, time_value, uri_value,
};

/// Of two values for one core attribute the first wins, and an empty one counts as absent.
pub(super) fn assemble<'a>(
    attributes: impl Iterator<Item = (&'a str, &'a str)>,
    data: Bytes,
) -> Result<Event, Malformed> {
    let mut headers = HeaderMap::new();
    let mut extensions = Vec::new();
    for (name, value) in attributes {
        let Some(header) = core_header(name) else {
            extensions.push((name, value));
            continue;
        };
        let value = value.trim();
        if !value.is_empty() && !headers.contains_key(&header) {
            let value = core_value(&header, value)?;
            headers.insert(header, value);
        }
    }
    // An event that lacks another required attribute is the sink's to judge, as in knative-gcp.
    if !headers.contains_key(SPEC_VERSION) {
        return Err(Malformed::SpecVersion);
    }
    headers.extend(extension_headers(extensions));
    Ok(Event { headers, data })
}

fn core_header(name: &str) -> Option<HeaderName> {
    Some(match name.to_ascii_lowercase().as_str() {
        "specversion" => SPEC_VERSION,
        "id" => ID,
        "source" => SOURCE,
        "type" => TYPE,
        "subject" => SUBJECT,
        "time" => TIME,
        "dataschema" => DATA_SCHEMA,
        "datacontenttype" => CONTENT_TYPE,
        _ => return None,
    })
}

fn core_value(header: &HeaderName, value: &str) -> Result<HeaderValue, Malformed> {
    if header == SPEC_VERSION && !matches!(value, "1.0" | "0.3") {
        Err(Malformed::SpecVersion)
    } else if header == TIME {
        value.parse().map(time_value).map_err(|_| Malformed::Time)
    } else if header == SOURCE || header == DATA_SCHEMA {
        Ok(uri_value(value))
    } else {
        Ok(header_value(value))
    }
}
