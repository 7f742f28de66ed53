//! Turns a Pub/Sub message into the event that knative-gcp made of it. Pure.

mod audit_log;
mod envelope;

use bytes::Bytes;
use google_cloud_pubsub::model::Message;
use http::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use k8s_openapi::jiff::Timestamp;

use crate::cloudevents::{self, Event, Malformed, header_value, time_value, uri_value};
use crate::pullsubscription::Topic;

const MESSAGE_PUBLISHED: &str = "google.cloud.pubsub.topic.v1.messagePublished";

/// Room for the core attributes, a few extensions and the request's own headers.
const USUAL_HEADERS: usize = 12;

macro_rules! schema {
    ($service:literal) => {
        concat!(
            "https://raw.githubusercontent.com/googleapis/google-cloudevents/master",
            "/proto/google/events/cloud/",
            $service,
            "/v1/data.proto"
        )
    };
}
use schema;

/// The values of `spec.adapterType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum AdapterType {
    /// The payload as it is, with the attributes as extensions.
    PubsubPull,
    /// The payload in the envelope of a push subscription.
    Pubsub,
    /// A Cloud Storage notification.
    Storage,
    /// A Cloud Scheduler job.
    Scheduler,
    /// A Cloud Build status change.
    Build,
    /// A Cloud Audit Logs entry.
    #[value(name = "auditlogs")]
    AuditLogs,
}

