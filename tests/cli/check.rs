//! `tidegate check` on files.

use std::fs;

use serde_json::{Value, json};

use crate::program::{Ran, feed, run, tidegate};

pub const ORDERS: &str = r#"apiVersion: internal.events.cloud.google.com/v1
kind: PullSubscription
metadata:
  name: orders
  namespace: shop
  annotations:
    autoscaling.knative.dev/class: keda.autoscaling.knative.dev
    autoscaling.knative.dev/maxScale: "5"
spec:
  topic: orders
  ackDeadline: 45s
  sink:
    uri: http://fulfil.shop.svc
"#;

pub const CONTROLLERS: &str = "apiVersion: v1
kind: ConfigMap
metadata:
  name: controllers
  labels:
    tidegate.dev/controller-manager: tidegate
data:
  controllers: |
    *,prunner
";

pub const SERVICE: &str = "apiVersion: v1\nkind: Service\nmetadata:\n  name: fulfil\n";

pub fn check(flags: &str, input: impl AsRef<[u8]>) -> Ran {
    feed(tidegate(&format!("check - {flags}")), input)
}

fn faults(input: &str) -> Vec<(u64, String)> {
    let report = check("-o json", input).expect(1, "").json();
    let faults = report["results"][0]["faults"].as_array().unwrap().iter();
    faults
        .map(|fault| {
            (
                fault["line"].as_u64().unwrap(),
                fault["field"].as_str().unwrap().to_owned(),
            )
        })
        .collect()
}

#[test]
fn every_fault_has_its_line() {
    let input = ORDERS
        .replace("\"5\"", "5")
        .replace("45s", "7d")
        .replace("  topic: orders", "  topci: orders");
    let expected = [
        (8, "metadata.annotations[autoscaling.knative.dev/maxScale]"),
        (9, "spec.topic"),
        (10, "spec.topci"),
        (11, "spec.ackDeadline"),
    ];
    assert_eq!(
        faults(&input),
        expected.map(|(line, field)| (line, field.to_owned()))
    );
    let text = check("", format!("{input}---\n{ORDERS}---\n{SERVICE}")).out;
    assert!(
        text.starts_with(
            "refused  PullSubscription shop/orders at <stdin>:1\n  error  <stdin>:8   metadata."
        ),
        "{text}"
    );
    assert!(
        text.contains("  error  <stdin>:10  spec.topci: unknown field (did you mean \"topic\"?)\n"),
        "{text}"
    );
    assert!(
        text.ends_with("\n\n1 allowed, 1 refused, 1 passed over\n"),
        "{text}"
    );
}

#[test]
fn json_output_is_stable() {
    let expected = json!({
        "results": [{
            "file": "<stdin>", "line": 1, "kind": "PullSubscription", "namespace": "shop", "name": "orders",
            "allowed": false, "warnings": [], "ownedBy": [], "patch": null,
            "faults": [{"line": 14, "field": "spec.colour", "message": "unknown field"}],
        }],
        "errors": [{"file": "<stdin>", "line": 16, "message": "this is not a Kubernetes object: it has no kind"}],
        "summary": {"allowed": 0, "refused": 1, "passedOver": 0, "owned": 0},
    });
    assert_eq!(
        check("-o json", format!("{ORDERS}  colour: red\n---\na: 1\n"))
            .expect(2, "")
            .json(),
        expected
    );
}

#[test]
fn manifests_as_people_save_them_get_the_same_verdicts() {
    let clean = format!(
        "{ORDERS}---\n{}---\n{CONTROLLERS}---\n{SERVICE}",
        ORDERS.replace("45s", "11m")
    );
    let verdicts = |input: &[u8]| {
        let mut report = check("--patch -o json", input).expect(1, "").json();
        for result in report["results"].as_array_mut().unwrap() {
            result["line"].take();
            for fault in result["faults"].as_array_mut().unwrap() {
                fault["line"].take();
            }
        }
        report
    };
    let expected = verdicts(clean.as_bytes());
    assert_eq!(
        expected["summary"],
        json!({"allowed": 1, "refused": 2, "passedOver": 1, "owned": 0})
    );

    let marked = format!("\u{feff}{clean}");
    let objects = tidegate::manifests::Source::new(String::new(), clean.as_bytes()).unwrap();
    let objects: Vec<Value> = objects
        .manifests()
        .map(|manifest| manifest.unwrap().object)
        .collect();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    let anchored = clean
        .replace("name: orders", "name: &name orders")
        .replace("topic: orders", "topic: *name")
        .replace(
            "uri: http://fulfil.shop.svc",
            "<<: &sink {uri: \"http://fulfil.shop.svc\"}",
        );
    for (name, input) in [
        ("CRLF", clean.replace('\n', "\r\n").into_bytes()),
        ("a byte-order mark", marked.clone().into_bytes()),
        (
            "files with marks, joined",
            marked.replace("---\n", "---\n\u{feff}").into_bytes(),
        ),
        (
            "UTF-16",
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        ),
        (
            "comments",
            clean
                .replace("spec:\n", "# Заказы\nspec: # 注文 📦\n")
                .into_bytes(),
        ),
        (
            "empty documents",
            format!(
                "---\n{}---\n",
                clean.replace("---\n", "---\n# Source: a.yaml\n---\n\n---\n")
            )
            .into_bytes(),
        ),
        ("anchors", anchored.into_bytes()),
        (
            "other scripts",
            clean
                .replace(
                    "  annotations:\n",
                    "  annotations:\n    note: طلبات Größe 注文\n",
                )
                .into_bytes(),
        ),
        ("no last newline", clean.trim_end().into()),
        ("a JSON List", format!("{list:#}").into_bytes()),
        (
            "a YAML List",
            serde_saphyr::to_string(&list).unwrap().into_bytes(),
        ),
        (
            "JSON lines",
            objects
                .iter()
                .map(|object| format!("{object}\r\n"))
                .collect::<String>()
                .into_bytes(),
        ),
    ] {
        assert_eq!(verdicts(&input), expected, "{name}");
    }
    assert_eq!(
        faults(&ORDERS.replace("45s", "11m").replace('\n', "\r\n"))[0].0,
        11
    );
}

