//! Whatever a publisher writes, every converter makes a well-formed event of it or none.
//!
//! An input is `{"attributes": {NAME: VALUE}, "data": TEXT}`.

use std::collections::BTreeMap;

use clap::ValueEnum;
use google_cloud_pubsub::model::Message;
use serde_json::{Value, json};
use tidegate::adapter::convert::{AdapterType, Converter};
use tidegate::cloudevents::{Event, OVERFLOW};
use tidegate::pullsubscription::Topic;

type Attributes = BTreeMap<String, String>;

const REQUIRED: [&str; 4] = ["ce-specversion", "ce-id", "ce-source", "ce-type"];

pub fn check(input: &[u8]) -> Option<()> {
    let mut input: Value = serde_json::from_slice(input).ok()?;
    let attributes: Attributes =
        serde_json::from_value(input.get_mut("attributes")?.take()).ok()?;
    let mut plain = Message::new().set_data(input["data"].as_str()?.to_owned());
    plain.message_id = "42".to_owned();
    let message = plain.clone().set_attributes(attributes.clone());
    let convert = |kind, message| {
        let topic = Topic::parse("orders").expect("a topic");
        Converter::new(kind, "acme", topic, "sub").convert(message)
    };
    for kind in AdapterType::value_variants()
        .iter()
        .copied()
        .map(Some)
        .chain([None])
    {
        // What is passed through is the sink's to judge, so it need only claim to be an event.
        let required = if kind.is_some() {
            &REQUIRED[..]
        } else {
            &REQUIRED[..1]
        };
        if let Ok(event) = convert(kind, &message) {
            assert_well_formed(&event, required);
        }
    }

    let [plain, event] =
        [&plain, &message].map(|it| convert(Some(AdapterType::PubsubPull), it).expect("an event"));
    assert_eq!(event.data, plain.data);
    for (name, value) in &plain.headers {
        assert_eq!(
            event.headers.get(name),
            Some(value),
            "an attribute replaced {name}"
        );
    }
    let overflow = event.headers.get(OVERFLOW);
    let overflow =
        overflow.and_then(|json| serde_json::from_slice::<Attributes>(json.as_bytes()).ok());
    let overflowed = |name| overflow.as_ref().and_then(|it| it.get(name));
    for (name, value) in &attributes {
        let header = format!("ce-{name}");
        let has_its_own =
            event.headers.contains_key(&header) && !plain.headers.contains_key(&header);
        assert!(
            has_its_own || overflowed(name) == Some(value),
            "{name:?} is lost"
        );
    }
    Some(())
}

fn assert_well_formed(event: &Event, required: &[&str]) {
    assert_eq!(
        event.headers.len(),
        event.headers.keys_len(),
        "a header comes twice"
    );
    for (name, value) in &event.headers {
        let attribute = name
            .as_str()
            .strip_prefix("ce-")
            .filter(|it| !it.is_empty());
        let is_attribute =
            attribute.is_some_and(|it| it.bytes().all(|byte| byte.is_ascii_alphanumeric()));
        assert!(
            is_attribute || name == "content-type",
            "{name} is no event's"
        );
        let value = value.as_bytes();
        assert!(
            value
                .iter()
                .all(|byte| *byte == b'\t' || !byte.is_ascii_control())
        );
        assert_eq!(value, value.trim_ascii(), "HTTP would change {name}");
    }
    for required in required.iter().copied() {
        let value = event.headers.get(required);
        assert!(value.is_some_and(|it| !it.is_empty()), "no {required}");
    }
}

pub fn seeds() -> Vec<Value> {
    let cases = crate::cases(include_str!("../../tests/adapter/events.jsonl"));
    cases
        .map(|case| json!({"attributes": case["attributes"], "data": case["data"]}))
        .collect()
}
