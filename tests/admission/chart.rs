//! The chart: what it renders, and its life under Helm on a real API server.

use k8s_openapi::api::apps::v1::Deployment;
use kube::Api;
use serde_json::{Value, json};
use testbed::{Cluster, NAMESPACE, Server, checkout, output, tool, until};

use crate::own_certificate::{file_flags, write_pair};
use crate::{NO_CONTROLLERS, TIDEGATE, assert_mentions, controller_configmap, pullsubscription};

const EVERY_OPTION: [&str; 2] = [
    "--set=networkPolicy.enabled=true,rules.kubeadmConfig.enabled=true,rules.controllerConfigMap.mode=warn,\
     google.keySecret.name=key,pubsub.project=acme-prod,pubsub.allowedProjects.shop[0]=acme-prod,fastWake=false,\
     keda.clusterTriggerAuthentication=reader,keda.monitoringUrl=http://127.0.0.1:1,tracing.endpoint=http://127.0.0.1:1,\
     catalogues.shop[0]=cart,metrics.dashboard.enabled=true,tolerations[0].operator=Exists,podLabels.team=platform",
    r#"--set-json=pruner.kinds=[{"apiGroups": [""], "resources": ["configmaps"]}]"#,
];

pub fn render(args: &[&str]) -> Result<String, String> {
    let mut helm = tool("helm");
    helm.args(["template", "tidegate", "-n", NAMESPACE])
        .arg(checkout("charts/tidegate"));
    output(helm.args(args), "")
}

pub fn rendered(kind: &str, args: &[&str]) -> Value {
    let objects: Vec<Value> = serde_saphyr::from_multiple(&render(args).unwrap()).unwrap();
    objects.into_iter().find(|it| it["kind"] == kind).unwrap()
}

#[test]
fn it_renders_the_same_bytes_and_no_key() {
    let first = render(&EVERY_OPTION).unwrap();
    assert_eq!(first, render(&EVERY_OPTION).unwrap());
    assert!(!first.contains("caBundle") && !first.contains("kind: Secret"));
}

#[test]
fn values_that_would_hurt_are_refused() {
    let children = |resource| {
        format!(r#"--set-json=stamp.children=[{{"apiGroups": [""], "resources": ["{resource}"]}}]"#)
    };
    for (arg, word) in [
        ("--set=hostNetwork=true", "kubelet"),
        ("--set=rules.pullSubscription.mode=audit", "mode"),
        ("--set=replicaz=3", "replicaz"),
        ("--set=tls.mode=certManager", "issuerRef"),
        ("--set=tls.mode=secret,tls.secretName=a", "caBundle"),
        (&children("*"), "resources"),
        (&children("pods/status"), "resources"),
        (&children("leases"), "leases"),
        (&children("endpoints"), "endpoints"),
    ] {
        assert_mentions(render(&[arg]).unwrap_err(), &[word]);
    }
    let pod =
        rendered("Deployment", &["--set=hostNetwork=true,webhook.port=10260"])["spec"]["template"]
            ["spec"]
            .take();
    assert_eq!(
        (
            &pod["hostNetwork"],
            &pod["containers"][0]["ports"][0]["containerPort"]
        ),
        (&json!(true), &json!(10260))
    );
}

#[test]
fn cert_manager_is_asked_for_the_services_name() {
    let args = ["--set=tls.mode=certManager,tls.issuerRef.name=ca"];
    let certificate = rendered("Certificate", &args);
    assert_eq!(
        certificate["spec"]["dnsNames"],
        json!(["tidegate.tidegate-system.svc"])
    );
    let annotations =
        rendered("MutatingWebhookConfiguration", &args)["metadata"]["annotations"].take();
    assert_eq!(
        annotations["cert-manager.io/inject-ca-from"],
        "tidegate-system/tidegate"
    );
    assert_mentions(
        rendered("Deployment", &args),
        &[certificate["spec"]["secretName"].as_str().unwrap()],
    );
    assert!(!render(&args).unwrap().contains("[secrets]"));
}

#[tokio::test]
async fn install_upgrade_uninstall_and_reinstall() {
    let cluster = Cluster::start().await;
    let webhooks = || {
        cluster
            .kubectl(&[
                "get",
                "mutatingwebhookconfiguration,validatingwebhookconfiguration",
                "-ojsonpath={..caBundle}{..generation}",
            ])
            .unwrap()
    };
    cluster.install(&[]);
    let server = cluster
        .serve(cluster.serve_command(TIDEGATE).arg(NO_CONTROLLERS))
        .await;
    cluster
        .apply(&pullsubscription("kept").to_string())
        .unwrap();
    let published = webhooks();
    cluster.install(&["--set=replicas=3"]);
    assert_eq!(
        webhooks(),
        published,
        "neither Helm nor Tidegate rewrites the other's fields"
    );
    drop(server);

    cluster.install(&EVERY_OPTION);
    let pod = the_pod_is_restricted(&cluster).await;
    let server = run_as_the_pod_would(&cluster, &pod).await;
    let mut config_map = controller_configmap("tried", "curt");
    config_map["metadata"]["labels"]["tidegate.dev/controller-manager"] = json!("shop");
    assert_mentions(
        cluster.apply(&config_map.to_string()).unwrap(),
        &["Warning: would be denied", "cart"],
    );
    drop(server);

    output(
        cluster
            .tool("helm")
            .args(["uninstall", "tidegate", "-n", NAMESPACE]),
        "",
    )
    .unwrap();
    assert_eq!(webhooks(), "");
    cluster.kubectl(&["get", "pullsubscription/kept"]).unwrap();
    reinstall_with_a_certificate_of_ones_own(&cluster).await;
    cluster.kubectl(&["get", "pullsubscription/kept"]).unwrap();
}

async fn the_pod_is_restricted(cluster: &Cluster) -> Value {
    let deployment = Api::<Deployment>::namespaced(cluster.client.clone(), NAMESPACE)
        .get("tidegate")
        .await;
    let mut pod = json!(deployment.unwrap().spec.unwrap().template);
    json_patch::merge(
        &mut pod,
        &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}}),
    );
    cluster
        .kubectl(&[
            "label",
            "namespace/default",
            "pod-security.kubernetes.io/enforce=restricted",
        ])
        .unwrap();
    let mut lax = pod.clone();
    lax["spec"]["securityContext"].take();
    assert_mentions(
        cluster.apply(&lax.to_string()).unwrap_err(),
        &["violates PodSecurity"],
    );
    cluster.apply(&pod.to_string()).unwrap();
    pod
}

