//! A webhook that does nothing, on Tidegate's own HTTP stack: the floor under every other figure.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::{Router, http::header};
use tempfile::TempDir;
use testbed::{Process, address, until};
use tidegate::tls::{Files, Listener, Served};
use tokio::net::{TcpListener, TcpStream};

const ADDRESS: &str = "NOOP_WEBHOOK_ADDRESS";

pub struct Noop {
    pub process: Process,
    pub address: SocketAddr,
    pub certs: TempDir,
}

impl Noop {
    /// Runs this program again, as the webhook, on the cores given.
    pub async fn start(cores: &str) -> Self {
        let (address, certs) = (address(), TempDir::new().unwrap());
        let mut command = Command::new("taskset");
        command
            .args(["-c", cores])
            .arg(std::env::current_exe().unwrap());
        let process = Process::spawn(
            command
                .env(ADDRESS, address.to_string())
                .current_dir(&certs),
        );
        until("it to listen", async || {
            TcpStream::connect(address).await.is_ok()
        })
        .await;
        Self {
            process,
            address,
            certs,
        }
    }
}

pub async fn serve_if_asked() {
    let Ok(address) = std::env::var(ADDRESS) else {
        return;
    };
    let address: SocketAddr = address.parse().unwrap();
    let files = Files::ensure(
        ".".as_ref(),
        vec![address.ip().to_string()],
        Duration::from_hours(24),
    );
    let served = Served::new(&Default::default());
    served.set(Arc::new(files.unwrap().load().unwrap()));
    let listener = Listener::new(TcpListener::bind(address).await.unwrap(), served, None).unwrap();
    let router = Router::new().route("/{*path}", axum::routing::post(allow));
    let router = router.layer(DefaultBodyLimit::disable());
    tokio::spawn(listener.serve(router, Default::default(), Duration::ZERO))
        .await
        .unwrap();
}

/// The first uid in a review is the request's own.
async fn allow(body: Bytes) -> ([(header::HeaderName, &'static str); 1], Vec<u8>) {
    let start = body.windows(7).position(|it| it == br#""uid":""#).unwrap() + 7;
    let head = br#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"allowed":true,"uid":""#;
    let answer = [head, &body[start..start + 36], b"\"}}"].concat();
    ([(header::CONTENT_TYPE, "application/json")], answer)
}
