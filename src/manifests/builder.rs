//! Builds JSON values and their outlines from a parser's events.

use std::borrow::Cow;
use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, ScalarStyle, Tag};

use super::{Manifest, Outline, scalar};

/// Below what `serde_json` reads back, and far above any real object.
const MAX_DEPTH: usize = 100;
/// Anchors and aliases may copy this many bytes, and `COPIES_PER_BYTE` for each byte of text.
const FREE_COPIES: usize = 16 << 20;
const COPIES_PER_BYTE: usize = 64;
/// What a value costs to copy, beside its text.
const NODE_WEIGHT: usize = 32;

/// An event or a syntax error, with its line.
pub type Step<'a> = (usize, Result<Event<'a>, String>);
pub type Steps<'a> = Box<dyn Iterator<Item = Step<'a>> + 'a>;

#[derive(Debug)]
pub struct SyntaxError {
    pub line: usize,
    pub message: String,
}

#[derive(Clone)]
struct Node<'a> {
    value: Value,
    outline: Outline<'a>,
    weight: usize,
    height: usize,
}

/// The documents of a stream of events, up to its first error.
pub struct Documents<'a> {
    steps: Steps<'a>,
    lines_before: usize,
    /// The line of the latest event.
    line: usize,
    anchors: HashMap<usize, Node<'a>>,
    copy_budget: usize,
    failed: bool,
}

impl<'a> Iterator for Documents<'a> {
    type Item = Result<Manifest<'a>, SyntaxError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.failed {
            return None;
        }
        let document = self.document().map_err(|message| SyntaxError {
            line: self.line,
            message,
        });
        self.failed = document.is_err();
        document.transpose()
    }
}

impl<'a> Documents<'a> {
    pub fn new(steps: Steps<'a>, text_length: usize, lines_before: usize) -> Self {
        Self {
            steps,
            lines_before,
            line: lines_before + 1,
            anchors: HashMap::new(),
            copy_budget: FREE_COPIES + COPIES_PER_BYTE * text_length,
            failed: false,
        }
    }