/// With the pod's own arguments and environment, but for its ports and its mounts.
async fn run_as_the_pod_would(cluster: &Cluster, pod: &Value) -> Server {
    let catalogues = pod["metadata"]["annotations"]["tidegate.dev/catalogues"]
        .as_str()
        .unwrap();
    std::fs::write(cluster.file("catalogues"), catalogues).unwrap();
    let container = &pod["spec"]["containers"][0];
    let args = container["args"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it.as_str().unwrap());
    let args = args
        .skip(1)
        .filter(|it| !it.contains("listen=") && !it.starts_with("--drain"));
    let mut command = cluster.serve_command(TIDEGATE);
    command
        .args(args.map(|it| it.replace("/etc/tidegate/pod/", cluster.file("").to_str().unwrap())));
    for variable in container["env"].as_array().unwrap() {
        command.env(
            variable["name"].as_str().unwrap(),
            variable["value"].as_str().unwrap(),
        );
    }
    cluster.serve(command.arg(NO_CONTROLLERS)).await
}

async fn reinstall_with_a_certificate_of_ones_own(cluster: &Cluster) {
    let host = cluster.webhook.ip().to_string();
    let install = |folder: &str| {
        write_pair(&cluster.file(folder), &host);
        let bundle = format!(
            "--set-file=tls.caBundle={}",
            cluster.file(folder).join("ca.crt").display()
        );
        cluster.install(&["--set=tls.mode=secret,tls.secretName=own", &bundle]);
    };
    install("other");
    write_pair(&cluster.file("own"), &host);
    let mut command = cluster.serve_command(TIDEGATE);
    command
        .arg(NO_CONTROLLERS)
        .args(file_flags(&cluster.file("own")));
    let mut server = Server::spawn(&mut command, cluster.webhook);
    let untrusted = async || {
        server
            .get("/readyz")
            .await
            .is_err_and(|it| it.contains("caBundle"))
    };
    until("it to say why it is unready", untrusted).await;
    server.get("/healthz").await.unwrap();
    install("own");
    server.ready().await;
    cluster.admitting().await;
}
