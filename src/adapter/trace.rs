//! W3C trace context for each delivery, and a span for it when spans are exported.

use std::collections::HashMap;

use google_cloud_pubsub::model::Message;
use http::{HeaderMap, HeaderName, HeaderValue};
use opentelemetry::KeyValue;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span as _, SpanContext, SpanKind, Status, TraceContextExt};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::Span;

use super::args::AdapterArgs;
use super::outcome::Failure;
use crate::cloudevents::{Event, header_value};
use crate::telemetry::traces::Traces;

const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
const TRACESTATE: HeaderName = HeaderName::from_static("tracestate");
const EXTENSIONS: [HeaderName; 2] = [
    HeaderName::from_static("ce-traceparent"),
    HeaderName::from_static("ce-tracestate"),
];
/// Where Google's client libraries put a publisher's context.
const ATTRIBUTES: [&str; 2] = ["googclient_traceparent", "googclient_tracestate"];

pub(super) struct Tracer {
    traces: Option<Traces>,
    span_name: String,
}

/// The context of one delivery. Its span ends when it is dropped.
pub(super) struct Trace {
    traceparent: HeaderValue,
    tracestate: Option<HeaderValue>,
    span: Option<Box<Span>>,
}

impl Tracer {
    pub fn new(args: &AdapterArgs, traces: Option<Traces>) -> Self {
        let resource = args.resource_group.split('.').next().unwrap_or_default();
        Self {
            traces,
            span_name: format!("{resource}:{}.{}", args.name, args.namespace),
        }
    }

    pub fn begin(&self, message: &Message, event: &Event) -> Trace {
        let parent = parent(message, event);
        let tracestate = parent.as_ref().map(|parent| parent.trace_state().header());
        let parent = parent.as_ref().map(traceparent);
        let span = self.traces.as_ref().map(|traces| {
            let mut span = traces.span(
                self.span_name.clone(),
                SpanKind::Consumer,
                parent.as_deref(),
            );
            span.set_attributes([
                KeyValue::new("messaging.system", "gcp_pubsub"),
                KeyValue::new("messaging.message.id", message.message_id.clone()),
            ]);
            Box::new(span)
        });
        // A span that is not exported would leave a gap, so the parent then passes unchanged.
        let own = span.as_ref().map(|span| traceparent(span.span_context()));
        Trace {
            traceparent: header_value(&own.or(parent).unwrap_or_else(unsampled_root)),
            tracestate: tracestate
                .filter(|s| !s.is_empty())
                .map(|s| header_value(&s)),
            span,
        }
    }
}

impl Trace {
    pub fn inject(&self, headers: &mut HeaderMap) {
        headers.insert(TRACEPARENT, self.traceparent.clone());
        if let Some(state) = &self.tracestate {
            headers.insert(TRACESTATE, state.clone());
        }
    }

    pub fn fail(&mut self, failure: &Failure) {
        if let Some(span) = &mut self.span {
            span.set_status(Status::error(failure.to_string()));
        }
    }
}

/// The publisher's context, if it gave a valid one.
fn parent(message: &Message, event: &Event) -> Option<SpanContext> {
    let extension = |name| event.headers.get(name)?.to_str().ok();
    let attribute = |name| message.attributes.get(name).map(String::as_str);
    extract(EXTENSIONS.map(extension)).or_else(|| extract(ATTRIBUTES.map(attribute)))
}

fn extract([parent, state]: [Option<&str>; 2]) -> Option<SpanContext> {
    let carrier = [(TRACEPARENT, parent?), (TRACESTATE, state.unwrap_or(""))];
    let carrier = HashMap::from(carrier.map(|(name, value)| (name.to_string(), value.to_owned())));
    let context = TraceContextPropagator::new().extract(&carrier);
    Some(context.span().span_context().clone()).filter(SpanContext::is_valid)
}

fn traceparent(context: &SpanContext) -> String {
    let (trace, span) = (context.trace_id(), context.span_id());
    format!("00-{trace}-{span}-{:02x}", context.trace_flags())
}

fn unsampled_root() -> String {
    let (trace, span) = (fastrand::u128(1..), fastrand::u64(1..));
    format!("00-{trace:032x}-{span:016x}-00")
}
