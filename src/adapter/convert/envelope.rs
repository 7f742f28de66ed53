//! The JSON bodies that wrap a payload in base64, byte for byte as Go writes them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use google_cloud_pubsub::model::Message;
use serde_json::Value;

use super::{attributes, publish_time};
use crate::cloudevents::escape_json;

/// The body that a push subscription would send.
pub(super) fn push(subscription: &str, message: &Message) -> Bytes {
    let head = format!(
        r#"{{"subscription":{},"message":{{"messageId":{},"data":"#,
        go_json(subscription.into()),
        go_json(message.message_id.as_str().into()),
    );
    let mut tail = String::new();
    if !message.attributes.is_empty() {
        let mut attributes = Value::from_iter(attributes(message));
        attributes.sort_all_objects();
        tail = format!(r#","attributes":{}"#, go_json(attributes));
    }
    if let Some(time) = publish_time(message) {
        tail += &format!(r#","publishTime":"{time}""#);
    }
    tail += "}}";
    if message.data.is_empty() {
        return [head.as_str(), "null", &tail].concat().into();
    }
    around_base64(&head, &message.data, &tail)
}

/// The body of a Cloud Scheduler event.
pub(super) fn job(payload: &[u8]) -> Bytes {
    if payload.is_empty() {
        return Bytes::from_static(b"{}");
    }
    around_base64(r#"{"custom_data":"#, payload, "}")
}

/// Encodes straight into a body of the right size, since a payload may be 10 MB.
fn around_base64(head: &str, payload: &[u8], tail: &str) -> Bytes {
    let quoted = payload.len().div_ceil(3) * 4 + 2;
    let mut body = String::with_capacity(head.len() + quoted + tail.len());
    body.push_str(head);
    body.push('"');
    BASE64_STANDARD.encode_string(payload, &mut body);
    body.push('"');
    body.push_str(tail);
    body.into()
}

fn go_json(value: Value) -> String {
    escape_json(&value.to_string(), |c| {
        matches!(c, '<' | '>' | '&' | '\u{2028}' | '\u{2029}')
    })
}
