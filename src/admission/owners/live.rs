//! Reads an owner's metadata from the API server.
//!
//! A stamp that is too old marks a live child for deletion, so nothing is cached, and a request
//! shares only a read that is sent after it arrived. Each owner has one read in flight at most;
//! whoever arrives meanwhile waits for the next.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use prometheus::IntCounter;
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, oneshot};

use super::{Counters, Failure};
use crate::admission::review::OwnerReference;
use crate::telemetry::logging::chain;
use crate::telemetry::metrics::Metrics;

const MAX_READS_IN_FLIGHT: usize = 64;
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

type Waiter = oneshot::Sender<Result<Counters, Failure>>;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Kind {
    api_version: String,
    kind: String,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Owner {
    kind: Kind,
    namespace: String,
    name: String,
}

#[derive(Clone)]
struct Resource {
    plural: String,
    namespaced: bool,
}

pub(super) struct Reader {
    client: kube::Client,
    /// An owner is here while a task reads it, with the requests that wait for its next read.
    waiting: Mutex<HashMap<Owner, Vec<Waiter>>>,
    resources: Mutex<HashMap<Kind, Resource>>,
    slots: Semaphore,
    reads: IntCounter,
}

impl Reader {
    pub fn new(client: kube::Client, metrics: &Metrics) -> Arc<Self> {
        let reads = metrics.counter(
            "tidegate_admission_owner_reads_total",
            "Reads of an owner sent to the API server.",
            &[],
        );
        Arc::new(Self {
            client,
            waiting: Mutex::default(),
            resources: Mutex::default(),
            slots: Semaphore::new(MAX_READS_IN_FLIGHT),
            reads: reads.with_label_values::<&str>(&[]),
        })
    }

    pub async fn read(
        self: &Arc<Self>,
        namespace: &str,
        reference: &OwnerReference<'_>,
        patience: Duration,
    ) -> Result<Counters, Failure> {
        let owner = Owner {
            kind: Kind {
                api_version: reference.api_version.to_string(),
                kind: reference.kind.to_string(),
            },
            namespace: namespace.to_owned(),
            name: reference.name.to_string(),
        };
        let (waiter, answer) = oneshot::channel();
        match self.waiting.lock().entry(owner) {
            Entry::Occupied(mut next_read) => next_read.get_mut().push(waiter),
            Entry::Vacant(idle) => {
                tokio::spawn(self.clone().serve(idle.key().clone()));
                idle.insert(vec![waiter]);
            }
        }
        match tokio::time::timeout(patience, answer).await {
            Ok(Ok(result)) => result,
            _ => Err(Failure::Timeout),
        }
    }

    /// Reads `owner` again and again, until nobody waits for it.
    async fn serve(self: Arc<Self>, owner: Owner) {
        loop {
            let _slot = self.slots.acquire().await;
            let Some(mut waiters) = self.take_waiters(&owner) else {
                return;
            };
            let all_gave_up = async {
                for waiter in &mut waiters {
                    waiter.closed().await;
                }
            };
            let result = tokio::select! {
                biased;
                () = all_gave_up => continue,
                result = self.fetch(&owner) => result,
            };
            for waiter in waiters {
                let _ = waiter.send(result.clone());
            }
        }
    }

    fn take_waiters(&self, owner: &Owner) -> Option<Vec<Waiter>> {
        let mut waiting = self.waiting.lock();
        let waiters = std::mem::take(waiting.get_mut(owner)?);
        if waiters.is_empty() {
            waiting.remove(owner);
            return None;
        }
        Some(waiters)
    }

    async fn fetch(&self, owner: &Owner) -> Result<Counters, Failure> {
        #[derive(serde::Deserialize)]
        struct Object {
            metadata: Counters,
        }
        let (prefix, group) = match owner.kind.api_version.split_once('/') {
            Some((group, version)) => (vec!["apis", group, version], group),
            None => (vec!["api", &owner.kind.api_version], "core"),
        };
        let resource = self.discover(&owner.kind, &prefix).await?;
        let mut path = prefix;
        if resource.namespaced {
            path.extend(["namespaces", &owner.namespace]);
        }
        path.extend([resource.plural.as_str(), &owner.name]);
        self.reads.inc();
        match self.get::<Object>(&path, METADATA_ONLY).await {
            Ok(object) => Ok(object.metadata),
            Err(Failure::Forbidden(_)) => {
                Err(Failure::Forbidden(format!("{} ({group})", resource.plural)))
            }
            Err(failure) => {
                // The kind may have been defined again under another plural.
                if let Failure::Gone = failure {
                    self.resources.lock().remove(&owner.kind);
                }
                Err(failure)
            }
        }
    }

    async fn discover(&self, kind: &Kind, prefix: &[&str]) -> Result<Resource, Failure> {
        if let Some(known) = self.resources.lock().get(kind) {
            return Ok(known.clone());
        }
        let served: APIResourceList = self.get(prefix, "application/json").await?;
        let mut served = served.resources.into_iter();
        let found = served.find(|it| it.kind == kind.kind && !it.name.contains('/'));
        let found = found.ok_or(Failure::Gone)?;
        let resource = Resource {
            plural: found.name,
            namespaced: found.namespaced,
        };
        self.resources.lock().insert(kind.clone(), resource.clone());
        Ok(resource)
    }

    /// The segments are the writer's own text, which nothing has validated yet.
    async fn get<T: DeserializeOwned>(
        &self,
        segments: &[&str],
        accept: &str,
    ) -> Result<T, Failure> {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
        let mut path = String::new();
        for segment in segments {
            if matches!(*segment, "" | "." | "..") || segment.contains('/') {
                return Err(Failure::Gone);
            }
            path.push('/');
            path.extend(utf8_percent_encode(segment, ESCAPED));
        }
        let request = http::Request::get(path).header(http::header::ACCEPT, accept);
        let request = request.body(Vec::new()).map_err(|_| Failure::Gone)?;
        self.client
            .request(request)
            .await
            .map_err(|error| match error {
                kube::Error::Api(status) if status.code == 404 => Failure::Gone,
                kube::Error::Api(status) if status.code == 403 => {
                    Failure::Forbidden("its kind".into())
                }
                error => Failure::Other(chain(&error)),
            })
    }
}
