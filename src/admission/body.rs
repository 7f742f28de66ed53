//! Reads a request's body within the limits on size, time and bytes in flight.

use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

/// The API server sends a body at once, so this long a wait means that it has given up.
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// Bodies this small take nothing from the budget, so large ones can never crowd them out.
const FREE_BYTES: usize = 32 * 1024;
const BODIES_IN_FLIGHT: usize = 4;
/// A buffer grows by this factor, so a client that declares much and sends little holds little.
const GROWTH: usize = 4;

/// The bounds on request bodies.
pub struct Limits {
    max_body: usize,
    budget: Semaphore,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("the body is larger than the limit of {0} bytes")]
    TooLarge(usize),
    #[error("too many large bodies are in flight; try again")]
    Busy,
    #[error("the body did not arrive within {BODY_TIMEOUT:?}")]
    Stalled,
    #[error("the body was cut short: {0}")]
    CutShort(axum::Error),
}

/// A whole body, which counts as in flight until it is dropped.
pub(super) struct Received<'a> {
    pub bytes: Bytes,
    _charge: Option<SemaphorePermit<'a>>,
}

impl Limits {
    /// Takes bodies of up to `max_body` bytes, and holds four times that at most.
    pub fn new(max_body: usize) -> Self {
        Self {
            max_body,
            budget: Semaphore::new(max_body * BODIES_IN_FLIGHT),
        }
    }

    pub(super) async fn read(&self, mut body: Body) -> Result<Received<'_>, Refusal> {
        let result = timeout(BODY_TIMEOUT, self.collect(&mut body)).await;
        let result = result.unwrap_or(Err(Refusal::Stalled));
        if let Err(Refusal::TooLarge(_) | Refusal::Busy) = result {
            // Closing on a client that is still sending would reset it before it reads our answer.
            let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
            tokio::spawn(timeout(BODY_TIMEOUT, discard));
        }
        result
    }

    async fn collect(&self, body: &mut Body) -> Result<Received<'_>, Refusal> {
        let declared = body.size_hint().exact();
        let most = declared.map_or(self.max_body, |it| it.try_into().unwrap_or(usize::MAX));
        if most > self.max_body {
            return Err(Refusal::TooLarge(self.max_body));
        }
        let mut bytes = Vec::new();
        let mut charge: Option<SemaphorePermit> = None;
        while let Some(frame) = body.frame().await {
            let Ok(chunk) = frame.map_err(Refusal::CutShort)?.into_data() else {
                continue;
            };
            let length = bytes.len() + chunk.len();
            if length > most {
                return Err(Refusal::TooLarge(self.max_body));
            }
            let charged = charge.as_ref().map_or(0, SemaphorePermit::num_permits);
            if length > FREE_BYTES.max(charged) {
                // The whole buffer is charged, as the allocator may hand out pages that are resident.
                let capacity = (length * GROWTH).min(most);
                let cost = u32::try_from(capacity - charged).unwrap_or(u32::MAX);
                let permit = self.budget.try_acquire_many(cost).or(Err(Refusal::Busy))?;
                match &mut charge {
                    Some(charge) => charge.merge(permit),
                    None => charge = Some(permit),
                }
                bytes.reserve_exact(capacity - bytes.len());
            } else if bytes.is_empty() && body.is_end_stream() {
                return Ok(Received {
                    bytes: chunk,
                    _charge: None,
                });
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(Received {
            bytes: bytes.into(),
            _charge: charge,
        })
    }
}
