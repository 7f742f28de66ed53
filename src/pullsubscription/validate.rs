//! Checks one PullSubscription, and gives its fields precise types and their defaults.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::annotations::{self, Annotations, Scaling};
use super::destination::{self, Target};
use super::ids::{RESOURCE_ID_RULE, Topic, is_dns_name, is_project, is_resource_id};
use super::{Delivery, PullSubscriptionSpec, SecretSelector, given};
use crate::cloudevents::is_extension_name;
use crate::duration;
use crate::suggest::did_you_mean;
use crate::verdict::{Fault, Verdict};

pub(super) const DEFAULT_ACK_DEADLINE: Duration = Duration::from_secs(30);
pub(super) const DEFAULT_RETENTION: Duration = Duration::from_hours(7 * 24);
const TEN_MINUTES: Duration = Duration::from_mins(10);
const ACK_DEADLINES: RangeInclusive<Duration> = Duration::from_secs(10)..=TEN_MINUTES;
const RETENTIONS: RangeInclusive<Duration> = TEN_MINUTES..=Duration::from_hours(31 * 24);
const BACKOFFS: RangeInclusive<Duration> = Duration::ZERO..=TEN_MINUTES;
/// A message's lease is extended for an hour at most.
const TIMEOUTS: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_hours(1);
const MAX_FILTER_BYTES: usize = 256;
const ADAPTER_TYPES: [&str; 6] = [
    "pubsub_pull",
    "pubsub",
    "storage",
    "scheduler",
    "build",
    "auditlogs",
];

/// A PullSubscription with no faults, and with every default filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Validated<'a> {
    /// What the annotations ask of KEDA.
    pub scaling: Scaling,
    /// The topic.
    pub topic: Topic<'a>,
    /// The project, if the spec names one.
    pub project: Option<&'a str>,
    /// The sink.
    pub sink: Target<'a>,
    /// The transformer.
    pub transformer: Option<Target<'a>>,
    /// Extension attributes to set on each event.
    pub extensions: &'a BTreeMap<String, String>,
    /// The ack deadline; the spec's 0 reads as Pub/Sub's 10 s.
    pub ack_deadline: Duration,
    /// How long messages are kept.
    pub retention: Duration,
    /// Whether acknowledged messages are kept too.
    pub retain_acked_messages: bool,
    /// The adapter's key.
    pub secret: Option<SecretKey<'a>>,
    /// The adapter's service account.
    pub service_account: Option<&'a str>,
    /// The converter's name, if the spec gives one.
    pub adapter_type: Option<&'a str>,
    /// The ID of an existing subscription to use.
    pub subscription: Option<&'a str>,
    /// What becomes of the subscription when the object goes.
    pub deletion_policy: DeletionPolicy,
    /// Pub/Sub's filter.
    pub filter: Option<&'a str>,
    /// Whether messages are delivered in order.
    pub ordered: bool,
    /// Timeouts, concurrency and retries.
    pub delivery: ValidatedDelivery<'a>,
}

/// One entry of a Secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SecretKey<'a> {
    /// The Secret's name.
    pub name: &'a str,
    /// The entry's key.
    pub key: &'a str,
    /// Whether a pod may start without it.
    pub optional: bool,
}

/// What becomes of the subscription when the object goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeletionPolicy {
    /// It is deleted, with its backlog.
    Delete,
    /// It stays.
    Retain,
}

impl DeletionPolicy {
    /// The policy of any spec, valid or not. One that is mistyped keeps the backlog.
    pub fn of(spec: &PullSubscriptionSpec) -> Self {
        match given(&spec.deletion_policy) {
            None | Some("Delete") => Self::Delete,
            Some(_) => Self::Retain,
        }
    }
}

/// `spec.delivery`, with its defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ValidatedDelivery<'a> {
    /// The bound on one request.
    pub timeout: Duration,
    /// Messages in flight in one adapter.
    pub concurrency: i32,
    /// The first pause before a redelivery.
    pub min_backoff: Duration,
    /// The longest pause before a redelivery.
    pub max_backoff: Duration,
    /// Where messages that keep failing go.
    pub dead_letter: Option<DeadLetter<'a>>,
}

/// A dead-letter policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeadLetter<'a> {
    /// The topic that takes the message.
    pub topic: Topic<'a>,
    /// After how many attempts.
    pub max_attempts: i32,
}

/// The object in precise types, or every fault that it has.
pub fn validate<'a>(
    annotations: &Annotations,
    spec: &'a PullSubscriptionSpec,
) -> Result<Validated<'a>, Vec<Fault>> {
    let mut verdict = Verdict::default();
    let validated = check(annotations, spec, &mut verdict);
    match validated {
        Some(validated) if verdict.is_allowed() => Ok(validated),
        _ => Err(verdict.faults),
    }
}

