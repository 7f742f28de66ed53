//! Plays the API server's part: wraps objects in reviews, and sends them over HTTPS.

use std::net::SocketAddr;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Server, address};

/// The review that an API server sends for a create of `object`, or an update if `old` is not null.
pub fn review(object: &Value, old: &Value) -> Value {
    let api_version = object["apiVersion"].as_str().unwrap_or_default();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let name = object["kind"].as_str().unwrap_or_default();
    let kind = json!({"group": group, "version": version, "kind": name});
    let resource =
        json!({"group": group, "version": version, "resource": name.to_lowercase() + "s"});
    let (operation, options) = match old {
        Value::Null => ("CREATE", "CreateOptions"),
        _ => ("UPDATE", "UpdateOptions"),
    };
    json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": "0df28fbd-5f5f-41e8-bc74-36e6bb280816",
            "kind": kind, "resource": resource, "requestKind": kind, "requestResource": resource,
            "name": object["metadata"]["name"].as_str(),
            "namespace": object["metadata"]["namespace"].as_str(),
            "operation": operation,
            "userInfo": {"username": "admin", "groups": ["system:masters", "system:authenticated"]},
            "object": object,
            "oldObject": old,
            "dryRun": false,
            "options": {"apiVersion": "meta.k8s.io/v1", "kind": options, "fieldManager": "kubectl"},
        },
    })
}

/// A client that trusts the CAs in `pem` and no others.
pub fn https_client(pem: &[u8]) -> reqwest::ClientBuilder {
    crate::install_crypto();
    let roots = reqwest::Certificate::from_pem_bundle(pem).expect("PEM");
    reqwest::Client::builder().no_proxy().tls_certs_only(roots)
}

/// `serve --standalone`, with a client that trusts it.
pub struct Standalone {
    /// The server.
    pub server: Server,
    /// Trusts the server's CA.
    pub client: reqwest::Client,
    /// Its `--cert-dir`.
    pub certs: TempDir,
}

impl Standalone {
    /// Starts `program`, which is usually `env!("CARGO_BIN_EXE_tidegate")`, with more flags.
    pub async fn start(program: &str, flags: &[&str]) -> Self {
        Self::start_as(Command::new(program), flags).await
    }

    /// Starts a command that ends in the program, such as `taskset -c 0 PROGRAM`.
    pub async fn start_as(mut command: Command, flags: &[&str]) -> Self {
        let certs = TempDir::new().expect("a folder");
        command
            .args(["serve", "--standalone", "--cert-dir"])
            .arg(certs.path());
        let mut server = Server::spawn(command.args(flags), address());
        server.ready().await;
        let ca = std::fs::read(certs.path().join("ca.crt")).expect("the CA");
        let client = https_client(&ca).build().expect("a client");
        Self {
            server,
            client,
            certs,
        }
    }

    /// Where the webhooks listen.
    pub fn address(&self) -> SocketAddr {
        self.server.webhook
    }

    /// Posts any body.
    pub async fn post(&self, path: &str, body: impl Into<reqwest::Body>) -> reqwest::Response {
        let request = self
            .client
            .post(format!("https://{}{path}", self.address()));
        request.body(body).send().await.expect("an answer")
    }

    /// Posts a review, checks the envelope of the answer, and returns its `response`.
    pub async fn ask(&self, path: &str, review: &Value) -> Value {
        let answer = self.post(path, review.to_string()).await;
        let (status, text) = (answer.status(), answer.text().await.expect("a body"));
        assert_eq!(status, 200, "{text}");
        let mut answer: Value = serde_json::from_str(&text).expect("JSON");
        for pointer in ["/apiVersion", "/kind"] {
            assert_eq!(answer.pointer(pointer), review.pointer(pointer));
        }
        assert_eq!(answer["response"]["uid"], review["request"]["uid"]);
        answer["response"].take()
    }

    /// Mutates `object` in place and validates it. Returns the last `response`.
    pub async fn admit(&self, object: &mut Value, old: &Value) -> Value {
        let mutated = self.ask("/mutate", &review(object, old)).await;
        if mutated["allowed"] != true {
            return mutated;
        }
        if let Some(patch) = mutated["patch"].as_str() {
            assert_eq!(mutated["patchType"], "JSONPatch");
            let patch = BASE64_STANDARD.decode(patch).expect("base64");
            let patch: json_patch::Patch = serde_json::from_slice(&patch).expect("a JSON Patch");
            json_patch::patch(object, &patch).expect("a patch that applies");
        }
        self.ask("/validate", &review(object, old)).await
    }
}
