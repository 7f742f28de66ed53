//! Takes, renews and releases one Lease, by the rules of client-go's leader election.
//!
//! Every write carries a resourceVersion, and the Lease's timestamps are never compared with the
//! local clock: a term is timed from the moment this process saw the Lease change.

use std::time::Duration;

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{Api, api::ObjectMeta};
use tokio::time::Instant;

/// The result of one attempt to take or renew the Lease.
pub(super) enum Attempt {
    /// It is ours, by a write that was sent at this time. No standby saw that write any earlier.
    Won(Instant),
    /// Another holds it, until this time unless it changes.
    Held(Instant),
}

/// One candidate's view of a Lease.
pub(super) struct Lock {
    api: Api<Lease>,
    name: String,
    identity: String,
    duration_seconds: i32,
    /// `None` while there is no Lease.
    metadata: Option<ObjectMeta>,
    /// The last record seen, which outlives a deleted Lease, and when it was first seen.
    record: LeaseSpec,
    seen: Instant,
    /// Whether a claim was ever sent. One whose answer was lost may still have been stored.
    claimed: bool,
}

impl Lock {
    pub fn new(api: Api<Lease>, name: &str, identity: &str, duration: Duration) -> Self {
        Self {
            api,
            name: name.to_owned(),
            identity: identity.to_owned(),
            // Up, where client-go rounds down: standbys must wait out the whole renew deadline.
            duration_seconds: duration.as_secs_f64().ceil() as i32,
            metadata: None,
            record: LeaseSpec::default(),
            seen: Instant::now(),
            claimed: false,
        }
    }

    /// Takes the Lease if it is ours, free or expired.
    pub async fn attempt(&mut self) -> kube::Result<Attempt> {
        if self.is_ours()
            && let Ok(sent) = self.claim().await
        {
            return Ok(Attempt::Won(sent));
        }
        loop {
            self.read().await?;
            if let Some(expiry) = self
                .rival_expiry()
                .filter(|expiry| Instant::now() < *expiry)
            {
                return Ok(Attempt::Held(expiry));
            }
            match self.claim().await {
                Err(error) if is_conflict(&error) => {}
                result => return result.map(Attempt::Won),
            }
        }
    }

    /// Frees the Lease if it is ours, and says whether it was.
    pub async fn release(&mut self) -> kube::Result<bool> {
        while self.claimed {
            self.read().await?;
            if !self.is_ours() || self.metadata.is_none() {
                break;
            }
            let free = LeaseSpec {
                holder_identity: Some(String::new()),
                lease_duration_seconds: Some(1),
                renew_time: Some(MicroTime(Timestamp::now())),
                ..self.record.clone()
            };
            match self.write(free).await {
                Err(error) if is_conflict(&error) => {}
                result => return result.map(|()| true),
            }
        }
        Ok(false)
    }

    fn is_ours(&self) -> bool {
        self.record.holder_identity.as_ref() == Some(&self.identity)
    }

    fn rival_expiry(&self) -> Option<Instant> {
        let holder = self.record.holder_identity.as_ref()?;
        let seconds = self.record.lease_duration_seconds?.try_into().ok()?;
        (!holder.is_empty() && !self.is_ours()).then(|| self.seen + Duration::from_secs(seconds))
    }

    async fn claim(&mut self) -> kube::Result<Instant> {
        let (sent, now) = (Instant::now(), MicroTime(Timestamp::now()));
        let mut record = self.record.clone();
        if !self.is_ours() {
            let transitions = record.lease_transitions.unwrap_or(0);
            record.lease_transitions =
                Some(transitions.saturating_add(self.metadata.is_some().into()));
            record.holder_identity = Some(self.identity.clone());
            record.acquire_time = Some(now.clone());
        }
        record.renew_time = Some(now);
        record.lease_duration_seconds = Some(self.duration_seconds);
        self.claimed = true;
        self.write(record).await.map(|()| sent)
    }

    async fn read(&mut self) -> kube::Result<()> {
        match self.api.get_opt(&self.name).await? {
            Some(lease) => self.observe(lease),
            // Deleting the Lease does not stop its holder, so its term is waited out, from now.
            None if self.metadata.take().is_some() => self.seen = Instant::now(),
            None => {}
        }
        Ok(())
    }

    async fn write(&mut self, record: LeaseSpec) -> kube::Result<()> {
        let fresh = || ObjectMeta {
            name: Some(self.name.clone()),
            ..Default::default()
        };
        let lease = Lease {
            metadata: self.metadata.clone().unwrap_or_else(fresh),
            spec: Some(record),
        };
        let stored = match self.metadata {
            Some(_) => {
                self.api
                    .replace(&self.name, &Default::default(), &lease)
                    .await
            }
            None => self.api.create(&Default::default(), &lease).await,
        };
        stored.map(|stored| self.observe(stored))
    }

    fn observe(&mut self, lease: Lease) {
        let record = lease.spec.unwrap_or_default();
        if record != self.record {
            (self.record, self.seen) = (record, Instant::now());
        }
        self.metadata = Some(lease.metadata);
    }
}

fn is_conflict(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 409)
}
