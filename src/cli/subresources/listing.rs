//! Reads an owner and searches every kind for its children.

use std::collections::HashSet;

use anyhow::Context;
use futures::{StreamExt, stream};
use kube::Client;
use kube::api::{ApiResource, DynamicObject, ListParams};
use serde::Serialize;

use super::REQUESTS_AT_ONCE;
use crate::cli::cluster::{Cluster, ObjectName, kind_name};
use crate::cli::output;
use crate::subresources::{self, Child, Served};
use crate::telemetry::logging::chain;

/// Where to look.
#[derive(Clone)]
pub struct Search<'a> {
    pub client: &'a Client,
    pub owner_kind: &'a ApiResource,
    pub namespace: Option<&'a str>,
    pub name: &'a str,
    pub kinds: Vec<&'a ApiResource>,
    unavailable: &'a [String],
}

/// What was there.
pub struct Listing {
    pub owner: DynamicObject,
    pub children: Vec<Child>,
    pub unsearched: Vec<Unsearched>,
}

/// A kind that could not be listed.
#[derive(Serialize)]
pub struct Unsearched {
    pub kind: String,
    pub forbidden: bool,
    pub message: String,
}

impl<'a> Search<'a> {
    pub fn new(
        cluster: &'a Cluster,
        owner: &'a ObjectName,
        only: &[String],
    ) -> anyhow::Result<Self> {
        let Cluster { client, discovery } = cluster;
        let owner_kind = discovery.resolve(&owner.kind)?;
        let mut kinds: Vec<&Served> = only
            .iter()
            .map(|name| discovery.resolve(name))
            .collect::<Result<_, _>>()?;
        if only.is_empty() {
            // Events are many, and have no owners.
            kinds.extend(
                discovery
                    .kinds
                    .iter()
                    .filter(|kind| kind.stored && kind.resource.kind != "Event"),
            );
        }
        // An owner in a namespace can own nothing outside it.
        kinds.retain(|kind| kind.namespaced || !owner_kind.namespaced);
        Ok(Self {
            client,
            owner_kind: &owner_kind.resource,
            namespace: owner_kind.namespaced.then(|| client.default_namespace()),
            name: &owner.name,
            kinds: kinds.into_iter().map(|kind| &kind.resource).collect(),
            unavailable: if only.is_empty() {
                &discovery.unavailable
            } else {
                &[]
            },
        })
    }

    pub async fn run(&self) -> anyhow::Result<Listing> {
        let api = subresources::api(self.client, self.namespace, self.owner_kind);
        let owner = (api.get(self.name).await)
            .with_context(|| format!("cannot read {}/{}", kind_name(self.owner_kind), self.name))?;
        let mut unsearched: Vec<_> = (self.unavailable.iter())
            .map(|version| Unsearched {
                kind: version.clone(),
                forbidden: false,
                message: "its API server is not answering".to_owned(),
            })
            .collect();

        let spinner = output::progress("listing");
        let everything = ListParams::default();
        let find = |&kind| subresources::find(self.client, &owner.metadata, kind, &everything);
        let lists = stream::iter(&self.kinds)
            .map(find)
            .buffered(REQUESTS_AT_ONCE);
        let mut lists = lists.zip(stream::iter((1..).zip(&self.kinds)));
        let mut children = Vec::new();
        while let Some((found, (done, kind))) = lists.next().await {
            spinner.set_message(format!("listed {done} of {} kinds", self.kinds.len()));
            match found {
                Ok(found) => children.extend(found),
                Err(error) => unsearched.push(Unsearched {
                    kind: kind_name(kind),
                    forbidden: matches!(&error, kube::Error::Api(status) if status.is_forbidden()),
                    message: chain(&error),
                }),
            }
        }
        drop(lists);

        // Two groups can serve the same object.
        let mut seen = HashSet::new();
        children.retain(|child| seen.insert(child.uid.clone()));
        children.sort_by_cached_key(|child| {
            let age = std::cmp::Reverse(child.stamp.map(|(_, counter)| counter));
            (
                child.standing,
                age,
                kind_name(&child.resource),
                child.namespace.clone(),
                child.name.clone(),
            )
        });
        Ok(Listing {
            owner,
            children,
            unsearched,
        })
    }
}
