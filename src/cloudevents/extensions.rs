//! Maps attributes, which any publisher may choose, to extension headers.

use std::collections::BTreeMap;

use http::header::{HeaderName, HeaderValue};

use super::{PREFIX, escape_json, header_value, is_extension_name};

/// The extension that carries, as a JSON object, the attributes that cannot have their own.
pub const OVERFLOW: HeaderName = HeaderName::from_static("ce-pubsubattributes");

/// Pub/Sub's limits on a message. They also keep any other input within what a header map holds.
const MAX_NAME_BYTES: usize = 256;
const MAX_EXTENSIONS: usize = 100;

/// One `ce-` header for each attribute whose name is an extension's, and [`OVERFLOW`] for the rest.
///
/// No header is a core attribute's, none comes twice, and the order of the input does not matter
/// while its names are distinct. Of names that differ only in case, the lower-case one wins.
pub fn extension_headers<'a>(
    attributes: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Vec<(HeaderName, HeaderValue)> {
    let mut attributes: Vec<_> = attributes.into_iter().collect();
    attributes.sort_by(|a, b| b.0.cmp(a.0));

    let mut headers: Vec<(HeaderName, HeaderValue)> = Vec::with_capacity(attributes.len());
    let mut overflow = BTreeMap::new();
    let mut namesake = None;
    for (name, value) in attributes {
        let is_free = |header: &HeaderName| {
            headers.len() < MAX_EXTENSIONS && headers.iter().all(|(taken, _)| taken != header)
        };
        if let Some(header) = header_name(name).filter(is_free) {
            if header == OVERFLOW {
                namesake = Some((name, value));
            }
            headers.push((header, header_value(value)));
        } else {
            overflow.entry(name).or_insert(value);
        }
    }
    if !overflow.is_empty() {
        overflow.extend(namesake);
        headers.retain(|(header, _)| header != OVERFLOW);
        headers.push((OVERFLOW, overflow_value(overflow)));
    }
    headers
}

fn header_name(name: &str) -> Option<HeaderName> {
    if name.len() > MAX_NAME_BYTES || !is_extension_name(name) {
        return None;
    }
    HeaderName::try_from([PREFIX, name].concat()).ok()
}

/// Printable ASCII with no `%`, so that it reads the same whether or not the sink percent-decodes.
fn overflow_value(attributes: BTreeMap<&str, &str>) -> HeaderValue {
    let json = serde_json::Value::from_iter(attributes).to_string();
    header_value(&escape_json(&json, |c| c == '%' || c > '~'))
}
