//! `tidegate status` on a real API server.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use testbed::{Cluster, shared_data};

use crate::fixtures::{self, conditions, create, patch, set_status};
use crate::knative::{self, add_pod, revision, service};
use crate::program::{as_admin, as_user, finish, read_until, run};

#[tokio::test]
async fn status_on_a_real_api_server() {
    let cluster = Cluster::start().await;
    run(as_admin(&cluster, "status ksvc/early")).expect(2, "the cluster has no kind \"ksvc\"");
    knative::install(&cluster).await;
    the_twelve_cases(&cluster).await;
    more_of_the_knative_rule(&cluster).await;
    waiting_follows_a_rollout(&cluster).await;
    deployments(&cluster).await;
    the_chain_of_a_pull_subscription(&cluster).await;
    mistakes_are_named(&cluster);
}

#[track_caller]
fn assert_health(cluster: &Cluster, workload: &str, health: &str, reason: &str) -> Value {
    let ran = run(as_admin(cluster, &format!("status {workload} -o json")));
    let status = ran.json();
    assert_eq!(
        [&status["health"], &status["reason"]],
        [health, reason],
        "{workload}: {status:#}"
    );
    let code = match health {
        "Healthy" => 0,
        "Unknown" => 2,
        _ => 1,
    };
    assert_eq!(ran.code, code, "{workload}");
    status
}

async fn set_active(
    cluster: &Cluster,
    revision: &Value,
    status: &str,
    reason: &str,
    since: Timestamp,
) {
    let mut conditions = conditions(&[("Ready", "True", ""), ("Active", status, reason)]);
    conditions[1]["lastTransitionTime"] = json!(since.strftime("%FT%TZ").to_string());
    set_status(cluster, revision, json!({"conditions": conditions})).await;
}

async fn the_twelve_cases(cluster: &Cluster) {
    let is = |name, health, reason| assert_health(cluster, &format!("ksvc/{name}"), health, reason);
    let simple = async |name, scale: &[_], pods: &[_]| {
        let service = create(cluster, service(name, &[100])).await;
        (
            service,
            revision(cluster, &format!("{name}-1"), scale, pods).await,
        )
    };

    let (_, idle) = simple("c1", &[], &[]).await;
    set_active(cluster, &idle, "False", "NoTraffic", Timestamp::UNIX_EPOCH).await;
    assert_eq!(
        is("c1", "Healthy", "Ready")["parts"][0]["reason"],
        "ScaledToZero"
    );

    simple("c2", &[("minScale", "2"), ("maxScale", "5")], &["ready"; 2]).await;
    is("c2", "Healthy", "Ready");

    let mut by_digest = service("c3", &[100]);
    by_digest["spec"]["template"]["spec"] = fixtures::pod("", json!({}), "ready")["spec"].take();
    create(cluster, by_digest).await;
    revision(cluster, "c3-1", &[], &["ready"; 3]).await;
    assert_eq!(
        is("c3", "Healthy", "Ready")["pods"]
            .as_array()
            .unwrap()
            .len(),
        3
    );

    simple("c4", &[("min-scale", "1"), ("minScale", "4")], &["ready"]).await;
    is("c4", "Healthy", "Ready");

    let (edited, _) = simple("c5", &[], &["ready"]).await;
    for seconds in 2..=5 {
        patch(
            cluster,
            &edited,
            json!({"spec": {"template": {"spec": {"timeoutSeconds": seconds}}}}),
        )
        .await;
    }
    for ready in ["True", "False"] {
        let status =
            json!({"observedGeneration": 4, "conditions": conditions(&[("Ready", ready, "Old")])});
        set_status(cluster, &edited, status).await;
        let status = is("c5", "Progressing", "GenerationNotObserved");
        assert_eq!(status["message"], "its status is of generation 4, not 5");
    }

    simple("c6", &[("min-scale", "3")], &["ready", "starting"]).await;
    let leaving = add_pod(cluster, "c6-1", 2, "ready").await;
    patch(
        cluster,
        &leaving,
        json!({"metadata": {"finalizers": ["example.com/slow"]}}),
    )
    .await;
    fixtures::delete(cluster, &leaving).await;
    let status = is("c6", "Progressing", "BelowMinScale");
    let states: Vec<_> = status["pods"]
        .as_array()
        .unwrap()
        .iter()
        .map(|pod| &pod["state"])
        .collect();
    assert_eq!(states, ["Ready", "Starting", "Terminating"]);

    simple("c7", &[("max-scale", "2")], &["ready"; 3]).await;
    is("c7", "Progressing", "AboveMaxScale");

    create(cluster, service("c8", &[90, 10])).await;
    revision(cluster, "c8-1", &[("min-scale", "2")], &["ready"]).await;
    revision(cluster, "c8-2", &[], &["ready"; 5]).await;
    let status = is("c8", "Progressing", "BelowMinScale");
    assert_eq!(
        status["message"],
        "revision c8-1: 1 pod is ready; the minimum is 2"
    );

    let (failed, _) = simple("c9", &[], &["ready"]).await;
    set_status(
        cluster,
        &failed,
        json!({"conditions": conditions(&[("Ready", "False", "RevisionFailed")])}),
    )
    .await;
    assert_eq!(
        is("c9", "Degraded", "RevisionFailed")["message"],
        "because RevisionFailed"
    );

    simple(
        "c10",
        &[("min-scale", "3")],
        &["ready", "CrashLoopBackOff", "CrashLoopBackOff"],
    )
    .await;
    is("c10", "Degraded", "CrashLoopBackOff");

    let (_, waking) = simple("c11", &[], &["ImagePullBackOff"]).await;
    set_active(cluster, &waking, "Unknown", "Queued", Timestamp::now()).await;
    is("c11", "Degraded", "ImagePullBackOff");

    let rules = json!([{"apiGroups": ["serving.knative.dev"], "resources": ["services", "revisions"], "verbs": ["*"]}]);
    let no_pods = fixtures::user(cluster, "no-pods", rules).await;
    for flags in ["", "--wait"] {
        let status = run(as_user(
            &no_pods,
            &format!("status ksvc/c2 -o json {flags}"),
        ))
        .expect(2, "")
        .json();
        assert_eq!(
            [&status["health"], &status["reason"]],
            ["Unknown", "Forbidden"]
        );
        assert_eq!(status["pods"], Value::Null);
    }
}

