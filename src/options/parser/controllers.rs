//! Checks the `controllers` option against a catalogue.

use super::{Parser, Source};
use crate::{
    options::{
        Key, Release, Selection,
        catalogue::Dialect,
        selection::{Mentions, split_trimmed, split_verbatim},
    },
    suggest::nearest,
};

/// Far above any real list, and low enough that suggesting a name for each item is quick.
const MAX_ITEMS: usize = 256;

impl<'a> Parser<'a> {
    pub(super) fn controllers(&mut self) -> Option<Selection> {
        let key = Key::Controllers;
        let items = self.controller_items()?;
        let mentions = Mentions::read(&items, self.catalogue);
        for name in &mentions.unknown {
            self.unknown_controller(name);
        }
        for name in &mentions.contradicted {
            self.warn(
                key,
                &format!("turns {name} both on and off; the first mention counts"),
            );
        }
        if mentions.only_subtracts() {
            self.warn(
                key,
                "turns nothing on, so no controller runs; add * to keep the others",
            );
        }
        match self.catalogue.dialect {
            Dialect::Katalyst if !self.is_set(key) => {
                self.warn(key, "is not set, so Katalyst runs no controller")
            }
            Dialect::Kubernetes(release) => {
                for name in mentions.first.keys().filter(|name| release.gates(name)) {
                    self.warn(
                        key,
                        &format!(
                            "Kubernetes {release} knows {name} only while its feature gate is on"
                        ),
                    );
                }
            }
            _ => {}
        }
        Some(mentions.select(self.catalogue))
    }

    fn controller_items(&mut self) -> Option<Vec<&'a str>> {
        let key = Key::Controllers;
        let lists = self.values(key);
        let verbatim = lists.iter().flat_map(|list| split_verbatim(list));
        let trimmed = lists.iter().flat_map(|list| split_trimmed(list));
        let items: Vec<_> = match self.source {
            Source::Kubeadm => verbatim.clone().take(MAX_ITEMS + 1).collect(),
            _ => trimmed.clone().take(MAX_ITEMS + 1).collect(),
        };
        if items.len() > MAX_ITEMS {
            self.fault(key, format!("must not list more than {MAX_ITEMS} items"));
            return None;
        }
        if !self.is_own() && !verbatim.eq(trimmed) {
            self.warn(key, "the manager itself trims no spaces and reads only the first line; write the list on one line, with no spaces");
        }
        Some(items)
    }

    /// A release whose controllers are not known may well have the name, and must not be locked
    /// out. A near miss is still refused, but for kubeadm, whose upgrades write its ConfigMap.
    fn unknown_controller(&mut self, name: &str) {
        let message = self.catalogue.unknown(name);
        let plausible = !name.is_empty() && !name.contains([' ', '*']);
        match self.catalogue.dialect {
            Dialect::Kubernetes(release)
                if !release.is_known()
                    && (self.source == Source::Kubeadm
                        || plausible && nearest(name, self.catalogue.names()).is_none()) =>
            {
                let (oldest, newest) = (Release::OLDEST, Release::NEWEST);
                let doubt = format!(
                    "{message} (allowed, as only the controllers of Kubernetes {oldest} to {newest} are known, not those of {release})"
                );
                self.warn(Key::Controllers, &doubt);
            }
            _ => self.fault(Key::Controllers, message),
        }
    }
}
