//! Cuts a text into documents, and `List`s into their items.

use std::iter;

use serde_json::Value;
use serde_saphyr::granit_parser::{self, Parser};

use super::builder::{Documents, Step, Steps, SyntaxError};
use super::{Manifest, json};

pub fn read(text: &str) -> impl Iterator<Item = Result<Manifest<'_>, SyntaxError>> {
    let mut documents = pieces(text).flatten();
    let mut pending = Vec::new();
    iter::from_fn(move || {
        loop {
            let mut manifest = match pending.pop().map(Ok).or_else(|| documents.next())? {
                Ok(manifest) => manifest,
                Err(error) => return Some(Err(error)),
            };
            if let Some(items) = take_items(&mut manifest) {
                pending.extend(items.into_iter().rev());
            } else if !manifest.object.is_null() {
                return Some(Ok(manifest));
            }
        }
    })
}

/// Each leading JSON value, and then the rest as YAML, which is how kubectl reads a stream.
fn pieces(mut text: &str) -> impl Iterator<Item = Documents<'_>> {
    let mut lines = 0;
    iter::from_fn(move || {
        let (length, steps): (_, Steps) = match json::leading_value(text) {
            Some(length) => (length, Box::new(json::steps(&text[..length]))),
            None if text.trim().is_empty() => return None,
            None => (text.len(), Box::new(yaml_steps(text))),
        };
        let documents = Documents::new(steps, length, lines);
        lines += text[..length].matches('\n').count();
        text = &text[length..];
        Some(documents)
    })
}

fn yaml_steps(text: &str) -> impl Iterator<Item = Step<'_>> {
    let options = granit_parser::options! { emit_comments: false };
    Parser::new_from_str_with_options(text, options).map(|parsed| match parsed {
        Ok((event, span)) => (span.start.line(), Ok(event)),
        Err(error) => {
            let column = error.marker().col() + 1;
            let message = format!("bad syntax at column {column}: {}", error.info());
            (error.marker().line(), Err(message))
        }
    })
}

/// The items of a `List`, of a typed list such as `ConfigMapList`, or of a bare array.
fn take_items<'a>(list: &mut Manifest<'a>) -> Option<Vec<Manifest<'a>>> {
    let Manifest { object, outline } = list;
    let (items, outlines) = if let Value::Array(items) = object {
        (std::mem::take(items), outline.take_items())
    } else {
        let item_kind = object["kind"].as_str()?.strip_suffix("List")?.to_owned();
        let mut items = match object.get_mut("items")? {
            Value::Array(items) => std::mem::take(items),
            Value::Null => Vec::new(),
            _ => return None,
        };
        // The API server names the kind once, on the list.
        for item in items.iter_mut().filter_map(Value::as_object_mut) {
            if !item_kind.is_empty() && !item.contains_key("kind") {
                item.insert("kind".into(), item_kind.as_str().into());
                item.insert("apiVersion".into(), object["apiVersion"].clone());
            }
        }
        (items, outline.take_field("items")?.take_items())
    };
    let items = items.into_iter().zip(outlines);
    Some(
        items
            .map(|(object, outline)| Manifest { object, outline })
            .collect(),
    )
}
