//! An HTTP server that stands where a user's service would.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use axum::Router;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::IntoResponse;
use tokio::sync::oneshot;

use crate::{address, eventually};

/// A request, as a sink saw it.
#[derive(Clone, Debug)]
pub struct Received {
    /// Its method.
    pub method: Method,
    /// Its path and query.
    pub uri: Uri,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body.
    pub body: Bytes,
}

impl Received {
    /// A header's value, or `""` if there is none.
    pub fn header(&self, name: &str) -> &str {
        let value = self.headers.get(name).map(|value| value.as_bytes());
        str::from_utf8(value.unwrap_or_default()).expect("UTF-8")
    }
}

/// A running server, on a thread of its own. Dropping it closes every connection.
pub struct Sink {
    address: SocketAddr,
    received: Arc<Mutex<Vec<Received>>>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Sink {
    /// Answers 202 to everything, and keeps the requests.
    pub fn start() -> Self {
        Self::answering(address(), |_| async { StatusCode::ACCEPTED })
    }

    /// Keeps each request as it arrives, and answers as `answer` says.
    pub fn answering<F>(
        address: SocketAddr,
        answer: impl Fn(Received) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output: IntoResponse> + Send + 'static,
    {
        let received = Arc::<Mutex<Vec<_>>>::default();
        let kept = received.clone();
        let mut sink = Self::forgetful(address, move |request| {
            kept.lock().expect("no panic").push(request.clone());
            answer(request)
        });
        sink.received = received;
        sink
    }

    /// Answers as `answer` says and keeps nothing, for long runs.
    pub fn forgetful<F>(
        address: SocketAddr,
        answer: impl Fn(Received) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output: IntoResponse> + Send + 'static,
    {
        let answer = Arc::new(answer);
        let handler = move |method, uri, headers, body| {
            answer(Received {
                method,
                uri,
                headers,
                body,
            })
        };
        let router = Router::new().fallback(handler);
        Self {
            address,
            received: Arc::default(),
            running: Some(serve(address, router.layer(DefaultBodyLimit::disable()))),
        }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Its URL, with the path `/`.
    pub fn url(&self) -> String {
        format!("http://{}/", self.address)
    }

    /// The requests so far, in the order of their arrival.
    pub fn received(&self) -> Vec<Received> {
        self.received.lock().expect("no panic").clone()
    }

    /// Waits until at least `count` requests have come, and gives them all.
    pub async fn wait_for(&self, count: usize) -> Vec<Received> {
        eventually(&format!("{count} requests to the sink"), async || {
            let arrived = self.received.lock().expect("no panic").len();
            (arrived >= count).then(|| self.received()).ok_or(arrived)
        })
        .await
    }
}

impl Drop for Sink {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

fn serve(address: SocketAddr, router: Router) -> (oneshot::Sender<()>, JoinHandle<()>) {
    let socket = tokio::net::TcpSocket::new_v4().expect("a socket");
    socket.set_reuseaddr(true).expect("a socket option");
    socket.set_nodelay(true).expect("a socket option");
    socket.bind(address).expect("a free address");
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build().expect("a runtime");
    let listener = {
        let _inside = runtime.enter();
        // An adapter may open a thousand connections at once.
        socket.listen(4096).expect("a listener")
    };
    let (stop, stopped) = oneshot::channel();
    let thread = std::thread::spawn(move || {
        runtime.spawn(axum::serve(listener, router).into_future());
        let _ = runtime.block_on(stopped);
    });
    (stop, thread)
}
