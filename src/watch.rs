//! Follows one object by name, so that nothing else of its kind is ever listed or cached.

use std::fmt::Debug;
use std::future::ready;

use futures::{Stream, StreamExt};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

use crate::telemetry::logging::chain;

/// Each version of the object, or `None` while there is none. Failures are logged and retried, so
/// the stream never ends.
pub fn by_name<K>(api: Api<K>, name: &str) -> impl Stream<Item = Option<K>> + Send + use<K>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let resource = api.resource_url().to_owned();
    let versions = watcher::watch_object(api, name).default_backoff();
    let name = name.to_owned();
    versions.filter_map(move |version| {
        let log = |error: &watcher::Error| {
            tracing::warn!(resource, name, error = chain(error), "cannot watch")
        };
        ready(version.map_err(|error| log(&error)).ok())
    })
}
