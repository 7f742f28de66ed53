//! The shape of answers, to good reviews and to odd ones.

use serde_json::{Value, json};
use testbed::{Standalone, review};

use crate::{TIDEGATE, assert_mentions, controller_configmap, example, pullsubscription};

#[tokio::test]
async fn the_examples_show_a_patch_and_a_denial() {
    let owner = testbed::checkout("examples/owner.yaml");
    let tidegate = Standalone::start(TIDEGATE, &["--owners", owner.to_str().unwrap()]).await;
    let child: Value = serde_json::from_str(&example("reviews/child.json")).unwrap();
    let mut object = child["request"]["object"].clone();
    tidegate.admit(&mut object, &Value::Null).await;
    assert_eq!(object["metadata"]["labels"]["generation"], "00007");
    assert!(tidegate.ask("/mutate/version", &child).await["patch"].is_string());
    assert!(tidegate.ask("/mutate/defaults", &child).await["patch"].is_null());
    let log = tidegate.server.process.log();
    assert!(
        !log.contains("web-settings"),
        "an allowed request was logged: {log}"
    );

    let no_class = serde_json::from_str(&example("reviews/no-class.json")).unwrap();
    let status = &tidegate.ask("/validate", &no_class).await["status"];
    assert_eq!(
        (&status["code"], &status["reason"]),
        (&json!(422), &json!("Invalid"))
    );
    assert_mentions(&status["details"]["causes"][0]["field"], &[crate::CLASS]);
    let denied = [
        "rule=\"pullsubscription\"",
        "operation=\"CREATE\"",
        "verdict=\"denied\"",
    ];
    assert_eq!(
        tidegate
            .server
            .metric("tidegate_admission_requests_total", &denied)
            .await,
        1.0
    );
    let exposition = tidegate.server.get("/metrics").await.unwrap();
    assert!(!exposition.contains("shop") && !exposition.contains("orders"));
}

#[tokio::test]
async fn an_object_of_the_wrong_shape_is_denied_with_its_path() {
    let tidegate = Standalone::start(TIDEGATE, &[]).await;
    for (mut object, pointer, value, path) in [
        (
            pullsubscription("a"),
            "/spec/sink/uri",
            json!(5),
            "spec.sink.uri",
        ),
        (
            pullsubscription("a"),
            "/spec/sink",
            json!("text"),
            "spec.sink",
        ),
        (pullsubscription("a"), "/spec", json!(true), "spec"),
        (
            pullsubscription("a"),
            "/metadata/annotations",
            json!([]),
            "metadata.annotations",
        ),
        (
            controller_configmap("a", "*"),
            "/data/controllers",
            json!(1),
            "data.controllers",
        ),
    ] {
        *object.pointer_mut(pointer).unwrap() = value;
        let response = tidegate.admit(&mut object, &Value::Null).await;
        assert_eq!(
            response["status"]["details"]["causes"][0]["field"], path,
            "{response}"
        );
    }
}

#[tokio::test]
async fn only_writes_of_the_object_itself_are_judged() {
    let tidegate = Standalone::start(TIDEGATE, &[]).await;
    let mut faulty = pullsubscription("a");
    faulty["spec"] = json!({"topic": 7});
    let mut finalized = faulty.clone();
    finalized["metadata"]["finalizers"] = json!(["a.example/b"]);
    for change in [
        json!({"operation": "DELETE", "object": null, "oldObject": faulty}),
        json!({"operation": "CONNECT", "object": {"stdin": true}}),
        json!({"subResource": "status"}),
        json!({"kind": {"group": "other.example"}, "newField": {"of": "a later release"}}),
        json!({"operation": "UPDATE", "oldObject": finalized}),
    ] {
        let mut review = review(&faulty, &Value::Null);
        json_patch::merge(&mut review["request"], &change);
        for path in ["/mutate", "/validate"] {
            let response = tidegate.ask(path, &review).await;
            assert_eq!(
                response,
                json!({"uid": review["request"]["uid"], "allowed": true}),
                "{change}"
            );
        }
    }
}

#[tokio::test]
async fn a_rule_in_warn_mode_admits_and_says_so() {
    let tidegate = Standalone::start(TIDEGATE, &["--warn-only=controller-configmap"]).await;
    let response = tidegate
        .admit(&mut controller_configmap("a", "cron\njob"), &Value::Null)
        .await;
    assert_eq!(response["allowed"], true);
    let warning = response["warnings"]
        .as_array()
        .unwrap()
        .last()
        .unwrap()
        .as_str()
        .unwrap();
    assert!(
        warning.starts_with("would be denied") && !warning.contains('\n'),
        "{warning}"
    );
    assert_mentions(&response["auditAnnotations"]["would-deny"], &["cron"]);
    let warned = ["verdict=\"warned\""];
    assert_eq!(
        tidegate
            .server
            .metric("tidegate_admission_requests_total", &warned)
            .await,
        1.0
    );

    let mut object = pullsubscription("a");
    object["spec"]["topic"] = json!("");
    assert_eq!(
        tidegate.admit(&mut object, &Value::Null).await["allowed"],
        false
    );
}

#[tokio::test]
async fn a_flood_of_denials_is_logged_in_part_and_the_rest_are_counted() {
    let tidegate = Standalone::start(TIDEGATE, &[]).await;
    let no_class = serde_json::from_str(&example("reviews/no-class.json")).unwrap();
    let mut sent = 0;
    let mut deny = async || {
        assert_eq!(tidegate.ask("/validate", &no_class).await["allowed"], false);
        sent += 1;
    };
    for _ in 0..1500 {
        deny().await;
    }
    // The line of the next denial then accounts for all that were left out.
    tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    deny().await;
    let log = tidegate.server.process.log();
    let lines = log.lines().map(|line| serde_json::from_str(line).unwrap());
    let unlogged = lines.filter_map(|line: Value| line["unlogged"].as_u64());
    let (logged, unlogged) = unlogged.fold((0, 0), |(lines, sum), it| (lines + 1, sum + it));
    assert!(logged > 1000 && unlogged > 0, "{logged} and {unlogged}");
    assert_eq!(logged + unlogged, sent);
}