async fn more_of_the_knative_rule(cluster: &Cluster) {
    let is = |name, health, reason| assert_health(cluster, &format!("ksvc/{name}"), health, reason);
    is("absent", "Unknown", "NotFound");

    // A target with no traffic counts, and a Revision that no route names does not.
    create(cluster, service("tagged", &[100, 0])).await;
    revision(cluster, "tagged-1", &[], &["ready", "unschedulable"]).await;
    revision(
        cluster,
        "tagged-3",
        &[("min-scale", "9")],
        &["CrashLoopBackOff"],
    )
    .await;
    is("tagged", "Degraded", "RevisionMissing");
    let tagged = revision(cluster, "tagged-2", &[], &[]).await;
    is("tagged", "Healthy", "Ready");
    set_active(cluster, &tagged, "False", "TimedOut", Timestamp::now()).await;
    is("tagged", "Degraded", "TimedOut");

    create(cluster, service("slow", &[100])).await;
    let slow = revision(cluster, "slow-1", &[("min-scale", "1")], &["starting"]).await;
    set_active(
        cluster,
        &slow,
        "Unknown",
        "Queued",
        Timestamp::now() - SignedDuration::from_mins(11),
    )
    .await;
    is("slow", "Degraded", "ProgressDeadlineExceeded");
    patch(
        cluster,
        &slow,
        json!({"metadata": {"annotations": {"serving.knative.dev/progress-deadline": "1h"}}}),
    )
    .await;
    is("slow", "Progressing", "BelowMinScale");

    // A deadline passes with no event to say so.
    set_active(
        cluster,
        &slow,
        "Unknown",
        "Queued",
        Timestamp::now() - SignedDuration::from_secs(3598),
    )
    .await;
    let mut waiting = as_admin(cluster, "status ksvc/slow --wait --timeout 2m")
        .spawn()
        .unwrap();
    read_until(&mut waiting, "Degraded: revision slow-1");
    fixtures::delete(cluster, &service("slow", &[])).await;
    finish(waiting, "").expect(2, "is Unknown (NotFound)");

    assert_eq!(
        run(as_admin(cluster, "status ksvc/c10")).out,
        "service.serving.knative.dev/c10 in default is Degraded (CrashLoopBackOff)
revision c10-1: pod c10-1-pod-1 is failing: CrashLoopBackOff

└─ revision  Degraded  c10-1  pod c10-1-pod-1 is failing: CrashLoopBackOff

POD          STATE    RESTARTS  NODE  REASON
c10-1-pod-0  Ready    0         -
c10-1-pod-1  Failing  3         -     CrashLoopBackOff
c10-1-pod-2  Failing  3         -     CrashLoopBackOff
"
    );
}

