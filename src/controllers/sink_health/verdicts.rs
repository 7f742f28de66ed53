//! Lets the PullSubscriptions that share a sink share one reading of it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::Client;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::condition::Sink;
use crate::health::{self, Kinds, KnativeService, Status, Target};

/// Long enough for one round of reconciles.
const LIFETIME: Duration = Duration::from_secs(5);

type Reading = (Instant, Arc<OnceCell<Status>>);

pub struct Verdicts {
    client: Client,
    kinds: Kinds,
    recent: Mutex<HashMap<Sink, Reading>>,
}

impl Verdicts {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            kinds: Kinds::builtin(),
            recent: Mutex::default(),
        }
    }

    /// A status that was read after the last call to [`Self::forget`] this sink.
    pub async fn of(&self, sink: Sink) -> Status {
        let target = Target::new(KnativeService, &sink.namespace, &sink.name);
        let cell = {
            let mut recent = self.recent.lock();
            recent.retain(|_, (began, _)| began.elapsed() < LIFETIME);
            recent
                .entry(sink)
                .or_insert_with(|| (Instant::now(), Arc::default()))
                .1
                .clone()
        };
        let observe = || health::observe(&self.client, &self.kinds, &target);
        cell.get_or_init(observe).await.clone()
    }

    pub fn forget(&self, changed: impl Fn(&Sink) -> bool) {
        self.recent.lock().retain(|sink, _| !changed(sink));
    }
}
