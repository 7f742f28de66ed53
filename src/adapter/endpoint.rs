//! A sink or a transformer: one URL, and kept-alive HTTP/1.1 connections to it.
//!
//! hyper is used bare because it follows no redirect and obeys no proxy variable.

use std::time::Duration;

use anyhow::Context;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, HOST, USER_AGENT};
use http::{HeaderName, HeaderValue, Method, Request, Response, Uri};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Body, Incoming};
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::{Client, ResponseFuture};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use percent_encoding::percent_decode_str;
use rustls::crypto::CryptoProvider;
use rustls::{ClientConfig, RootCertStore};
use url::{Position, Url};

use crate::cloudevents::Event;

const AGENT: &str = concat!("tidegate/", env!("CARGO_PKG_VERSION"));
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const KEEP_ALIVE: Duration = Duration::from_secs(30);

/// An unwanted body is read only so that its connection can be used again.
const MAX_DISCARDED_BYTES: usize = 64 << 10;
const MAX_DISCARDING: Duration = Duration::from_secs(1);

pub(super) struct Endpoint {
    /// What errors call it. They never give the URL, which may hold a secret.
    pub role: &'static str,
    uri: Uri,
    headers: Vec<(HeaderName, HeaderValue)>,
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
}

impl Endpoint {
    pub fn new(role: &'static str, url: &Url) -> anyhow::Result<Self> {
        let host = &url[Position::BeforeHost..Position::AfterPort];
        let target = &url[Position::BeforePath..Position::AfterQuery];
        let mut headers = vec![
            (HOST, host.parse()?),
            (USER_AGENT, HeaderValue::from_static(AGENT)),
        ];
        if let Some(basic) = basic_authorization(url) {
            headers.push((AUTHORIZATION, basic.parse()?));
        }
        Ok(Self {
            role,
            uri: format!("{}://{host}{target}", url.scheme()).parse()?,
            headers,
            client: Client::builder(TokioExecutor::new())
                .pool_idle_timeout(KEEP_ALIVE)
                .pool_timer(TokioTimer::new())
                .set_host(false)
                .build(connector(url)?),
        })
    }

    pub fn post(&self, event: Event) -> ResponseFuture {
        let Event { mut headers, data } = event;
        for (name, value) in &self.headers {
            headers.insert(name, value.clone());
        }
        // hyper would leave it out, which some servers answer with 411.
        if data.is_empty() {
            headers.insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        let mut request = Request::new(Full::new(data));
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.uri.clone();
        *request.headers_mut() = headers;
        self.client.request(request)
    }
}

/// Reads past a body that nobody wants. The status has decided the matter, whatever follows it.
pub(super) async fn discard(response: Response<Incoming>) {
    let body = response.into_body();
    if body.is_end_stream() {
        return;
    }
    let mut body = Limited::new(body, MAX_DISCARDED_BYTES);
    let reading = async { while let Some(Ok(_)) = body.frame().await {} };
    let _ = tokio::time::timeout(MAX_DISCARDING, reading).await;
}

fn connector(url: &Url) -> anyhow::Result<HttpsConnector<HttpConnector>> {
    let provider = CryptoProvider::get_default().context("no cryptography is installed")?;
    let tls = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?;
    let tls = match url.scheme() {
        "https" => tls
            .with_native_roots()
            .context("no CA certificates to check the server by")?,
        _ => tls.with_root_certificates(RootCertStore::empty()),
    };
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp.set_keepalive(Some(KEEP_ALIVE));
    Ok(HttpsConnectorBuilder::new()
        .with_tls_config(tls.with_no_client_auth())
        .https_or_http()
        .enable_http1()
        .wrap_connector(tcp))
}

/// What Go's client makes of `user:password@` in a URL.
fn basic_authorization(url: &Url) -> Option<String> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let pair: Vec<u8> = percent_decode_str(&pair).collect();
    Some(format!("Basic {}", BASE64_STANDARD.encode(pair)))
}
