//! Addresses to listen on, as flags give them.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

use anyhow::Context;
use tokio::net::TcpListener;

/// `8443`, `:8443` or `127.0.0.1:8443`. With no host it is every interface, in both IP families.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listen {
    /// The host, if one was given.
    pub host: Option<IpAddr>,
    port: u16,
}

impl Listen {
    /// The same, but on loopback if no host was given.
    #[must_use]
    pub fn or_loopback(self) -> Self {
        let host = self.host.or(Some(Ipv4Addr::LOCALHOST.into()));
        Self { host, ..self }
    }

    /// Opens the port.
    pub async fn bind(self) -> anyhow::Result<TcpListener> {
        // The first takes both families; the second is for a kernel with no IPv6.
        let every = vec![Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()];
        let hosts = self.host.map_or(every, |host| vec![host]).into_iter();
        let addresses: Vec<_> = hosts.map(|it| SocketAddr::new(it, self.port)).collect();
        let bound = TcpListener::bind(addresses.as_slice()).await;
        bound.with_context(|| format!("cannot listen on {self}"))
    }
}

impl FromStr for Listen {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (host, port) = match text.trim_prefix(':').parse() {
            Ok(port) => (None, port),
            Err(_) => text
                .parse()
                .map(|address: SocketAddr| (Some(address.ip()), address.port()))
                .or(Err(
                    "write a port, or an IP address and a port: 8443, 127.0.0.1:8443",
                ))?,
        };
        Ok(Self { host, port })
    }
}

impl fmt::Display for Listen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host {
            Some(host) => SocketAddr::new(host, self.port).fmt(f),
            None => write!(f, ":{}", self.port),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_a_port_with_or_without_a_host() {
        let read = |text: &str| text.parse().map(|it: Listen| it.or_loopback().to_string());
        assert_eq!(read("8443").unwrap(), "127.0.0.1:8443");
        assert_eq!(read(":8443").unwrap(), "127.0.0.1:8443");
        assert_eq!(read("[::]:1").unwrap(), "[::]:1");
        assert!(read("127.0.0.1").is_err() && read("65536").is_err());
    }
}
