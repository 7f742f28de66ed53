//! Accepts HTTPS connections, and drains them at the end.
//!
//! It speaks HTTP/1.1 alone, as the API server does to a Service, so tests on loopback take the
//! same path as production.

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderValue, header};
use futures::TryFutureExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::server::WebPkiClientVerifier;
use rustls::{NamedGroup, ServerConfig};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::Service;

use super::certificate::{Error, roots};
use super::{Served, files, provider};

const MAX_CONNECTIONS: usize = 2048;
const MAX_HEADER_BYTES: usize = 32 * 1024;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The API server pools a connection for 90 s, even one that it never used, and does not retry a
/// review on one that we closed first.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// After the drain, for the reviews that are still being answered.
const LAST_ANSWERS: Duration = Duration::from_secs(6);

/// A bound HTTPS port.
pub struct Listener {
    socket: TcpListener,
    acceptor: TlsAcceptor,
}

impl Listener {
    /// Serves `served` on `socket`. With `client_ca`, callers need a certificate from a CA in it.
    pub fn new(
        socket: TcpListener,
        served: Arc<Served>,
        client_ca: Option<&Path>,
    ) -> Result<Self, Error> {
        let clients = match client_ca {
            Some(path) => {
                WebPkiClientVerifier::builder_with_provider(roots(&files::read(path)?), provider())
                    .build()
                    .map_err(|_| Error::Invalid(format!("{} holds no CA in PEM", path.display())))?
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        // rustls would pick P-384, at the cost of a round trip and of ten times the CPU.
        let mut crypto = Arc::unwrap_or_clone(provider());
        crypto
            .kx_groups
            .retain(|it| it.name() != NamedGroup::secp384r1);
        let mut config = ServerConfig::builder_with_provider(crypto.into())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(clients)
            .with_cert_resolver(served);
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        // The API server never resumes a session, so tickets would be made for nothing.
        config.send_tls13_tickets = 0;
        let acceptor = Arc::new(config).into();
        Ok(Self { socket, acceptor })
    }

    /// Serves `router` until `drain` after `stopping`. During the drain it still accepts, and asks
    /// each caller to close, so the API server's pool empties before any connection is cut.
    pub async fn serve(self, router: Router, stopping: CancellationToken, drain: Duration) {
        let connections = TaskTracker::new();
        let closing = CancellationToken::new();
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        let accept = async {
            while let Ok(slot) = slots.clone().acquire_owned().await {
                let stream = match self.socket.accept().await {
                    Ok((stream, _)) => stream,
                    Err(error) => {
                        tracing::warn!(%error, "could not accept a connection");
                        sleep(Duration::from_millis(100)).await;
                        continue;
                    }
                };
                let connection = Connection {
                    acceptor: self.acceptor.clone(),
                    router: router.clone(),
                    stopping: stopping.clone(),
                    closing: closing.child_token(),
                };
                connections.spawn(async move {
                    if let Err(error) = connection.serve(stream).await {
                        tracing::debug!(%error, "a connection failed");
                    }
                    drop(slot);
                });
            }
        };
        let drained = async {
            stopping.cancelled().await;
            sleep(drain).await;
        };
        tokio::select! {
            () = accept => {}
            () = drained => {}
        }
        drop(self.socket);
        closing.cancel();
        connections.close();
        let _ = timeout(LAST_ANSWERS, connections.wait()).await;
    }
}

struct Connection {
    acceptor: TlsAcceptor,
    router: Router,
    stopping: CancellationToken,
    closing: CancellationToken,
}

impl Connection {
    async fn serve(self, stream: TcpStream) -> Result<(), tower::BoxError> {
        stream.set_nodelay(true)?;
        let handshake = timeout(HANDSHAKE_TIMEOUT, self.acceptor.accept(stream));
        let Some(stream) = self.closing.run_until_cancelled(handshake).await else {
            return Ok(());
        };
        let (router, stopping) = (&self.router, &self.stopping);
        let service = service_fn(|request| {
            router.clone().call(request).map_ok(|mut response| {
                if stopping.is_cancelled() {
                    let close = HeaderValue::from_static("close");
                    response.headers_mut().insert(header::CONNECTION, close);
                }
                response
            })
        });
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(IDLE_TIMEOUT)
                .max_buf_size(MAX_HEADER_BYTES)
                .serve_connection(TokioIo::new(stream??), service)
        );
        tokio::select! {
            biased;
            result = &mut connection => return Ok(result?),
            () = self.closing.cancelled() => connection.as_mut().graceful_shutdown(),
        }
        Ok(connection.await?)
    }
}
