//! The certificate that new connections get.

use std::sync::Arc;
use std::time::SystemTime;

use arc_swap::ArcSwapOption;
use prometheus::GaugeVec;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::Certificate;
use crate::telemetry::metrics::Metrics;

/// Holds the certificate in use. Handshakes fail until there is one.
#[derive(Debug)]
pub struct Served {
    current: ArcSwapOption<Certificate>,
    expiry: GaugeVec,
}

impl Served {
    /// Starts with no certificate.
    pub fn new(metrics: &Metrics) -> Arc<Self> {
        Arc::new(Self {
            current: ArcSwapOption::empty(),
            expiry: metrics.gauge(
                "tidegate_certificate_expiry_timestamp_seconds",
                "When the certificate being served expires.",
                &[],
            ),
        })
    }

    /// Serves `certificate` from now on.
    pub fn set(&self, certificate: Arc<Certificate>) {
        let expiry = certificate.expiry.duration_since(SystemTime::UNIX_EPOCH);
        let expiry = expiry.unwrap_or_default();
        self.expiry
            .with_label_values::<&str>(&[])
            .set(expiry.as_secs_f64());
        self.current.store(Some(certificate));
        tracing::info!(expiry = expiry.as_secs(), "serving a new certificate");
    }

    pub(super) fn get(&self) -> Option<Arc<Certificate>> {
        self.current.load_full()
    }
}

impl ResolvesServerCert for Served {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current.load().as_ref()?.key.clone())
    }
}
