//! Only a 2xx acks, and everything else is counted, logged and tried again.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use axum::body::Body;
use http::{StatusCode, header};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivateKeyDer;
use serde_json::json;
use testbed::{Emulator, Feed, Sink, address, eventually, until};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::wire::contains;
use crate::{adapter, emulator, feed, feed_with_dead_letters, numbers};

#[tokio::test]
async fn a_message_comes_back_until_the_sink_answers_2xx() {
    const STALL: u16 = 504;
    const ANSWERS: [u16; 8] = [301, 302, 307, 400, 404, 500, STALL, 204];
    let next = AtomicUsize::new(0);
    let sink = Sink::answering(address(), move |_| {
        let status = ANSWERS[next.fetch_add(1, Ordering::Relaxed).min(7)];
        async move {
            if status == STALL {
                std::future::pending::<()>().await;
            }
            (
                StatusCode::from_u16(status).unwrap(),
                [(header::LOCATION, "/moved")],
            )
        }
    });
    let feed = feed().await;
    feed.publish(["confidential"]).await;
    let adapter = adapter(&feed, &sink.url(), &[("DELIVERY_TIMEOUT", "2s")]);

    adapter.wait_for(1, "delivered").await;
    for (outcome, count) in [("redirected", 3.0), ("rejected", 3.0), ("timeout", 1.0)] {
        assert_eq!(adapter.deliveries(outcome).await, count, "{outcome}");
    }
    let source = format!(r#"event_source="//pubsub.googleapis.com/{}""#, feed.topic);
    let labels = [
        r#"namespace_name="shop""#,
        r#",name="billing""#,
        r#"resource_group="pullsubscriptions.internal.events.cloud.google.com""#,
        r#"event_type="google.cloud.pubsub.topic.v1.messagePublished""#,
        &source,
        r#"response_code="404""#,
        r#"response_code_class="4xx""#,
    ];
    assert_eq!(adapter.metric("source_event_count", &labels).await, 1.0);
    for (name, value) in [
        ("source_event_count", 7.0),
        ("tidegate_adapter_delivery_duration_seconds_count", 8.0),
        ("tidegate_adapter_message_age_seconds_count", 1.0),
        ("tidegate_adapter_in_flight_messages", 0.0),
        ("tidegate_adapter_in_flight_bytes", 0.0),
    ] {
        assert_eq!(adapter.metric(name, &[]).await, value, "{name}");
    }
    assert!(
        adapter
            .metric("tidegate_adapter_message_age_seconds_sum", &[])
            .await
            > 2.0
    );

    let log = adapter.stop().await;
    assert!(
        log.contains("the sink answered 404") && !log.contains("confidential"),
        "{log}"
    );
    let received = sink.received();
    assert_eq!(received.len(), ANSWERS.len());
    assert!(
        received
            .iter()
            .all(|r| r.uri == "/" && r.body == "confidential")
    );
}

#[tokio::test]
async fn what_cannot_be_converted_is_dead_lettered_and_logged_at_a_bounded_rate() {
    let (feed, dead) = feed_with_dead_letters(json!({})).await;
    feed.publish([r#"{"logName": ["confidential"]}"#; 8]).await;
    let (sink, began) = (Sink::start(), Instant::now());
    let adapter = adapter(&feed, &sink.url(), &[("ADAPTER_TYPE", "auditlogs")]);

    let mut dead_letters = 0;
    until("the dead letters", async || {
        dead_letters += dead.emulator.pull(&dead.subscription).await.len();
        dead_letters >= 8
    })
    .await;
    assert!(adapter.deliveries("unconvertible").await >= 40.0);
    let log = adapter.stop().await;
    let lines = log.matches("not an audit log entry").count() as u64;
    assert!(
        (1..=6 + began.elapsed().as_secs()).contains(&lines),
        "{log}"
    );
    assert!(!log.contains("confidential") && sink.received().is_empty());
}

#[tokio::test]
async fn a_2xx_acks_even_if_its_body_never_ends() {
    let endless = || Body::from_stream(futures::stream::pending::<std::io::Result<String>>());
    let sink = Sink::answering(address(), move |_| async move { endless() });
    let feed = feed().await;
    feed.publish(["hi"]).await;
    adapter(&feed, &sink.url(), &[])
        .wait_for(1, "delivered")
        .await;
}

#[tokio::test]
async fn a_subscription_with_exactly_once_delivery_works() {
    let settings = json!({"enableExactlyOnceDelivery": true, "ackDeadlineSeconds": 600});
    let (feed, sink) = (Feed::new(emulator().await, settings).await, Sink::start());
    feed.publish(numbers(20)).await;
    let adapter = adapter(&feed, &sink.url(), &[]);
    sink.wait_for(20).await;
    adapter.stop().await;
    assert!(feed.emulator.pull(&feed.subscription).await.is_empty());
}

#[tokio::test]
async fn the_event_counter_has_a_bounded_number_of_series() {
    let (feed, sink) = (feed().await, Sink::start());
    let builds = numbers(300).map(|id| json!({"attributes": {"buildId": id, "status": "QUEUED"}}));
    feed.emulator.publish(&feed.topic, builds).await;
    let env = [
        ("ADAPTER_TYPE", "build"),
        ("K_METRICS_CONFIG", r#"{"component":"channel"}"#),
    ];
    let adapter = adapter(&feed, &sink.url(), &env);
    adapter.wait_for(300, "delivered").await;
    assert_eq!(adapter.metric("channel_event_count", &[]).await, 300.0);
    let other = [r#"event_source="other""#];
    assert_eq!(adapter.metric("channel_event_count", &other).await, 100.0);
}

#[tokio::test]
async fn an_https_sink_is_verified_and_gets_the_urls_password() {
    testbed::install_crypto();
    let (sink, front) = (Sink::start(), address());
    let [ours, strangers] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed([front.ip().to_string()]).unwrap());
    let key = PrivateKeyDer::try_from(ours.signing_key.serialize_der()).unwrap();
    let provider = CryptoProvider::get_default().unwrap().clone();
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![ours.cert.der().clone()], key);
    let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
    let (listener, back) = (TcpListener::bind(front).await.unwrap(), sink.address());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            if let Ok(mut outside) = acceptor.accept(socket).await {
                let mut inside = TcpStream::connect(back).await.unwrap();
                let _ = tokio::io::copy_bidirectional(&mut outside, &mut inside).await;
            }
        }
    });
    let feed = feed().await;
    feed.publish(["hi"]).await;

    for (trusted, outcome) in [(strangers, "unreachable"), (ours, "delivered")] {
        let bundle = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&bundle, trusted.cert.pem()).unwrap();
        let url = format!("https://ada:hunter%402@{front}/in?key=value");
        let adapter = adapter(
            &feed,
            &url,
            &[("SSL_CERT_FILE", bundle.path().to_str().unwrap())],
        );
        adapter.wait_for(1, outcome).await;
        assert!(!adapter.stop().await.contains("hunter"));
    }
    let [request] = &sink.received()[..] else {
        panic!("one request")
    };
    assert_eq!(request.uri, "/in?key=value");
    assert_eq!(request.header("host"), front.to_string());
    assert_eq!(request.header("authorization"), "Basic YWRhOmh1bnRlckAy");
}