/// Records every fault and warning. What it returns means nothing if there is a fault.
pub(super) fn check<'a>(
    annotations: &Annotations,
    spec: &'a PullSubscriptionSpec,
    verdict: &mut Verdict,
) -> Option<Validated<'a>> {
    let scaling = annotations::check(annotations, verdict);
    let mut fields = Fields(verdict);
    if given(&spec.topic).is_none() {
        fields.0.deny("spec.topic", "required");
    }
    let topic = fields.topic("spec.topic", &spec.topic);
    let project = fields.text("spec.project", &spec.project, is_project, || {
        "is not a project ID or number".to_owned()
    });
    let sink = spec.sink.as_ref();
    let sink = sink.and_then(|sink| destination::check("spec.sink", sink, fields.0));
    if sink.is_none() {
        fields
            .0
            .deny("spec.sink", "required; give it a ref or a uri");
    }
    let transformer = spec.transformer.as_ref();
    let transformer =
        transformer.and_then(|it| destination::check("spec.transformer", it, fields.0));
    let extensions = fields.extensions(spec);
    let ack_deadline = match spec.ack_deadline.as_deref().map(duration::parse) {
        Some(Ok(duration::GoDuration::ZERO)) => Some(*ACK_DEADLINES.start()),
        _ => fields.duration("spec.ackDeadline", &spec.ack_deadline, ACK_DEADLINES),
    };
    let retention = fields.duration(
        "spec.retentionDuration",
        &spec.retention_duration,
        RETENTIONS,
    );
    let secret = spec.secret.as_ref().and_then(|it| fields.secret(it));
    let adapter_type = fields.one_of("spec.adapterType", &spec.adapter_type, &ADAPTER_TYPES);
    let subscription = fields.text(
        "spec.subscription",
        &spec.subscription,
        is_resource_id,
        || format!("is not a subscription ID: {RESOURCE_ID_RULE}"),
    );
    fields.one_of(
        "spec.deletionPolicy",
        &spec.deletion_policy,
        &["Delete", "Retain"],
    );
    let fits = |filter: &str| filter.len() <= MAX_FILTER_BYTES;
    let filter = fields.text("spec.filter", &spec.filter, fits, || {
        format!("is longer than Pub/Sub's limit of {MAX_FILTER_BYTES} bytes")
    });
    let delivery = fields.delivery(spec, topic);
    Some(Validated {
        scaling,
        topic: topic?,
        project,
        sink: sink?,
        transformer,
        extensions,
        ack_deadline: ack_deadline.unwrap_or(DEFAULT_ACK_DEADLINE),
        retention: retention.unwrap_or(DEFAULT_RETENTION),
        retain_acked_messages: spec.retain_acked_messages.unwrap_or(false),
        secret,
        service_account: given(&spec.service_account_name),
        adapter_type,
        subscription,
        deletion_policy: DeletionPolicy::of(spec),
        filter,
        ordered: spec.ordered.unwrap_or(false),
        delivery,
    })
}

/// Reads fields. Each method returns `None` for a field that is absent or at fault.
struct Fields<'v>(&'v mut Verdict);

