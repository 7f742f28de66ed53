//! Leader migration: its file, and a controller that moves between two managers.

use serde_json::json;
use testbed::NAMESPACE;
use tidegate::options::{Migration, Placement, Release};

use crate::{
    election::GLACIAL,
    stage::{Stage, logged, reads},
};

fn file(version: &str, rest: &str) -> String {
    format!(
        "apiVersion: controllermanager.config.k8s.io/{version}\nkind: LeaderMigrationConfiguration\n{rest}"
    )
}

#[test]
fn places_each_controller_by_its_last_entry() {
    let text = file(
        "v1beta1",
        "resourceLock: leases\nleaderName: moving\ncontrollerLeaders:
- {name: job, component: '*'}
- {name: ttl-controller, component: '*'}
- {name: ttl, component: other}
- {name: cronjob, component: me}",
    );
    let migration = Migration::parse(&text, &Release::NEWEST.catalogue(), "me").unwrap();
    assert_eq!(
        ["job", "ttl", "cronjob", "deployment"]
            .map(|name| migration.placement(&format!("{name}-controller"))),
        [
            Placement::MigrationLease,
            Placement::Elsewhere,
            Placement::MigrationLease,
            Placement::MainLease
        ]
    );
}

#[test]
fn refuses_a_faulty_file() {
    for (version, rest, causes) in [
        (
            "v1",
            "controllerLeaders: [{name: jbo}]",
            &["leaderName", "[0].component", r#"did you mean "job""#][..],
        ),
        (
            "v1",
            "leaderName: a\nleaders: []",
            &["unknown field `leaders`"],
        ),
        (
            "v1",
            "leaderName: a\nresourceLock: leases",
            &["not a field of v1"],
        ),
        (
            "v1alpha1",
            "leaderName: a\nresourceLock: endpoints",
            &[r#"must be "leases""#],
        ),
        ("v2", "leaderName: a", &["apiVersion"]),
    ] {
        let faults =
            Migration::parse(&file(version, rest), &Release::NEWEST.catalogue(), "me").unwrap_err();
        assert_eq!(faults.len(), causes.len(), "{faults:?}");
        assert!(
            faults
                .iter()
                .zip(causes)
                .all(|(fault, cause)| fault.contains(cause)),
            "{faults:?}"
        );
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_controller_moves_between_managers_and_never_runs_in_both() {
    let stage = Stage::set(&[]).await;
    let manager = async |replica: &str, component: &str, owner: &str| {
        let path = stage.cluster.file(&format!("{replica}.yaml"));
        let rest = format!(
            "leaderName: moving\ncontrollerLeaders: [{{name: heartbeat, component: {owner}}}]"
        );
        std::fs::write(&path, file("v1", &rest)).unwrap();
        let mut command = stage.command(replica, &GLACIAL);
        command.arg("--enable-leader-migration").args([
            format!("--controllers-configmap={component}"),
            format!("--leader-migration-config={}", path.display()),
            format!("--leader-migration-component={component}"),
            format!("--leader-elect-resource-name={component}"),
        ]);
        Stage::join(&mut command).await
    };
    let runs = async |server, controller: &str, running: bool| {
        let label = format!(r#"controller="{controller}-controller""#);
        reads(
            server,
            "tidegate_controller_running",
            &[&label],
            running.into(),
        )
        .await;
    };

    let select = |component: &str, controllers: &str| {
        let metadata = json!({"name": component, "namespace": NAMESPACE});
        let data = json!({"controllers": controllers});
        let object =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
        stage.cluster.apply(&object.to_string()).unwrap();
    };

    select("from", "key-count,heartbeat");
    select("to", "key-count,heartbeat");
    let old = manager("old", "from", "from").await;
    stage.beating("old").await;
    let upgraded = manager("upgraded", "from", "to").await;
    let new = manager("new", "to", "to").await;
    runs(&new, "key-count", true).await;
    logged(&new, "/moving").await;
    stage.beating("old").await;
    runs(&new, "heartbeat", false).await;

    // Turning the controller off gives up the second Lease, in either direction.
    select("from", "key-count");
    stage.beating("new").await;
    select("from", "key-count,heartbeat");
    stage.beating("new").await;
    select("to", "key-count");
    stage.beating("old").await;
    select("to", "key-count,heartbeat");
    stage.beating("old").await;

    old.process.signal("TERM");
    stage.beating("new").await;
    reads(&new, "tidegate_leader", &[r#"lease="migration""#], 1.0).await;
    runs(&upgraded, "key-count", true).await;
    stage.beating("new").await;
    runs(&upgraded, "heartbeat", false).await;
    assert_eq!(stage.turns(), ["old", "new", "old", "new"]);
}
