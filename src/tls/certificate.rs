//! Issues, parses and verifies certificates. No I/O.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use rustls::RootCertStore;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::CertifiedKey;

use super::provider;

/// The keys of the Secret, and the names of the files.
pub(super) const PARTS: [&str; 3] = ["tls.crt", "tls.key", "ca.crt"];
const CA_NAME: &str = "Tidegate CA";
/// The API server's clock may be behind ours.
const BACKDATING: Duration = Duration::from_hours(1);

/// Why a certificate cannot be had, or cannot be trusted.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file cannot be read or written.
    #[error("{}", .0.display())]
    File(PathBuf, #[source] io::Error),
    /// The bytes do not hold what they should.
    #[error("{0}")]
    Invalid(String),
    /// rustls refuses the pair or the chain.
    #[error(transparent)]
    Refused(#[from] rustls::Error),
    /// No certificate can be made.
    #[error("issuing a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    /// The API server refuses a write, or is away.
    #[error("{0}")]
    Cluster(String, #[source] Box<kube::Error>),
}

/// A serving certificate with its key.
#[derive(Debug)]
pub struct Certificate {
    /// The PEM of each of [`PARTS`]. The CA's is empty when the user brought the pair.
    pub(super) pem: [Vec<u8>; 3],
    pub(super) key: Arc<CertifiedKey>,
    pub(super) expiry: SystemTime,
}

impl Certificate {
    /// Makes a new CA and, signed by it, a certificate for `hosts`. The CA's key is then dropped:
    /// a key that is never stored cannot leak, and so each renewal renews both.
    pub fn issue(hosts: Vec<String>, lifetime: Duration) -> Result<Self, Error> {
        let now = SystemTime::now();
        let params = |name: String, hosts| {
            let mut params = CertificateParams::new(hosts)?;
            params.distinguished_name.push(DnType::CommonName, name);
            params.not_before = (now - BACKDATING).into();
            params.not_after = (now + lifetime).into();
            Ok::<_, Error>(params)
        };
        let mut ca = params(format!("{CA_NAME} {:08x}", fastrand::u32(..)), Vec::new())?;
        ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(ca, new_key()?)?;

        let mut leaf = params("Tidegate".to_owned(), hosts)?;
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        let leaf = leaf.signed_by(&key, &ca)?;
        Self::parse([leaf.pem(), key.serialize_pem(), ca.pem()].map(String::into_bytes))
    }

    /// Parses the PEM of each of [`PARTS`], and checks that the key is the certificate's.
    pub(super) fn parse(pem: [Vec<u8>; 3]) -> Result<Self, Error> {
        let invalid = |why: String| Error::Invalid(why);
        let chain: Vec<_> = CertificateDer::pem_slice_iter(&pem[0])
            .collect::<Result<_, _>>()
            .map_err(|error| invalid(format!("the certificate is not PEM: {error}")))?;
        let expiry = chain.first().and_then(expiry);
        let expiry = expiry.ok_or_else(|| invalid("no X.509 certificate in PEM".into()))?;
        let key = PrivateKeyDer::from_pem_slice(&pem[1])
            .map_err(|error| invalid(format!("no private key in PEM: {error}")))?;
        let key = CertifiedKey::from_der(chain, key, &provider())
            .map_err(|error| invalid(format!("the key does not fit the certificate: {error}")))?;
        let key = Arc::new(key);
        Ok(Self { pem, key, expiry })
    }

    /// The PEM of the CA that issued it, if Tidegate did.
    pub fn ca(&self) -> &[u8] {
        &self.pem[2]
    }

    /// Whether a client that trusts the CAs in `bundle` accepts it for `host` now.
    pub(super) fn verify(&self, bundle: &[u8], host: &str) -> Result<(), Error> {
        let host =
            ServerName::try_from(host).map_err(|it| Error::Invalid(format!("{host}: {it}")))?;
        let Some((leaf, intermediates)) = self.key.cert.split_first() else {
            return Err(rustls::Error::NoCertificatesPresented.into());
        };
        // A self-signed certificate may be its own bundle, which Go accepts and webpki does not.
        if certificates(bundle).any(|trusted| trusted == *leaf) && self.expiry > SystemTime::now() {
            return Ok(());
        }
        let verifier =
            WebPkiServerVerifier::builder_with_provider(roots(bundle), provider()).build();
        let verifier = verifier.map_err(|_| Error::Invalid("it holds no CA".into()))?;
        verifier.verify_server_cert(leaf, intermediates, &host, &[], UnixTime::now())?;
        Ok(())
    }

    /// Whether it covers `hosts`, and has more than a third of `lifetime` left.
    pub(super) fn is_good_for(&self, hosts: &[String], lifetime: Duration) -> bool {
        self.expiry > SystemTime::now() + lifetime / 3
            && hosts
                .iter()
                .all(|host| self.verify(self.ca(), host).is_ok())
    }

    pub(super) fn was_issued_by_tidegate(&self) -> bool {
        let leaf = self.key.cert.first();
        let leaf = leaf.and_then(|leaf| x509_parser::parse_x509_certificate(leaf).ok());
        leaf.is_some_and(|(_, leaf)| leaf.issuer().to_string().contains(CA_NAME))
    }
}

pub(super) fn certificates(pem: &[u8]) -> impl Iterator<Item = CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).map_while(Result::ok)
}

pub(super) fn roots(pem: &[u8]) -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(pem));
    Arc::new(roots)
}

pub(super) fn expiry(certificate: &CertificateDer) -> Option<SystemTime> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
    Some(parsed.validity().not_after.to_datetime().into())
}

/// rcgen's default is P-384, whose signature is most of the cost of a handshake.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_hours(24);

    fn issue(host: &str) -> Certificate {
        Certificate::issue(vec![host.to_owned()], 30 * DAY).unwrap()
    }

    #[test]
    fn is_trusted_only_by_its_own_ca_and_for_its_own_hosts() {
        let (first, second) = (issue("a.svc"), issue("::1"));
        let both = [first.ca(), second.ca()].concat();
        first.verify(&both, "a.svc").unwrap();
        second.verify(&both, "::1").unwrap();
        assert!(first.verify(&both, "b.svc").is_err());
        assert!(first.verify(second.ca(), "a.svc").is_err());
        assert!(first.verify(b"", "a.svc").is_err());
    }

    #[test]
    fn is_due_with_a_third_of_its_life_left() {
        let (certificate, hosts) = (issue("a.svc"), ["a.svc".to_owned()]);
        assert!(certificate.is_good_for(&hosts, 89 * DAY));
        assert!(!certificate.is_good_for(&hosts, 91 * DAY));
    }

    #[test]
    fn refuses_the_key_of_another() {
        let mut pem = issue("a.svc").pem;
        pem[1] = issue("a.svc").pem[1].clone();
        let error = Certificate::parse(pem).unwrap_err().to_string();
        assert!(error.contains("does not fit"), "{error}");
    }
}
