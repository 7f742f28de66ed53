//! Any body gets an answer that the API server can use, or a 400 that says why not. Every patch
//! applies, and leaves nothing for a second pass.

use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::{Request, StatusCode};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tidegate::admission::{Limits, Owners, Rules, router};
use tidegate::controllers::registry;
use tidegate::options::Catalogues;
use tidegate::telemetry::metrics::Metrics;
use tokio::runtime::{Builder, Runtime};
use tower::ServiceExt;

const OWNER: &str = "0b3f6c1e";
const LIMIT_BYTES: usize = 1 << 20;

static SERVER: LazyLock<(Runtime, Router)> = LazyLock::new(|| {
    let metrics = Metrics::default();
    let owner = json!({"metadata": {"uid": OWNER, "generation": 7, "resourceVersion": "123"}});
    let owners = Owners::from_manifests(&[owner], &metrics).expect("an owner");
    let rules = Rules::new(Catalogues::new(registry().catalogue()), owners);
    let router = router(Arc::new(rules), Limits::new(LIMIT_BYTES), &metrics, None);
    let runtime = Builder::new_current_thread().enable_time().build();
    (runtime.expect("a runtime"), router)
});

pub fn check(body: &[u8]) {
    let review: Option<Value> = serde_json::from_slice(body).ok();
    // One request for each input keeps it quick, and its length picks the route.
    let route = ["/mutate", "/validate", "/mutate/version", "/validate"][body.len() % 4];
    let (Some(response), Some(mut review)) = (post(route, body.to_vec()), review) else {
        return;
    };
    assert_eq!(response["uid"], review["request"]["uid"]);
    let reason = response["status"]["message"].as_str().unwrap_or_default();
    assert_eq!(response["allowed"], reason.is_empty(), "{response}");
    for warning in response["warnings"].as_array().into_iter().flatten() {
        assert!(!warning.as_str().expect("text").contains(char::is_control));
    }
    let Some(patch) = response["patch"].as_str() else {
        return;
    };
    let patch = BASE64_STANDARD.decode(patch).expect("base64");
    let patch: json_patch::Patch = serde_json::from_slice(&patch).expect("a JSON patch");
    json_patch::patch(&mut review["request"]["object"], &patch).expect("the patch applies");
    let second = post(route, review.to_string().into()).expect("a second answer");
    assert_eq!(
        (&second["allowed"], &second["patch"]),
        (&json!(true), &Value::Null)
    );
}

/// The review's `response`, or `None` if the body was refused.
fn post(route: &str, body: Vec<u8>) -> Option<Value> {
    let (runtime, router) = &*SERVER;
    let request = Request::post(route)
        .body(Body::from(body))
        .expect("a request");
    let Ok(response) = runtime.block_on(router.clone().oneshot(request));
    let status = response.status();
    let answer = runtime.block_on(to_bytes(response.into_body(), LIMIT_BYTES));
    let answer = answer.expect("an answer of modest size");
    if status == StatusCode::BAD_REQUEST {
        assert!(!answer.trim_ascii().is_empty());
        return None;
    }
    assert_eq!(status, StatusCode::OK);
    Some(serde_json::from_slice::<Value>(&answer).expect("JSON")["response"].take())
}

pub fn seeds() -> Vec<Value> {
    let recorded = [
        include_str!("../../tests/cases/pullsubscriptions.jsonl"),
        include_str!("../../tests/cases/pullsubscriptions-added.jsonl"),
        include_str!("../../tests/cases/controller-configmaps.jsonl"),
    ];
    let child = |labels| {
        let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "shop", "uid": OWNER, "controller": true});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "child", "labels": labels, "ownerReferences": [owner]}})
    };
    let stamped = child(json!({"controller": OWNER, "generation": "00003", "version": "12"}));
    let stamps = [
        json!({"object": child(json!(null))}),
        json!({"object": child(json!({"controller": "theirs"}))}),
        json!({"object": child(json!({})), "oldObject": stamped}),
    ];
    let review = |case: Value| {
        let (object, old) = (&case["object"], &case["oldObject"]);
        let (group, _) = object["apiVersion"]
            .as_str()
            .and_then(|it| it.split_once('/'))
            .unwrap_or_default();
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
            "uid": "7", "kind": {"group": group, "kind": object["kind"]}, "namespace": "shop", "subResource": "",
            "operation": if old.is_null() { "CREATE" } else { "UPDATE" }, "object": object, "oldObject": old,
        }})
    };
    recorded
        .into_iter()
        .flat_map(crate::cases)
        .chain(stamps)
        .map(review)
        .collect()
}
