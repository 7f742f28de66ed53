//! A watch of one kind that keeps a small digest of each object, and tells those who follow an
//! object when its digest changes. The kind may be installed, or removed, at any time.

use std::collections::{BTreeMap, HashMap};
use std::error::Error;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::telemetry::logging::chain;

/// A page is held whole in memory, so pages are small.
pub(super) const PAGE_SIZE: u32 = 50;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(15);

/// Called on the watch's task, so it must not block or use the cache.
pub(super) type Listener = Arc<dyn Fn() + Send + Sync>;

/// What objects are filed under.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Key {
    namespace: String,
    name: String,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }
}

/// What to watch.
#[derive(Clone)]
pub(super) struct Source {
    pub kind: GroupVersionKind,
    /// Only objects with this label are watched.
    pub label: Option<&'static str>,
    /// Files objects under the label's value, and not their own name.
    pub by_label: bool,
    /// The longest wait before a missing kind is looked for again.
    pub longest_pause: Duration,
}

/// Why a cache has nothing to say.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(super) enum Unavailable {
    #[error("the cluster does not serve that kind")]
    NotServed,
    #[error("{0}")]
    Failed(String),
    #[error("its watch is not keeping up")]
    Behind,
}

/// The newest resourceVersion that a watch has shown. Waiting for it after a write keeps the next
/// pass from acting on what was there before, and so from writing twice.
#[derive(Default)]
pub(super) struct Progress(watch::Sender<u64>);

impl Progress {
    pub fn advance(&self, version: u64) {
        self.0.send_modify(|seen| *seen = version.max(*seen));
    }

    pub async fn reach(&self, written: &ObjectMeta) -> Result<(), Unavailable> {
        let (mut seen, written) = (self.0.subscribe(), version(written));
        let reached = timeout(PATIENCE, seen.wait_for(|seen| *seen >= written));
        reached.await.map(drop).map_err(|_| Unavailable::Behind)
    }
}

pub(super) fn version(object: &ObjectMeta) -> u64 {
    let version = object.resource_version.as_ref();
    version.and_then(|it| it.parse().ok()).unwrap_or_default()
}

type Entries<T> = BTreeMap<(Key, String), Arc<T>>;
type Followers = Mutex<HashMap<Key, Vec<Listener>>>;

pub(super) struct Cache<T> {
    source: Source,
    digest: fn(DynamicObject) -> T,
    entries: Mutex<Entries<T>>,
    followers: Arc<Followers>,
    /// `Behind` until the first attempt to list has ended.
    state: watch::Sender<Result<Arc<ApiResource>, Unavailable>>,
    pub progress: Progress,
}

impl<T: PartialEq> Cache<T> {
    /// An empty cache, which [`Cache::run`] fills.
    pub fn new(source: Source, digest: fn(DynamicObject) -> T) -> Arc<Self> {
        Arc::new(Self {
            source,
            digest,
            entries: Mutex::default(),
            followers: Arc::default(),
            state: watch::Sender::new(Err(Unavailable::Behind)),
            progress: Progress::default(),
        })
    }

    /// Waits for the first list. Until this succeeds, an object's absence means nothing.
    pub async fn ready(&self) -> Result<Arc<ApiResource>, Unavailable> {
        let mut state = self.state.subscribe();
        let _ = timeout(
            PATIENCE,
            state.wait_for(|it| *it != Err(Unavailable::Behind)),
        )
        .await;
        self.state.borrow().clone()
    }

