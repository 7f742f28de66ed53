//! What the adapter asks of Pub/Sub, where the emulator would not show it.

use std::net::SocketAddr;

use testbed::{PATIENCE, address};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::bounds::gated_sink;
use crate::{adapter, feed};

#[tokio::test]
async fn the_stream_is_flow_controlled_and_leases_are_extended_by_the_ack_deadline() {
    let (feed, (sink, _gate)) = (feed().await, gated_sink());
    feed.publish(["held"]).await;
    let tap = TcpListener::bind(address()).await.unwrap();
    let host = tap.local_addr().unwrap().to_string();
    let env = [
        ("PUBSUB_EMULATOR_HOST", &*host),
        ("ACK_DEADLINE", "17s"),
        ("DELIVERY_CONCURRENCY", "9"),
    ];
    let _adapter = adapter(&feed, &sink.url(), &env);

    // In protobuf, a number is its field's number times eight, and then its value in base 128.
    // Fields 7 and 8 of StreamingPullRequest are its limits; 3 of ModifyAckDeadlineRequest, seconds.
    let limits = [7 * 8, 9, 8 * 8, 0x80, 0x80, 0x80, 0x20];
    let extension = [feed.subscription.as_bytes(), &[3 * 8, 17]].concat();
    let sent = overhear(&tap, feed.emulator.address(), &extension);
    let sent = tokio::time::timeout(PATIENCE, sent).await.unwrap();
    assert!(contains(&sent, &limits));
}

/// Relays one connection after another, and gives what the client sent up to `awaited`.
async fn overhear(tap: &TcpListener, server: SocketAddr, awaited: &[u8]) -> Vec<u8> {
    let mut sent = Vec::new();
    while !contains(&sent, awaited) {
        let (mut from_near, mut to_near) = tap.accept().await.unwrap().0.into_split();
        let (mut from_far, mut to_far) = TcpStream::connect(server).await.unwrap().into_split();
        tokio::spawn(async move { tokio::io::copy(&mut from_far, &mut to_near).await });
        while !contains(&sent, awaited)
            && let Ok(count @ 1..) = from_near.read_buf(&mut sent).await
        {
            to_far.write_all(&sent[sent.len() - count..]).await.unwrap();
        }
    }
    sent
}

pub fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}