async fn waiting_follows_a_rollout(cluster: &Cluster) {
    let mut unseen = service("rollout", &[100]);
    let status = unseen["status"].take();
    create(cluster, unseen.clone()).await;
    revision(cluster, "rollout-1", &[("min-scale", "2")], &["ready"]).await;
    run(as_admin(cluster, "status ksvc/rollout --wait --timeout 2s")).expect(1, "gave up after 2s");

    let mut waiting = as_admin(cluster, "status ksvc/rollout --wait --timeout 2m -o json")
        .spawn()
        .unwrap();
    read_until(&mut waiting, "has not reported on generation 1");
    set_status(cluster, &unseen, status).await;
    read_until(&mut waiting, "1 pod is ready; the minimum is 2");
    add_pod(cluster, "rollout-1", 1, "ready").await;
    assert_eq!(
        finish(waiting, "").expect(0, "").json()["health"],
        "Healthy"
    );
}

async fn add_deployment_pod(
    cluster: &Cluster,
    app: &str,
    deployment: &str,
    name: &str,
    state: &str,
) -> Value {
    let mut pod = fixtures::pod(
        name,
        json!({"app": app, "pod-template-hash": "5d4f"}),
        state,
    );
    let replica_set = json!({"name": format!("{deployment}-5d4f"), "uid": "1"});
    let replica_set =
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": replica_set});
    pod["metadata"]["ownerReferences"] = fixtures::owned_by(&replica_set);
    create(cluster, pod).await
}

fn counts(all: u32, updated: u32, available: u32) -> Value {
    json!({
        "observedGeneration": 1, "replicas": all, "updatedReplicas": updated,
        "readyReplicas": available, "availableReplicas": available,
    })
}

async fn deployments(cluster: &Cluster) {
    let is = |health, reason| assert_health(cluster, "deploy/web", health, reason);
    let web = create(cluster, fixtures::workload("Deployment", "web", 1)).await;
    is("Progressing", "GenerationNotObserved");
    // The status says available, but the only ready pod is a canary's.
    add_deployment_pod(cluster, "web", "web-canary", "canary", "ready").await;
    set_status(cluster, &web, counts(1, 1, 1)).await;
    is("Progressing", "WaitingForPods");
    add_deployment_pod(cluster, "web", "web", "web-a", "ready").await;
    assert_eq!(
        is("Healthy", "Available")["pods"].as_array().unwrap().len(),
        1
    );
    set_status(cluster, &web, counts(2, 1, 1)).await;
    is("Progressing", "RollingOut");
    add_deployment_pod(cluster, "web", "web", "web-b", "unschedulable").await;
    is("Degraded", "Unschedulable");
    let stalled = conditions(&[("Progressing", "False", "ProgressDeadlineExceeded")]);
    set_status(cluster, &web, json!({"conditions": stalled})).await;
    is("Degraded", "ProgressDeadlineExceeded");
}