    fn document(&mut self) -> Result<Option<Manifest<'a>>, String> {
        self.anchors.clear();
        loop {
            match self.event()? {
                Event::StreamEnd => return Ok(None),
                Event::StreamStart | Event::DocumentStart(..) | Event::DocumentEnd => {}
                event => {
                    let Node { value, outline, .. } = self.node(event, 0)?;
                    return Ok(Some(Manifest {
                        object: value,
                        outline,
                    }));
                }
            }
        }
    }

    fn event(&mut self) -> Result<Event<'a>, String> {
        let Some((line, event)) = self.steps.next() else {
            return Ok(Event::StreamEnd);
        };
        self.line = self.lines_before + line;
        event
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Node<'a>, String> {
        let too_deep = || format!("values are nested more than {MAX_DEPTH} deep");
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let anchor = event.anchor_id();
        let node = match event {
            Event::Scalar(text, style, _, tag) => {
                let weight = NODE_WEIGHT + text.len();
                self.leaf(scalar_value(text, style, tag.as_deref())?, weight)
            }
            Event::SequenceStart(..) => self.sequence(depth)?,
            Event::MappingStart(..) => self.mapping(depth)?,
            Event::Alias(id) => {
                let node = (self.anchors.get(&id).cloned())
                    .ok_or("an alias stands inside the value that it names")?;
                if depth + node.height > MAX_DEPTH {
                    return Err(too_deep());
                }
                self.charge(&node)?;
                node
            }
            _ => return Err("a value is missing".into()),
        };
        if let Some(id) = anchor {
            self.charge(&node)?;
            self.anchors.insert(id, node.clone());
        }
        Ok(node)
    }

    fn leaf(&self, value: Value, weight: usize) -> Node<'a> {
        Node {
            value,
            outline: Outline::at(self.line),
            weight,
            height: 0,
        }
    }

    fn charge(&mut self, copy: &Node) -> Result<(), String> {
        self.copy_budget = (self.copy_budget.checked_sub(copy.weight))
            .ok_or("aliases expand to far more than the file holds")?;
        Ok(())
    }

    fn sequence(&mut self, depth: usize) -> Result<Node<'a>, String> {
        let mut node = self.leaf(Value::Null, NODE_WEIGHT);
        let mut items = Vec::new();
        loop {
            let item = match self.event()? {
                Event::SequenceEnd => break,
                event => self.node(event, depth + 1)?,
            };
            node.count(&item);
            items.push(item.value);
            node.outline.items.push(item.outline);
        }
        node.value = Value::Array(items);
        Ok(node)
    }

    /// As in kubectl, the last of two equal keys wins, also when `<<` brings it.
    fn mapping(&mut self, depth: usize) -> Result<Node<'a>, String> {
        let mut node = self.leaf(Value::Null, NODE_WEIGHT);
        let mut fields = Map::new();
        loop {
            let event = self.event()?;
            let line = self.line;
            let key = match event {
                Event::MappingEnd => break,
                Event::Scalar(text, ScalarStyle::Plain, _, None) if text == "<<" => None,
                event => Some(self.key(event, depth)?),
            };
            let event = self.event()?;
            let mut field = self.node(event, depth + 1)?;
            node.count(&field);
            if let Some(key) = key {
                node.weight += key.len();
                field.outline.line = line;
                fields.insert(key.to_string(), field.value);
                node.outline.fields.push((key, field.outline));
            } else {
                merge(field.value, field.outline, &mut fields, &mut node.outline)?;
            }
        }
        node.value = Value::Object(fields);
        Ok(node)
    }

    fn key(&mut self, event: Event<'a>, depth: usize) -> Result<Cow<'a, str>, String> {
        match event {
            // Nearly every key: borrowed from the text, not copied.
            Event::Scalar(text, style, 0, None)
                if style != ScalarStyle::Plain || scalar::resolve(&text) == Ok(None) =>
            {
                Ok(text)
            }
            event => match self.node(event, depth + 1)?.value {
                Value::String(text) => Ok(text.into()),
                key @ (Value::Bool(_) | Value::Number(_)) => Ok(key.to_string().into()),
                Value::Object(_) => Err("a key must be text; if this is a template, \
                    render it first, as with `helm template`"
                    .into()),
                _ => Err("a key must be text".into()),
            },
        }
    }
}

impl Node<'_> {
    fn count(&mut self, child: &Self) {
        self.weight += child.weight;
        self.height = self.height.max(child.height + 1);
    }
}

fn merge<'a>(
    value: Value,
    outline: Outline<'a>,
    fields: &mut Map<String, Value>,
    into: &mut Outline<'a>,
) -> Result<(), String> {
    match value {
        Value::Object(merged) => {
            fields.extend(merged);
            into.fields.extend(outline.fields);
            Ok(())
        }
        // Of several mappings, the earlier wins.
        Value::Array(values) => (values.into_iter().zip(outline.items).rev())
            .try_for_each(|(value, outline)| merge(value, outline, fields, into)),
        _ => Err("`<<` takes a mapping or a list of mappings".into()),
    }
}

fn scalar_value(text: Cow<str>, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, String> {
    let resolved = match tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:")) {
        None if style == ScalarStyle::Plain => scalar::resolve(&text)?,
        Some(Some(tag)) if tag == "binary" => {
            let bytes = (BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()))
                .map_err(|error| format!("the !!binary value is not base64: {error}"))?;
            Some(String::from_utf8_lossy(&bytes).into())
        }
        Some(Some(tag)) if matches!(&*tag, "null" | "bool" | "int" | "float") => {
            Some(scalar::resolve(&text)?.ok_or_else(|| format!("{text:?} is not a !!{tag}"))?)
        }
        _ => None,
    };
    Ok(resolved.unwrap_or_else(|| Value::String(text.into_owned())))
}
