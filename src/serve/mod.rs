//! `tidegate serve`: wires the webhooks, their certificate and the controller manager together.
//!
//! Every replica serves webhooks, and the one that leads runs the controllers too. On SIGTERM the
//! controllers stop and the Lease is released at once, while the webhooks drain.

mod args;
mod settings;
mod site;
mod tasks;

use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use clap::ArgMatches;
use tokio::sync::SetOnce;

pub use args::ServeArgs;
use site::Cluster;
use tasks::Tasks;

use crate::admission::{self, Limits, Rules};
use crate::lifecycle::{self, Readiness};
use crate::listen::Listen;
use crate::manager::{Manager, Registry};
use crate::telemetry::logging::{self, Levels};
use crate::telemetry::metrics::Metrics;
use crate::telemetry::probes;
use crate::telemetry::traces::{TraceConfig, Traces};
use crate::tls::{Listener, Served};

/// Long enough for a Service's endpoints to forget the pod, and well inside its grace of 30 s.
const DRAIN: Duration = Duration::from_secs(10);
/// More than any API server can keep busy. One for each core of a large node would only take memory.
const MAX_WORKERS: usize = 4;

/// Serves until SIGTERM or SIGINT. `matches` holds the flags that [`crate::manager::add_flags`]
/// added for `registry`. Call it outside any Tokio runtime.
pub fn run(args: &ServeArgs, matches: &ArgMatches, registry: &Registry) -> anyhow::Result<()> {
    let levels = logging::init(args.log_level);
    let manager = Manager::new(registry, matches)?;
    lifecycle::raise_file_limit()?;
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(cores.min(MAX_WORKERS))
        .enable_all()
        .build()?;
    let result = runtime.block_on(serve(args, manager, levels));
    // A DNS lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}

async fn serve(args: &ServeArgs, manager: Manager, levels: Levels) -> anyhow::Result<()> {
    let stopping = lifecycle::termination()?;
    let readiness = Readiness::new(stopping.clone());
    let metrics = Metrics::for_process();
    let cluster = Cluster::connect(args).await?;
    let owners = site::owners(args, cluster.as_ref(), &metrics)?;
    let rules =
        Arc::new(Rules::new(manager.catalogues(), owners).warn_only(args.warn_only.clone()));
    let tracing = TraceConfig {
        endpoint: args.otlp_endpoint.clone(),
        ..TraceConfig::default()
    };
    let traces = Traces::start("tidegate", &tracing).context("--otlp-endpoint cannot be used")?;

    let bind = |it: Listen| {
        if args.standalone {
            it.or_loopback()
        } else {
            it
        }
        .bind()
    };
    let (secure, plain) = (bind(args.listen).await?, bind(args.metrics_listen).await?);
    let addresses = (secure.local_addr()?, plain.local_addr()?);
    let served = Served::new(&metrics);
    let listener = Listener::new(secure, served.clone(), args.tls.client_ca_file.as_deref())?;
    let keeper = site::keeper(args, cluster.as_ref(), served, readiness.clone())?;
    tracing::info!(webhooks = %addresses.0, metrics = %addresses.1, "listening");

    let mut tasks = Tasks::default();
    let probes = probes::router(metrics.clone(), readiness.clone()).merge(manager.routes());
    tasks.spawn("probes", axum::serve(plain, probes).into_future());
    let auth_known = Arc::new(SetOnce::new_with(cluster.is_none().then_some(())));
    if let Some(Cluster { client, .. }) = &cluster {
        readiness.set_unready("waiting for the API server");
        let auth = settings::follow_auth(client.clone(), rules.clone(), auth_known.clone());
        tasks.spawn("config-gcp-auth", auth);
        let logging = settings::follow_logging(client.clone(), levels, args.log_level);
        tasks.spawn("config-logging", logging);
    }
    tasks.spawn("certificates", async move {
        // With no certificate nothing is admitted, so no object misses its default credentials.
        auth_known.wait().await;
        keeper.run().await;
    });

    let limits = Limits::new(usize::from(args.max_body_mib) << 20);
    let router = admission::router(rules, limits, &metrics, traces.clone());
    let drain = args
        .drain
        .or(cluster.is_some().then_some(DRAIN))
        .unwrap_or_default();
    let webhooks = tokio::spawn(listener.serve(router, stopping.clone(), drain));
    let controllers = tokio::spawn(async move {
        let Some(Cluster { config, .. }) = cluster else {
            return Ok(());
        };
        let namespace = config.default_namespace.clone();
        manager.run(config, namespace, metrics, stopping).await
    });
    let webhooks = async { webhooks.await.context("the webhooks died") };
    let controllers = async { Ok(controllers.await.context("the controller manager died")??) };
    tokio::select! {
        stopped = futures::future::try_join(webhooks, controllers) => stopped?,
        death = tasks.death() => return Err(death),
    };
    if let Some(traces) = traces {
        traces.flush().await;
    }
    tracing::info!("stopped");
    Ok(())
}
