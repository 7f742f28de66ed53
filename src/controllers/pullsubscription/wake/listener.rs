//! Waits for a message on a subscription, and learns no more of it than when it was published.
//!
//! Google's subscriber does not fit: it runs a 100 ms timer for each stream, buffers whole
//! payloads, hides outages, and puts more streams on a connection than Pub/Sub serves. This is the
//! one call that is needed, StreamingPull, with no means to ack and no field for the payload.

use std::error::Error;
use std::future::ready;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use futures::channel::oneshot;
use futures::{FutureExt, Stream, StreamExt, stream};
use google_cloud_auth::credentials::{CacheableResource, Credentials};
use http::uri::PathAndQuery;
use http::{Extensions, HeaderMap};
use parking_lot::Mutex;
use tokio::time::{Instant, Sleep, sleep, sleep_until, timeout_at};
use tonic::client::Grpc;
use tonic::codec::{BufferSettings, Codec};
use tonic::metadata::MetadataMap;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Request, Status};
use tonic_prost::{ProstDecoder, ProstEncoder};

use super::cycle::{Failure, STEADY};
use super::subscription::ACK_DEADLINE_SECONDS;
use crate::gcp::Connection;
use crate::gcp::admin::REFUSALS;
use crate::telemetry::logging::chain;

const STREAMING_PULL: &str = "/google.pubsub.v1.Subscriber/StreamingPull";
/// Google serves 100 streams on a connection, and leaves any more waiting in silence.
const STREAMS_PER_CONNECTION: usize = 90;
/// No more of a message than this is taken in, so a large one on a shared topic costs no memory.
const LARGEST_READ: u32 = 64 * 1024;
/// For a token and a connection.
const OPENING: Duration = Duration::from_secs(10);
const _: () = assert!(OPENING.as_secs() < STEADY.as_secs());
/// Pub/Sub closes a stream on which nothing is sent.
const HEARTBEAT: Duration = Duration::from_secs(30);
/// Pub/Sub answers heartbeats, so a connection that is silent for this long is pinged.
const SILENCE: Duration = Duration::from_secs(45);
/// From the half-close of a stream to its reset. The emulator goes on leasing messages to a stream
/// that was only reset.
const LINGER: Duration = Duration::from_secs(1);

/// Opens streams, on as many connections as they need.
pub(super) struct Listener {
    endpoint: Endpoint,
    credentials: Credentials,
    /// Each stream holds a reference to its own.
    channels: Mutex<Vec<Arc<Channel>>>,
}

impl Listener {
    /// Connects at the first use.
    pub fn new(connection: &Connection) -> Result<Self, tonic::transport::Error> {
        let address = connection.pubsub_address();
        let endpoint = match connection.emulator_host() {
            // The emulator answers no heartbeat, so silence is normal there.
            Some(_) => Endpoint::from_shared(format!("http://{address}"))?,
            None => Endpoint::from_shared(format!("https://{address}"))?
                .tls_config(ClientTlsConfig::new().with_native_roots())?
                .http2_keep_alive_interval(SILENCE),
        };
        Ok(Self {
            endpoint: endpoint
                .connect_timeout(OPENING)
                .initial_stream_window_size(LARGEST_READ),
            credentials: connection.credentials().clone(),
            channels: Mutex::default(),
        })
    }

    /// Returns at the first message, with its publish time unless it was too large to read. The
    /// message stays in the subscription.
    pub async fn listen(&self, subscription: &str) -> Result<Option<SystemTime>, Failure> {
        self.pull(subscription).await.map_err(|status| {
            let advice = match status.code() {
                Code::PermissionDenied => ". They need pubsub.subscriptions.consume on it",
                _ => "",
            };
            let why = status.source().map_or(status.message().to_owned(), chain);
            let (code, caller) = (status.code(), "Tidegate's own credentials");
            Failure {
                cause: format!("cannot read {subscription} with {caller}: {code:?}: {why}{advice}"),
                lasting: REFUSALS.contains(&i32::from(code).into()),
            }
        })
    }

    async fn pull(&self, subscription: &str) -> Result<Option<SystemTime>, Status> {
        let deadline = Instant::now() + OPENING;
        let late = |what| Status::deadline_exceeded(format!("no {what} in {OPENING:?}"));
        let headers = timeout_at(deadline, self.headers(subscription)).await;
        let headers = headers.map_err(|_| late("token"))??;

        let (sent, was_sent) = oneshot::channel();
        // Dropped on every way out, which ends the requests and so half-closes the stream.
        let (_open, closed) = oneshot::channel::<()>();
        let mut request = Request::new(requests(subscription.to_owned(), sent).take_until(closed));
        *request.metadata_mut() = MetadataMap::from_headers(headers);
        tokio::select! {
            heard = first_message(self.channel(), request) => heard,
            // Not even headers come before the first message, so only the sending can be timed.
            Err(_) = timeout_at(deadline, was_sent) => Err(late("connection")),
        }
    }

