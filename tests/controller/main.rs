//! The PullSubscription controller, under the chart's service account, against a real API server,
//! kube-controller-manager and Pub/Sub emulator.
//!
//! A cluster takes seconds to start, so each test runs many scenarios, each in its own namespace.

mod crashes;
mod data_plane;
mod deletion;
mod destinations;
mod guide;
mod identity;
mod install;
mod migration;
mod subscriptions;
mod wake;

use std::process::Command;

use testbed::Server;
use testbed::world::{self, World};

const TIDEGATE: &str = env!("CARGO_BIN_EXE_tidegate");

/// `tidegate serve` without fast wake, which has tests of its own.
fn serve(world: &World) -> Command {
    let mut command = world.serve_command();
    command.arg("--fast-wake=false");
    command
}

/// The only replica, which answers the webhooks and needs no election.
async fn serve_alone(world: &World, flags: &[&str]) -> Server {
    world
        .cluster
        .serve(serve(world).arg("--leader-elect=false").args(flags))
        .await
}

#[tokio::test(flavor = "multi_thread")]
async fn pull_subscriptions_are_reconciled() {
    let world = &World::start(TIDEGATE).await;
    world.cluster.install(&[]);
    world::install_keda(&world.cluster).await;
    destinations::CHANNEL.install(&world.cluster, None).await;
    world
        .map_accounts(&["shared", "theirs", "moved", "refused", "doomed"])
        .await;
    world.run_controller_manager(world::ALL_CONTROLLERS);
    let limit = r#"--allowed-projects={"*": ["acme", "partner", "closed"]}"#;
    let server = serve_alone(world, &[limit]).await;
    futures::future::join_all::<[futures::future::LocalBoxFuture<()>; _]>([
        Box::pin(data_plane::children_are_stamped_owned_and_collected(world)),
        Box::pin(data_plane::names_of_any_length_work(world)),
        Box::pin(data_plane::drift_is_repaired_and_replicas_are_left(world)),
        Box::pin(data_plane::a_failing_scaled_object_is_reported(world)),
        Box::pin(data_plane::a_failing_adapter_is_reported(world)),
        Box::pin(destinations::a_sink_is_followed(world)),
        Box::pin(destinations::a_transformer_is_never_bypassed(world)),
        Box::pin(subscriptions::settings_change_in_place(world)),
        Box::pin(subscriptions::a_backlog_outlives_its_topic(world)),
        Box::pin(subscriptions::an_adopted_one_is_left_as_it_is(world)),
        Box::pin(subscriptions::failures_name_cause_and_cure(world)),
        Box::pin(subscriptions::a_passing_fault_is_not_reported(world)),
        Box::pin(identity::a_grant_goes_with_its_last_user(world)),
        Box::pin(identity::what_the_user_made_is_left(world)),
        Box::pin(identity::a_grant_follows_the_service_account(world)),
        Box::pin(deletion::it_waits_for_pub_sub_and_for_nothing_else(world)),
        Box::pin(deletion::it_finishes_with_the_namespace(world)),
    ])
    .await;
    install::adapters_follow_the_config_maps(world, &server).await;
    install::a_restart_writes_nothing(world, server, limit).await;
}
