//! Builds JSON values and their outlines from a parser's events.

use std::borrow::Cow;
use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;
use serde_saphyr::granit_parser::{Event, ScalarStyle, Tag};

use super::node::Node;
use super::{Manifest, scalar};

/// Below what `serde_json` reads back, and far above any real object.
const MAX_DEPTH: usize = 100;
/// Anchors and aliases may copy this many bytes, and `COPIES_PER_BYTE` for each byte of text.
const FREE_COPIES: usize = 16 << 20;
const COPIES_PER_BYTE: usize = 64;
const ITEMS: &str = "items";

/// An event or a syntax error, with its line.
pub type Step<'a> = (usize, Result<Event<'a>, String>);
pub type Steps<'a> = Box<dyn Iterator<Item = Step<'a>> + 'a>;

#[derive(Debug)]
pub struct SyntaxError {
    pub line: usize,
    pub message: String,
}

#[derive(PartialEq)]
enum Reached {
    End,
    Sequence,
}

/// A top-level mapping that has been read up to some point in its `items`.
struct OpenList<'a> {
    list: Node<'a>,
    /// The items that cannot stand alone, and wait for the list to give them a kind.
    waiting: Node<'a>,
}

/// The documents of a stream of events, up to its first error.
///
/// Whole objects in a document's `items` come out one by one before it, so that a `List` of any
/// length takes little memory. kubectl too knows a list by that key, and writes its kind last.
pub struct Documents<'a> {
    steps: Steps<'a>,
    lines_before: usize,
    /// The line of the latest event.
    line: usize,
    anchors: HashMap<usize, Node<'a>>,
    copy_budget: usize,
    open: Option<OpenList<'a>>,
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
            open: None,
            failed: false,
        }
    }

    fn document(&mut self) -> Result<Option<Manifest<'a>>, String> {
        loop {
            let mut root = match self.open.take() {
                Some(mut open) => {
                    if let Some(item) = self.whole_item(&mut open.waiting)? {
                        self.open = Some(open);
                        return Ok(Some(item.into()));
                    }
                    open.list.insert(ITEMS.into(), open.waiting);
                    open.list
                }
                None => match self.event()? {
                    Event::StreamEnd { .. } => return Ok(None),
                    Event::StreamStart { .. }
                    | Event::DocumentStart { .. }
                    | Event::DocumentEnd { .. } => {
                        self.anchors.clear();
                        continue;
                    }
                    Event::MappingStart { .. } => Node::mapping(self.line),
                    event => return Ok(Some(self.node(event, 0)?.into())),
                },
            };
            if self.entries(&mut root, 0, Some(ITEMS))? == Reached::End {
                return Ok(Some(root.into()));
            }
            let waiting = Node::sequence(self.line);
            self.open = Some(OpenList {
                list: root,
                waiting,
            });
        }
    }

    /// The next item that says what it is, if the list has one more. Others join `waiting`.
    fn whole_item(&mut self, waiting: &mut Node<'a>) -> Result<Option<Node<'a>>, String> {
        while let Some(item) = self.item(1)? {
            if item.value["kind"].is_string() && item.value["apiVersion"].is_string() {
                return Ok(Some(item));
            }
            waiting.push(item);
        }
        Ok(None)
    }

    fn event(&mut self) -> Result<Event<'a>, String> {
        let Some((line, event)) = self.steps.next() else {
            return Ok(Event::stream_end());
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
            Event::Scalar {
                value, style, tag, ..
            } => Node::new(scalar_value(value, style, tag.as_deref())?, self.line),
            Event::SequenceStart { .. } => {
                let mut node = Node::sequence(self.line);
                while let Some(item) = self.item(depth)? {
                    node.push(item);
                }
                node
            }
            Event::MappingStart { .. } => {
                let mut node = Node::mapping(self.line);
                self.entries(&mut node, depth, None)?;
                node
            }
            Event::Alias { anchor_id, .. } => {
                let node = (self.anchors.get(&anchor_id).cloned())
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

    fn charge(&mut self, copy: &Node) -> Result<(), String> {
        self.copy_budget = (self.copy_budget.checked_sub(copy.weight))
            .ok_or("aliases expand to far more than the file holds")?;
        Ok(())
    }

    fn item(&mut self, depth: usize) -> Result<Option<Node<'a>>, String> {
        match self.event()? {
            Event::SequenceEnd { .. } => Ok(None),
            event => self.node(event, depth + 1).map(Some),
        }
    }

    /// Reads entries into `mapping`, to its end or to the start of a sequence under the key `pause_at`.
    fn entries(
        &mut self,
        mapping: &mut Node<'a>,
        depth: usize,
        pause_at: Option<&str>,
    ) -> Result<Reached, String> {
        loop {
            let event = self.event()?;
            let line = self.line;
            let key = match event {
                Event::MappingEnd { .. } => return Ok(Reached::End),
                Event::Scalar {
                    value,
                    style,
                    tag: None,
                    ..
                } if is_plain(style) && value == "<<" => None,
                event => Some(self.key(event, depth)?),
            };
            match (key, self.event()?) {
                (Some(key), Event::SequenceStart { anchor_id: 0, .. })
                    if Some(&*key) == pause_at =>
                {
                    return Ok(Reached::Sequence);
                }
                (Some(key), event) => {
                    let mut field = self.node(event, depth + 1)?;
                    field.outline.line = line;
                    mapping.insert(key, field);
                }
                (None, event) => {
                    let merged = self.node(event, depth + 1)?;
                    mapping.merge(merged)?;
                }
            }
        }
    }

    fn key(&mut self, event: Event<'a>, depth: usize) -> Result<Cow<'a, str>, String> {
        match event {
            // Nearly every key: borrowed from the text, not copied.
            Event::Scalar {
                value,
                style,
                anchor_id: 0,
                tag: None,
                ..
            } if !is_plain(style) || scalar::resolve(&value) == Ok(None) => Ok(value),
            event => match self.node(event, depth + 1)?.value {
                Value::String(text) => Ok(text.into()),
                key @ (Value::Bool(_) | Value::Number(_)) => Ok(key.to_string().into()),
                _ => Err("a key must be text".into()),
            },
        }
    }
}

fn is_plain(style: ScalarStyle) -> bool {
    matches!(style, ScalarStyle::Plain { .. })
}

fn scalar_value(text: Cow<str>, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, String> {
    let resolved = match tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:")) {
        None if is_plain(style) => scalar::resolve(&text)?,
        Some(Some(tag)) if tag == "binary" => {
            let bytes = (BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()))
                .map_err(|error| format!("the !!binary value is not base64: {error}"))?;
            Some(String::from_utf8_lossy_owned(bytes).into())
        }
        Some(Some(tag)) if matches!(&*tag, "null" | "bool" | "int" | "float") => {
            Some(scalar::resolve(&text)?.ok_or_else(|| format!("{text:?} is not a !!{tag}"))?)
        }
        _ => None,
    };
    Ok(resolved.unwrap_or_else(|| Value::String(text.into_owned())))
}
