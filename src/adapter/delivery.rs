//! One attempt to deliver one message: convert, transform, post.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Context;
use google_cloud_pubsub::model::Message;
use http::{HeaderName, HeaderValue, Response};
use hyper::body::Incoming;
use tokio::time::{Instant, timeout_at};

use super::args::AdapterArgs;
use super::convert::Converter;
use super::endpoint::{Endpoint, discard};
use super::event_count::{EventCount, EventLabels};
use super::outcome::{Failure, Success};
use super::reply::Replies;
use super::trace::{Trace, Tracer};
use crate::cloudevents::{Event, extension_headers, is_extension_name};
use crate::telemetry::metrics::Metrics;
use crate::telemetry::traces::Traces;

pub(super) struct Delivery {
    converter: Converter,
    overrides: Vec<(HeaderName, HeaderValue)>,
    transformer: Option<Endpoint>,
    replies: Replies,
    sink: Endpoint,
    timeout: Duration,
    tracer: Tracer,
    event_count: EventCount,
}

impl Delivery {
    pub fn new(
        args: &AdapterArgs,
        converter: Converter,
        metrics: &Metrics,
        traces: Option<Traces>,
    ) -> anyhow::Result<Self> {
        let transformer = args.transformer.as_ref();
        let transformer = transformer.map(|url| Endpoint::new("transformer", url));
        Ok(Self {
            converter,
            overrides: overrides(&args.extensions),
            transformer: transformer.transpose().context("TRANSFORMER_URI")?,
            replies: Replies::default(),
            sink: Endpoint::new("sink", &args.sink).context("SINK_URI")?,
            timeout: args.timeout,
            tracer: Tracer::new(args, traces),
            event_count: EventCount::new(args, metrics),
        })
    }

    pub async fn deliver(&self, message: &Message) -> Result<Success, Failure> {
        let mut event = self.converter.convert(message)?;
        let mut trace = self.tracer.begin(message, &event);
        let result = match &self.transformer {
            // Boxed, so that the task of a plain delivery stays small.
            Some(transformer) => Box::pin(self.transform(transformer, event, &trace)).await,
            None => {
                for (name, value) in &self.overrides {
                    event.headers.insert(name, value.clone());
                }
                self.post_to_sink(event, &trace).await
            }
        };
        if let Err(failure) = &result {
            trace.fail(failure);
        }
        result
    }

    async fn transform(
        &self,
        transformer: &Endpoint,
        event: Event,
        trace: &Trace,
    ) -> Result<Success, Failure> {
        let deadline = Instant::now() + self.timeout;
        let response = self.post(transformer, event, trace, deadline).await?;
        if !Event::is_claimed_by(response.headers()) {
            discard(response).await;
            return Ok(Success::Filtered);
        }
        let (reply, _room) = timeout_at(deadline, self.replies.read(response))
            .await
            .map_err(|_| Failure::Timeout(transformer.role))??;
        self.post_to_sink(reply, trace).await
    }

    async fn post_to_sink(&self, event: Event, trace: &Trace) -> Result<Success, Failure> {
        let deadline = Instant::now() + self.timeout;
        let response = self.post(&self.sink, event, trace, deadline).await?;
        discard(response).await;
        Ok(Success::Delivered)
    }

    /// The response, if its status is a 2xx.
    async fn post(
        &self,
        endpoint: &Endpoint,
        mut event: Event,
        trace: &Trace,
        deadline: Instant,
    ) -> Result<Response<Incoming>, Failure> {
        let labels = EventLabels::of(&event);
        trace.inject(&mut event.headers);
        let response = timeout_at(deadline, endpoint.post(event))
            .await
            .map_err(|_| Failure::Timeout(endpoint.role))?
            .map_err(|error| Failure::Unreachable(endpoint.role, error))?;
        let status = response.status();
        self.event_count.count(labels, status);
        if status.is_success() {
            return Ok(response);
        }
        discard(response).await;
        if status.is_redirection() {
            return Err(Failure::Redirected(endpoint.role, status));
        }
        Err(Failure::Rejected(endpoint.role, status))
    }
}

/// An object from before names were checked may have a bad one, which must not stop its adapter.
fn overrides(extensions: &BTreeMap<String, String>) -> Vec<(HeaderName, HeaderValue)> {
    let usable = extensions.iter().filter(|(name, _)| {
        let usable = is_extension_name(name);
        if !usable {
            tracing::warn!(
                name,
                "ignoring an override whose name is not an extension's"
            );
        }
        usable
    });
    extension_headers(usable.map(|(name, value)| (name.as_str(), value.as_str())))
}
