//! The `controllers` option: splits its list, and works out which controllers run.

use std::collections::{BTreeMap, BTreeSet};

use super::{Catalogue, KnownController};

/// The controllers that run, by canonical name.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Selection(BTreeSet<String>);

impl Selection {
    /// Whether the controller of this canonical name runs.
    pub fn contains(&self, name: &str) -> bool {
        self.0.contains(name)
    }

    /// The names, in alphabetical order.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }
}

/// What a list of items asks of a catalogue.
#[derive(Default)]
pub(super) struct Mentions<'a> {
    /// Whether each controller was first mentioned as on or off.
    pub first: BTreeMap<&'a str, bool>,
    /// Controllers that a later item mentions the other way, in vain.
    pub contradicted: BTreeSet<&'a str>,
    pub unknown: Vec<&'a str>,
    wildcard: bool,
}

impl<'a> Mentions<'a> {
    pub fn read(items: &[&'a str], catalogue: &'a Catalogue) -> Self {
        let mut mentions = Self::default();
        for &item in items {
            let (name, on) = item
                .strip_prefix('-')
                .map_or((item, true), |name| (name, false));
            match catalogue.find(name) {
                Some(KnownController { name, .. }) => {
                    if *mentions.first.entry(name).or_insert(on) != on {
                        mentions.contradicted.insert(name);
                    }
                }
                None if item == "*" => mentions.wildcard = true,
                None if mentions.unknown.contains(&name) => {}
                None => mentions.unknown.push(name),
            }
        }
        mentions
    }

    /// Whether the list only turns controllers off, which leaves none on.
    pub fn only_subtracts(&self) -> bool {
        !self.wildcard && !self.first.is_empty() && self.first.values().all(|on| !on)
    }

    pub fn select(&self, catalogue: &Catalogue) -> Selection {
        let runs = |controller: &&KnownController| {
            let mentioned = self.first.get(controller.name.as_str()).copied();
            mentioned.unwrap_or(self.wildcard && controller.enabled_by_default)
        };
        let running = catalogue.controllers.iter().filter(runs);
        Selection(running.map(|controller| controller.name.clone()).collect())
    }
}

/// The items as a Go manager reads them: the first line that is not empty, as one CSV record.
///
/// No name holds a comma or a quote, so a list that needs more of CSV than the removal of a pair
/// of quotes is faulty however it is split.
pub(super) fn split_verbatim(list: &str) -> impl Iterator<Item = &str> + Clone {
    let record = list.lines().find(|line| !line.is_empty());
    let record = record.or((!list.is_empty()).then_some(""));
    record
        .into_iter()
        .flat_map(|record| record.split(','))
        .map(unquote)
}

/// The items as people write them in YAML: trimmed, and parted by commas or line breaks.
pub(super) fn split_trimmed(list: &str) -> impl Iterator<Item = &str> + Clone {
    let list = Some(list.trim()).filter(|list| !list.is_empty());
    let pieces = list.into_iter().flat_map(|list| list.split(','));
    pieces.flat_map(|piece| {
        // A piece with nothing in it is still an item, and so a fault.
        let lines = piece.trim().split('\n').map(str::trim).enumerate();
        let items = lines.filter(|(index, line)| *index == 0 || !line.is_empty());
        items.map(|(_, line)| unquote(line))
    })
}

fn unquote(item: &str) -> &str {
    let inner = item
        .strip_prefix('"')
        .and_then(|item| item.strip_suffix('"'));
    inner.unwrap_or(item)
}
