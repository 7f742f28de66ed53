//! A TCP balancer, as a Service is one. It can also be cut, as a network can.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

/// Passes each new connection to the next of its back ends. Dropping it cuts them all.
pub struct Relay {
    back_ends: Arc<Mutex<Vec<SocketAddr>>>,
    task: JoinHandle<()>,
}

impl Relay {
    /// Listens on `address`.
    pub async fn start(address: SocketAddr, back_ends: &[SocketAddr]) -> Self {
        let listener = TcpListener::bind(address).await.expect("a free address");
        let back_ends = Arc::new(Mutex::new(back_ends.to_vec()));
        let task = tokio::spawn(relay(listener, back_ends.clone()));
        Self { back_ends, task }
    }

    /// Changes where new connections go. Open ones stay, as they do when a pod leaves a Service.
    pub fn route(&self, back_ends: &[SocketAddr]) {
        *self.back_ends.lock().expect("no panic") = back_ends.to_vec();
    }

    /// Cuts every connection, and returns once the address is free again.
    pub async fn cut(mut self) {
        self.task.abort();
        let _ = (&mut self.task).await;
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn relay(listener: TcpListener, back_ends: Arc<Mutex<Vec<SocketAddr>>>) {
    let mut connections = JoinSet::new();
    for turn in 0..=usize::MAX {
        let (mut near, _) = listener.accept().await.expect("a connection");
        while connections.try_join_next().is_some() {}
        let back_ends = back_ends.lock().expect("no panic");
        let Some(&back_end) = back_ends.get(turn % back_ends.len().max(1)) else {
            continue;
        };
        connections.spawn(async move {
            let mut far = TcpStream::connect(back_end).await?;
            near.set_nodelay(true).and(far.set_nodelay(true))?;
            tokio::io::copy_bidirectional(&mut near, &mut far).await
        });
    }
}
