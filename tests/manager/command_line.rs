//! The manager on the command line, with no cluster: its flags, `controllers`, and profiles.

use std::process::Command;

use pprof::protos::{Message, Profile};
use serde_json::Value;
use testbed::{Server, http_client, output};

use crate::stage::example;

fn tidegate(args: &[&str]) -> Result<String, String> {
    output(Command::new(env!("CARGO_BIN_EXE_tidegate")).args(args), "")
}

#[track_caller]
fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

#[test]
fn bad_flags_are_listed_together() {
    let refusal = tidegate(&[
        "serve",
        "--kubeconfig=/dev/null",
        "--controllers",
        "-nonsense",
        "--kube-api-qps=fast",
        "--kube-api-content-type=application/vnd.kubernetes.protobuf",
        "--leader-elect-lease-duration=5s",
        "--enable-leader-migration",
        "--leader-migration-config=absent.yaml",
        "--catalogues-file=absent.yaml",
    ]);
    let faults = [
        r#"--controllers: "nonsense""#,
        "--kube-api-qps: ",
        "--kube-api-content-type: ",
        "--leader-elect-lease-duration: ",
        "--leader-migration-config=absent.yaml: ",
        "--catalogues-file: ",
    ];
    assert_mentions(&refusal.unwrap_err(), &faults);
}

#[test]
fn a_programs_own_controllers_appear_everywhere() {
    let run = |args: &[&str]| output(Command::new(example()).args(args), "");
    let help = run(&["serve", "--help"]).unwrap();
    assert_mentions(
        &help,
        &[
            "heartbeat-controller (heartbeat, off by default)",
            "--heartbeat-interval",
        ],
    );
    assert_mentions(
        &run(&["controllers"]).unwrap(),
        &["keda-pullsubscription-controller", "key-count-controller"],
    );
    let refusal = run(&["serve", "--kubeconfig=/dev/null", "--controllers=key-cuont"]).unwrap_err();
    assert_mentions(&refusal, &[r#"did you mean "key-count"?"#]);
}

#[test]
fn lists_the_controllers_of_any_manager() {
    let listing = tidegate(&["controllers", "--manager=kube-controller-manager-1.32"]).unwrap();
    assert_eq!(listing.lines().count(), 1 + 48);
    let row = listing
        .lines()
        .find(|row| row.starts_with("token-cleaner"))
        .unwrap();
    assert!(
        row.split_whitespace()
            .eq(["token-cleaner-controller", "tokencleaner", "off"])
    );

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "shop: [cart]").unwrap();
    let catalogues = format!("--catalogues-file={}", file.path().display());
    let report = tidegate(&["controllers", "--manager=shop", &catalogues, "-o=json"]).unwrap();
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!(report["controllers"][0]["name"], "cart");
    assert_mentions(
        &tidegate(&["controllers", "--manager=shpo", &catalogues]).unwrap_err(),
        &["katalyst, shop, tidegate"],
    );
}

#[tokio::test]
async fn serves_profiles_on_request() {
    let certs = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_tidegate"));
    command
        .args([
            "serve",
            "--standalone",
            "--profiling",
            "--contention-profiling",
            "--cert-dir",
        ])
        .arg(certs.path());
    let mut server = Server::spawn(&mut command, testbed::address());
    server.ready().await;

    let client = http_client();
    let get = async |path| {
        client
            .get(format!("http://{}{path}", server.plain))
            .send()
            .await
            .unwrap()
    };
    let load = async {
        loop {
            get("/metrics").await.bytes().await.unwrap();
        }
    };
    let profile = tokio::select! {
        profile = get("/debug/pprof/profile?seconds=2") => profile.bytes().await.unwrap(),
        () = load => unreachable!(),
    };
    let profile = Profile::decode(&*profile).unwrap();
    assert!(!profile.sample.is_empty());
    let names = |part| profile.string_table.iter().any(|name| name.contains(part));
    assert!(names("tokio") && !names("pprof::backtrace"));

    let figures: Value =
        serde_json::from_str(&server.get("/debug/runtime").await.unwrap()).unwrap();
    assert!(figures["workers"][0]["parks"].is_u64(), "{figures}");
    assert!(figures["schedulingDelaySeconds"]["max"].as_f64().unwrap() > 0.0);
    assert_eq!(get("/debug/pprof/profile?seconds=9999").await.status(), 400);
}
