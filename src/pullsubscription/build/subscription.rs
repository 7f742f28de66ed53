//! The subscription that a spec asks for, and what to change in the one that exists.

use std::collections::BTreeMap;
use std::time::Duration;

use google_cloud_pubsub::model::{DeadLetterPolicy, ExpirationPolicy, RetryPolicy, Subscription};

use crate::duration::from_std;
use crate::pullsubscription::validate::{DEFAULT_ACK_DEADLINE, DEFAULT_RETENTION};
use crate::pullsubscription::{PullSubscriptionSpec, PullSubscriptionStatus, Topic, Validated};

/// Tells a subscription that Tidegate made from one that it takes over.
pub(crate) const MADE_HERE: (&str, &str) = ("managed-by", "tidegate");
const UNSET: &str = "unset";

/// The full name of a subscription.
pub fn name(project: &str, id: &str) -> String {
    format!("projects/{project}/subscriptions/{id}")
}

/// The subscription as it is created.
pub fn wanted(spec: &Validated, project: &str, id: &str) -> Subscription {
    let delivery = spec.delivery;
    let retry = RetryPolicy::new()
        .set_minimum_backoff(to_wire(delivery.min_backoff))
        .set_maximum_backoff(to_wire(delivery.max_backoff));
    let dead_letter = delivery.dead_letter.map(|policy| {
        DeadLetterPolicy::new()
            .set_dead_letter_topic(policy.topic.name(project))
            .set_max_delivery_attempts(policy.max_attempts)
    });
    Subscription::new()
        .set_name(name(project, id))
        .set_topic(spec.topic.name(project))
        .set_labels([MADE_HERE])
        .set_ack_deadline_seconds(i32::try_from(spec.ack_deadline.as_secs()).unwrap_or(i32::MAX))
        .set_message_retention_duration(to_wire(spec.retention))
        .set_retain_acked_messages(spec.retain_acked_messages)
        .set_filter(spec.filter.unwrap_or_default())
        .set_enable_message_ordering(spec.ordered)
        // An empty policy means never. No policy would mean after 31 idle days.
        .set_expiration_policy(ExpirationPolicy::new())
        .set_retry_policy(retry)
        .set_or_clear_dead_letter_policy(dead_letter)
}

/// Whether Pub/Sub deletes the subscription once nothing has pulled from it for a while.
pub fn can_expire(subscription: &Subscription) -> bool {
    let policy = subscription.expiration_policy.as_ref();
    policy.is_none_or(|policy| policy.ttl.is_some())
}

/// Whether two full names can be of one topic. Pub/Sub may answer a project's number with its ID.
pub fn same_topic(one: &str, other: &str) -> bool {
    let (Some(one), Some(other)) = (Topic::parse(one), Topic::parse(other)) else {
        return false;
    };
    let by_number = |topic: Topic| topic.project.is_some_and(is_project_number);
    one.id == other.id && (one.project == other.project || by_number(one) != by_number(other))
}

pub(super) fn is_project_number(project: &str) -> bool {
    project.bytes().all(|byte| byte.is_ascii_digit())
}

/// How to bring a subscription in line with its spec.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Update {
    /// The fields to write.
    pub mask: Vec<&'static str>,
    /// For `status.subscriptionSettings`, by which the next edit of the spec is recognised.
    pub asked: BTreeMap<String, String>,
    /// For `status.keptSettings`.
    pub kept: Vec<String>,
}

/// Decides each setting. An edit of the spec always applies. Short of that, retention is never
/// shortened, no policy that the spec leaves out is touched, and what was set by hand before a
/// takeover stays. Any other difference is drift, and is repaired.
pub fn update(
    spec: &PullSubscriptionSpec,
    status: &PullSubscriptionStatus,
    wanted: &Subscription,
    live: &Subscription,
) -> Update {
    let taking_over = status.subscription_settings.is_empty()
        && live.labels.get(MADE_HERE.0).map(String::as_str) != Some(MADE_HERE.1);
    let names_backoff = (spec.delivery.iter())
        .any(|delivery| delivery.min_backoff.is_some() || delivery.max_backoff.is_some());
    let mut update = Update::default();
    for setting in Setting::ALL {
        let (key, field) = setting.names();
        let (want, have) = (setting.of(wanted), setting.of(live));
        let asked = match setting {
            Setting::Backoff if !names_backoff => UNSET,
            _ => want.as_str(),
        };
        let asked_before = status.subscription_settings.get(key);
        let edited = asked_before.is_some_and(|before| before != asked);
        let by_hand = match setting {
            _ if have == UNSET => false,
            _ if asked == UNSET || status.kept_settings.iter().any(|kept| kept == key) => true,
            Setting::Retention if retention(live) > retention(wanted) => true,
            // The original wrote these defaults, so they are nobody's choice.
            Setting::Retention => taking_over && retention(live) != DEFAULT_RETENTION,
            Setting::AckDeadline => taking_over && have != text(DEFAULT_ACK_DEADLINE),
            _ => false,
        };
        let same =
            want == have || (setting == Setting::DeadLetter && same_dead_letters(wanted, live));
        if !same && by_hand && !edited {
            update.kept.push(key.to_owned());
        } else if !same {
            update.mask.push(field);
        }
        update.asked.insert(key.to_owned(), asked.to_owned());
    }
    update
}

/// A setting that can change after creation.
#[derive(Clone, Copy, PartialEq)]
enum Setting {
    AckDeadline,
    Retention,
    RetainAcked,
    Backoff,
    DeadLetter,
}

impl Setting {
    const ALL: [Self; 5] = [
        Self::AckDeadline,
        Self::Retention,
        Self::RetainAcked,
        Self::Backoff,
        Self::DeadLetter,
    ];

