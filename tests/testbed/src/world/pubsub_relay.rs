//! One address for Pub/Sub, at which REST goes to the front and gRPC to the emulator.
//!
//! The emulator goes on leasing messages to the streams of a client that was killed, and so hides
//! them from the next leader. The relay ends those streams, as Pub/Sub would.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::World;

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const END_STREAM: u8 = 1;

impl World {
    /// Starts a relay, and gives the value for `PUBSUB_EMULATOR_HOST`.
    pub async fn relay_pubsub(&self) -> SocketAddr {
        let (address, rest, grpc) = (
            crate::address(),
            self.front.address,
            self.emulator.address(),
        );
        let listener = TcpListener::bind(address).await.expect("a free address");
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, rest, grpc));
            }
        });
        address
    }
}

async fn relay(mut client: TcpStream, rest: SocketAddr, grpc: SocketAddr) -> io::Result<()> {
    let mut start = [0; 3];
    client.peek(&mut start).await?;
    let is_grpc = PREFACE.starts_with(&start);
    let mut server = TcpStream::connect(if is_grpc { grpc } else { rest }).await?;
    if !is_grpc {
        return tokio::io::copy_bidirectional(&mut client, &mut server)
            .await
            .map(drop);
    }
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.split(), server.split());
    let mut open = BTreeSet::new();
    tokio::select! {
        _ = forward_frames(&mut from_client, &mut to_server, &mut open) => {}
        _ = tokio::io::copy(&mut from_server, &mut to_client) => {}
    }
    for stream in open {
        to_server
            .write_all(&[[0, 0, 0, DATA, END_STREAM].as_slice(), &stream].concat())
            .await?;
    }
    tokio::io::copy(&mut from_server, &mut tokio::io::sink())
        .await
        .map(drop)
}

/// Keeps in `open` the IDs of the streams that the client has not ended.
async fn forward_frames(
    client: &mut (impl AsyncRead + Unpin),
    server: &mut (impl AsyncWrite + Unpin),
    open: &mut BTreeSet<[u8; 4]>,
) -> io::Result<()> {
    client.read_exact(&mut [0; PREFACE.len()]).await?;
    server.write_all(PREFACE).await?;
    loop {
        let mut header = [0; 9];
        client.read_exact(&mut header).await?;
        let [high, middle, low, kind, flags, stream @ ..] = header;
        let mut payload = vec![0; u32::from_be_bytes([0, high, middle, low]) as usize];
        client.read_exact(&mut payload).await?;
        server.write_all(&[&header, &*payload].concat()).await?;
        match (kind, flags & END_STREAM) {
            (HEADERS, 0) => open.insert(stream),
            (DATA, END_STREAM) | (RST_STREAM, _) => open.remove(&stream),
            _ => false,
        };
    }
}