#[tokio::test]
async fn a_span_joins_the_publishers_trace_and_is_exported() {
    const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
    const SPAN: &str = "00f067aa0ba902b7";
    let collector = TcpListener::bind(address()).await.unwrap();
    let endpoint = format!("http://{}", collector.local_addr().unwrap());
    let tracing = json!({"endpoint": endpoint, "sampleRate": 0}).to_string();
    let (feed, sink) = (feed().await, Sink::start());
    let mut message = Emulator::message("hi");
    message["attributes"] = json!({"googclient_traceparent": format!("00-{TRACE}-{SPAN}-01")});
    feed.emulator.publish(&feed.topic, [message]).await;
    let adapter = adapter(&feed, &sink.url(), &[("K_TRACING_CONFIG", &tracing)]);

    let request = sink.wait_for(1).await.remove(0);
    let sent: Vec<_> = request.header("traceparent").split('-').collect();
    assert!(
        sent[1] == TRACE && sent[2] != SPAN && sent[3] == "01",
        "{sent:?}"
    );

    // The span is in the raw bytes of the export, so no gRPC server is needed to see it.
    adapter.process.signal("TERM");
    let accept = async || tokio::time::timeout(testbed::PATIENCE, collector.accept()).await;
    let (mut export, _) = eventually("the export", accept).await.unwrap();
    let mut bytes = Vec::new();
    let _ = export.read_to_end(&mut bytes).await;
    let span_id = u64::from_str_radix(sent[2], 16).unwrap().to_be_bytes();
    for part in [&span_id[..], b"pullsubscriptions:billing.shop"] {
        assert!(contains(&bytes, part));
    }
}
