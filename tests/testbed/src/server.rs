//! A running `tidegate serve`.

use std::net::SocketAddr;
use std::process::Command;

use crate::{Process, address, eventually};

/// One replica. Dropping it kills it.
pub struct Server {
    /// Its process.
    pub process: Process,
    /// Its HTTPS address.
    pub webhook: SocketAddr,
    /// Its plain address, for metrics and probes.
    pub plain: SocketAddr,
}

impl Server {
    /// Starts a `serve` command with its webhooks on `webhook`.
    pub fn spawn(command: &mut Command, webhook: SocketAddr) -> Self {
        let plain = address();
        command.args([
            format!("--listen={webhook}"),
            format!("--metrics-listen={plain}"),
        ]);
        Self {
            process: Process::spawn(command),
            webhook,
            plain,
        }
    }

    /// Waits until `/readyz` says so.
    pub async fn ready(&mut self) {
        eventually("the server to be ready", async || {
            assert_eq!(self.process.status(), None, "the server ended");
            self.get("/readyz").await
        })
        .await;
    }

    /// The body of a 2xx answer on the plain port, or else what went wrong.
    pub async fn get(&self, path: &str) -> Result<String, String> {
        let request = http_client().get(format!("http://{}{path}", self.plain));
        let response = request.send().await.map_err(|error| error.to_string())?;
        let succeeded = response.status().is_success();
        let body = response.text().await.map_err(|error| error.to_string())?;
        if succeeded { Ok(body) } else { Err(body) }
    }

    /// [`metric`] of what it exports now.
    pub async fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        metric(&self.get("/metrics").await.expect("metrics"), name, labels)
    }
}

/// The sum of the series called `name` that have all of `labels`, each written `key="value"`.
pub fn metric(exposition: &str, name: &str, labels: &[&str]) -> f64 {
    let series = exposition
        .lines()
        .filter_map(|line| line.strip_prefix(name));
    series
        .filter(|rest| rest.starts_with(['{', ' ']) && labels.iter().all(|it| rest.contains(it)))
        .filter_map(|rest| rest.rsplit(' ').next()?.parse::<f64>().ok())
        .sum()
}

/// A client for plain HTTP on loopback.
pub fn http_client() -> reqwest::Client {
    crate::install_crypto();
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    builder.build().expect("a client")
}
