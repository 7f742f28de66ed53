//! Pub/Sub's admin calls, kept inside its quota.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::SystemTime;

use google_cloud_gax::client_builder;
use google_cloud_gax::error::rpc::Code;
use google_cloud_pubsub::client::{SubscriptionAdmin, TopicAdmin};
use google_cloud_pubsub::model::Subscription;
use google_cloud_wkt::{FieldMask, Timestamp};

use super::Connection;
use super::admin::{CallError, Pacer, found};

/// Half of the 6,000 a minute that a project gets, since Tidegate is seldom its only caller.
const CALLS_PER_SECOND: NonZeroU32 = NonZeroU32::new(50).unwrap();

/// The admin client. Clones share one rate limit. Every name is a full one, `projects/…`.
#[derive(Clone)]
pub struct Subscriptions {
    subscriptions: SubscriptionAdmin,
    topics: TopicAdmin,
    pacer: Arc<Pacer>,
}

impl Subscriptions {
    /// Builds the client, with no I/O.
    pub async fn new(connection: &Connection) -> client_builder::Result<Self> {
        Ok(Self {
            subscriptions: connection.subscription_admin().await?,
            topics: connection.topic_admin().await?,
            pacer: Arc::new(Pacer::new(connection, CALLS_PER_SECOND)),
        })
    }

    /// The subscription, if it exists.
    pub async fn get(&self, name: &str) -> Result<Option<Subscription>, CallError> {
        let request = self.subscriptions.get_subscription().set_subscription(name);
        found(self.pacer.call("read", name, request, |it| it.send()).await)
    }

    /// Creates the subscription, or returns the one of that name that an earlier call made.
    pub async fn create(&self, wanted: &Subscription) -> Result<Subscription, CallError> {
        let name = &wanted.name;
        let request = self
            .subscriptions
            .create_subscription()
            .with_request(wanted.clone());
        match self
            .pacer
            .call("create", name, request, |it| it.send())
            .await
        {
            Err(error) if error.is(Code::AlreadyExists) => self.get(name).await?.ok_or(error),
            answer => answer,
        }
    }

    /// Writes the fields in `mask` as `wanted` has them.
    pub async fn update(&self, wanted: &Subscription, mask: &[&str]) -> Result<(), CallError> {
        let request = (self.subscriptions.update_subscription())
            .set_subscription(wanted.clone())
            .set_update_mask(FieldMask::default().set_paths(mask.iter().copied()));
        let answer = self
            .pacer
            .call("update", &wanted.name, request, |it| it.send());
        answer.await.map(drop)
    }

    /// Deletes the subscription and its backlog. Returns whether it existed.
    pub async fn delete(&self, name: &str) -> Result<bool, CallError> {
        let request = self
            .subscriptions
            .delete_subscription()
            .set_subscription(name);
        let answer = self.pacer.call("delete", name, request, |it| it.send());
        Ok(found(answer.await)?.is_some())
    }

    /// Discards the messages that were published before `time`.
    pub async fn seek(&self, name: &str, time: SystemTime) -> Result<(), CallError> {
        let time = Timestamp::try_from(time).unwrap_or_default();
        let request = self
            .subscriptions
            .seek()
            .set_subscription(name)
            .set_time(time);
        let answer = self.pacer.call("seek", name, request, |it| it.send());
        answer.await.map(drop)
    }

    /// Whether the topic exists.
    pub async fn topic_exists(&self, name: &str) -> Result<bool, CallError> {
        let request = self.topics.get_topic().set_topic(name);
        let answer = self.pacer.call("read", name, request, |it| it.send());
        Ok(found(answer.await)?.is_some())
    }
}