    /// Its name in the status, and in an update mask.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::AckDeadline => ("ackDeadline", "ack_deadline_seconds"),
            Self::Retention => ("retentionDuration", "message_retention_duration"),
            Self::RetainAcked => ("retainAckedMessages", "retain_acked_messages"),
            Self::Backoff => ("backoff", "retry_policy"),
            Self::DeadLetter => ("deadLetterTopic", "dead_letter_policy"),
        }
    }

    /// Its value, as text that is equal when the values are.
    fn of(self, subscription: &Subscription) -> String {
        let value = match self {
            Self::AckDeadline => {
                let seconds = subscription.ack_deadline_seconds.unsigned_abs();
                Some(text(Duration::from_secs(seconds.into())))
            }
            Self::Retention => Some(text(retention(subscription))),
            Self::RetainAcked => subscription
                .retain_acked_messages
                .then(|| "true".to_owned()),
            Self::Backoff => subscription.retry_policy.as_ref().map(|policy| {
                let [least, most] = [policy.minimum_backoff, policy.maximum_backoff]
                    .map(|bound| text(from_wire(bound).unwrap_or_default()));
                format!("{least} to {most}")
            }),
            Self::DeadLetter => (subscription.dead_letter_policy.as_ref())
                .filter(|policy| !policy.dead_letter_topic.is_empty())
                .map(|it| {
                    format!(
                        "{} after {}",
                        it.dead_letter_topic, it.max_delivery_attempts
                    )
                }),
        };
        value.unwrap_or_else(|| UNSET.to_owned())
    }
}

fn same_dead_letters(one: &Subscription, other: &Subscription) -> bool {
    let both = one
        .dead_letter_policy
        .as_ref()
        .zip(other.dead_letter_policy.as_ref());
    both.is_some_and(|(one, other)| {
        one.max_delivery_attempts == other.max_delivery_attempts
            && same_topic(&one.dead_letter_topic, &other.dead_letter_topic)
    })
}

fn retention(subscription: &Subscription) -> Duration {
    from_wire(subscription.message_retention_duration).unwrap_or(DEFAULT_RETENTION)
}

fn text(duration: Duration) -> String {
    from_std(duration).to_string()
}

/// Validation keeps every duration far inside the wire type's 10,000 years.
fn to_wire(duration: Duration) -> google_cloud_wkt::Duration {
    duration.try_into().unwrap_or_default()
}

fn from_wire(duration: Option<google_cloud_wkt::Duration>) -> Option<Duration> {
    duration?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::pullsubscription::annotations::{Annotations, CLASS, KEDA_CLASS};
    use crate::pullsubscription::validate;

    /// Reconciles `live` to a spec with these `fields`, records that, and returns the mask.
    fn mask(fields: Value, live: &Value, status: &mut PullSubscriptionStatus) -> Vec<&'static str> {
        let mut spec = json!({"topic": "orders", "sink": {"uri": "http://sink"}});
        json_patch::merge(&mut spec, &fields);
        let spec = serde_json::from_value(spec).unwrap();
        let annotations = [(CLASS.to_owned(), KEDA_CLASS.to_owned())].into();
        let validated = validate(&Annotations::of(&annotations), &spec).unwrap();
        let live = serde_json::from_value(live.clone()).unwrap();
        let update = update(&spec, status, &wanted(&validated, "acme", "sub"), &live);
        (status.subscription_settings, status.kept_settings) = (update.asked, update.kept);
        update.mask
    }

    #[test]
    fn settings_made_by_hand_stay_until_the_spec_is_edited() {
        let live = json!({
            "ackDeadlineSeconds": 45,
            "messageRetentionDuration": "2000000s",
            "retainAckedMessages": true,
            "retryPolicy": {"minimumBackoff": "20s", "maximumBackoff": "40s"},
            "deadLetterPolicy": {"deadLetterTopic": "projects/acme/topics/dead", "maxDeliveryAttempts": 7},
        });
        let status = &mut PullSubscriptionStatus::default();
        for _ in 0..2 {
            assert_eq!(mask(json!({}), &live, status), [""; 0]);
            assert_eq!(status.kept_settings.len(), 5);
        }
        let edit = json!({"retentionDuration": "1h", "delivery": {"minBackoff": "2s"}});
        assert_eq!(
            mask(edit, &live, status),
            ["message_retention_duration", "retry_policy"]
        );
        assert_eq!(
            status.kept_settings,
            ["ackDeadline", "retainAckedMessages", "deadLetterTopic"]
        );
    }

    #[test]
    fn a_takeover_replaces_the_original_defaults_but_never_shortens_retention() {
        let live = json!({"ackDeadlineSeconds": 30, "messageRetentionDuration": "604800s"});
        let spec = json!({"ackDeadline": "1m", "retentionDuration": "1h"});
        let mask = mask(spec, &live, &mut Default::default());
        assert_eq!(mask, ["ack_deadline_seconds", "retry_policy"]);
    }

    #[test]
    fn drift_is_repaired_and_a_policy_taken_out_of_the_spec_is_cleared() {
        let live = json!({
            "labels": {"managed-by": "tidegate"},
            "ackDeadlineSeconds": 45,
            "messageRetentionDuration": "600s",
            "retryPolicy": {"minimumBackoff": "1s", "maximumBackoff": "600s"},
            "deadLetterPolicy": {"deadLetterTopic": "projects/acme/topics/dead", "maxDeliveryAttempts": 5},
        });
        let status = &mut PullSubscriptionStatus::default();
        let drift = ["ack_deadline_seconds", "message_retention_duration"];
        assert_eq!(
            mask(
                json!({"delivery": {"deadLetterTopic": "dead"}}),
                &live,
                status
            ),
            drift
        );
        assert_eq!(mask(json!({}), &live, status)[2..], ["dead_letter_policy"]);
    }
}
