//! Turns JSON into the YAML parser's events, so that one builder serves both.
//!
//! That parser reads most JSON itself, but not values in a row as `jq` writes them, nor every
//! character that a JSON string may hold.

use std::borrow::Cow;

use serde::de::IgnoredAny;
use serde_saphyr::granit_parser::{Event, ScalarStyle, StructureStyle};

use super::builder::Step;

/// The length of the well-formed object or array that `text` starts with.
pub fn leading_value(text: &str) -> Option<usize> {
    text.trim_start().strip_prefix(['{', '['])?;
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next()?.ok().map(|_| values.byte_offset())
}

/// The events of text that [`leading_value`] has accepted, so punctuation needs no checking.
pub fn steps(mut text: &str) -> impl Iterator<Item = Step<'_>> {
    let mut line = 1;
    std::iter::from_fn(move || {
        let start = text.find(|c| !matches!(c, ' ' | '\t' | '\r' | '\n' | ',' | ':'))?;
        line += text[..start].matches('\n').count();
        text = &text[start..];
        let (length, event) = match text.as_bytes()[0] {
            b'{' => (1, Ok(Event::mapping_start(StructureStyle::Flow, 0, None))),
            b'[' => (1, Ok(Event::sequence_start(StructureStyle::Flow, 0, None))),
            b'}' => (1, Ok(Event::mapping_end())),
            b']' => (1, Ok(Event::sequence_end())),
            b'"' => string(text),
            _ => {
                let length = text.find([',', '}', ']', ' ', '\t', '\r', '\n'])?;
                let word = text[..length].into();
                (
                    length,
                    Ok(Event::new_scalar(word, ScalarStyle::plain(), 0, None)),
                )
            }
        };
        text = &text[length..];
        Some((line, event))
    })
}

fn string(text: &str) -> (usize, Result<Event<'_>, String>) {
    #[derive(serde::Deserialize)]
    struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

    let mut strings = serde_json::Deserializer::from_str(text).into_iter();
    let event = match strings.next() {
        Some(Ok(Text(text))) => Ok(Event::new_scalar(
            text,
            ScalarStyle::double_quoted(),
            0,
            None,
        )),
        _ => Err("a \\u escape is half of a surrogate pair".to_owned()),
    };
    (strings.byte_offset(), event)
}
