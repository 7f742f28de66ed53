//! A value that is being built, with its outline and what a copy of it would cost.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::{Manifest, Outline};

/// What a value costs to copy, beside its text.
const BASE_WEIGHT: usize = 32;

#[derive(Clone)]
pub struct Node<'a> {
    pub value: Value,
    pub outline: Outline<'a>,
    pub weight: usize,
    pub height: usize,
}

impl<'a> Node<'a> {
    pub fn new(value: Value, line: usize) -> Self {
        Self {
            weight: BASE_WEIGHT + value.as_str().map_or(0, str::len),
            value,
            outline: Outline::at(line),
            height: 0,
        }
    }

    pub fn mapping(line: usize) -> Self {
        Self::new(Map::new().into(), line)
    }

    pub fn sequence(line: usize) -> Self {
        Self::new(Value::Array(Vec::new()), line)
    }

    /// Adds to a sequence.
    pub fn push(&mut self, item: Self) {
        self.count(&item);
        if let Value::Array(items) = &mut self.value {
            items.push(item.value);
            self.outline.items.push(item.outline);
        }
    }

    /// Adds to a mapping. As in kubectl, the last of two equal keys wins, also when `<<` brings it.
    pub fn insert(&mut self, key: Cow<'a, str>, field: Self) {
        self.count(&field);
        self.weight += key.len();
        if let Value::Object(fields) = &mut self.value {
            fields.insert(key.to_string(), field.value);
            self.outline.fields.push((key, field.outline));
        }
    }

    /// Adds to a mapping what stands after `<<`.
    pub fn merge(&mut self, merged: Self) -> Result<(), String> {
        self.count(&merged);
        self.absorb(merged.value, merged.outline)
    }

    fn absorb(&mut self, value: Value, outline: Outline<'a>) -> Result<(), String> {
        match (&mut self.value, value) {
            (Value::Object(fields), Value::Object(merged)) => {
                fields.extend(merged);
                self.outline.fields.extend(outline.fields);
                Ok(())
            }
            // Of several mappings, the earlier wins.
            (_, Value::Array(values)) => (values.into_iter().zip(outline.items).rev())
                .try_for_each(|(value, outline)| self.absorb(value, outline)),
            _ => Err("`<<` takes a mapping or a list of mappings".into()),
        }
    }

    fn count(&mut self, child: &Self) {
        self.weight += child.weight;
        self.height = self.height.max(child.height + 1);
    }
}

impl<'a> From<Node<'a>> for Manifest<'a> {
    fn from(node: Node<'a>) -> Self {
        Self {
            object: node.value,
            outline: node.outline,
        }
    }
}