#[test]
fn folders_are_searched_and_one_bad_file_hides_no_other() {
    let folder = tempfile::tempdir().unwrap();
    for (path, text) in [
        ("b/orders.YML", ORDERS),
        ("a.yaml", CONTROLLERS),
        ("values.yaml", "replicas: 3"),
        ("Chart.yaml", "apiVersion: v2\nname: shop"),
        ("README.md", "{"),
        (".git/x.json", "{"),
    ] {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let check = |args| {
        let mut command = tidegate(args);
        command.current_dir(&folder);
        run(command)
    };
    check("check .")
        .expect(1, "./a.yaml:8")
        .expect(1, "1 allowed, 1 refused, 2 passed over\n");
    check("check values.yaml").expect(2, "values.yaml:1: this is not a Kubernetes object");
    check("check absent.yaml b")
        .expect(2, "absent.yaml: No such file")
        .expect(2, "1 allowed");
    fs::create_dir(folder.path().join("empty")).unwrap();
    check("check empty").expect(2, "the folder has no file");
    fs::write(
        folder.path().join("b/kindless.yaml"),
        ORDERS.replace("kind:", "Kind:"),
    )
    .unwrap();
    check("check b").expect(
        2,
        "b/kindless.yaml:1: this is not a Kubernetes object: it has no kind",
    );
    check("check -").expect(2, "<stdin>: it is empty");
}

#[test]
fn patches_are_shown_on_request() {
    assert_eq!(
        check("", ORDERS).expect(0, "").out,
        "1 allowed, 0 refused\n"
    );
    check("--patch", ORDERS)
        .expect(0, "/spec/retentionDuration")
        .expect(0, "\"168h0m0s\"");

    let owners = tempfile::NamedTempFile::new().unwrap();
    let metadata = json!({"name": "blue", "namespace": "shop", "uid": "u-1", "generation": 7, "resourceVersion": "42"});
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata});
    fs::write(&owners, owner.to_string()).unwrap();
    let child = format!(
        "{SERVICE}  ownerReferences: {}\n",
        crate::fixtures::owned_by(&owner)
    );
    let flags = format!("--patch -n shop --owners {}", owners.path().display());
    check(&flags, &child).expect(0, "00007");
    check(&format!("{flags} --stamp version"), &child).expect(0, "\"42\"");
    check("--patch", &child).expect(0, "1 passed over");
}

#[test]
fn the_chart_as_helm_renders_it_is_allowed() {
    let render = |controllers: &str| {
        let mut helm = testbed::tool("helm");
        helm.args(["template", "tidegate"])
            .arg(testbed::checkout("charts/tidegate"));
        helm.arg(format!(
            "--set=controllers.options.controllers={controllers}"
        ));
        testbed::output(&mut helm, "").unwrap()
    };
    check("", render("pruner")).expect(0, "1 allowed, 0 refused, ");
    check("", render("prunner")).expect(1, "did you mean \"pruner\"");
}

#[test]
fn reviews_are_judged_as_they_are_and_have_lines() {
    let object = ORDERS.replace('\n', "\n    ");
    let review = |old: &str| {
        format!(
            "apiVersion: admission.k8s.io/v1\nkind: AdmissionReview\nrequest:\n  uid: a\n  operation: UPDATE\n  \
         kind: {{group: internal.events.cloud.google.com, kind: PullSubscription}}\n  \
         object:\n    {object}\n  oldObject:\n    {old}"
        )
    };
    check("", review(&object)).expect(0, "1 allowed");
    let moved = review(&object.replace("topic: orders", "topic: refunds"));
    assert_eq!(faults(&moved), [(17, "spec.topic".to_owned())]);
    check("", moved.replace("  uid: a\n", ""))
        .expect(2, "<stdin>:1: the body is not an AdmissionReview");
}

#[test]
fn flags_that_would_do_nothing_are_refused() {
    for flags in [
        "--cluster",
        "--kubeconfig a",
        "--context a",
        "--stamp version",
    ] {
        check(flags, ORDERS).expect(2, "Usage:");
    }
    run(tidegate("check")).expect(2, "<PATH>");
}

#[test]
fn catalogues_can_be_added() {
    let catalogues = tempfile::NamedTempFile::new().unwrap();
    fs::write(&catalogues, "garden: [prunner]").unwrap();
    let input = CONTROLLERS.replace(": tidegate", ": garden");
    check("", &input).expect(1, "not a known controller manager");
    check(
        &format!("--catalogues-file {}", catalogues.path().display()),
        &input,
    )
    .expect(0, "1 allowed");
}
