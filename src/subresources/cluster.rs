//! Lists and deletes children on the API server.

use std::fmt::Debug;

use futures::{Stream, StreamExt, TryStreamExt, future, stream};
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, ListParams, ObjectMeta, PartialObjectMeta,
    Preconditions,
};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;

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
    let api =
        api_of::<PartialObjectMeta<DynamicObject>>(client, owner.namespace.as_deref(), resource);
    let child =
        |object: PartialObjectMeta<_>| future::ok(Child::of(owner, resource, object.metadata));
    paged(api, params.clone())
        .try_filter_map(child)
        .try_collect()
        .await
}

/// Every object that `params` select, read a page at a time.
pub fn paged<K>(api: Api<K>, params: ListParams) -> impl Stream<Item = kube::Result<K>>
where
    K: Resource + Clone + DeserializeOwned + Debug,
{
    let pages = stream::try_unfold(Some((api, params.limit(PAGE))), |next| async move {
        let Some((api, params)) = next else {
            return Ok::<_, kube::Error>(None);
        };
        let page = api.list(&params).await?;
        let token = page.metadata.continue_.filter(|token| !token.is_empty());
        let next = token.map(|token| (api, params.continue_token(&token)));
        Ok(Some((stream::iter(page.items).map(Ok), next)))
    });
    pages.try_flatten()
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
    api_of(client, namespace, resource)
}

fn api_of<K>(client: &Client, namespace: Option<&str>, resource: &ApiResource) -> Api<K>
where
    K: Resource<DynamicType = ApiResource, Scope = kube::core::DynamicResourceScope>,
{
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
        None => Api::all_with(client.clone(), resource),
    }
}
