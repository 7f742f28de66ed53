//! What the manager does for a controller: the library's API, run in this process.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use k8s_openapi::api::core::v1::{ConfigMap, ObjectReference};
use kube::{
    Api, ResourceExt,
    config::Kubeconfig,
    runtime::{Controller, controller::Action, watcher},
};
use parking_lot::Mutex;
use testbed::{Cluster, metric, until};
use tidegate::{
    manager::{
        Context, EventType, Manager, Outcome, Registration, Registry, StartError, add_flags,
    },
    telemetry::metrics::Metrics,
};
use tokio_util::sync::CancellationToken;

use crate::stage::event;

async fn idle(_: Context, (): ()) -> Result<Outcome, StartError> {
    Ok(Outcome::Started)
}

#[test]
fn a_repeated_name_or_flag_is_refused() {
    #[derive(Clone, clap::Args)]
    struct Clashing {
        #[arg(long)]
        profiling: bool,
    }
    let mut registry = Registry::new();
    registry
        .register(Registration::new("a", "", idle).alias("b"))
        .unwrap();
    for (controller, cause) in [
        (
            Registration::new("a", "", idle),
            r#"name "a" is already taken"#,
        ),
        (
            Registration::new("b", "", idle),
            r#"name "b" is already taken"#,
        ),
        (
            Registration::new("c", "", idle).alias("a"),
            r#"name "a" is already taken"#,
        ),
        (Registration::new("-c", "", idle), "must start with"),
        (
            Registration::new("c", "", |context, _: Clashing| idle(context, ())),
            "--profiling is already taken",
        ),
    ] {
        let error = registry.register(controller).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(registry.catalogue().controllers().len(), 1);
}

/// Fails to start, then loses its task to a panic, then runs.
fn flaky() -> Registration {
    let starts = AtomicUsize::new(0);
    Registration::new("flaky", "", move |context: Context, (): ()| {
        let earlier = starts.fetch_add(1, SeqCst);
        async move {
            match earlier {
                0 => return Err("IMAGE is not set".into()),
                1 => context.spawn("fragile", async { panic!("as the test intends") }),
                _ => context.spawn("steady", std::future::pending()),
            }
            Ok(Outcome::Started)
        }
    })
}

/// Reconciles ConfigMaps, of which "bad" fails and "worse" panics, and notes each attempt.
fn reconciler(
    attempts: Arc<Mutex<Vec<String>>>,
    kept: Arc<Mutex<Option<Context>>>,
) -> Registration {
    Registration::new("reconciler", "", move |context: Context, (): ()| {
        let api = Api::<ConfigMap>::namespaced(context.client(), context.namespace());
        let attempts = attempts.clone();
        context.drive(
            Controller::new(api, watcher::Config::default()),
            move |object| {
                attempts.lock().push(object.name_any());
                async move {
                    match object.name_any().as_str() {
                        "bad" => Err("bad object"),
                        "worse" => panic!("as the test intends"),
                        _ => Ok(Action::await_change()),
                    }
                }
            },
        );
        *kept.lock() = Some(context);
        async { Ok(Outcome::Started) }
    })
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn controllers_are_started_supervised_and_stopped() {
    let cluster = Cluster::start().await;
    let api = Api::<ConfigMap>::namespaced(cluster.client.clone(), "default");
    for name in ["good", "bad", "worse"] {
        let object =
            serde_json::from_value(serde_json::json!({"metadata": {"name": name}})).unwrap();
        api.create(&Default::default(), &object).await.unwrap();
    }
    let (attempts, kept) = (
        Arc::<Mutex<Vec<String>>>::default(),
        Arc::<Mutex<Option<Context>>>::default(),
    );
    let skips = Arc::new(AtomicUsize::new(0));
    let skipped = skips.clone();
    let skipper = Registration::new("skipper", "", move |_, (): ()| {
        skipped.fetch_add(1, SeqCst);
        async { Ok(Outcome::Skipped("nothing to do".to_owned())) }
    });
    let mut registry = Registry::new();
    for controller in [flaky(), skipper, reconciler(attempts.clone(), kept.clone())] {
        registry.register(controller).unwrap();
    }
    let flags = [
        "serve",
        "--leader-elect=false",
        "--min-resync-period=300ms",
        "--controller-start-interval=200ms",
    ];
    let matches = add_flags(clap::Command::new("serve"), &registry).get_matches_from(flags);
    let kubeconfig = Kubeconfig::read_from(cluster.file("admin.kubeconfig")).unwrap();
    let config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default())
        .await
        .unwrap();
    let (metrics, stopping, began) = (Metrics::default(), CancellationToken::new(), Instant::now());
    let manager = Manager::new(&registry, &matches).unwrap();
    let manager = tokio::spawn(manager.run(
        config,
        "default".to_owned(),
        metrics.clone(),
        stopping.clone(),
    ));
    let read = |name, label| metric(&metrics.render().unwrap(), name, &[label]);

    until("the third controller", async || kept.lock().is_some()).await;
    assert!(began.elapsed() >= Duration::from_millis(3 * 200));
    let context = kept.lock().take().unwrap();

    let tried = |name: &str| {
        attempts
            .lock()
            .iter()
            .filter(|tried| *tried == name)
            .count()
    };
    until("resyncs and retries", async || {
        ["good", "bad", "worse"].iter().all(|name| tried(name) >= 3)
    })
    .await;
    assert!(read("tidegate_reconcile_total", r#"result="success""#) >= 2.0);
    assert!(read("tidegate_reconcile_total", r#"result="error""#) >= 4.0);
    assert_eq!(
        read("tidegate_controller_failures_total", "reconciler"),
        0.0
    );

    event(&cluster, "ControllerFailed", "IMAGE is not set").await;
    event(
        &cluster,
        "ControllerFailed",
        r#"its task "fragile" panicked"#,
    )
    .await;
    until("its third start", async || {
        read("tidegate_controller_running", "flaky") == 1.0
    })
    .await;
    assert_eq!(read("tidegate_controller_failures_total", "flaky"), 2.0);
    assert_eq!(
        (
            skips.load(SeqCst),
            read("tidegate_controller_running", "skipper")
        ),
        (1, 0.0)
    );

    events_fold_only_when_they_repeat(&cluster, &context).await;

    stopping.cancel();
    manager.await.unwrap().unwrap();
    assert!(context.stop_token().is_cancelled());
    assert_eq!(read("tidegate_controller_running", ""), 0.0);
    let refusal = context
        .client()
        .apiserver_version()
        .await
        .unwrap_err()
        .to_string();
    assert!(refusal.contains("the controller is stopped"), "{refusal}");
}

async fn events_fold_only_when_they_repeat(cluster: &Cluster, context: &Context) {
    let about = ObjectReference {
        kind: Some("ConfigMap".to_owned()),
        namespace: Some("default".to_owned()),
        name: Some("a-".repeat(126) + "a"),
        ..Default::default()
    };
    for note in ["first cause", "first cause", &"é".repeat(2000)] {
        context
            .event(&about, EventType::Warning, "Stuck", note)
            .await;
    }
    assert_eq!(
        event(cluster, "Stuck", "first cause")
            .await
            .series
            .unwrap()
            .count,
        2
    );
    assert_eq!(event(cluster, "Stuck", "é").await.series, None);
}
