//! The controllers' API client: every request waits for the shared token bucket, and none is sent
//! once the controller's term is over.

use std::{sync::Arc, time::Duration};

use kube::{Client, client::retry::RetryPolicy};
use tokio::{
    sync::{Mutex, watch},
    time::{Instant, timeout},
};
use tower::{BoxError, ServiceBuilder};

use super::{Shared, term::Term};
use crate::options::Options;

/// The API server gives up after 60 s, so a longer silence means that the connection is dead.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(70);

/// A token bucket that serves callers in order and follows the options as they change.
pub(super) struct Bucket(Mutex<Level>);

struct Level {
    options: watch::Receiver<Options>,
    tokens: f64,
    measured: Instant,
}

impl Bucket {
    pub fn new(options: watch::Receiver<Options>) -> Self {
        Self(Mutex::new(Level {
            options,
            tokens: f64::INFINITY,
            measured: Instant::now(),
        }))
    }

    async fn take(&self) {
        // Tokio's mutex is fair, so holding it while waiting is what forms the queue.
        let mut level = self.0.lock().await;
        loop {
            let Some(limit) = level.options.borrow_and_update().rate_limit else {
                return;
            };
            let now = Instant::now();
            let earned = (now - level.measured).as_secs_f64() * limit.qps;
            level.tokens = (level.tokens + earned).min(limit.burst.into());
            level.measured = now;
            if level.tokens >= 1.0 {
                level.tokens -= 1.0;
                return;
            }
            let wait = Duration::try_from_secs_f64((1.0 - level.tokens) / limit.qps);
            tokio::select! {
                () = tokio::time::sleep(wait.unwrap_or(Duration::MAX)) => {}
                Ok(()) = level.options.changed() => {}
            }
        }
    }
}

/// A client for one run of a controller. Retries sit outside the bucket, so that they pay too.
pub(super) fn for_controller(shared: &Arc<Shared>, term: &Term) -> Client {
    let namespace = shared.namespace.clone();
    let (shared, term) = (shared.clone(), term.clone());
    let send = move |request| {
        let (shared, term) = (shared.clone(), term.clone());
        async move {
            let exchange = async {
                let queued = Instant::now();
                shared.bucket.take().await;
                shared.metrics.throttled(queued.elapsed());
                timeout(RESPONSE_TIMEOUT, shared.client.send(request)).await
            };
            let answer = term
                .run(exchange)
                .await
                .ok_or("the controller is stopped")?;
            Ok::<_, BoxError>(answer.map_err(|_| "the API server did not answer in time")??)
        }
    };
    let service = ServiceBuilder::new()
        .retry(RetryPolicy::default())
        .service_fn(send);
    Client::new(service, namespace)
}