impl Fields<'_> {
    fn text<'a>(
        &mut self,
        field: &str,
        value: &'a Option<String>,
        is_valid: impl Fn(&str) -> bool,
        objection: impl FnOnce() -> String,
    ) -> Option<&'a str> {
        let text = given(value)?;
        if !is_valid(text) {
            self.0.deny(field, format!("{text:?} {}", objection()));
            return None;
        }
        Some(text)
    }

    fn one_of<'a>(
        &mut self,
        field: &str,
        value: &'a Option<String>,
        known: &[&str],
    ) -> Option<&'a str> {
        let objection = || {
            let hint = did_you_mean(given(value).unwrap_or_default(), known.iter().copied());
            format!("must be one of {}{hint}", known.join(", "))
        };
        self.text(field, value, |text| known.contains(&text), objection)
    }

    fn topic<'a>(&mut self, field: &str, value: &'a Option<String>) -> Option<Topic<'a>> {
        let text = given(value)?;
        let topic = Topic::parse(text);
        if topic.is_none() {
            let forms = format!("projects/PROJECT/topics/ID or an ID: {RESOURCE_ID_RULE}");
            self.0.deny(field, format!("{text:?} must be {forms}"));
        }
        topic
    }

    fn duration(
        &mut self,
        field: &str,
        value: &Option<String>,
        range: RangeInclusive<Duration>,
    ) -> Option<Duration> {
        let text = value.as_deref()?;
        let objection = match duration::parse(text).map(duration::to_std) {
            Ok(Some(parsed)) if range.contains(&parsed) => return Some(parsed),
            Ok(_) => {
                let [least, most] = [*range.start(), *range.end()].map(duration::from_std);
                format!("{text:?} must be from {least} to {most}")
            }
            Err(error) => error.to_string(),
        };
        self.0.deny(field, objection);
        None
    }

    fn count(
        &mut self,
        field: &str,
        value: Option<i64>,
        range: RangeInclusive<i32>,
    ) -> Option<i32> {
        let value = value?;
        let count = i32::try_from(value).ok().filter(|it| range.contains(it));
        if count.is_none() {
            let (least, most) = range.into_inner();
            self.0
                .deny(field, format!("{value} must be from {least} to {most}"));
        }
        count
    }

    fn extensions<'a>(&mut self, spec: &'a PullSubscriptionSpec) -> &'a BTreeMap<String, String> {
        static NONE: BTreeMap<String, String> = BTreeMap::new();
        let extensions = spec.ce_overrides.as_ref();
        let extensions = extensions
            .and_then(|it| it.extensions.as_ref())
            .unwrap_or(&NONE);
        for name in extensions.keys().filter(|name| !is_extension_name(name)) {
            self.0.deny(
                "spec.ceOverrides.extensions",
                format!("{name:?} must be ASCII letters and digits, and not a core attribute"),
            );
        }
        extensions
    }

    fn secret<'a>(&mut self, secret: &'a SecretSelector) -> Option<SecretKey<'a>> {
        if secret.is_empty() {
            return None;
        }
        // The key becomes a file's name in the adapter's pod.
        let is_key = |key: &str| {
            key != "."
                && !key.starts_with("..")
                && key
                    .bytes()
                    .all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b))
        };
        let mut part = |field, value: &'a Option<String>, is_valid: fn(&str) -> bool| {
            if given(value).is_none() {
                self.0
                    .deny(field, "required; a secret needs both name and key");
            }
            self.text(field, value, is_valid, || "is not a valid name".to_owned())
        };
        let name = part("spec.secret.name", &secret.name, is_dns_name);
        let key = part("spec.secret.key", &secret.key, is_key);
        Some(SecretKey {
            name: name?,
            key: key?,
            optional: secret.optional.unwrap_or(false),
        })
    }

    fn delivery<'a>(
        &mut self,
        spec: &'a PullSubscriptionSpec,
        topic: Option<Topic>,
    ) -> ValidatedDelivery<'a> {
        static UNSET: std::sync::LazyLock<Delivery> = std::sync::LazyLock::new(Delivery::default);
        let delivery = spec.delivery.as_ref().unwrap_or(&UNSET);
        let timeout = self.duration("spec.delivery.timeout", &delivery.timeout, TIMEOUTS);
        let concurrency = self.count(
            "spec.delivery.concurrency",
            delivery.concurrency,
            1..=100_000,
        );
        let min = self.duration("spec.delivery.minBackoff", &delivery.min_backoff, BACKOFFS);
        let max = self.duration("spec.delivery.maxBackoff", &delivery.max_backoff, BACKOFFS);
        let max_backoff = max.unwrap_or(TEN_MINUTES);
        let min_backoff = min.unwrap_or(max_backoff.min(Duration::from_secs(1)));
        if min_backoff > max_backoff {
            let [min, max] = [min_backoff, max_backoff].map(duration::from_std);
            let message = format!("{min} is above spec.delivery.maxBackoff ({max})");
            self.0.deny("spec.delivery.minBackoff", message);
        }

        const DEAD_LETTERS: &str = "spec.delivery.deadLetterTopic";
        let dead_letters = self.topic(DEAD_LETTERS, &delivery.dead_letter_topic);
        let attempts = self.count("spec.delivery.maxAttempts", delivery.max_attempts, 5..=100);
        let name = |topic: Topic| topic.name(given(&spec.project).unwrap_or_default());
        match dead_letters {
            Some(dead) if topic.map(name) == Some(name(dead)) => self.0.deny(
                DEAD_LETTERS,
                format!(
                    "{:?} is spec.topic, so failed messages would circle",
                    dead.id
                ),
            ),
            None if attempts.is_some() => self
                .0
                .warn("spec.delivery.maxAttempts has no effect without deadLetterTopic"),
            _ => {}
        }
        let sets_policy = min.is_some() || max.is_some() || dead_letters.is_some();
        if given(&spec.subscription).is_some() && (sets_policy || given(&spec.filter).is_some()) {
            self.0.warn(
                "spec.subscription is never changed, so filter, backoff and dead letters have no effect",
            );
        }
        ValidatedDelivery {
            timeout: timeout.unwrap_or(TEN_MINUTES),
            concurrency: concurrency.unwrap_or(1000),
            min_backoff,
            max_backoff,
            dead_letter: dead_letters.map(|topic| DeadLetter {
                topic,
                max_attempts: attempts.unwrap_or(5),
            }),
        }
    }
}
