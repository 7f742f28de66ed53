//! Judges what a cluster has stored as if it were created today. It only reads.

use std::pin::pin;

use anyhow::Context;
use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ApiResource, DynamicObject, ListParams, TypeMeta};
use kube::{Client, ResourceExt};
use serde_json::json;

use super::report::{Report, Subject};
use crate::admission::Rules;
use crate::cli::cluster::ClusterArgs;
use crate::cli::output;
use crate::options::{Catalogues, MANAGER_LABEL, Release};
use crate::pullsubscription::{self, PullSubscription};
use crate::subresources;

/// The groups of knative-gcp's sources and channels.
const PARENT_GROUPS: [&str; 2] = ["events.cloud.google.com", "messaging.cloud.google.com"];

pub async fn check(
    args: &ClusterArgs,
    catalogues: &Catalogues,
    rules: &Rules,
    report: &mut Report,
) -> anyhow::Result<()> {
    // No discovery: clusters that still run knative-gcp are often too old for its present form.
    let (client, version) = args.greet(Client::apiserver_version).await?;
    if let Some(release) = Release::parse(&version.git_version) {
        catalogues.follow(release);
    }
    let spinner = output::progress("listing");
    for (resource, params) in [
        (
            ApiResource::erase::<PullSubscription>(&()),
            ListParams::default(),
        ),
        (
            ApiResource::erase::<ConfigMap>(&()),
            ListParams::default().labels(MANAGER_LABEL),
        ),
    ] {
        let ApiResource {
            api_version,
            kind,
            plural,
            ..
        } = &resource;
        let api = subresources::api(&client, args.namespace.as_deref(), &resource);
        let mut objects = pin!(subresources::paged(api, params).enumerate());
        while let Some((done, listed)) = objects.next().await {
            let mut object = match listed {
                Err(kube::Error::Api(status)) if status.code == 404 => {
                    let note = format!("the cluster does not serve {plural} in {api_version}\n");
                    spinner.suspend(|| output::note(&note));
                    break;
                }
                listed => listed.with_context(|| format!("cannot list {plural}"))?,
            };
            // The items of a built-in list do not repeat its kind.
            object.types = Some(TypeMeta {
                api_version: api_version.clone(),
                kind: kind.clone(),
            });
            object.metadata.managed_fields = None;
            let (parents, object) = (parents(&object, kind), json!(object));
            let subject = Subject::of(&object).owned_by(parents);
            report.add(subject, rules.judge_manifest(object, None, None)?, |_| None);
            spinner.set_message(format!("checked {} {plural}", done + 1));
        }
    }
    Ok(())
}

/// The sources and channels whose deletion would take this PullSubscription with it.
fn parents(object: &DynamicObject, kind: &str) -> Vec<String> {
    let owners = object.owner_references().iter();
    let parents = owners.filter(|owner| {
        let (group, _) = owner.api_version.split_once('/').unwrap_or_default();
        kind == pullsubscription::KIND && PARENT_GROUPS.contains(&group)
    });
    parents
        .map(|owner| format!("{}/{}", owner.kind, owner.name))
        .collect()
}