/// Why a message makes no event. Never quotes the payload or an attribute's value.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unconvertible {
    /// The converter needs an attribute that the message lacks.
    #[error("the message has no attribute {0}")]
    MissingAttribute(&'static str),
    /// A storage notification is of no known kind.
    #[error("the attribute eventType is not one of Cloud Storage's")]
    StorageEventType,
    /// The payload is not an audit log's entry.
    #[error("the payload is not an audit log entry: {0}")]
    AuditLog(&'static str),
    /// Pass-through was given an ordinary message.
    #[error("the message is not a CloudEvent, and no adapter type is set to convert it")]
    NotAnEvent,
    /// Pass-through was given a broken event.
    #[error(transparent)]
    Malformed(#[from] Malformed),
}

/// Converts the messages of one subscription.
#[derive(Debug)]
pub struct Converter {
    kind: Option<AdapterType>,
    project: String,
    subscription: String,
    topic_source: HeaderValue,
}

impl Converter {
    /// With no `kind`, messages must be events already. `subscription` is an ID.
    pub fn new(kind: Option<AdapterType>, project: &str, topic: Topic, subscription: &str) -> Self {
        let topic_source = format!("//pubsub.googleapis.com/{}", topic.name(project));
        Self {
            kind,
            project: project.to_owned(),
            subscription: subscription.to_owned(),
            topic_source: uri_value(&topic_source),
        }
    }

    /// The event for `message`.
    pub fn convert(&self, message: &Message) -> Result<Event, Unconvertible> {
        match self.kind {
            Some(AdapterType::PubsubPull) => Ok(self.pubsub_pull(message)),
            Some(AdapterType::Pubsub) => Ok(self.pubsub(message)),
            Some(AdapterType::Storage) => storage(message),
            Some(AdapterType::Scheduler) => scheduler(message),
            Some(AdapterType::Build) => self.build(message),
            Some(AdapterType::AuditLogs) => audit_log::convert(&message.data),
            None => Event::parse(attributes(message), message.data.clone())?
                .ok_or(Unconvertible::NotAnEvent),
        }
    }

    fn pubsub_pull(&self, message: &Message) -> Event {
        let mut event = Draft::of(message, MESSAGE_PUBLISHED, self.topic_source.clone())
            .finish("application/octet-stream", message.data.clone());
        let extensions = cloudevents::extension_headers(attributes(message));
        event.headers.extend(extensions);
        event
    }

    fn pubsub(&self, message: &Message) -> Event {
        Draft::of(message, MESSAGE_PUBLISHED, self.topic_source.clone()).json(
            schema!("pubsub"),
            envelope::push(&self.subscription, message),
        )
    }

    fn build(&self, message: &Message) -> Result<Event, Unconvertible> {
        let source = uri_value(&format!(
            "//cloudbuild.googleapis.com/projects/{}/builds/{}",
            self.project,
            attribute(message, "buildId")?
        ));
        let kind = "google.cloud.cloudbuild.build.v1.statusChanged";
        Ok(Draft::of(message, kind, source)
            .subject(attribute(message, "status")?)
            .json(schema!("cloudbuild"), message.data.clone()))
    }
}

fn storage(message: &Message) -> Result<Event, Unconvertible> {
    let bucket = attribute(message, "bucketId")?;
    let object = attribute(message, "objectId")?;
    let kind = match attribute(message, "eventType")? {
        "OBJECT_FINALIZE" => "google.cloud.storage.object.v1.finalized",
        "OBJECT_ARCHIVE" => "google.cloud.storage.object.v1.archived",
        "OBJECT_DELETE" => "google.cloud.storage.object.v1.deleted",
        "OBJECT_METADATA_UPDATE" => "google.cloud.storage.object.v1.metadataUpdated",
        _ => return Err(Unconvertible::StorageEventType),
    };
    let source = format!("//storage.googleapis.com/projects/_/buckets/{bucket}");
    Ok(Draft::of(message, kind, uri_value(&source))
        .subject(&format!("objects/{object}"))
        .json(schema!("storage"), message.data.clone()))
}

fn scheduler(message: &Message) -> Result<Event, Unconvertible> {
    let job = attribute(message, "jobName")?;
    let source = uri_value(&format!("//cloudscheduler.googleapis.com/{job}"));
    let kind = "google.cloud.scheduler.job.v1.executed";
    Ok(Draft::of(message, kind, source).json(schema!("scheduler"), envelope::job(&message.data)))
}

/// When Pub/Sub accepted the message.
pub(super) fn publish_time(message: &Message) -> Option<Timestamp> {
    let time = message.publish_time.as_ref()?;
    Timestamp::new(time.seconds(), time.nanos()).ok()
}

fn attribute<'a>(message: &'a Message, name: &'static str) -> Result<&'a str, Unconvertible> {
    let value = message.attributes.get(name).map(String::as_str);
    value.ok_or(Unconvertible::MissingAttribute(name))
}

fn attributes(message: &Message) -> impl Iterator<Item = (&str, &str)> {
    let attributes = message.attributes.iter();
    attributes.map(|(name, value)| (name.as_str(), value.as_str()))
}

/// An event that has no data yet.
struct Draft(HeaderMap);

impl Draft {
    fn new(id: &str, time: Option<Timestamp>, kind: &'static str, source: HeaderValue) -> Self {
        let mut headers = HeaderMap::with_capacity(USUAL_HEADERS);
        headers.insert(cloudevents::SPEC_VERSION, HeaderValue::from_static("1.0"));
        headers.insert(cloudevents::ID, header_value(id));
        headers.insert(cloudevents::TYPE, HeaderValue::from_static(kind));
        headers.insert(cloudevents::SOURCE, source);
        if let Some(time) = time {
            headers.insert(cloudevents::TIME, time_value(time));
        }
        Self(headers)
    }

    fn of(message: &Message, kind: &'static str, source: HeaderValue) -> Self {
        Self::new(&message.message_id, publish_time(message), kind, source)
    }

    fn subject(mut self, subject: &str) -> Self {
        let subject = header_value(subject);
        if !subject.is_empty() {
            self.0.insert(cloudevents::SUBJECT, subject);
        }
        self
    }

    fn json(mut self, schema: &'static str, data: Bytes) -> Event {
        let schema = HeaderValue::from_static(schema);
        self.0.insert(cloudevents::DATA_SCHEMA, schema);
        self.finish("application/json", data)
    }

    fn finish(self, content_type: &'static str, data: Bytes) -> Event {
        let mut headers = self.0;
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        Event { headers, data }
    }
}
