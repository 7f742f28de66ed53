//! The wake subscription: a second one on the topic, read only to learn that a message has come.

use google_cloud_pubsub::model::{ExpirationPolicy, Subscription};
use google_cloud_wkt::Duration;

use super::super::subscription::is_cut_off;
use super::cycle::Failure;
use crate::gcp::admin::CallError;
use crate::gcp::subscriptions::Subscriptions;
use crate::pullsubscription::build::subscription;

/// The least that Pub/Sub allows, so a message that a dying leader took soon reaches the next.
pub(super) const ACK_DEADLINE_SECONDS: i32 = 10;
/// The least again. By then KEDA has seen the backlog.
pub(super) const RETENTION_SECONDS: i64 = 10 * 60;
/// A stray one goes by itself.
const EXPIRY_SECONDS: i64 = 7 * 24 * 60 * 60;

/// The full name. The real subscription's ID can fill the 255 characters, so it is not part of it.
pub(super) fn name(project: &str, uid: &str) -> String {
    subscription::name(project, &format!("tidegate-wake_{uid}"))
}

/// Makes it receive what the real one does. Returns whether it had to be made.
pub(super) async fn ensure(
    pubsub: &Subscriptions,
    name: &str,
    topic: &str,
    filter: &str,
) -> Result<bool, CallError> {
    match pubsub.get(name).await? {
        Some(live) if !is_cut_off(&live) && live.filter == filter => return Ok(false),
        Some(_) => _ = pubsub.delete(name).await?,
        None => {}
    }
    let wanted = Subscription::new()
        .set_name(name)
        .set_topic(topic)
        .set_filter(filter)
        .set_labels([subscription::MADE_HERE])
        .set_ack_deadline_seconds(ACK_DEADLINE_SECONDS)
        .set_message_retention_duration(Duration::clamp(RETENTION_SECONDS, 0))
        .set_expiration_policy(ExpirationPolicy::new().set_ttl(Duration::clamp(EXPIRY_SECONDS, 0)));
    pubsub.create(&wanted).await.map(|_| true)
}

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        Self {
            cause: error.to_string(),
            lasting: error.is_refusal(),
        }
    }
}
