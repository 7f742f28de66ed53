//! What Google's admin calls share: a pace, a deadline, retries, and errors that say who was refused what.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use google_cloud_gax::error::Error;
use google_cloud_gax::error::rpc::Code;
use google_cloud_gax::options::RequestOptionsBuilder;
use google_cloud_gax::retry_policy::NeverRetry;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};

use super::Connection;
use crate::telemetry::logging::chain;

const DEADLINE: Duration = Duration::from_secs(10);
/// Before each repeat of a call that met a passing fault. Longer outages are the caller's to wait out.
const PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(400)];

/// Google's answers that no retry will change.
pub(crate) const REFUSALS: [Code; 4] = [
    Code::PermissionDenied,
    Code::InvalidArgument,
    Code::FailedPrecondition,
    Code::NotFound,
];

/// A call that failed.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {resource} with {caller}: {cause}")]
pub struct CallError {
    action: &'static str,
    resource: String,
    caller: Arc<str>,
    cause: String,
    code: Option<Code>,
}

impl CallError {
    /// Whether Google answered with `code`.
    pub fn is(&self, code: Code) -> bool {
        self.code == Some(code)
    }

    /// Whether the call had no effect, and will have none until somebody changes something.
    pub fn is_refusal(&self) -> bool {
        self.code.is_some_and(|code| REFUSALS.contains(&code))
    }
}

/// Spaces out the calls that share one quota.
pub(super) struct Pacer {
    limiter: Option<DefaultDirectRateLimiter>,
    caller: Arc<str>,
}

impl Pacer {
    /// An emulator has no quota, so it gets no limit.
    pub fn new(connection: &Connection, per_second: NonZeroU32) -> Self {
        let limited = connection.emulator_host().is_none();
        Self {
            limiter: limited.then(|| RateLimiter::direct(Quota::per_second(per_second))),
            caller: caller(connection).into(),
        }
    }

    /// Sends `request` in its turn. It is repeated here, since a retry inside the client would escape
    /// the limit, so it must be safe to send twice.
    pub async fn call<R: RequestOptionsBuilder + Clone, T, F: Future<Output = Result<T, Error>>>(
        &self,
        action: &'static str,
        resource: &str,
        request: R,
        send: impl Fn(R) -> F,
    ) -> Result<T, CallError> {
        let (request, mut pauses) = (request.with_retry_policy(NeverRetry), PAUSES.into_iter());
        let (code, cause) = loop {
            if let Some(limiter) = &self.limiter {
                limiter.until_ready().await;
            }
            // The client's own timeout leaves out the wait for a token.
            let error = match tokio::time::timeout(DEADLINE, send(request.clone())).await {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(error)) => error,
                Err(_) => break (None, format!("no answer in {DEADLINE:?}")),
            };
            match (pauses.next().filter(|_| is_passing(&error)), error.status()) {
                (Some(pause), _) => tokio::time::sleep(pause).await,
                (None, Some(it)) => break (Some(it.code), format!("{}: {}", it.code, it.message)),
                (None, None) => break (None, chain(&error)),
            }
        };
        Err(CallError {
            action,
            resource: resource.to_owned(),
            caller: self.caller.clone(),
            cause,
            code,
        })
    }
}

/// Google's front ends answer 502 and 503 with a page of HTML, which has no status.
fn is_passing(error: &Error) -> bool {
    error.is_io()
        || matches!(error.http_status_code(), Some(502 | 503))
        || error
            .status()
            .is_some_and(|it| it.code == Code::Unavailable)
}

/// Turns NOT_FOUND into `None`.
pub(super) fn found<T>(answer: Result<T, CallError>) -> Result<Option<T>, CallError> {
    match answer {
        Err(error) if error.is(Code::NotFound) => Ok(None),
        answer => answer.map(Some),
    }
}

/// Whose credentials sign the calls, in words.
fn caller(connection: &Connection) -> String {
    if let Some(host) = connection.emulator_host() {
        return format!("Tidegate's own credentials (none, for the emulator at {host})");
    }
    let Ok(path) = std::env::var("GOOGLE_APPLICATION_CREDENTIALS") else {
        return "Tidegate's own credentials (the Google identity of its pod)".to_owned();
    };
    let key = std::fs::read(&path).unwrap_or_default();
    let key: serde_json::Value = serde_json::from_slice(&key).unwrap_or_default();
    let who = key["client_email"].as_str().unwrap_or(&path);
    format!("Tidegate's own credentials (the key {who})")
}
