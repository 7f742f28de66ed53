//! Callers that stop halfway, and bodies that are no review.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

/// A blocking TLS connection.
pub type TlsStream = StreamOwned<ClientConnection, TcpStream>;

/// Connects to a server under the CA in `pem`. The handshake comes with the first read or write.
pub fn connect(address: SocketAddr, pem: &[u8]) -> TlsStream {
    crate::install_crypto();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten());
    let provider = rustls::crypto::CryptoProvider::get_default().expect("just installed");
    let config =
        ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
    let config = config
        .expect("versions")
        .with_root_certificates(roots)
        .with_no_client_auth();
    let tls = ClientConnection::new(Arc::new(config), address.ip().into()).expect("a session");
    let tcp = TcpStream::connect(address).expect("a connection");
    tcp.set_read_timeout(Some(crate::PATIENCE))
        .and(tcp.set_nodelay(true))
        .expect("options");
    StreamOwned::new(tls, tcp)
}

/// Opens `count` connections, which stall in turn before the handshake, in the headers, and in a
/// body that is declared to be 16 MB.
pub fn stalled(address: SocketAddr, pem: &[u8], count: usize) -> Vec<TlsStream> {
    let head = "POST /validate HTTP/1.1\r\nHost: a\r\nContent-Length: 16000000\r\n";
    let starts = [
        None,
        Some(head.to_owned()),
        Some(format!("{head}\r\n{}", " ".repeat(40_000))),
    ];
    let open = |start: &Option<String>| {
        let mut stream = connect(address, pem);
        if let Some(start) = start {
            stream
                .write_all(start.as_bytes())
                .expect("a live connection");
        }
        stream
    };
    starts.iter().cycle().take(count).map(open).collect()
}

/// Bodies that must be refused: a name, the bytes, the status, and a word of the reason.
pub fn bad_bodies() -> Vec<(&'static str, Vec<u8>, u16, &'static str)> {
    let start = r#"{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": "#;
    let deep = format!(
        "{start}{{\"object\": {}{}}}}}",
        "[".repeat(100_000),
        "]".repeat(100_000)
    );
    vec![
        ("empty", Vec::new(), 400, "empty"),
        ("cut short", start.into(), 400, "EOF"),
        ("not UTF-8", b"{\"kind\": \"\xff\"}".into(), 400, "UTF-8"),
        ("100,000 levels deep", deep.into(), 400, "nested"),
        ("64 MB", vec![b' '; 64_000_000], 413, "larger"),
    ]
}
