//! Certificates.

/// Makes `ring` the process's cryptography. Call it before any client or server is built.
#[expect(
    deprecated,
    reason = "the other provider needs CMake and a far longer build"
)]
pub fn install_crypto_provider() {
    // An error only says that the embedding program has chosen already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}
