//! Watches of the kinds that sinks and transformers refer to, each kept only while it is needed.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use kube::api::{DynamicObject, GroupVersionKind};
use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::cache::{Cache, Source};
use crate::manager::Context;

/// Anyone can name a kind that does not exist, so looking for one must stay cheap.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Addressables(Mutex<HashMap<GroupVersionKind, Weak<Kind>>>);

/// The `status.address.url` of every object of one kind. Dropping it ends the watch.
pub(super) struct Kind {
    pub addresses: Arc<Cache<Option<String>>>,
    _watch: DropGuard,
}

impl Addressables {
    pub fn watch(&self, context: &Context, api_version: &str, kind: &str) -> Arc<Kind> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let kind = GroupVersionKind::gvk(group, version, kind);
        let mut kinds = self.0.lock();
        if let Some(watched) = kinds.get(&kind).and_then(Weak::upgrade) {
            return watched;
        }
        let source = Source {
            kind: kind.clone(),
            label: None,
            by_label: false,
            longest_pause: LONGEST_PAUSE,
        };
        let addresses = Cache::new(source, address);
        let unused = CancellationToken::new();
        let watch = addresses.clone().run(context.client());
        let watch = unused.clone().run_until_cancelled_owned(watch);
        context.spawn_job("watch of addresses", async { _ = watch.await });
        let watched = Arc::new(Kind {
            addresses,
            _watch: unused.drop_guard(),
        });
        kinds.retain(|_, watched| watched.strong_count() > 0);
        kinds.insert(kind, Arc::downgrade(&watched));
        watched
    }
}

fn address(object: DynamicObject) -> Option<String> {
    object.data["status"]["address"]["url"]
        .as_str()
        .map(str::to_owned)
}