async fn the_chain_of_a_pull_subscription(cluster: &Cluster) {
    let is = |health, reason| assert_health(cluster, "pullsubscription/orders", health, reason);
    fixtures::define(
        cluster,
        &json!(tidegate::pullsubscription::crd::definition()),
    )
    .await;
    let mut orders = fixtures::pull_subscription("orders", knative::sink("c2"));
    let ready = ["Ready", "Subscribed", "SinkProvided", "Deployed"].map(|kind| (kind, "True", ""));
    let mut all = conditions(&[&ready[..], &[("FastWake", "False", "WakeFailed")]].concat());
    for condition in all.as_array_mut().unwrap().iter_mut().take(ready.len()) {
        condition["message"] = json!("");
    }
    orders["status"] = json!({"observedGeneration": 1, "conditions": all, "subscriptionId": "cre-ps_orders", "sinkUri": "http://c2"});
    let orders = create(cluster, orders).await;
    is("Progressing", "AdapterMissing");

    let name = format!(
        "cre-ps-orders-{}",
        orders["metadata"]["uid"].as_str().unwrap()
    );
    let mut adapter = fixtures::workload("Deployment", &name, 0);
    adapter["status"] = counts(0, 0, 0);
    create(cluster, adapter).await;
    is("Progressing", "ScaledObjectMissing");

    let keda = shared_data("keda/keda.sh_scaledobjects.yaml");
    fixtures::install_crd(cluster, keda, "keda.sh/v1alpha1", "ScaledObject", &[]).await;
    let scaled_object = json!({
        "apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject",
        "metadata": {"name": name},
        "spec": {"scaleTargetRef": {"name": name}, "triggers": [{"type": "prometheus", "metadata": {}}]},
        "status": {"conditions": conditions(&[("Ready", "True", "ScaledObjectReady")])},
    });
    let scaled_object = create(cluster, scaled_object).await;
    let text = run(as_admin(cluster, "status pullsubscription/orders"))
        .expect(0, "is Healthy")
        .out;
    let tree: Vec<_> = text
        .lines()
        .skip(3)
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(
        tree.join("\n").replace(&name, "NAME"),
        "├─ subscription Healthy cre-ps_orders Subscribed is True
├─ adapter Healthy NAME no pods are wanted
├─ scaledobject Healthy NAME because ScaledObjectReady
├─ wake Degraded because WakeFailed
└─ sink Healthy http://c2 every revision that it routes to is healthy
└─ revision Healthy c2-1 2 pods are ready

No pods."
    );

    let sink = create(cluster, service("doomed", &[100])).await;
    patch(
        cluster,
        &orders,
        json!({"spec": {"sink": knative::sink("doomed")}}),
    )
    .await;
    is("Progressing", "GenerationNotObserved");
    set_status(cluster, &orders, json!({"observedGeneration": 2})).await;
    is("Degraded", "RevisionMissing");
    set_status(cluster, &sink, json!({"traffic": []})).await;

    let fallback = conditions(&[
        ("Ready", "True", "ScaledObjectReady"),
        ("Fallback", "True", "FallbackExists"),
    ]);
    set_status(cluster, &scaled_object, json!({"conditions": fallback})).await;
    is("Degraded", "FallbackExists");
    for (reason, health) in [
        ("MinimumReplicasUnavailable", "Healthy"),
        ("AdapterCrashing", "Degraded"),
    ] {
        all[3] = conditions(&[("Deployed", "False", reason)])[0].take();
        set_status(cluster, &orders, json!({"conditions": all})).await;
        let status = run(as_admin(cluster, "status pullsubscription/orders -o json")).json();
        assert_eq!(status["parts"][1]["health"], health, "{reason}");
    }
    patch(cluster, &orders, json!({"metadata": {"annotations": null}})).await;
    is("Unknown", "NotTakenOver");
}

fn mistakes_are_named(cluster: &Cluster) {
    for (args, phrase) in [
        ("deploymnet/web", "did you mean \"deployment\""),
        (
            "service/c2",
            "no health rule for service, only for deployment.apps",
        ),
        ("web", "KIND/NAME"),
        ("deploy/a,b", "not the name of a Kubernetes object"),
        (
            "deploy/web -n shop",
            "there is no Deployment web in namespace shop",
        ),
        ("deploy/web --context other", "other"),
        ("deploy/web --wait --timeout 5", "not a duration"),
    ] {
        run(as_admin(cluster, &format!("status {args}"))).expect(2, phrase);
    }
    run(as_admin(
        cluster,
        "status Services.v1.serving.knative.dev/c2 --context testbed",
    ))
    .expect(0, "Healthy");
}
