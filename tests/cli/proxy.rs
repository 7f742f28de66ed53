//! A cluster that is reached through a proxy.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use testbed::{Cluster, address};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::program::{as_admin, run};

/// Tunnels to `cluster` alone, and counts the tunnels.
async fn proxy(cluster: SocketAddr) -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind(address()).await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let tunnels = Arc::new(AtomicUsize::new(0));
    let count = tunnels.clone();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (mut client, mut head) = (BufReader::new(client), String::new());
            while client.read_line(&mut head).await.unwrap() > 2 {}
            assert!(head.starts_with(&format!("CONNECT {cluster} ")), "{head}");
            count.fetch_add(1, Ordering::Relaxed);
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            let mut server = TcpStream::connect(cluster).await.unwrap();
            tokio::spawn(
                async move { tokio::io::copy_bidirectional(&mut client, &mut server).await },
            );
        }
    });
    (url, tunnels)
}

#[tokio::test(flavor = "multi_thread")]
async fn https_proxy_and_no_proxy_are_obeyed() {
    let cluster = Cluster::start().await;
    let (url, tunnels) = proxy(cluster.address).await;
    let check = |no_proxy: &str| {
        let mut command = as_admin(&cluster, "check --cluster");
        command.env("HTTPS_PROXY", &url).env("NO_PROXY", no_proxy);
        run(command).expect(0, "does not serve pullsubscriptions");
        tunnels.load(Ordering::Relaxed)
    };
    assert_eq!(check("127.0.0.0/8"), 0);
    assert_ne!(check("example.com"), 0);
}
