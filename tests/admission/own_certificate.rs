//! Certificates from files, and client certificates.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use testbed::{Server, Standalone, address, https_client, until};

use crate::{TIDEGATE, assert_mentions};

/// Writes `ca.crt`, `tls.crt` and `tls.key` for `host`, and returns the CA.
pub fn write_pair(folder: &Path, host: &str) -> String {
    let mut ca = CertificateParams::default();
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.distinguished_name
        .push(rcgen::DnType::CommonName, "a test's CA");
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new([host.to_owned()])
        .unwrap()
        .signed_by(&key, &ca)
        .unwrap();
    fs::create_dir_all(folder).unwrap();
    for (name, pem) in [
        ("ca.crt", ca.pem()),
        ("tls.crt", leaf.pem()),
        ("tls.key", key.serialize_pem()),
    ] {
        fs::write(folder.join(name), pem).unwrap();
    }
    ca.pem()
}

pub fn file_flags(folder: &Path) -> [String; 2] {
    let folder = folder.display();
    [
        format!("--tls-cert-file={folder}/tls.crt"),
        format!("--tls-private-key-file={folder}/tls.key"),
    ]
}

async fn answers(server: &Server, client: reqwest::ClientBuilder) -> bool {
    let url = format!("https://{}/validate", server.webhook);
    client.build().unwrap().post(url).send().await.is_ok()
}

#[tokio::test]
async fn files_reload_on_a_symlink_swap_and_a_bad_pair_keeps_the_last_good_one() {
    let (folder, listen) = (tempfile::tempdir().unwrap(), address());
    let path = |name: &str| folder.path().join(name);
    let [first, second, _] =
        ["1", "2", "bad"].map(|it| write_pair(&path(it), &listen.ip().to_string()));
    fs::copy(path("1/tls.key"), path("bad/tls.key")).unwrap();
    let swap = |to| {
        symlink(to, path("next")).unwrap();
        fs::rename(path("next"), path("data")).unwrap();
    };
    let serve = || {
        let mut command = Command::new(TIDEGATE);
        Server::spawn(
            command
                .args(["serve", "--standalone"])
                .args(file_flags(&path("data"))),
            listen,
        )
    };

    swap("bad");
    let mut refused = serve();
    assert!(!refused.process.exit().await.success());
    assert_mentions(refused.process.log(), &["data/tls.key", "does not fit"]);

    swap("1");
    let mut server = serve();
    server.ready().await;
    swap("bad");
    until("the bad pair to be seen", async || {
        server.process.log().contains("does not fit")
    })
    .await;
    assert!(answers(&server, https_client(first.as_bytes())).await);
    server.get("/readyz").await.unwrap();
    swap("2");
    until("the second pair", async || {
        answers(&server, https_client(second.as_bytes())).await
    })
    .await;
}

#[tokio::test]
async fn client_certificates_can_be_required() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    for name in ["known", "stranger"] {
        write_pair(&path(name), "apiserver");
    }
    let flag = format!("--client-ca-file={}", path("known/ca.crt").display());
    let tidegate = Standalone::start(TIDEGATE, &[&flag]).await;
    let client = || https_client(&fs::read(tidegate.certs.path().join("ca.crt")).unwrap());
    let identity = |name: &str| {
        let pem = ["tls.crt", "tls.key"].map(|file| fs::read(path(name).join(file)).unwrap());
        reqwest::Identity::from_pem(&pem.concat()).unwrap()
    };
    assert!(answers(&tidegate.server, client().identity(identity("known"))).await);
    assert!(!answers(&tidegate.server, client().identity(identity("stranger"))).await);
    assert!(!answers(&tidegate.server, client()).await);
}

#[tokio::test]
async fn standalone_keeps_its_certificate_and_its_key_is_private() {
    let Standalone { server, certs, .. } = Standalone::start(TIDEGATE, &[]).await;
    let ca = fs::read(certs.path().join("ca.crt")).unwrap();
    let key = fs::metadata(certs.path().join("tls.key")).unwrap();
    assert_eq!(key.permissions().mode() & 0o777, 0o600);
    drop(server);
    let mut command = Command::new(TIDEGATE);
    command
        .args(["serve", "--standalone", "--cert-dir"])
        .arg(certs.path());
    let mut server = Server::spawn(&mut command, address());
    server.ready().await;
    assert!(answers(&server, https_client(&ca)).await);
}
