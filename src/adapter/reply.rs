//! Reads the event that a transformer answers with, in bounded memory.

use std::sync::Arc;

use http::Response;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::budget::{MAX_BYTES, take};
use crate::cloudevents::{Event, Malformed};

/// Enough for Pub/Sub's largest message in base64.
const MAX_REPLY_BYTES: u32 = 16 << 20;

/// A reply up to this size is bounded well enough by the count of messages in flight.
const SMALL_REPLY_BYTES: usize = 32 << 10;

/// Why a reply that claims to be an event cannot be sent on.
#[derive(Debug, thiserror::Error)]
pub(super) enum BadReply {
    #[error("it is over {} MiB", MAX_REPLY_BYTES >> 20)]
    TooLarge,
    #[error("it broke off")]
    Incomplete(#[from] hyper::Error),
    #[error(transparent)]
    Malformed(#[from] Malformed),
}

/// The room that large replies share.
pub(super) struct Replies(Arc<Semaphore>);

impl Default for Replies {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MAX_BYTES as usize)))
    }
}

impl Replies {
    /// The event, and the room that it takes up, to be kept until it has been sent on.
    pub async fn read(
        &self,
        response: Response<Incoming>,
    ) -> Result<(Event, Option<OwnedSemaphorePermit>), BadReply> {
        let (head, mut body) = response.into_parts();
        let declared = body.size_hint().exact();
        let most = u32::try_from(declared.unwrap_or(MAX_REPLY_BYTES.into())).ok();
        let most = most.filter(|&most| most <= MAX_REPLY_BYTES);
        let most = most.ok_or(BadReply::TooLarge)?;

        let (mut data, mut room) = (Vec::new(), None);
        while let Some(frame) = body.frame().await {
            let chunk = frame?.into_data().unwrap_or_default();
            let length = data.len() + chunk.len();
            if length > most as usize {
                return Err(BadReply::TooLarge);
            }
            // All at once, or replies that each hold a part could wait on one another for ever.
            if length > SMALL_REPLY_BYTES && room.is_none() {
                room = Some(take(&self.0, most).await);
            }
            data.extend_from_slice(&chunk);
        }
        data.shrink_to_fit();
        let room = room.and_then(|mut room| room.split(data.len()));

        let fields = head.headers.iter();
        let fields = fields.map(|(name, value)| (name, String::from_utf8_lossy(value.as_bytes())));
        let fields: Vec<_> = fields.collect();
        let fields = fields.iter().map(|(name, value)| (name.as_str(), &**value));
        let event = Event::parse(fields, data.into())?;
        Ok((event.ok_or(Malformed::SpecVersion)?, room))
    }
}
