//! Every catalogue that a ConfigMap's label can name: those built in, and the user's.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU16, Ordering::Relaxed},
    },
};

use serde::Deserialize;
use serde_json::Value;

use super::{
    Catalogue, KnownController, Release,
    catalogue::Dialect,
    value::{quoted, yaml},
};
use crate::suggest::did_you_mean;

const TIDEGATE: &str = "tidegate";
const KUBERNETES: &str = "kube-controller-manager";

/// Why a file of catalogues cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("cannot use the catalogues in {}: {cause}", path.display())]
pub struct CatalogueError {
    path: PathBuf,
    cause: String,
}

/// The catalogues, by name. Clones follow the same cluster release.
#[derive(Debug, Clone)]
pub struct Catalogues {
    fixed: BTreeMap<String, Arc<Catalogue>>,
    by_release: BTreeMap<Release, Arc<Catalogue>>,
    cluster_minor: Arc<AtomicU16>,
}

impl Catalogues {
    /// The built-in catalogues, with `tidegate` as this program's own.
    pub fn new(tidegate: Catalogue) -> Self {
        let releases = (Release::OLDEST.0..=Release::NEWEST.0).map(Release);
        Self {
            fixed: BTreeMap::from([
                (TIDEGATE.to_owned(), Arc::new(tidegate)),
                ("katalyst".to_owned(), Arc::new(Catalogue::katalyst())),
            ]),
            by_release: releases.map(|r| (r, Arc::new(r.catalogue()))).collect(),
            cluster_minor: Arc::new(Release::NEWEST.0.into()),
        }
    }

    /// Adds the user's catalogues from a file. See [`Catalogues::define`].
    pub fn load(self, path: &Path) -> Result<Self, CatalogueError> {
        let text = std::fs::read_to_string(path).map_err(|error| error.to_string());
        text.and_then(|text| self.define(&text))
            .map_err(|cause| CatalogueError {
                path: path.to_owned(),
                cause,
            })
    }

    /// Adds the user's catalogues from YAML that maps each manager to a list of controllers. Each
    /// of those is a name, or `{name, aliases, enabledByDefault, description}`.
    pub fn define(mut self, text: &str) -> Result<Self, String> {
        let managers: Option<BTreeMap<String, Vec<Value>>> = yaml(text)?;
        for (manager, controllers) in managers.unwrap_or_default() {
            if self.fixed.contains_key(&manager) || manager.starts_with(KUBERNETES) {
                return Err(format!(
                    "the name {} is kept for a built-in catalogue",
                    quoted(&manager)
                ));
            }
            let mut catalogue = Catalogue {
                dialect: Dialect::UserDefined,
                controllers: Vec::new(),
            };
            for (index, controller) in controllers.iter().enumerate() {
                let controller = match controller {
                    Value::String(name) => Ok(KnownController::named(name)),
                    other => KnownController::deserialize(other).map_err(|error| error.to_string()),
                };
                controller
                    .and_then(|controller| catalogue.add(controller))
                    .map_err(|cause| format!("{manager}[{index}]: {cause}"))?;
            }
            self.fixed.insert(manager, Arc::new(catalogue));
        }
        Ok(self)
    }

    /// Makes `kube-controller-manager` mean this release. Until then it means the newest known.
    pub fn follow(&self, release: Release) {
        self.cluster_minor.store(release.0, Relaxed);
    }

    /// The catalogue of this name, or a message that lists those there are.
    pub fn get(&self, name: &str) -> Result<Arc<Catalogue>, String> {
        if name == KUBERNETES {
            let release = Release(self.cluster_minor.load(Relaxed));
            let known = self.by_release.get(&release).cloned();
            return Ok(known.unwrap_or_else(|| Arc::new(release.catalogue())));
        }
        let pinned = || {
            let version = name.strip_prefix(KUBERNETES)?.strip_prefix('-')?;
            let release = Release::parse(version).filter(|r| r.to_string() == version)?;
            self.by_release.get(&release)
        };
        let found = self.fixed.get(name).or_else(pinned);
        found.cloned().ok_or_else(|| self.unknown(name))
    }

    fn unknown(&self, name: &str) -> String {
        let names: Vec<_> = self
            .fixed
            .keys()
            .map(String::as_str)
            .chain([KUBERNETES])
            .collect();
        format!(
            "{} is not a known controller manager{}; use {}, or {KUBERNETES}-{} to -{}",
            quoted(name),
            did_you_mean(name, names.iter().copied()),
            names.join(", "),
            Release::OLDEST,
            Release::NEWEST,
        )
    }
}
