//! Fetches or watches what a health rule asks for. The only I/O in this module.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use futures::stream::{self, AbortHandle, BoxStream, SelectAll};
use futures::{Stream, StreamExt, future};
use kube::api::{DynamicObject, ListParams};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::view::{Answer, Answers, Query, Select};
use super::{Kinds, Status, Target, Unreadable, View};
use crate::telemetry::logging::chain;

const READ_DEADLINE: Duration = Duration::from_secs(30);
const RELIST_PAUSE: Duration = Duration::from_secs(2);

/// The status of `target` now, from live reads.
pub async fn observe(client: &Client, kinds: &Kinds, target: &Target) -> Status {
    let mut answers = Answers::new();
    loop {
        let (status, mut asked) = View::judge(kinds, &answers, target);
        asked.retain(|query| !answers.contains_key(query));
        if asked.is_empty() {
            return status;
        }
        let reads = asked.into_iter().map(|query| async move {
            let answer = fetch(client, &query).await;
            (query, answer)
        });
        answers.extend(future::join_all(reads).await);
    }
}

/// The status of `target` now and at each change, from watches. It never ends.
pub fn follow(client: Client, kinds: Kinds, target: Target) -> impl Stream<Item = Status> + Send {
    let follower = Follower {
        client,
        kinds,
        target,
        answers: Answers::new(),
        watches: HashMap::new(),
        updates: SelectAll::new(),
        last: None,
    };
    stream::unfold(follower, |mut follower| async {
        Some((follower.next_change().await, follower))
    })
}

struct Follower {
    client: Client,
    kinds: Kinds,
    target: Target,
    answers: Answers,
    watches: HashMap<Query, AbortHandle>,
    updates: SelectAll<BoxStream<'static, (Query, Answer)>>,
    last: Option<Status>,
}

impl Follower {
    async fn next_change(&mut self) -> Status {
        loop {
            let (status, asked) = View::judge(&self.kinds, &self.answers, &self.target);
            let complete = asked.iter().all(|query| self.answers.contains_key(query));
            // Until it is complete, a rule may have stopped short of something that it still needs.
            if complete {
                for (query, watch) in self.watches.extract_if(|query, _| !asked.contains(query)) {
                    watch.abort();
                    self.answers.remove(&query);
                }
                if self.last.as_ref() != Some(&status) {
                    return self.last.insert(status).clone();
                }
            }
            for query in asked {
                self.watches.entry(query).or_insert_with_key(|query| {
                    let (updates, handle) = stream::abortable(watch(&self.client, query.clone()));
                    self.updates.push(updates.boxed());
                    handle
                });
            }
            let patience = status.time_left().unwrap_or(Duration::MAX);
            if let Ok(update) = tokio::time::timeout(patience, self.updates.next()).await {
                self.answers.extend(update);
            }
        }
    }
}

fn api(client: &Client, query: &Query) -> Api<DynamicObject> {
    Api::namespaced_with(client.clone(), &query.namespace, &query.resource)
}

async fn fetch(client: &Client, query: &Query) -> Answer {
    let api = api(client, query);
    let read = async {
        match &query.select {
            Select::Name(name) => api.get(name).await.map(|object| vec![object]),
            Select::Labels(selector) => {
                let list = api.list(&ListParams::default().labels(selector)).await;
                list.map(|list| list.items)
            }
        }
    };
    match tokio::time::timeout(READ_DEADLINE, read).await {
        Ok(Ok(objects)) => Ok(objects.iter().map(|object| json!(object)).collect()),
        Ok(Err(error)) => failed(query, &error),
        Err(_) => Err(unreadable(
            query,
            "Timeout",
            "the API server did not answer",
        )),
    }
}

/// The whole answer to `query`, again after each change.
fn watch(client: &Client, query: Query) -> impl Stream<Item = (Query, Answer)> + Send + use<> {
    let api = api(client, &query);
    let config = match &query.select {
        Select::Name(name) => watcher::Config::default().fields(&format!("metadata.name={name}")),
        Select::Labels(selector) => watcher::Config::default().labels(selector),
    };
    let mirror = Mirror {
        events: watcher(api.clone(), config.clone()).boxed(),
        objects: BTreeMap::new(),
        broken: false,
    };
    stream::unfold(mirror, move |mut mirror| {
        let (api, config, query) = (api.clone(), config.clone(), query.clone());
        async move {
            loop {
                if std::mem::take(&mut mirror.broken) {
                    // Start over: a watcher that resumes says nothing, so nothing would clear the error.
                    tokio::time::sleep(RELIST_PAUSE).await;
                    mirror.events = watcher(api.clone(), config.clone()).boxed();
                }
                let event = mirror.events.next().await?;
                if let Some(answer) = mirror.apply(&query, event) {
                    return Some(((query, answer), mirror));
                }
            }
        }
    })
}

struct Mirror {
    events: BoxStream<'static, watcher::Result<Event<DynamicObject>>>,
    objects: BTreeMap<String, Value>,
    broken: bool,
}

impl Mirror {
    /// The new answer, if `event` completes one.
    fn apply(
        &mut self,
        query: &Query,
        event: watcher::Result<Event<DynamicObject>>,
    ) -> Option<Answer> {
        let complete = !matches!(event, Ok(Event::Init | Event::InitApply(_)));
        match event {
            Ok(Event::Init) => self.objects.clear(),
            Ok(Event::InitDone) => {}
            Ok(Event::InitApply(object) | Event::Apply(object)) => {
                self.objects.insert(object.name_any(), json!(object));
            }
            Ok(Event::Delete(object)) => drop(self.objects.remove(&object.name_any())),
            Err(error) => {
                self.broken = true;
                // A lost watch says nothing of the workload. The list that follows it will.
                let watcher::Error::InitialListFailed(error) = error else {
                    return None;
                };
                return Some(failed(query, &error));
            }
        }
        complete.then(|| Ok(self.objects.values().cloned().collect()))
    }
}

fn failed(query: &Query, error: &kube::Error) -> Answer {
    match error {
        // The object is missing, or its whole kind is.
        kube::Error::Api(status) if status.code == 404 => Ok(Vec::new()),
        kube::Error::Api(status) if status.is_forbidden() => {
            Err(unreadable(query, "Forbidden", &status.message))
        }
        error => Err(unreadable(query, "ReadFailed", &chain(error))),
    }
}

fn unreadable(query: &Query, reason: &str, cause: &str) -> Unreadable {
    Unreadable::new(
        reason,
        format!("cannot read {}: {cause}", query.resource.plural),
    )
}