    async fn headers(&self, subscription: &str) -> Result<HeaderMap, Status> {
        let mut headers = match self.credentials.headers(Extensions::new()).await {
            Ok(CacheableResource::New { data, .. }) => data,
            Ok(CacheableResource::NotModified) => HeaderMap::new(),
            Err(error) => return Err(Status::unauthenticated(chain(&error))),
        };
        let routing = format!("subscription={subscription}").try_into();
        let routing = routing.map_err(|_| Status::invalid_argument("not a subscription's name"))?;
        headers.insert("x-goog-request-params", routing);
        Ok(headers)
    }

    fn channel(&self) -> Arc<Channel> {
        let mut channels = self.channels.lock();
        let has_room = |channel: &&Arc<_>| Arc::strong_count(channel) <= STREAMS_PER_CONNECTION;
        channels.iter().find(has_room).cloned().unwrap_or_else(|| {
            let channel = Arc::new(self.endpoint.connect_lazy());
            channels.push(channel.clone());
            channel
        })
    }
}

/// The opening request, then heartbeats. Tells `sent` when a connection takes the first.
fn requests(subscription: String, sent: oneshot::Sender<()>) -> impl Stream<Item = PullRequest> {
    let opening = ready(PullRequest {
        subscription,
        stream_ack_deadline_seconds: ACK_DEADLINE_SECONDS,
        max_outstanding_messages: 1,
        protocol_version: 1,
    });
    let heartbeats =
        stream::repeat(()).then(|()| next_heartbeat().map(|()| PullRequest::default()));
    stream::once(opening.inspect(|_| _ = sent.send(()))).chain(heartbeats)
}

/// All streams beat together, so that the heartbeats of a connection leave in one write.
fn next_heartbeat() -> Sleep {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    let beats = EPOCH.elapsed().div_duration_f64(HEARTBEAT) as u32;
    sleep_until(*EPOCH + HEARTBEAT * (beats + 1))
}

async fn first_message(
    channel: Arc<Channel>,
    request: Request<impl Stream<Item = PullRequest> + Send + 'static>,
) -> Result<Option<SystemTime>, Status> {
    let mut client =
        Grpc::new(Channel::clone(&channel)).max_decoding_message_size(LARGEST_READ as usize);
    client
        .ready()
        .await
        .map_err(|error| Status::from_error(error.into()))?;
    let path = PathAndQuery::from_static(STREAMING_PULL);
    let mut responses = client
        .streaming(request, path, Unbuffered)
        .await?
        .into_inner();
    let published = loop {
        match responses.message().await {
            Ok(Some(response)) if response.received_messages.is_empty() => {}
            Ok(Some(response)) => break response.earliest(),
            Ok(None) => return Err(Status::unavailable("the stream ended")),
            // The decoder's word for a response above its limit.
            Err(status) if status.code() == Code::OutOfRange => break None,
            Err(status) => return Err(status),
        }
    };
    tokio::spawn(sleep(LINGER).map(move |()| drop((responses, channel))));
    Ok(published)
}

/// Protobuf, less the 16 KiB of buffers that every idle stream would otherwise hold.
struct Unbuffered;

impl Codec for Unbuffered {
    type Encode = PullRequest;
    type Decode = PullResponse;
    type Encoder = ProstEncoder<PullRequest>;
    type Decoder = ProstDecoder<PullResponse>;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::new(BufferSettings::new(1, 1))
    }

    fn decoder(&mut self) -> Self::Decoder {
        ProstDecoder::new(BufferSettings::new(1, 1))
    }
}

/// Part of `google.pubsub.v1.StreamingPullRequest`.
#[derive(prost::Message)]
struct PullRequest {
    #[prost(string, tag = "1")]
    subscription: String,
    #[prost(int32, tag = "5")]
    stream_ack_deadline_seconds: i32,
    #[prost(int64, tag = "7")]
    max_outstanding_messages: i64,
    /// 1 asks Pub/Sub to answer heartbeats.
    #[prost(int64, tag = "10")]
    protocol_version: i64,
}

/// Part of `google.pubsub.v1.StreamingPullResponse`.
#[derive(prost::Message)]
struct PullResponse {
    #[prost(message, repeated, tag = "1")]
    received_messages: Vec<ReceivedMessage>,
}

#[derive(prost::Message)]
struct ReceivedMessage {
    #[prost(message, optional, tag = "2")]
    message: Option<PubsubMessage>,
}

