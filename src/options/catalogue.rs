//! The controllers that one manager knows.

use serde::{Deserialize, Serialize};

use super::{Release, kubernetes, value::quoted};
use crate::suggest::did_you_mean;

/// A controller, as `--controllers` knows it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KnownController {
    /// Its canonical name.
    pub name: String,
    /// Its other names.
    #[serde(default)]
    pub aliases: Vec<String>,
    /// Whether `*` includes it.
    #[serde(default = "yes")]
    pub enabled_by_default: bool,
    /// What it does, where that is known.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
}

fn yes() -> bool {
    true
}

impl KnownController {
    /// A controller that is on by default and has no aliases.
    pub fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            aliases: Vec::new(),
            enabled_by_default: true,
            description: String::new(),
        }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.name)
            .chain(&self.aliases)
            .map(String::as_str)
    }
}

/// Whose rules a manager's options follow, beyond those that all share.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Dialect {
    #[default]
    Tidegate,
    Kubernetes(Release),
    Katalyst,
    UserDefined,
}

/// The controllers of one manager. The default is a Tidegate that has none.
#[derive(Debug, Clone, Default)]
pub struct Catalogue {
    pub(super) dialect: Dialect,
    pub(super) controllers: Vec<KnownController>,
}

impl Catalogue {
    pub(super) fn katalyst() -> Self {
        let names = "ihpa kcc lifecycle monitor npd overcommit resourcerecommender spd tide vpa";
        Self {
            dialect: Dialect::Katalyst,
            controllers: names.split(' ').map(KnownController::named).collect(),
        }
    }

    /// Adds a controller, or says why `--controllers` could not tell it from another item.
    pub fn add(&mut self, controller: KnownController) -> Result<(), String> {
        for (index, name) in controller.names().enumerate() {
            let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
            if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(allowed)
            {
                return Err(format!(
                    "the controller name {} must start with a letter or digit, and hold only \
                     those, '-', '_' and '.'",
                    quoted(name)
                ));
            }
            if self.find(name).is_some() || controller.names().take(index).any(|n| n == name) {
                return Err(format!(
                    "the controller name {} is already taken",
                    quoted(name)
                ));
            }
        }
        self.controllers.push(controller);
        Ok(())
    }

    /// Every controller.
    pub fn controllers(&self) -> &[KnownController] {
        &self.controllers
    }

    /// The controller with this name or alias.
    pub fn find(&self, name: &str) -> Option<&KnownController> {
        self.controllers
            .iter()
            .find(|c| c.names().any(|n| n == name))
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.controllers.iter().flat_map(KnownController::names)
    }

    /// Says that `name` is unknown, in kube-controller-manager's words, and what may have been meant.
    pub(super) fn unknown(&self, name: &str) -> String {
        let hint = if let Dialect::Kubernetes(release) = self.dialect
            && let Some(arrival) = kubernetes::arrival(name)
        {
            format!(" (it arrived in Kubernetes {arrival}, and this is {release})")
        } else if name.is_empty() {
            " (remove the stray ',' or '-')".to_owned()
        } else {
            did_you_mean(name, self.names())
        };
        format!(
            "{} is not in the list of known controllers{hint}",
            quoted(name)
        )
    }
}
