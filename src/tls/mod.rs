//! HTTPS: the listener, and the certificate that it serves.
//!
//! A certificate comes from a shared Secret or from files. In a cluster it is served only once the
//! webhook configurations trust it, so a renewal never fails a request.

mod certificate;
mod files;
mod keeper;
mod listener;
mod secret;
mod served;
mod webhooks;

use std::sync::Arc;

use rustls::crypto::ring::kx_group::{SECP256R1, SECP384R1, X25519};
use rustls::crypto::{CryptoProvider, ring};

pub use certificate::{Certificate, Error};
pub use files::Files;
pub use keeper::{Keeper, Source};
pub use listener::Listener;
pub use served::Served;

/// Makes `ring` the process's cryptography. Call it before any client is built.
pub fn install_crypto_provider() {
    // An error only says that the embedding program has chosen already.
    let _ = Arc::unwrap_or_clone(provider()).install_default();
}

fn provider() -> Arc<CryptoProvider> {
    let chosen = CryptoProvider::get_default().cloned();
    chosen.unwrap_or_else(|| Arc::new(ring_provider()))
}

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange; aws-lc has a far longer build"
)]
fn ring_provider() -> CryptoProvider {
    CryptoProvider {
        // rustls offers P-384 first, which most servers answer by asking for another.
        kx_groups: vec![X25519, SECP256R1, SECP384R1],
        ..ring::default_provider()
    }
}
