//! `tidegate check` and a running server give the same verdict on every recorded case.

use std::process::Command;

use serde_json::{Value, json};
use testbed::Server;

use crate::check::check;
use crate::program::PROGRAM;

const FILES: [&str; 3] = [
    "pullsubscriptions",
    "pullsubscriptions-added",
    "controller-configmaps",
];

fn cases() -> Vec<Value> {
    let files = FILES.map(|name| testbed::checkout(&format!("tests/cases/{name}.jsonl")));
    tidegate::manifests::objects(&files).unwrap()
}

fn review(case: &Value) -> Value {
    let object = &case["object"];
    let (group, _) = object["apiVersion"]
        .as_str()
        .unwrap()
        .split_once('/')
        .unwrap_or_default();
    json!({
        "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
        "request": {
            "uid": "1", "kind": {"group": group, "version": "v1", "kind": object["kind"]},
            "namespace": object["metadata"]["namespace"], "name": object["metadata"]["name"],
            "operation": if case["oldObject"].is_null() { "CREATE" } else { "UPDATE" },
            "object": object, "oldObject": case["oldObject"],
        },
    })
}

/// The patch from `/mutate`, and the last answer.
async fn admit(client: &reqwest::Client, server: &Server, mut review: Value) -> (Value, Value) {
    let post = async |path: &str, review: &Value| {
        let request = client.post(format!(
            "https://localhost:{}/{path}",
            server.webhook.port()
        ));
        let answer = request.json(review).send().await.unwrap();
        answer.json::<Value>().await.unwrap()["response"].take()
    };
    let mutated = post("mutate", &review).await;
    if mutated["allowed"] == false {
        return (Value::Null, mutated);
    }
    let patch: json_patch::Patch =
        mutated["patch"]
            .as_str()
            .map_or_else(Default::default, |patch| {
                use base64::Engine;
                serde_json::from_slice(&base64::prelude::BASE64_STANDARD.decode(patch).unwrap())
                    .unwrap()
            });
    json_patch::patch(&mut review["request"]["object"], &patch).unwrap();
    (json!(patch), post("validate", &review).await)
}

fn assert_agree(case: &Value, checked: &Value, (patch, answer): &(Value, Value)) {
    let context = format!("{}\ncheck: {checked}\nserver: {answer}", case["name"]);
    assert_eq!(
        [&checked["allowed"], &answer["allowed"]],
        [&case["allowed"]; 2],
        "{context}"
    );
    let warnings = answer.get("warnings").cloned().unwrap_or(json!([]));
    assert_eq!(checked["warnings"], warnings, "{context}");
    if answer["allowed"] == true {
        return assert_eq!(checked["patch"], *patch, "{context}");
    }
    let mut denial = answer["status"]["message"].as_str().unwrap().to_owned();
    for fault in checked["faults"].as_array().unwrap() {
        let [field, message] = ["field", "message"].map(|key| fault[key].as_str().unwrap());
        let line = format!("{field}: {message}");
        assert!(denial.contains(&line), "{context}");
        denial = denial.replacen(&line, "", 1);
    }
    assert_eq!(denial.trim_matches([';', ' ']), "", "{context}");
}

#[tokio::test]
async fn check_and_the_server_agree_on_every_case() {
    let certs = tempfile::tempdir().unwrap();
    let mut serve = Command::new(PROGRAM);
    serve
        .args(["serve", "--standalone", "--cert-dir"])
        .arg(certs.path());
    let mut server = Server::spawn(&mut serve, testbed::address());
    server.ready().await;
    let authority =
        reqwest::Certificate::from_pem(&std::fs::read(certs.path().join("ca.crt")).unwrap());
    let client = reqwest::Client::builder()
        .no_proxy()
        .resolve("localhost", server.webhook);
    let client = client.tls_certs_only([authority.unwrap()]).build().unwrap();

    // Every case as a review, and every create as a YAML manifest too.
    let cases = cases();
    let creates = cases.iter().filter(|case| case["oldObject"].is_null());
    let reviews = cases.iter().map(|case| (case, review(case).to_string()));
    let manifests = creates.map(|case| (case, serde_saphyr::to_string(&case["object"]).unwrap()));
    for form in [reviews.collect::<Vec<_>>(), manifests.collect()] {
        let input: String = form
            .iter()
            .map(|(_, text)| format!("---\n{text}\n"))
            .collect();
        let report = check("--patch -o json", input).expect(1, "").json();
        let mut results = report["results"].as_array().unwrap().iter().peekable();
        let mut first_line = 1;
        for (case, text) in form {
            first_line += text.matches('\n').count() + 2;
            let passed_over = json!({"allowed": true, "warnings": [], "patch": []});
            let checked = results.next_if(|it| it["line"].as_u64().unwrap() < first_line as u64);
            let answer = admit(&client, &server, review(case)).await;
            assert_agree(case, checked.unwrap_or(&passed_over), &answer);
        }
    }
}
