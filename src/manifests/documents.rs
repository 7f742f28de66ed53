//! Cuts a text into documents, and `List`s into their items.

use std::iter;

use serde::de::IgnoredAny;
use serde_json::Value;

use super::Manifest;
use super::yaml::{Documents, SyntaxError};

pub fn read(text: &str) -> impl Iterator<Item = Result<Manifest<'_>, SyntaxError>> {
    let mut documents = pieces(text).flat_map(|(piece, lines)| Documents::new(piece, lines));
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

/// Each leading JSON value and then the rest, with the number of lines before it.
///
/// JSON is YAML, but for `jq` and the like writing values with no `---` between them.
fn pieces(mut text: &str) -> impl Iterator<Item = (&str, usize)> {
    let mut lines = 0;
    iter::from_fn(move || {
        if text.is_empty() {
            return None;
        }
        let piece;
        (piece, text) = text.split_at(leading_json(text).unwrap_or(text.len()));
        let before = lines;
        lines += piece.bytes().filter(|&byte| byte == b'\n').count();
        Some((piece, before))
    })
}

fn leading_json(text: &str) -> Option<usize> {
    text.trim_start().strip_prefix(['{', '['])?;
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next()?.ok().map(|_| values.byte_offset())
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
