//! Where the fields of a document were written.

use std::borrow::Cow;

/// The line of a value, and those of its fields or items.
#[derive(Debug, Clone, Default)]
pub struct Outline<'a> {
    pub(super) line: usize,
    pub(super) fields: Vec<(Cow<'a, str>, Outline<'a>)>,
    pub(super) items: Vec<Outline<'a>>,
}

impl<'a> Outline<'a> {
    pub(super) fn at(line: usize) -> Self {
        Self {
            line,
            ..Self::default()
        }
    }

    /// The line, counted from 1, on which the value or its key starts.
    pub fn line(&self) -> usize {
        self.line
    }

    /// The outline of the field at `path`, or of its nearest ancestor that was written.
    ///
    /// Steps are written `.name` or `[name]`, and a name may itself hold dots, as in
    /// `metadata.annotations[example.com/a]`.
    pub fn find(&self, path: &str) -> &Self {
        let path = path.trim_start_matches([']', '.', '[']);
        let rest_after = |step: &str| {
            path.strip_prefix(step)
                .filter(|rest| rest.is_empty() || rest.starts_with([']', '.', '[']))
        };
        // Of equal keys the last one counts, which is the one that `max_by_key` returns.
        let field = (self.fields.iter())
            .filter_map(|(key, field)| Some((key.len(), field, rest_after(key)?)))
            .max_by_key(|(length, ..)| *length)
            .map(|(_, field, rest)| (field, rest));
        let item = || {
            let (index, rest) = path.split_once(']')?;
            Some((self.items.get(index.parse::<usize>().ok()?)?, rest))
        };
        field
            .or_else(item)
            .map_or(self, |(child, rest)| child.find(rest))
    }

    pub(super) fn take_field(&mut self, name: &str) -> Option<Self> {
        let index = self.fields.iter().rposition(|(key, _)| key == name)?;
        Some(self.fields.remove(index).1)
    }

    pub(super) fn take_items(&mut self) -> Vec<Self> {
        std::mem::take(&mut self.items)
    }
}
