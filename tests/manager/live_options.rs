//! Tidegate's own ConfigMap, as the chart writes it and as a running replica follows it.

use std::time::{Duration, Instant};

use k8s_openapi::{api::core::v1::ConfigMap, jiff::Timestamp};
use kube::{
    Api, ResourceExt,
    api::{Patch, PostParams},
};
use serde_json::{Value, json};
use testbed::{NAMESPACE, Server, eventually, until};

use crate::{
    configmaps::cases,
    kubeadm,
    stage::{Stage, event, logged, reads, seconds_between},
};

const NAME: &str = "tidegate-controllers";
const LEASE: &str = "default/chosen";
const RUNNING: &str = "tidegate_controller_running";
const HEARTBEAT: &[&str] = &[r#"controller="heartbeat-controller""#];

fn configmaps(stage: &Stage, namespace: &str) -> Api<ConfigMap> {
    Api::namespaced(stage.cluster.client.clone(), namespace)
}

async fn patch(stage: &Stage, patch: Value) -> kube::Result<ConfigMap> {
    configmaps(stage, NAMESPACE)
        .patch(NAME, &Default::default(), &Patch::Merge(patch))
        .await
}

async fn set(stage: &Stage, data: Value) {
    patch(stage, json!({"data": data})).await.unwrap();
}

/// A dry run of creating a ConfigMap.
async fn admit(stage: &Stage, namespace: &str, object: &Value) -> Result<ConfigMap, String> {
    let mut object: ConfigMap = serde_json::from_value(object.clone()).unwrap();
    object.metadata.namespace = None;
    let dry_run = PostParams {
        dry_run: true,
        ..Default::default()
    };
    match configmaps(stage, namespace).create(&dry_run, &object).await {
        Ok(admitted) => Ok(admitted),
        Err(kube::Error::Api(status)) => Err(status.message),
        Err(other) => panic!("{other}"),
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn options_follow_the_configmap() {
    let values = r#"controllers.options={"controllers": "key-count", "leader-elect-resource-name": "chosen", "leader-elect-resource-namespace": "default", "leader-elect-retry-period": "500ms", "kube-api-burst": 1000000, "profiling": true}"#;
    let values = [
        "--set-json",
        values,
        "--set=rules.kubeadmConfig.enabled=true",
    ];
    let stage = Stage::set(&values).await;
    // No webhook is up yet, and an upgrade must still be able to write the ConfigMap.
    let change = ["--set=controllers.options.min-resync-period=1h"];
    stage.cluster.install(&[&values[..], &change].concat());
    assert_eq!(try_kubeadm_config(&stage, "jbo").await, Ok(()));
    let flags = ["--heartbeat-interval=0s", "--profiling=false"];
    let server = stage.cluster.serve(&mut stage.command("a", &flags)).await;

    the_examples_reconciler_runs(&stage).await;
    assert!(
        server
            .get("/debug/pprof/profile")
            .await
            .unwrap_err()
            .contains("--profiling")
    );
    logged(&server, "the flag --profiling wins").await;
    admission_knows_this_program_and_this_cluster(&stage).await;
    every_recorded_verdict_is_given(&stage).await;
    assert!(
        try_kubeadm_config(&stage, "jbo")
            .await
            .unwrap_err()
            .contains("did you mean")
    );
    assert_eq!(try_kubeadm_config(&stage, "job").await, Ok(()));
    the_rate_limit_binds_only_controllers(&stage).await;
    a_controller_turns_off_and_on(&stage, &server).await;
    an_invalid_version_leaves_the_last_good_one(&stage, &server).await;

    set(&stage, json!({"leader-elect-resource-name": "later"})).await;
    event(&stage.cluster, "RestartNeeded", "next starts").await;
    reads(
        &server,
        "tidegate_controller_options_restart_needed",
        &[],
        1.0,
    )
    .await;
    stage.held_for(LEASE, 0.5).await;

    configmaps(&stage, NAMESPACE)
        .delete(NAME, &Default::default())
        .await
        .unwrap();
    reads(&server, RUNNING, HEARTBEAT, 0.0).await;
    assert_eq!(server.metric("tidegate_leader_terms_total", &[]).await, 1.0);
}

async fn the_examples_reconciler_runs(stage: &Stage) {
    let api = configmaps(stage, NAMESPACE);
    let object = json!({"metadata": {"name": "counted", "labels": {"example.com/count-keys": ""}}, "data": {"a": "", "b": ""}});
    api.create(
        &Default::default(),
        &serde_json::from_value(object).unwrap(),
    )
    .await
    .unwrap();
    until("its annotation", async || {
        let counted = api.get("counted").await.unwrap();
        counted
            .annotations()
            .get("example.com/keys")
            .is_some_and(|keys| keys == "2")
    })
    .await;
}

async fn admission_knows_this_program_and_this_cluster(stage: &Stage) {
    let refusal = patch(stage, json!({"data": {"controllers": "heartbaet"}}))
        .await
        .unwrap_err()
        .to_string();
    assert!(
        refusal.contains("did you mean") && refusal.contains("heartbeat"),
        "{refusal}"
    );

    let version = stage.cluster.client.apiserver_version().await.unwrap();
    let label = json!({"tidegate.dev/controller-manager": "kube-controller-manager"});
    let newest = json!({"metadata": {"name": "newest", "labels": label}, "data": {"controllers": "podgroup-protection-controller"}});
    let too_new = version.minor.parse::<u32>().unwrap() < 36;
    until("the cluster's release to be followed", async || {
        let refusal = admit(stage, "default", &newest).await.err();
        refusal.is_some_and(|refusal| refusal.contains("arrived in Kubernetes 1.36")) == too_new
    })
    .await;
}

async fn every_recorded_verdict_is_given(stage: &Stage) {
    for case in cases() {
        let denial = admit(stage, "default", &case["object"]).await.err();
        assert_eq!(
            case["allowed"],
            denial.is_none(),
            "{}: {denial:?}",
            case["name"]
        );
        let denial = denial.unwrap_or_default();
        for name in case["denialNames"].as_array().into_iter().flatten() {
            assert!(
                denial.contains(name.as_str().unwrap()),
                "{name} is not in {denial}"
            );
        }
    }
}

async fn try_kubeadm_config(stage: &Stage, controllers: &str) -> Result<(), String> {
    let document = kubeadm::document(
        "v1beta3",
        "v1.34.3",
        &format!("{{controllers: {controllers}}}"),
    );
    let object =
        json!({"metadata": {"name": "kubeadm-config"}, "data": {"ClusterConfiguration": document}});
    admit(stage, "kube-system", &object).await.map(drop)
}

async fn the_rate_limit_binds_only_controllers(stage: &Stage) {
    let child = stampable_child(stage).await;
    let before = median_stamping_time(stage, &child).await;

    let began = Timestamp::now();
    set(
        stage,
        json!({"controllers": "heartbeat", "kube-api-qps": "5", "kube-api-burst": "5"}),
    )
    .await;
    stage.beating("a").await;
    let during = median_stamping_time(stage, &child).await;
    until("25 writes", async || stage.beats().len() >= 25).await;
    let (writes, seconds) = (
        stage.beats().len(),
        seconds_between(began, Timestamp::now()),
    );
    println!(
        "{writes} writes in {seconds:.2} s; stamping took {before:?} before, {during:?} under the limit"
    );
    assert!(writes as f64 <= 5.0 + 5.0 * seconds);

    // With the next token days away, anything that shared the bucket would stop.
    set(stage, json!({"kube-api-qps": "0.000001"})).await;
    stage.held_for(LEASE, 1.0).await;
    let starved = stage.beats().len();
    median_stamping_time(stage, &child).await;
    stage.held_for(LEASE, 0.5).await;
    assert_eq!(stage.beats().len(), starved);
    set(stage, json!({"kube-api-qps": "20"})).await;
    stage.beating("a").await;
}

async fn stampable_child(stage: &Stage) -> Value {
    let kubectl = |args: &[&str]| stage.cluster.kubectl(args).unwrap();
    kubectl(&[
        "label",
        "namespace",
        "default",
        "tidegate.dev/stamp=generation",
    ]);
    let uid = kubectl(&[
        "create",
        "deployment",
        "owner",
        "--image=none",
        "-o=jsonpath={.metadata.uid}",
    ]);
    let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "owner", "uid": uid, "controller": true});
    let child = json!({"metadata": {"name": "child", "ownerReferences": [owner]}});
    until("stamping to begin", async || {
        is_stamped(stage, &child).await
    })
    .await;
    child
}

/// Stamping is the admission that reads from the API server.
async fn is_stamped(stage: &Stage, child: &Value) -> bool {
    let admitted = admit(stage, "default", child).await;
    admitted.unwrap().labels().contains_key("generation")
}

async fn median_stamping_time(stage: &Stage, child: &Value) -> Duration {
    let mut times = Vec::new();
    for _ in 0..101 {
        let began = Instant::now();
        assert!(is_stamped(stage, child).await);
        times.push(began.elapsed());
    }
    times.sort_unstable();
    times[50]
}

async fn a_controller_turns_off_and_on(stage: &Stage, server: &Server) {
    set(stage, json!({"controllers": "key-count, -heartbeat"})).await;
    reads(server, RUNNING, HEARTBEAT, 0.0).await;
    let stopped = Timestamp::now();
    stage.held_for(LEASE, 0.5).await;
    assert!(stage.beats().iter().all(|beat| beat.time < stopped));
    stage.cluster.admitting().await;

    set(stage, json!({"controllers": "key-count, heartbeat"})).await;
    stage.beating("a").await;
}

async fn an_invalid_version_leaves_the_last_good_one(stage: &Stage, server: &Server) {
    // Without its label, admission is not asked.
    let unlabelled = json!({"metadata": {"labels": {"tidegate.dev/controller-manager": null}}});
    patch(stage, unlabelled).await.unwrap();
    set(stage, json!({"controllers": "nonsense"})).await;
    let warning = event(&stage.cluster, "InvalidOptions", "nonsense").await;
    assert_eq!(warning.regarding.unwrap().name.unwrap(), NAME);
    reads(server, "tidegate_controller_options_valid", &[], 0.0).await;
    stage.beating("a").await;

    let mut newcomer = Server::spawn(&mut stage.command("b", &[]), testbed::address());
    newcomer.ready().await;
    let joined = eventually("it to join", async || {
        let log = newcomer.process.log();
        log.lines()
            .find(|line| line.contains("joining the election"))
            .map(str::to_owned)
            .ok_or(log)
    });
    assert!(
        joined.await.contains(LEASE),
        "it must seek the same Lease as the leader"
    );

    set(stage, json!({"controllers": "heartbeat"})).await;
    reads(server, "tidegate_controller_options_valid", &[], 1.0).await;
}
