//! Tidegate's own certificate: two replicas behind a balancer, with writes flowing.

use std::cell::{Cell, RefCell};

use futures::future::join_all;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{Api, Patch};
use serde_json::json;
use testbed::{Cluster, NAMESPACE, Relay, Server, address, until};

use crate::{NO_CONTROLLERS, TIDEGATE, controller_configmap, typed};

const EXPIRY: &str = "tidegate_certificate_expiry_timestamp_seconds";

fn replica(cluster: &Cluster) -> Server {
    let mut command = std::process::Command::new(TIDEGATE);
    command.args([
        "serve",
        "--drain=2s",
        NO_CONTROLLERS,
        "--certificate-lifetime=30s",
    ]);
    Server::spawn(
        command
            .arg("--kubeconfig")
            .arg(cluster.file("tidegate.kubeconfig")),
        address(),
    )
}

async fn bundle(cluster: &Cluster) -> String {
    let api = Api::<ValidatingWebhookConfiguration>::all(cluster.client.clone());
    let webhook = api
        .get("tidegate")
        .await
        .unwrap()
        .webhooks
        .unwrap()
        .remove(0);
    String::from_utf8(webhook.client_config.ca_bundle.unwrap_or_default().0).unwrap()
}

async fn stored_ca(secrets: &Api<Secret>) -> Option<String> {
    let secret = secrets.get_opt("tidegate-tls").await.unwrap()?;
    String::from_utf8(secret.data?.remove("ca.crt")?.0).ok()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn rotation_damage_and_a_rolling_restart_fail_no_write() {
    let cluster = Cluster::start().await;
    // A busy test machine can take longer than the default to answer at all.
    cluster.install(&["--set=webhook.timeoutSeconds=15"]);
    let secrets = Api::<Secret>::namespaced(cluster.client.clone(), NAMESPACE);
    let mut replicas = [(); 2].map(|()| replica(&cluster));
    join_all(replicas.iter_mut().map(Server::ready)).await;
    let addresses = |replicas: &[Server]| replicas.iter().map(|it| it.webhook).collect::<Vec<_>>();
    let relay = Relay::start(cluster.webhook, &addresses(&replicas)).await;
    let first_ca = stored_ca(&secrets).await.unwrap();
    assert_eq!(
        bundle(&cluster).await.replace('\r', ""),
        first_ca,
        "the replicas agree on one CA"
    );
    cluster.admitting().await;

    let (sent, failures, done) = (Cell::new(0), RefCell::new(Vec::new()), Cell::new(false));
    let api = Api::<ConfigMap>::default_namespaced(cluster.client.clone());
    let writer = async |index| {
        let name = format!("writer-{index}");
        api.create(
            &Default::default(),
            &typed(controller_configmap(&name, "*")),
        )
        .await
        .unwrap();
        while !done.get() || sent.get() < 10_000 {
            let qps = sent.replace(sent.get() + 1) + 1;
            let patch = Patch::Merge(json!({"data": {"kube-api-qps": qps.to_string()}}));
            let result = api.patch(&name, &Default::default(), &patch).await;
            failures
                .borrow_mut()
                .extend(result.err().map(|it| it.to_string()));
        }
    };
    let upheaval = async {
        let first_expiry = replicas[0].metric(EXPIRY, &[]).await;
        for replica in &replicas {
            until("a renewal", async || {
                replica.metric(EXPIRY, &[]).await > first_expiry
            })
            .await;
        }
        until("the first CA to go", async || {
            !bundle(&cluster).await.replace('\r', "").contains(&first_ca)
        })
        .await;

        for index in 0..2 {
            let mut new = replica(&cluster);
            new.ready().await;
            let mut old = std::mem::replace(&mut replicas[index], new);
            old.process.signal("TERM");
            // As with a Service, the pod learns that it must stop before its callers do.
            until("it to be unready", async || {
                old.get("/readyz").await.is_err()
            })
            .await;
            relay.route(&addresses(&replicas));
            assert!(old.process.exit().await.success());
        }

        secrets
            .delete("tidegate-tls", &Default::default())
            .await
            .unwrap();
        until("the Secret to return", async || {
            stored_ca(&secrets).await.is_some()
        })
        .await;
        let garbage =
            Patch::Merge(json!({"stringData": {"tls.crt": "garbage", "ca.crt": "garbage"}}));
        secrets
            .patch("tidegate-tls", &Default::default(), &garbage)
            .await
            .unwrap();
        until("the Secret to heal", async || {
            stored_ca(&secrets).await.unwrap() != "garbage"
        })
        .await;
        done.set(true);
    };
    tokio::join!(join_all((0..4).map(writer)), upheaval);
    assert_eq!(*failures.borrow(), [""; 0], "of {} writes", sent.get());
    let judged = ["rule=\"controller-configmap\""];
    assert!(
        replicas[0]
            .metric("tidegate_admission_requests_total", &judged)
            .await
            > 0.0
    );

    let wipe = r#"-p=[{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]"#;
    cluster
        .kubectl(&[
            "patch",
            "validatingwebhookconfiguration/tidegate",
            "--type=json",
            wipe,
        ])
        .unwrap();
    until("the caBundle to return", async || {
        !bundle(&cluster).await.is_empty()
    })
    .await;
    cluster.admitting().await;
}
