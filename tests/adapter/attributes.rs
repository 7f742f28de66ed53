//! Whatever a publisher writes in an attribute stays text, and none of it is lost.

use std::collections::BTreeMap;

use bytes::Bytes;
use google_cloud_pubsub::model::Message;
use percent_encoding::percent_decode;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use tidegate::adapter::convert::{AdapterType, Converter};
use tidegate::cloudevents::{Event, OVERFLOW, extension_headers, is_extension_name};
use tidegate::pullsubscription::Topic;

type Attributes = BTreeMap<String, String>;

fn attributes() -> impl Strategy<Value = Attributes> {
    let name = prop_oneof![
        "[a-cA-C]{1,2}",
        "(ce-)?(id|ID|source|type|time|subject|specversion|data|dataschema|datacontenttype)",
        "(pubsubattributes|PubsubAttributes|Content-Type|host|x\r\ny)",
        "(?s).{0,8}",
    ];
    prop::collection::btree_map(name, "(?s).{0,12}", 0..12)
}

fn pairs(attributes: &Attributes) -> impl DoubleEndedIterator<Item = (&str, &str)> {
    attributes.iter().map(|(k, v)| (k.as_str(), v.as_str()))
}

fn convert(kind: Option<AdapterType>, attributes: Attributes, data: Vec<u8>) -> Option<Event> {
    let mut message = Message::new().set_attributes(attributes).set_data(data);
    message.message_id = "42".to_owned();
    let converter = Converter::new(kind, "acme", Topic::parse("orders").unwrap(), "sub");
    converter.convert(&message).ok()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn attributes_add_extensions_and_change_nothing_else(attributes in attributes()) {
        let kind = Some(AdapterType::PubsubPull);
        let mut event = convert(kind, attributes, Vec::new()).unwrap();
        prop_assert_eq!(event.headers.len(), event.headers.keys_len());
        for (name, value) in &convert(kind, Attributes::new(), Vec::new()).unwrap().headers {
            prop_assert_eq!(event.headers.remove(name), Some(value.clone()));
        }
        for (name, value) in &event.headers {
            prop_assert!(name.as_str().strip_prefix("ce-").is_some_and(is_extension_name));
            prop_assert!(value.as_bytes().iter().all(|b| *b == b'\t' || !b.is_ascii_control()));
        }
    }

    #[test]
    fn every_attribute_can_be_read_back(attributes in attributes()) {
        let headers = extension_headers(pairs(&attributes));
        prop_assert_eq!(&headers, &extension_headers(pairs(&attributes).rev()));
        let header = |name: &str| headers.iter().find(|(header, _)| header == name);
        let overflow: Attributes = header(OVERFLOW.as_str())
            .and_then(|(_, json)| serde_json::from_slice(json.as_bytes()).ok())
            .unwrap_or_default();
        for (name, value) in attributes.iter().filter(|(k, v)| overflow.get(*k) != Some(v)) {
            let sent = header(&format!("ce-{name}")).unwrap().1.as_bytes();
            prop_assert!(
                sent == value.trim_matches([' ', '\t']).as_bytes()
                    || percent_decode(sent).eq(value.bytes())
            );
        }
    }

    #[test]
    fn the_push_envelope_is_json_of_the_message(attributes in attributes(), data: Vec<u8>) {
        let event = convert(Some(AdapterType::Pubsub), attributes.clone(), data.clone()).unwrap();
        let mut envelope: serde_json::Value = serde_json::from_slice(&event.data).unwrap();
        let message: Message = serde_json::from_value(envelope["message"].take()).unwrap();
        prop_assert_eq!(message.data, data);
        prop_assert_eq!(Attributes::from_iter(message.attributes), attributes);
    }

    #[test]
    fn both_content_modes_give_the_same_event(extensions in attributes(), data in "(?s).*") {
        let mut members = extensions;
        members.retain(|name, _| name != "data" && name != "time");
        let core = [("specversion", "1.0"), ("id", "1"), ("source", "/s"), ("type", "t")];
        let core = core.into_iter().chain([("datacontenttype", "text/plain")]);
        members.extend(core.map(|(name, value)| (name.to_owned(), value.to_owned())));

        let binary = members.iter().map(|(k, v)| (format!("ce-{k}"), v.clone())).collect();
        let binary = convert(None, binary, data.clone().into()).unwrap();
        members.insert("data".to_owned(), data);
        let fields = [("Content-Type", "application/cloudevents+json")];
        let structured = Event::parse(fields, json!(members).to_string().into());
        prop_assert_eq!(structured, Ok(Some(binary)));
    }

    #[test]
    fn an_error_never_quotes_the_body(junk in r#"[{}\[\]":,\\ a-z0-9]{0,20}"#) {
        let body = Bytes::from(format!(r#"{{"data_base64":"secret!"{junk}}}"#));
        let error = Event::parse([("Content-Type", "application/cloudevents+json")], body);
        prop_assert!(!error.unwrap_err().to_string().contains("secret"));
    }
}

#[test]
fn more_extensions_than_a_header_map_holds_overflow() {
    let attributes: Attributes = (0..40_000)
        .map(|n| (format!("a{n}"), String::new()))
        .collect();
    let event = convert(Some(AdapterType::PubsubPull), attributes, Vec::new()).unwrap();
    let overflow: Attributes = serde_json::from_slice(event.headers[OVERFLOW].as_bytes()).unwrap();
    assert_eq!(overflow.len(), 40_000 - 100);
}
