//! The webhook routes: HTTP in, HTTP out.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::Request as HttpRequest;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use opentelemetry::KeyValue;
use opentelemetry::trace::{Span, SpanKind};

use super::body::{Limits, Refusal};
use super::metrics::AdmissionMetrics;
use super::response;
use super::review::{NotAReview, Request};
use super::rules::Rules;
use crate::duration;
use crate::labels::Mode;
use crate::telemetry::metrics::Metrics;
use crate::telemetry::throttle::Throttle;
use crate::telemetry::traces::Traces;

#[derive(Clone, Copy)]
enum Phase {
    Mutate(Option<Mode>),
    Validate,
}

const ROUTES: [(&str, Phase); 4] = [
    ("/mutate", Phase::Mutate(Some(Mode::Generation))),
    ("/mutate/version", Phase::Mutate(Some(Mode::Version))),
    // For PullSubscriptions in every namespace, since most namespaces have not asked for stamps.
    ("/mutate/defaults", Phase::Mutate(None)),
    ("/validate", Phase::Validate),
];

/// A client that retries a bad object in a loop must not flood the log, whose writes block.
const DENIALS_LOGGED_AT_ONCE: u32 = 1000;
const DENIALS_LOGGED_PER_SECOND: u32 = 20;

struct Webhook {
    rules: Arc<Rules>,
    limits: Limits,
    metrics: AdmissionMetrics,
    denial_lines: Throttle,
    traces: Option<Traces>,
}

/// None of these is sent as a denial, which would override the operator's `failurePolicy`.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Body(#[from] Refusal),
    #[error(transparent)]
    Review(#[from] NotAReview),
    #[error("the answer could not be encoded: {0}")]
    Answer(#[from] serde_json::Error),
}

/// The routes that the API server calls.
pub fn router(
    rules: Arc<Rules>,
    limits: Limits,
    metrics: &Metrics,
    traces: Option<Traces>,
) -> Router {
    let webhook = Arc::new(Webhook {
        rules,
        limits,
        metrics: AdmissionMetrics::new(metrics),
        denial_lines: Throttle::new::<DENIALS_LOGGED_AT_ONCE, DENIALS_LOGGED_PER_SECOND>(),
        traces,
    });
    let mut router = Router::new();
    for (path, phase) in ROUTES {
        let webhook = webhook.clone();
        let handler = async move |request| match webhook.answer(path, phase, request).await {
            Ok(response) => response,
            Err(error) => webhook.refuse(&error),
        };
        router = router.route(path, post(handler));
    }
    let paths = ROUTES.map(|(path, _)| path).join(", ");
    let advice = format!("no such route; POST an AdmissionReview to one of {paths}\n");
    router.fallback(async move || (StatusCode::NOT_FOUND, advice))
}

impl Webhook {
    async fn answer(
        &self,
        path: &'static str,
        phase: Phase,
        http: HttpRequest,
    ) -> Result<Response, Error> {
        let start = Instant::now();
        let span = self.traces.as_ref().map(|traces| {
            let parent = http.headers().get("traceparent");
            traces.span(
                path,
                SpanKind::Server,
                parent.and_then(|it| it.to_str().ok()),
            )
        });
        let (head, body) = http.into_parts();
        let body = self.limits.read(body).await?;
        let request = Request::parse(&body.bytes)?;
        let mut outcome = match phase {
            Phase::Validate => self.rules.validate(&request),
            Phase::Mutate(mode) => {
                let patience = patience(head.uri.query()).saturating_sub(start.elapsed());
                self.rules.mutate(&request, mode, patience).await
            }
        };
        let answer = response::encode(&request, &mut outcome)?;

        let verdict = self
            .metrics
            .answered(request.operation, &outcome, start.elapsed());
        let (rule, kind) = (outcome.rule.name(), &*request.kind.kind);
        let (namespace, name) = (request.namespace(), request.name());
        if let Some(fault) = outcome.verdict.faults.first().or(outcome.waived.first())
            && let Some(unlogged) = self.denial_lines.allow()
        {
            tracing::info!(rule, kind, namespace, name, %fault, unlogged, "{verdict}");
        } else {
            tracing::debug!(rule, kind, namespace, name, "{verdict}");
        }
        if let Some(mut span) = span {
            span.set_attributes([
                KeyValue::new("tidegate.rule", rule),
                KeyValue::new("tidegate.verdict", verdict),
                KeyValue::new("tidegate.review.uid", request.uid.to_string()),
            ]);
        }
        let mut response = Response::new(answer.into());
        let json = HeaderValue::from_static("application/json");
        response.headers_mut().insert(header::CONTENT_TYPE, json);
        Ok(response)
    }

    fn refuse(&self, error: &Error) -> Response {
        let status = match error {
            Error::Body(Refusal::TooLarge(_)) => StatusCode::PAYLOAD_TOO_LARGE,
            Error::Body(Refusal::Busy) => StatusCode::TOO_MANY_REQUESTS,
            Error::Body(Refusal::Stalled) => StatusCode::REQUEST_TIMEOUT,
            Error::Body(Refusal::CutShort(_)) | Error::Review(_) => StatusCode::BAD_REQUEST,
            Error::Answer(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        self.metrics.failed(status);
        // The message may quote the body, which can be huge.
        let message = format!("{}\n", response::elide(&error.to_string()));
        tracing::debug!(status = status.as_u16(), message);
        let mut response = (status, message).into_response();
        if status == StatusCode::TOO_MANY_REQUESTS {
            // With this header the API server tries again, within the review's timeout.
            let pause = HeaderValue::from_static("1");
            response.headers_mut().insert(header::RETRY_AFTER, pause);
        }
        response
    }
}

/// How long an owner may take to read, given the `timeout=3s` that the API server puts in the URL.
fn patience(query: Option<&str>) -> Duration {
    let mut pairs = query.unwrap_or_default().split('&');
    let timeout = pairs.find_map(|pair| pair.strip_prefix("timeout="));
    let timeout = timeout.and_then(|text| duration::parse_unsigned(text).ok());
    // It rounds up to whole seconds, and the answer needs time to travel.
    let timeout = timeout.unwrap_or(Duration::MAX);
    let patience = timeout.saturating_sub(Duration::from_millis(1200));
    patience.clamp(Duration::from_millis(300), Duration::from_secs(5))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_owner_read_gives_up_before_the_review_does() {
        let millis = |query| patience(query).as_millis();
        assert_eq!(millis(Some("timeout=3s")), 1800);
        assert_eq!(millis(Some("a=b&timeout=1s")), 300);
        assert_eq!(millis(Some("timeout=30s")), 5000);
        assert_eq!(millis(Some("timeout=soon")), 5000);
        assert_eq!(millis(None), 5000);
    }
}
