//! The kinds that a cluster serves, and the names that kubectl knows them by.

use kube::Client;
use kube::core::discovery::v2::APIResourceDiscovery;
use kube::core::{ApiResource, GroupVersionKind};

use crate::suggest::did_you_mean;

/// One kind, in the version that the cluster prefers.
#[derive(Clone, Debug)]
pub struct Served {
    /// Its group, version, kind and plural.
    pub resource: ApiResource,
    /// Whether its objects are in namespaces.
    pub namespaced: bool,
    /// Whether it is stored, as opposed to a review or a metric.
    pub stored: bool,
    names: Vec<String>,
}

/// Every served kind, in the order of priority that settles a name two of them share.
#[derive(Debug, Default)]
pub struct Discovery {
    /// The kinds.
    pub kinds: Vec<Served>,
    /// The API versions whose server is not answering, and whose kinds may be missing.
    pub unavailable: Vec<String>,
}

/// A name that no served kind has.
#[derive(Debug, thiserror::Error)]
#[error("the cluster has no kind {name:?}{hint}")]
pub struct UnknownKind {
    name: String,
    hint: String,
}

impl Discovery {
    /// Asks the API server, in two requests.
    pub async fn read(client: &Client) -> kube::Result<Self> {
        let (core, named) = futures::try_join!(
            client.list_core_api_versions_aggregated(),
            client.list_api_groups_aggregated()
        )?;
        let mut discovery = Self::default();
        for group in core.items.into_iter().chain(named.items) {
            let name = group
                .metadata
                .and_then(|meta| meta.name)
                .unwrap_or_default();
            let first = discovery.kinds.len();
            for version in group.versions {
                let id = version.version.unwrap_or_default();
                if version.freshness.as_deref() == Some("Stale") {
                    discovery.unavailable.push(format!("{name}/{id}"));
                }
                for served in version
                    .resources
                    .into_iter()
                    .filter_map(|r| Served::new(&name, &id, r))
                {
                    let same = |other: &Served| other.resource.plural == served.resource.plural;
                    if !discovery.kinds[first..].iter().any(same) {
                        discovery.kinds.push(served);
                    }
                }
            }
        }
        Ok(discovery)
    }

    /// The kind with this plural, singular or short name, which `.group` or `.version.group` may follow.
    pub fn resolve(&self, typed: &str) -> Result<&Served, UnknownKind> {
        let lower = typed.to_lowercase();
        let (name, qualifier) = lower.split_once('.').unwrap_or((&lower, ""));
        let in_group = |served: &&Served| {
            let ApiResource { group, version, .. } = &served.resource;
            ["", group, &format!("{version}.{group}")].contains(&qualifier)
        };
        let candidates = || self.kinds.iter().filter(in_group);
        let found = candidates().find(|served| served.names.iter().any(|known| known == name));
        found.ok_or_else(|| UnknownKind {
            name: typed.to_owned(),
            hint: did_you_mean(
                name,
                candidates().flat_map(|s| &s.names).map(String::as_str),
            ),
        })
    }
}

impl Served {
    fn new(group: &str, version: &str, found: APIResourceDiscovery) -> Option<Self> {
        let (kind, plural) = (found.response_kind?.kind?, found.resource?);
        let gvk = GroupVersionKind::gvk(group, version, &kind);
        let has = |verb| found.verbs.iter().any(|known| known == verb);
        Some(Self {
            resource: ApiResource::from_gvk_with_plural(&gvk, &plural),
            namespaced: found.scope.as_deref() == Some("Namespaced"),
            stored: has("list") && has("delete"),
            names: ([kind.to_lowercase(), plural].into_iter())
                .chain(found.singular_resource)
                .chain(found.short_names)
                .collect(),
        })
    }
}
