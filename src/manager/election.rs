//! Contends for a Lease for as long as the process lives, and leads in each term that it wins.

use std::{future::ready, time::Duration};

use futures::{StreamExt, stream::BoxStream};
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use tokio::time::{Instant, timeout, timeout_at};

use super::{
    Shared, jitter,
    lease::{Attempt, Lock},
    term::Term,
};
use crate::{options::Election, telemetry::logging::chain, watch::by_name};

/// A Lease that is not released only expires, which is no reason to hold up an exit for long.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

/// Which of a manager's two Leases.
#[derive(Clone, Copy)]
pub(super) enum Role {
    Main,
    Migration,
}

pub(super) struct Candidate<'a> {
    shared: &'a Shared,
    election: &'a Election,
    role: Role,
    lease: String,
    lock: Lock,
    /// Only a prompt to look: decisions rest on a fresh read, and polling goes on without it.
    changes: BoxStream<'static, Option<Lease>>,
}

impl<'a> Candidate<'a> {
    pub fn new(shared: &'a Shared, election: &'a Election, role: Role, name: &str) -> Self {
        let namespace = election.namespace.as_ref().unwrap_or(&shared.namespace);
        let api = Api::namespaced(shared.client.clone(), namespace);
        Self {
            shared,
            election,
            role,
            lease: format!("{namespace}/{name}"),
            lock: Lock::new(api.clone(), name, &shared.identity, election.lease_duration),
            changes: by_name(api, name).boxed(),
        }
    }

    /// Calls `lead` with each term that is won inside `within`. `lead` must return once the term
    /// is over and its work has stopped; only then is the Lease sought again, or released.
    pub async fn campaign<F: Future<Output = ()>>(
        mut self,
        within: &Term,
        lead: impl Fn(Term) -> F,
    ) {
        let identity = &self.shared.identity;
        tracing::info!(lease = self.lease, identity, "joining the election");
        while let Some(won) = within.run(self.acquire()).await {
            let term = within.child();
            term.extend(won + self.election.renew_deadline);
            tracing::info!(lease = self.lease, identity, "leading");
            self.shared.metrics.leading(self.role, true);
            let keep = async {
                term.run(self.keep(&term, won)).await;
                term.end();
                self.shared.metrics.leading(self.role, false);
            };
            tokio::join!(keep, lead(term.clone()));
            if within.holds() {
                tracing::warn!(
                    lease = self.lease,
                    "lost the Lease: its controllers are stopped, and the election goes on"
                );
            }
        }
        match bounded(RELEASE_TIMEOUT, self.lock.release()).await {
            Ok(true) => tracing::info!(lease = self.lease, "released the Lease"),
            Ok(false) => {}
            Err(error) => tracing::warn!(lease = self.lease, error, "cannot release the Lease"),
        }
    }

    async fn acquire(&mut self) -> Instant {
        loop {
            let attempt = self.attempt().await;
            let poll = Instant::now() + jitter(self.election.retry_period, 1.2);
            match attempt {
                Some(Attempt::Won(at)) => return at,
                Some(Attempt::Held(expiry)) => self.wait(poll.min(expiry)).await,
                None => self.wait(poll).await,
            }
        }
    }

    /// Renews until another holds the Lease, or a renew deadline has passed since the last renewal
    /// was sent. That is less than a lease duration, so the term ends before any standby's wait.
    async fn keep(&mut self, term: &Term, mut renewed: Instant) {
        let deadline = self.election.renew_deadline;
        while let Ok(Some(at)) = timeout_at(renewed + deadline, self.renew(renewed)).await {
            renewed = at;
            term.extend(renewed + deadline);
        }
    }

    async fn renew(&mut self, renewed: Instant) -> Option<Instant> {
        // The deadline counts from the last renewal, so a long retry period must not use it up.
        let pause = self
            .election
            .retry_period
            .min(self.election.renew_deadline / 3);
        let mut next = renewed + pause;
        loop {
            self.wait(next).await;
            next = Instant::now() + pause;
            match self.attempt().await {
                Some(Attempt::Won(at)) => return Some(at),
                Some(Attempt::Held(_)) => return None,
                None => {}
            }
        }
    }

    async fn attempt(&mut self) -> Option<Attempt> {
        let limit = (self.election.renew_deadline / 2).max(Duration::from_secs(1));
        let attempt = bounded(limit, self.lock.attempt()).await;
        attempt
            .map_err(|error| {
                tracing::warn!(lease = self.lease, error, "cannot take or renew the Lease")
            })
            .ok()
    }

    /// Waits until `next`, or until the Lease changes other than by this process's own renewal.
    async fn wait(&mut self, next: Instant) {
        let identity = &self.shared.identity;
        let by_another = self.changes.by_ref().any(|lease| {
            let holder = lease.and_then(|lease| lease.spec?.holder_identity);
            ready(holder.as_ref() != Some(identity))
        });
        let _ = timeout_at(next, by_another).await;
    }
}

async fn bounded<T>(
    limit: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, String> {
    let answer = timeout(limit, request).await;
    let answer = answer.map_err(|_| format!("the API server did not answer within {limit:?}"))?;
    answer.map_err(|error| chain(&error))
}
