//! One pass over one object, and what is remembered from one to the next.

use std::sync::Arc;
use std::time::Duration;

use kube::Resource;
use kube::runtime::controller::Action;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::apply::fingerprint;
use super::cache::{Cache, Following, Key, Listener};
use super::status::{self, Finding};
use super::stored::{Stored, WriteError};
use super::subscription::Attached;
use super::{Reconciler, addressables, data_plane, wake};
use crate::manager::EventType;
use crate::pullsubscription::PullSubscriptionStatus;
use crate::telemetry::logging::chain;

/// Nothing announces a change at Google, so it is asked about this often.
const RECHECK: Duration = Duration::from_mins(5);

/// What spares the next pass some work. Nothing here is needed for it to be right.
#[derive(Default)]
pub(super) struct Memory {
    pub subscription_checked: Checked,
    pub identity_checked: Checked,
    /// The subscription as it was last seen.
    pub attached: Option<Attached>,
    pub data_plane: data_plane::Memory,
    pub wake: wake::Memory,
    interests: Interests,
}

/// What starts the next pass, beside a change to the object itself.
#[derive(Default)]
pub(super) struct Interests {
    following: Vec<Following>,
    pub kinds: Vec<Arc<addressables::Kind>>,
}

/// When Google was last asked, and about what.
#[derive(Clone, Copy, Default)]
pub(super) struct Checked(Option<(u128, Instant)>);

impl Checked {
    /// Jittered, so that objects made together are not asked about together.
    pub fn now(question: u128) -> Self {
        let due = Instant::now() + RECHECK.mul_f64(0.8 + 0.4 * fastrand::f64());
        Self(Some((question, due)))
    }

    pub fn answers(self, question: u128) -> bool {
        self.0
            .is_some_and(|(asked, due)| asked == question && Instant::now() < due)
    }
}

/// Why a pass ended early.
#[derive(Debug)]
pub(super) enum Stop {
    /// A change to something that is watched will cure it.
    Blocked,
    /// Nothing is wrong, but the pass must be made again shortly.
    Again,
    /// It is tried again, with backoff.
    Failed(String),
}

pub(super) struct Pass<'a> {
    pub run: &'a Reconciler,
    /// The object as the pass found it.
    pub object: &'a Stored,
    pub namespace: &'a str,
    pub memory: &'a mut Memory,
    pub trigger: Listener,
    pub interests: Interests,
    /// The status that is being put together.
    pub status: PullSubscriptionStatus,
    /// A fault of the object as a whole, which Ready reports in place of its parts.
    pub overriding: Option<Finding>,
    saved: PullSubscriptionStatus,
    next: Option<Instant>,
}

impl<'a> Pass<'a> {
    pub fn new(run: &'a Reconciler, object: &'a Stored, memory: &'a mut Memory) -> Self {
        Self {
            run,
            object,
            namespace: object.metadata.namespace.as_deref().unwrap_or_default(),
            memory,
            trigger: run.trigger(object),
            interests: Interests::default(),
            status: object.status.clone(),
            overriding: None,
            saved: object.status.clone(),
            next: None,
        }
    }

    pub fn set(&mut self, condition: &str, finding: Finding) {
        status::set(&mut self.status, condition, finding);
    }

    /// Reports a failure that a retry may cure.
    pub fn fail(&mut self, condition: &str, reason: &str, message: String) -> Stop {
        self.set(condition, Finding::failed(reason, &message));
        Stop::Failed(message)
    }

    pub fn follow<T: PartialEq>(&mut self, cache: &Cache<T>, key: &Key) {
        self.interests
            .following
            .push(cache.follow(key, &self.trigger));
    }

    /// Asks for another pass no later than this.
    pub fn again_at(&mut self, time: Instant) {
        self.next = Some(self.next.map_or(time, |next| next.min(time)));
    }

    /// Identifies a question to Google. Any edit of the object asks it anew.
    pub fn question(&self, about: Value) -> u128 {
        let metadata = &self.object.metadata;
        fingerprint(&json!([
            about,
            metadata.generation,
            metadata.annotations,
            metadata.labels
        ]))
    }

    pub async fn event(&self, kind: EventType, reason: &str, note: &str) {
        self.run
            .context
            .event(&self.object.object_ref(&()), kind, reason, note)
            .await;
    }

    /// Writes the status, if it has changed.
    pub async fn save_status(&mut self) -> Result<(), Stop> {
        if self.status != self.saved {
            let written = self
                .run
                .write_status(self.object, &self.saved, &self.status)
                .await;
            if written.is_err() {
                // What Google said is recorded nowhere else.
                self.memory.subscription_checked = Checked::default();
                self.memory.identity_checked = Checked::default();
            }
            self.run.wrote(self.object, "UpdateFailed", written).await?;
            self.saved = self.status.clone();
        }
        Ok(())
    }

    /// Writes the status and the Events for what changed in it, and says when to come back.
    pub async fn report(mut self, outcome: Result<(), Stop>) -> Result<Action, Stop> {
        self.memory.interests = std::mem::take(&mut self.interests);
        if let Err(Stop::Again) = outcome {
            // The pass says nothing of this generation yet, but what it did must be recorded.
            self.save_status().await?;
            return Err(Stop::Again);
        }
        self.status.observed_generation = self.object.metadata.generation;
        status::sum_up(&mut self.status, self.overriding.clone());
        self.save_status().await?;

        let (before, after) = (&self.object.status, &self.status);
        for (reason, note) in status::new_faults(before, after) {
            self.event(EventType::Warning, reason, note).await;
        }
        let ready = status::get(after, status::READY);
        if self.overriding.is_some() && ready != status::get(before, status::READY) {
            let (reason, note) = ready.map_or_default(status::words);
            self.event(EventType::Warning, reason, note).await;
        }
        if status::newly_ready(before, after) {
            let name = self.object.metadata.name.as_deref().unwrap_or_default();
            let note = format!("PullSubscription reconciled: \"{}/{name}\"", self.namespace);
            self.event(EventType::Normal, "PullSubscriptionReconciled", &note)
                .await;
        }
        if let Err(failed @ Stop::Failed(_)) = outcome {
            return Err(failed);
        }
        let now = Instant::now();
        let checks = [
            self.memory.subscription_checked,
            self.memory.identity_checked,
        ];
        let due = checks.into_iter().filter_map(|checked| Some(checked.0?.1));
        // A pass that was blocked short of a check leaves that check overdue.
        let due = due
            .filter(|due| outcome.is_ok() || *due > now)
            .chain(self.next)
            .min();
        Ok(Action::requeue(due.map_or(RECHECK, |due| due - now)))
    }
}

impl Reconciler {
    /// Reports a failed write to the object in an Event, since its status cannot.
    pub(super) async fn wrote(
        &self,
        object: &Stored,
        reason: &str,
        written: Result<Stored, WriteError>,
    ) -> Result<Stored, Stop> {
        let note = match written {
            Ok(written) => return Ok(written),
            Err(WriteError::Stale) => return Err(Stop::Again),
            Err(error) => format!("cannot write the PullSubscription: {}", chain(&error)),
        };
        self.context
            .event(&object.object_ref(&()), EventType::Warning, reason, &note)
            .await;
        Err(Stop::Failed(note))
    }
}
