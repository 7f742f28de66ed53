//! What `tidegate subresources` prints.

use std::collections::HashMap;
use std::fmt::Display;

use serde::Serialize;

use super::listing::{Listing, Search, Unsearched};
use crate::cli::cluster::kind_name;
use crate::cli::output::{BOLD, DIM, Exit, GREEN, PLAIN, RED, Table, YELLOW, paint};
use crate::labels::Mode;
use crate::subresources::{Child, Standing};

#[derive(Serialize)]
pub struct Report<'a> {
    kind: String,
    namespace: Option<&'a str>,
    name: &'a str,
    generation: Option<i64>,
    children: Vec<Row<'a>>,
    unsearched: &'a [Unsearched],
    pub refusal: Option<String>,
    #[serde(skip)]
    only_outdated: bool,
    #[serde(skip)]
    row_of_uid: HashMap<&'a str, usize>,
}

#[derive(Serialize)]
struct Row<'a> {
    kind: String,
    namespace: Option<&'a str>,
    name: &'a str,
    uid: &'a str,
    standing: Standing,
    generation: Option<u64>,
    version: Option<String>,
    terminating: bool,
    action: Option<Action>,
    message: String,
}

/// What pruning did with an outdated child.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    WouldDelete,
    Deleted,
    Left,
    Failed,
}

impl<'a> Report<'a> {
    pub fn new(search: &Search<'a>, listing: &'a Listing, only_outdated: bool) -> Self {
        let shown = |child: &&Child| !only_outdated || child.standing == Standing::Outdated;
        let children: Vec<_> = listing
            .children
            .iter()
            .filter(shown)
            .map(Row::new)
            .collect();
        Self {
            kind: kind_name(search.owner_kind),
            namespace: search.namespace,
            name: search.name,
            generation: listing.owner.metadata.generation,
            row_of_uid: children.iter().map(|row| row.uid).zip(0..).collect(),
            children,
            unsearched: &listing.unsearched,
            refusal: None,
            only_outdated,
        }
    }

    pub fn record(&mut self, child: &Child, action: Action, message: impl Display) {
        if let Some(&index) = self.row_of_uid.get(child.uid.as_str()) {
            self.children[index].action = Some(action);
            self.children[index].message = message.to_string();
        }
    }

    pub fn exit(&self) -> Exit {
        let any = |action| self.children.iter().any(|row| row.action == Some(action));
        // Few people may list every kind, so that alone is only a warning.
        if any(Action::Failed) || self.unsearched.iter().any(|kind| !kind.forbidden) {
            Exit::CouldNotTell
        } else if any(Action::Left) || self.refusal.is_some() {
            Exit::Failed
        } else {
            Exit::Fine
        }
    }

    pub fn text(&self) -> String {
        let mut text = paint(BOLD, format_args!("{}/{}", self.kind, self.name));
        text.extend(self.namespace.map(|namespace| format!(" in {namespace}")));
        text.extend(
            self.generation
                .map(|generation| format!(", at generation {generation}")),
        );
        text += "\n\n";
        text += &match (self.children.is_empty(), self.only_outdated) {
            (true, true) => "No outdated children.\n".to_owned(),
            (true, false) => "No children.\n".to_owned(),
            (false, _) => self.table(),
        };
        let warning = paint(YELLOW, "warning:");
        let (forbidden, failed): (Vec<_>, Vec<_>) =
            self.unsearched.iter().partition(|kind| kind.forbidden);
        if !forbidden.is_empty() {
            let kinds: Vec<_> = forbidden.iter().map(|kind| kind.kind.as_str()).collect();
            text += &format!(
                "\n{warning} you may not list {}\n",
                paint(PLAIN, kinds.join(", "))
            );
        }
        for Unsearched { kind, message, .. } in failed {
            text += &format!(
                "\n{warning} {}\n",
                paint(PLAIN, format_args!("cannot list {kind}: {message}"))
            );
        }
        text.extend(
            self.refusal
                .iter()
                .map(|why| format!("\n{} {}\n", paint(RED, "refused:"), paint(PLAIN, why))),
        );
        text
    }

    fn table(&self) -> String {
        let mut table = Table::with_header(&["STANDING", "STAMP", "CHILD", "NOTE"]);
        for row in &self.children {
            let standing_style = match row.standing {
                Standing::Newer | Standing::Current => GREEN,
                Standing::Outdated => YELLOW,
                Standing::Unstamped | Standing::Inherited => DIM,
            };
            let stamp = (row
                .generation
                .map(|generation| format!("generation {generation}")))
            .or(row
                .version
                .as_ref()
                .map(|version| format!("version {version}")));
            let mut child = format!("{}/{}", row.kind, row.name);
            if self.namespace.is_none() {
                child.extend(row.namespace.map(|namespace| format!(" in {namespace}")));
            }
            let (note_style, note) = match row.action {
                Some(Action::WouldDelete) => (RED, "would be deleted".to_owned()),
                Some(Action::Deleted) => (GREEN, format!("deleted {}", row.message)),
                Some(Action::Left) => (YELLOW, format!("left: {}", row.message)),
                Some(Action::Failed) => (RED, format!("cannot delete: {}", row.message)),
                None if row.terminating => (DIM, "being deleted".to_owned()),
                None if row.standing == Standing::Inherited => {
                    (DIM, "has the labels, but is not its child".to_owned())
                }
                None => (PLAIN, String::new()),
            };
            table.row([
                (
                    standing_style,
                    format!("{:?}", row.standing).to_lowercase().as_str(),
                ),
                (PLAIN, stamp.as_deref().unwrap_or("-")),
                (PLAIN, &child),
                (note_style, note.trim_end()),
            ]);
        }
        table.render()
    }
}

impl<'a> Row<'a> {
    fn new(child: &'a Child) -> Self {
        let counter = |wanted| {
            child
                .stamp
                .filter(|(mode, _)| *mode == wanted)
                .map(|(_, counter)| counter)
        };
        Self {
            kind: kind_name(&child.resource),
            namespace: child.namespace.as_deref(),
            name: &child.name,
            uid: &child.uid,
            standing: child.standing,
            generation: counter(Mode::Generation),
            version: counter(Mode::Version).map(|version| version.to_string()),
            terminating: child.terminating,
            action: None,
            message: String::new(),
        }
    }
}
