//! Makes arbitrary text safe to carry in a header.

use http::HeaderValue;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

/// What the CloudEvents HTTP binding percent-encodes, beside all that is not ASCII.
const HEADER: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'%');

/// What a URI reference cannot hold.
const URI: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

/// `text` as it is, which is what knative-gcp's sinks expect, less the blanks at either end that
/// HTTP does not carry. Text with a control character fits no header, and is percent-encoded.
pub fn header_value(text: &str) -> HeaderValue {
    let trimmed = text.trim_matches([' ', '\t']);
    HeaderValue::from_bytes(trimmed.as_bytes()).unwrap_or_else(|_| encode(text, HEADER))
}

/// `text` as a URI reference.
pub fn uri_value(text: &str) -> HeaderValue {
    encode(text, URI)
}

fn encode(text: &str, set: &'static AsciiSet) -> HeaderValue {
    HeaderValue::try_from(utf8_percent_encode(text, set).to_string())
        .expect("percent-encoding leaves only printable ASCII")
}

/// The same JSON with the chosen characters, which must occur only within strings, as `\uXXXX`.
pub fn escape_json(json: &str, is_chosen: impl Fn(char) -> bool) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if is_chosen(c) {
            let mut units = [0; 2];
            let units = c.encode_utf16(&mut units).iter();
            escaped.extend(units.map(|unit| format!("\\u{unit:04x}")));
        } else {
            escaped.push(c);
        }
    }
    escaped
}