#[derive(prost::Message)]
struct PubsubMessage {
    #[prost(message, optional, tag = "4")]
    publish_time: Option<prost_types::Timestamp>,
}

impl PullResponse {
    fn earliest(self) -> Option<SystemTime> {
        let received = self.received_messages.into_iter();
        received
            .filter_map(|it| it.message?.publish_time?.try_into().ok())
            .min()
    }
}

/// Against a stand-in for what Google does and its emulator does not.
#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use bytes::Bytes;
    use futures::future::join_all;
    use google_cloud_auth::credentials::api_key_credentials;
    use http_body_util::{BodyExt, StreamBody};
    use hyper::body::{Frame, Incoming};
    use hyper::server::conn::http2;
    use hyper_util::rt::{TokioExecutor, TokioIo};
    use prost::Message;
    use tokio::sync::Barrier;
    use tokio::time::timeout;

    use super::*;

    const PUBLISHED: Duration = Duration::from_millis(1_700_000_000_250);

    /// Answers a heartbeat, and sends each stream a message once `streams` are open at once.
    struct Google {
        all_open: Barrier,
        closed: AtomicUsize,
    }

    impl Google {
        async fn start(streams: usize) -> (Arc<Self>, Listener) {
            let google = Arc::new(Self {
                all_open: Barrier::new(streams),
                closed: 0.into(),
            });
            let address = testbed::address();
            let socket = tokio::net::TcpListener::bind(address).await.unwrap();
            let server = google.clone();
            let service = hyper::service::service_fn(move |request| {
                ready(Ok::<_, !>(server.clone().answer(request)))
            });
            tokio::spawn(async move {
                while let Ok((connection, _)) = socket.accept().await {
                    let mut http2 = http2::Builder::new(TokioExecutor::new());
                    let http2 = http2.max_concurrent_streams(100);
                    tokio::spawn(http2.serve_connection(TokioIo::new(connection), service.clone()));
                }
            });
            let credentials = api_key_credentials::Builder::new("key").build();
            let connection =
                Connection::emulated(&address.to_string(), None).with_credentials(credentials);
            (google, Listener::new(&connection).unwrap())
        }

        fn answer(
            self: Arc<Self>,
            request: http::Request<Incoming>,
        ) -> http::Response<tonic::body::Body> {
            let header = |name| &request.headers()[name];
            if header("x-goog-api-key") != "key"
                || header("x-goog-request-params") != "subscription=allowed"
            {
                return Status::permission_denied("User not authorized").into_http();
            }
            let google = self.clone();
            tokio::spawn(async move {
                let _ = request.into_body().collect().await;
                google.closed.fetch_add(1, Ordering::Relaxed);
            });
            let message = async move {
                self.all_open.wait().await;
                let publish_time = Some((SystemTime::UNIX_EPOCH + PUBLISHED).into());
                vec![ReceivedMessage {
                    message: Some(PubsubMessage { publish_time }),
                }]
            };
            let frames =
                stream::iter([vec![]])
                    .chain(stream::once(message))
                    .map(|received_messages| {
                        let bytes = PullResponse { received_messages }.encode_to_vec();
                        let frame = [&[0, 0, 0, 0, bytes.len() as u8], &*bytes].concat();
                        Ok::<_, !>(Frame::data(Bytes::from(frame)))
                    });
            http::Response::new(tonic::body::Body::new(StreamBody::new(
                frames.chain(stream::pending()),
            )))
        }
    }

    #[tokio::test]
    async fn more_streams_than_one_connection_takes_are_all_heard_and_closed() {
        const STREAMS: usize = 250;
        let (google, listener) = Google::start(STREAMS).await;
        let heard = join_all((0..STREAMS).map(|_| listener.listen("allowed")));
        let heard = timeout(testbed::PATIENCE, heard).await.unwrap();
        assert_eq!(
            heard,
            vec![Ok(Some(SystemTime::UNIX_EPOCH + PUBLISHED)); STREAMS]
        );
        testbed::until("every stream to close", async || {
            google.closed.load(Ordering::Relaxed) == STREAMS
        })
        .await;
    }

    #[tokio::test]
    async fn a_refusal_names_the_permission_and_an_outage_may_pass() {
        let (_google, listener) = Google::start(1).await;
        let Failure { cause, lasting } = listener.listen("forbidden").await.unwrap_err();
        assert!(
            lasting && cause.ends_with("need pubsub.subscriptions.consume on it"),
            "{cause}"
        );

        let nobody = Connection::emulated(&testbed::address().to_string(), None);
        let Failure { cause, lasting } = Listener::new(&nobody)
            .unwrap()
            .listen("any")
            .await
            .unwrap_err();
        assert!(!lasting && cause.contains("refused"), "{cause}");
    }
}
