//! What a writer feels: creates through a real API server, with one kind of check in each namespace.

use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::join_all;
use kube::ResourceExt;
use kube::api::{Api, DynamicObject};
use serde_json::{Value, json};
use testbed::world::PULL;
use testbed::{Cluster, Server};

use crate::loads::{CLASS, defaulted};
use crate::noop::Noop;
use crate::{TIDEGATE, megabytes, quantile};

const CHECKS: [&str; 5] = ["none", "does-nothing", "validation", "stamping", "policy"];
const READS: &str = "tidegate_admission_owner_reads_total";

pub async fn run() {
    let cluster = Cluster::start().await;
    cluster.install(&[r#"--set-json=stamp.children=[{"apiGroups": ["internal.events.cloud.google.com"], "resources": ["pullsubscriptions"]}]"#]);
    let serve = || {
        let mut command = cluster.serve_command(TIDEGATE);
        command.arg("--controllers=-pullsubscription");
        command
    };
    drop(cluster.serve(&mut serve()).await);
    let start = Instant::now();
    let mut server = Server::spawn(&mut serve(), cluster.webhook);
    server.ready().await;
    let idle = megabytes(server.process.id(), "VmRSS");
    println!(
        "in a cluster, from restart to ready: {:.0?}, at {idle:.1} MB",
        start.elapsed()
    );
    let noop = Noop::start("0,1").await;
    arrange(&cluster, &noop);
    tokio::time::sleep(Duration::from_secs(3)).await;

    let mut writers = Vec::new();
    for namespace in CHECKS {
        writers.push(Writer::new(&cluster, namespace).await);
    }
    println!(
        "| clients | check | p50 ms | p99 ms | added to none, ms | ÷ does nothing |\n|{}",
        " --- |".repeat(6)
    );
    let mut random = fastrand::Rng::with_seed(1);
    for (clients, each, rounds) in [(1, 1, 1000), (50, 4, 20)] {
        let mut samples = CHECKS.map(|_| Vec::new());
        // Short turns in a random order, so that the machine's slow spells fall on every check.
        for round in 0..rounds {
            let mut order = Vec::from_iter(0..CHECKS.len());
            random.shuffle(&mut order);
            let is_warm = round >= rounds / 10;
            for index in order {
                let taken = writers[index].write(clients, each).await;
                samples[index].extend(taken.into_iter().filter(|_| is_warm));
            }
        }
        let figures = samples
            .map(|mut it| [0.5, 0.99].map(|share| quantile(&mut it, share).as_secs_f64() * 1e3));
        for (check, [p50, p99]) in CHECKS.iter().zip(figures) {
            let (added, ratio) = (p50 - figures[0][0], p50 / figures[1][0]);
            println!("| {clients} | {check} | {p50:.2} | {p99:.2} | {added:.2} | {ratio:.2} |");
        }
    }
    for (clients, each) in [(1, 100), (500, 1)] {
        let before = server.metric(READS, &[]).await;
        writers[3].write(clients, each).await;
        let reads = server.metric(READS, &[]).await - before;
        println!(
            "{} children of one owner from {clients} clients: {reads} owner reads",
            clients * each
        );
    }
}

struct Writer {
    api: Api<DynamicObject>,
    child: DynamicObject,
}

impl Writer {
    async fn new(cluster: &Cluster, namespace: &str) -> Self {
        let api = PULL.api(cluster, namespace);
        let mut fields = defaulted();
        fields["metadata"]["namespace"] = namespace.into();
        let owner = api
            .create(&Default::default(), &PULL.object("owner", fields.clone()))
            .await
            .unwrap();
        let reference = json!({"apiVersion": fields["apiVersion"], "kind": PULL.2, "name": "owner", "uid": owner.uid(), "controller": true});
        json_patch::merge(
            &mut fields["metadata"],
            &json!({"generateName": "child-", "ownerReferences": [reference]}),
        );
        let child = PULL.object("", fields);

        let mut faulty = child.clone();
        faulty.annotations_mut().insert(CLASS.into(), "none".into());
        let refused = api.create(&Default::default(), &faulty).await.is_err();
        assert_eq!(
            refused,
            ["validation", "policy"].contains(&namespace),
            "{namespace}"
        );
        Self { api, child }
    }

    async fn write(&self, clients: usize, each: usize) -> Vec<Duration> {
        let client = async |_| {
            let mut taken = Vec::new();
            for _ in 0..each {
                let start = Instant::now();
                let made = self
                    .api
                    .create(&Default::default(), &self.child)
                    .await
                    .unwrap();
                taken.push(start.elapsed());
                assert_eq!(
                    made.labels().contains_key("generation"),
                    self.api.namespace() == Some("stamping")
                );
            }
            taken
        };
        join_all((0..clients).map(client)).await.concat()
    }
}

/// Confines each of the chart's webhooks to its namespace, and adds the two rivals.
fn arrange(cluster: &Cluster, noop: &Noop) {
    let only = |namespace| json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
    let apply = |kind: &str, name: &str, mut object: Value| {
        let api_version = if kind == "Namespace" {
            "v1"
        } else {
            "admissionregistration.k8s.io/v1"
        };
        json_patch::merge(
            &mut object,
            &json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}),
        );
        cluster.apply(&object.to_string()).unwrap();
    };
    for namespace in CHECKS {
        let labels =
            json!({"tidegate.dev/stamp": (namespace == "stamping").then_some("generation")});
        apply(
            "Namespace",
            namespace,
            json!({"metadata": {"labels": labels}}),
        );
    }
    for (kind, namespace) in [("mutating", "unused"), ("validating", "validation")] {
        let patch = json!([{"op": "add", "path": "/webhooks/0/namespaceSelector", "value": only(namespace)}]);
        let name = format!("{kind}webhookconfiguration/tidegate");
        cluster
            .kubectl(&["patch", &name, "--type=json", "-p", &patch.to_string()])
            .unwrap();
    }

    let charted = cluster.kubectl(&[
        "get",
        "validatingwebhookconfiguration/tidegate",
        "-ojsonpath={.webhooks[0]}",
    ]);
    let mut webhook: Value = serde_json::from_str(&charted.unwrap()).unwrap();
    let ca = BASE64_STANDARD.encode(std::fs::read(noop.certs.path().join("ca.crt")).unwrap());
    webhook["clientConfig"] =
        json!({"url": format!("https://{}/validate", noop.address), "caBundle": ca});
    webhook["namespaceSelector"] = only("does-nothing");
    apply(
        "ValidatingWebhookConfiguration",
        "does-nothing",
        json!({"webhooks": [webhook]}),
    );

    let expression = format!(
        "object.metadata.?annotations[?'{CLASS}'].orValue('') == 'keda.autoscaling.knative.dev'"
    );
    let matching = json!({"resourceRules": webhook["rules"], "namespaceSelector": only("policy")});
    let policy = json!({"matchConstraints": matching, "validations": [{"expression": expression}]});
    apply(
        "ValidatingAdmissionPolicy",
        "class",
        json!({"spec": policy}),
    );
    let binding = json!({"policyName": "class", "validationActions": ["Deny"]});
    apply(
        "ValidatingAdmissionPolicyBinding",
        "class",
        json!({"spec": binding}),
    );
}
