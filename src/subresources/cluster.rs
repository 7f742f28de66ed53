//! Lists and deletes children on the API server.

use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, ObjectMeta, Preconditions};
use kube::{Api, Client};

use super::Child;

const PAGE: u32 = 500;

/// The objects of one kind that are or look like children of `owner`, among those that `params` select.
///
/// Only metadata is read, so the content of a Secret never leaves the API server.
pub async fn find(
    client: &Client,
    owner: &ObjectMeta,
    resource: &ApiResource,
    params: &ListParams,
) -> kube::Result<Vec<Child>> {
    let api = api(client, owner.namespace.as_deref(), resource);
    let mut params = params.clone().limit(PAGE);
    let mut children = Vec::new();
    loop {
        let page = api.list_metadata(&params).await?;
        let objects = page.items.into_iter();
        children.extend(objects.filter_map(|object| Child::of(owner, resource, object.metadata)));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(children);
        }
    }
}

/// How a deletion ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deletion {
    /// The object was deleted, or will be once its finalizers have run.
    Deleted,
    /// Somebody else deleted it first.
    AlreadyGone,
    /// It was written or recreated since it was listed, and is still there.
    Changed,
}

/// Deletes `child` if it is still exactly the object that was listed.
pub async fn delete(client: &Client, child: &Child) -> kube::Result<Deletion> {
    let params = DeleteParams::background().preconditions(Preconditions {
        uid: Some(child.uid.clone()),
        resource_version: Some(child.resource_version.clone()),
    });
    let api = api(client, child.namespace.as_deref(), &child.resource);
    match api.delete_opt(&child.name, &params).await {
        Ok(Some(_)) => Ok(Deletion::Deleted),
        Ok(None) => Ok(Deletion::AlreadyGone),
        Err(kube::Error::Api(status)) if status.is_conflict() => Ok(Deletion::Changed),
        Err(error) => Err(error),
    }
}

/// The API of a kind in `namespace`, or in the whole cluster.
pub fn api(client: &Client, namespace: Option<&str>, resource: &ApiResource) -> Api<DynamicObject> {
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
        None => Api::all_with(client.clone(), resource),
    }
}
