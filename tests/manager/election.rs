//! Leadership passes between replicas, and between Tidegate and kube-controller-manager.
//!
//! Times are printed and not asserted, but for the bounds that no load on the machine can break.

use std::net::SocketAddr;

use k8s_openapi::jiff::Timestamp;
use testbed::{Cluster, NAMESPACE, Relay, Server, until};
use tokio::net::TcpListener;

use crate::stage::{Stage, logged, reads, seconds_between};

const LEASE: &str = "tidegate";
const LEASE_SECONDS: f64 = 4.0;
const BRISK: [&str; 3] = [
    "--leader-elect-lease-duration=4s",
    "--leader-elect-renew-deadline=3s",
    "--leader-elect-retry-period=500ms",
];
/// Neither expiry nor polling can pass this Lease on before a test gives up.
pub const GLACIAL: [&str; 3] = [
    "--leader-elect-lease-duration=1h",
    "--leader-elect-renew-deadline=40m",
    "--leader-elect-retry-period=10m",
];

async fn leads(server: &Server, leading: bool) {
    reads(
        server,
        "tidegate_leader",
        &[r#"lease="main""#],
        leading.into(),
    )
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn one_replica_leads_at_a_time() {
    let stage = Stage::set(&[]).await;
    a_stopping_leader_hands_over_before_its_drain(&stage).await;
    let survivor = a_frozen_or_cut_off_leader_writes_no_more(&stage).await;
    let survivor = a_killed_leader_is_waited_out(&stage, survivor).await;
    assert_eq!(stage.turns(), ["a", "b", "frozen", "cut", "frozen", "heir"]);
    kube_controller_manager_and_tidegate_exclude_each_other(&stage, survivor).await;
}

async fn a_stopping_leader_hands_over_before_its_drain(stage: &Stage) {
    let mut a = stage
        .replica("a", &[&GLACIAL[..], &["--drain=1h"]].concat())
        .await;
    stage.beating("a").await;
    let mut b = stage.replica("b", &GLACIAL).await;
    stage.beating("a").await;
    leads(&a, true).await;
    leads(&b, false).await;

    let signalled = Timestamp::now();
    a.process.signal("TERM");
    stage.beating("b").await;
    let lease = stage.lease(LEASE).await;
    let took = seconds_between(signalled, lease.acquire_time.unwrap().0);
    println!("leadership passed {took:.3} s after SIGTERM");
    assert_eq!(lease.lease_transitions, Some(1));
    assert_eq!(a.process.status(), None, "it should still be draining");
    leads(&a, false).await;

    b.process.signal("TERM");
    assert!(b.process.exit().await.success());
    assert_eq!(
        stage.lease(LEASE).await.holder_identity.as_deref(),
        Some("")
    );
}

async fn a_frozen_or_cut_off_leader_writes_no_more(stage: &Stage) -> Server {
    let mut frozen = stage.replica("frozen", &BRISK).await;
    stage.beating("frozen").await;
    let link = testbed::address();
    let connect = async || Relay::start(link, &[stage.cluster.address]).await;
    let (relay, kubeconfig) = (connect().await, kubeconfig_through(&stage.cluster, link));
    let relayed = [&BRISK[..], &["--kubeconfig", &kubeconfig]].concat();
    let mut cut = stage.replica("cut", &relayed).await;

    frozen.process.signal("STOP");
    stage.beating("cut").await;
    frozen.process.signal("CONT");
    logged(&frozen, "lost the Lease").await;
    stage.beating("cut").await;
    assert_silent_since_takeover(stage, "frozen").await;
    frozen.ready().await;

    // As in a partition, a new connection is not refused, and never gets an answer.
    relay.cut().await;
    let silence = TcpListener::bind(link).await.unwrap();
    stage.beating("frozen").await;
    leads(&cut, false).await;
    cut.ready().await;
    drop(silence);
    let _relay = connect().await;
    stage.held_for(LEASE, 1.0).await;
    assert_silent_since_takeover(stage, "cut").await;
    frozen
}

async fn assert_silent_since_takeover(stage: &Stage, replica: &str) {
    let takeover = stage.lease(LEASE).await.acquire_time.unwrap().0;
    let mut late = stage.beats();
    late.retain(|beat| beat.replica == replica && beat.time >= takeover);
    assert!(late.is_empty(), "written after {takeover}: {late:?}");
}

async fn a_killed_leader_is_waited_out(stage: &Stage, mut leader: Server) -> Server {
    let heir = stage.replica("heir", &BRISK).await;
    // Deleting the Lease does not stop its holder, so it must not let a standby in either.
    let holder = stage.lease(LEASE).await.holder_identity;
    stage.held_for(LEASE, 0.5).await;
    stage
        .cluster
        .kubectl(&["delete", "lease", LEASE, "-n", NAMESPACE, "--wait=false"])
        .unwrap();
    let last = stage.lease(LEASE).await;
    assert_eq!(last.holder_identity, holder);

    let killed = Timestamp::now();
    leader.process.signal("KILL");
    leader.process.exit().await;
    stage.beating("heir").await;
    let takeover = stage.lease(LEASE).await.acquire_time.unwrap().0;
    println!(
        "leadership passed {:.3} s after SIGKILL, on a 4 s lease",
        seconds_between(killed, takeover)
    );
    assert!(seconds_between(last.renew_time.unwrap().0, takeover) >= LEASE_SECONDS);
    heir
}

async fn kube_controller_manager_and_tidegate_exclude_each_other(stage: &Stage, tidegate: Server) {
    let shared_lease = [
        "--leader-elect=true",
        "--leader-elect-resource-name=tidegate",
        "--leader-elect-resource-namespace=tidegate-system",
        "--controllers=serviceaccount",
    ];
    let kcm = stage
        .cluster
        .run("controller-manager", &[&shared_lease[..], &BRISK].concat());
    let says = |text: &str| kcm.log().to_lowercase().contains(text);
    until("kube-controller-manager to contend", async || {
        says("attempting to acquire")
    })
    .await;
    stage.held_for(LEASE, LEASE_SECONDS + 1.5).await;
    assert!(!says("successfully acquired"));

    tidegate.process.signal("TERM");
    until("kube-controller-manager to lead", async || {
        says("successfully acquired")
    })
    .await;
    let late = stage.replica("late", &BRISK).await;
    stage.held_for(LEASE, LEASE_SECONDS + 0.5).await;
    assert_eq!(late.metric("tidegate_leader_terms_total", &[]).await, 0.0);

    drop(kcm);
    stage.beating("late").await;
}

fn kubeconfig_through(cluster: &Cluster, link: SocketAddr) -> String {
    let direct = std::fs::read_to_string(cluster.file("tidegate.kubeconfig")).unwrap();
    let relayed = direct.replace(&cluster.address.to_string(), &link.to_string());
    let path = cluster.file("relayed.kubeconfig");
    std::fs::write(&path, relayed).unwrap();
    path.display().to_string()
}