    pub fn kind(&self) -> &str {
        &self.source.kind.kind
    }

    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        self.all(key).pop()
    }

    /// Everything filed under `key`, in order of name.
    pub fn all(&self, key: &Key) -> Vec<Arc<T>> {
        let entries = self.entries.lock();
        let from_key = entries.range((key.clone(), String::new())..);
        let under_key = from_key.take_while(|((found, _), _)| found == key);
        under_key.map(|(_, digest)| digest.clone()).collect()
    }

    /// Calls `listener` when what is under `key` changes, and when the kind comes or goes. Follow
    /// first and read second, so that no change falls in between.
    pub fn follow(&self, key: &Key, listener: &Listener) -> Following {
        let mut followers = self.followers.lock();
        followers
            .entry(key.clone())
            .or_default()
            .push(listener.clone());
        Following {
            followers: self.followers.clone(),
            key: key.clone(),
            listener: listener.clone(),
        }
    }

    /// Watches for good.
    pub async fn run(self: Arc<Self>, client: Client) {
        let mut pause = FIRST_PAUSE;
        loop {
            let why = match discover(&client, &self.source.kind).await {
                Ok(Some(resource)) => self.watch(&client, resource, &mut pause).await,
                Ok(None) => Unavailable::NotServed,
                Err(error) => Unavailable::Failed(chain(&error)),
            };
            // Through an outage, what was last seen is a better answer than none.
            if why == Unavailable::NotServed || self.state.borrow().is_err() {
                self.replace(Entries::new(), Err(why));
            } else {
                tracing::warn!(kind = self.kind(), error = %why, "cannot watch");
            }
            sleep(pause).await;
            pause = (pause * 2).min(self.source.longest_pause);
        }
    }

    /// Returns at the second error in a row. The first is usually a dropped connection.
    async fn watch(
        &self,
        client: &Client,
        resource: ApiResource,
        pause: &mut Duration,
    ) -> Unavailable {
        let config = watcher::Config {
            label_selector: self.source.label.map(str::to_owned),
            ..watcher::Config::default().page_size(PAGE_SIZE)
        };
        let mut events = pin!(watcher(
            Api::<DynamicObject>::all_with(client.clone(), &resource),
            config
        ));
        let resource = Arc::new(resource);
        let (mut listed, mut newest, mut failed) = (Entries::new(), 0, false);
        while let Some(event) = events.next().await {
            match event {
                // The watcher's own message would dump the whole answer.
                Err(error) if failed => {
                    return Unavailable::Failed(chain(error.source().unwrap_or(&error)));
                }
                Err(_) => {
                    failed = true;
                    sleep(FIRST_PAUSE).await;
                    continue;
                }
                Ok(Event::Init) => {
                    listed.clear();
                    continue;
                }
                Ok(Event::InitApply(object)) => {
                    newest = version(&object.metadata).max(newest);
                    listed.insert(self.place(&object), Arc::new((self.digest)(object)));
                }
                Ok(Event::InitDone) => {
                    self.replace(std::mem::take(&mut listed), Ok(resource.clone()));
                    self.progress.advance(newest);
                }
                Ok(Event::Apply(object)) => self.change(object, true),
                Ok(Event::Delete(object)) => self.change(object, false),
            }
            (failed, *pause) = (false, FIRST_PAUSE);
        }
        Unavailable::Failed("the watch ended".to_owned())
    }

    fn place(&self, object: &DynamicObject) -> (Key, String) {
        let label = self.source.label.filter(|_| self.source.by_label);
        let filed_as = label.and_then(|label| object.labels().get(label));
        let name = object.name_any();
        let namespace = object.namespace().unwrap_or_default();
        (Key::new(&namespace, filed_as.unwrap_or(&name)), name)
    }

    fn change(&self, object: DynamicObject, exists: bool) {
        let (place, version) = (self.place(&object), version(&object.metadata));
        let new = exists.then(|| Arc::new((self.digest)(object)));
        let old = match &new {
            Some(new) => self.entries.lock().insert(place.clone(), new.clone()),
            None => self.entries.lock().remove(&place),
        };
        if self.source.by_label && old.is_none() {
            self.forget_elsewhere(&place);
        }
        self.progress.advance(version);
        if old != new {
            self.tell(&place.0);
        }
    }

    /// An object whose label has a new value is still filed under the old one.
    fn forget_elsewhere(&self, (key, name): &(Key, String)) {
        let is_stale = |(other, other_name): &(Key, String), _: &mut Arc<T>| {
            other_name == name && other.namespace == key.namespace && other != key
        };
        let stale = self.entries.lock().extract_if(.., is_stale).next();
        if let Some(((key, _), _)) = stale {
            self.tell(&key);
        }
    }

    fn tell(&self, key: &Key) {
        for listener in self.followers.lock().get(key).into_iter().flatten() {
            listener();
        }
    }

    fn replace(&self, entries: Entries<T>, state: Result<Arc<ApiResource>, Unavailable>) {
        *self.entries.lock() = entries;
        let before = self.state.send_replace(state.clone());
        if state.is_ok() || state != before {
            self.followers
                .lock()
                .values()
                .flatten()
                .for_each(|tell| tell());
        }
    }
}

/// Ends a [`Cache::follow`] when it is dropped.
pub(super) struct Following {
    followers: Arc<Followers>,
    key: Key,
    listener: Listener,
}

impl Drop for Following {
    fn drop(&mut self) {
        let mut followers = self.followers.lock();
        let Some(listeners) = followers.get_mut(&self.key) else {
            return;
        };
        if let Some(own) = listeners
            .iter()
            .position(|it| Arc::ptr_eq(it, &self.listener))
        {
            listeners.swap_remove(own);
        }
        if listeners.is_empty() {
            followers.remove(&self.key);
        }
    }
}

/// Reads the list of groups first, since the client logs a warning at each unknown path.
async fn discover(client: &Client, kind: &GroupVersionKind) -> kube::Result<Option<ApiResource>> {
    let api_version = kind.api_version();
    let list = if api_version == "v1" {
        client.list_core_api_resources(&api_version).await?
    } else {
        let groups = client.list_api_groups().await?.groups;
        let mut versions = groups.iter().flat_map(|group| &group.versions);
        if !versions.any(|version| version.group_version == api_version) {
            return Ok(None);
        }
        client.list_api_group_resources(&api_version).await?
    };
    let mut resources = list.resources.into_iter();
    let found = resources.find(|it| it.kind == kind.kind && !it.name.contains('/'));
    Ok(found.map(|resource| ApiResource::from_gvk_with_plural(kind, &resource.name)))
}
