//! Key files and Workload Identity. Nothing here leaves the machine: the adapter checks its
//! credentials before it dials, and it is only ever given ones that do not work.

use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use google_cloud_auth::credentials::CacheableResource;
use http::{Extensions, StatusCode};
use serde_json::{Value, json};
use testbed::{Process, Sink, address, output};
use tidegate::gcp::Connection;

use crate::{adapter, feed};

const KEY_FILE: &str = "GOOGLE_APPLICATION_CREDENTIALS";
const ACCOUNT: &str = "adapter@acme.iam.gserviceaccount.com";

/// The key is named by the environment, so the test runs again in a process that has it.
#[tokio::test]
async fn a_key_file_signs_requests() {
    const AGAIN: &str = "TIDEGATE_TEST_HAS_KEY";
    if std::env::var_os(AGAIN).is_some() {
        testbed::install_crypto();
        let connection = Connection::from_env();
        let signed = connection.credentials().headers(Extensions::new()).await;
        let CacheableResource::New { data, .. } = signed.unwrap() else {
            panic!("no headers")
        };
        let claims = data["authorization"].to_str().unwrap().split('.').nth(1);
        let claims = BASE64_URL_SAFE_NO_PAD.decode(claims.unwrap()).unwrap();
        let claims: Value = serde_json::from_slice(&claims).unwrap();
        return assert_eq!(claims["iss"], ACCOUNT);
    }
    let generate = ["genpkey", "-quiet", "-algorithm", "RSA"];
    let key = json!({
        "type": "service_account",
        "project_id": "acme",
        "client_email": ACCOUNT,
        "private_key_id": "1",
        "private_key": output(Command::new("openssl").args(generate), "").unwrap(),
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, key.to_string()).unwrap();
    let mut again = Process::spawn(
        Command::new(std::env::current_exe().unwrap())
            .arg("a_key_file_signs_requests")
            .env(AGAIN, "")
            .env(KEY_FILE, file.path())
            .env_remove("PUBSUB_EMULATOR_HOST"),
    );
    assert!(again.exit().await.success() && again.log().contains("1 passed"));
}

#[tokio::test]
async fn a_bad_key_file_is_read_again_and_again() {
    let folder = tempfile::tempdir().unwrap();
    let key = folder.path().join("key.json");
    let env = [
        ("PUBSUB_EMULATOR_HOST", ""),
        (KEY_FILE, key.to_str().unwrap()),
    ];
    let adapter = adapter(&feed().await, &Sink::start().url(), &env);
    adapter.wait_for_readiness("key.json").await;
    std::fs::write(&key, "{}").unwrap();
    adapter.wait_for_readiness("no `type` field").await;
    adapter.stop().await;
}

#[tokio::test]
async fn a_refused_workload_identity_is_asked_for_again_and_again() {
    let metadata = Sink::answering(address(), |_| async { StatusCode::FORBIDDEN });
    let (host, home) = (metadata.address().to_string(), tempfile::tempdir().unwrap());
    let mut command = Command::new(crate::TIDEGATE);
    feed()
        .await
        .configure(command.arg("adapter"), &metadata.url());
    command
        .env_remove("PUBSUB_EMULATOR_HOST")
        .env_remove(KEY_FILE)
        .env("HOME", home.path())
        .env("GCE_METADATA_HOST", host)
        .env("METRICS_LISTEN", address().to_string());
    let mut process = Process::spawn(&mut command);

    let asked = metadata.wait_for(3).await;
    assert!(
        asked
            .iter()
            .all(|request| request.uri.path().ends_with("/token"))
    );
    assert!(process.status().is_none() && process.log().contains("no credentials"));
}
