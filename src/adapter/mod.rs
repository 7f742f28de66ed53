//! The receive adapter: streams a subscription to its sink as CloudEvents, at least once.
//!
//! `pull` keeps each `stream` open and feeds the `dispatch`er, which takes a message in when the
//! `budget` allows and settles it by the outcome of its `delivery`.

mod args;
mod backoff;
mod budget;
pub mod convert;
mod delivery;
mod dispatch;
mod endpoint;
mod event_count;
mod keepalive;
mod keys;
mod outcome;
mod pull;
mod reply;
mod stream;
mod trace;

use std::time::Duration;

use anyhow::Context;
use tokio::time::{Instant, timeout_at};

pub use args::AdapterArgs;

use self::convert::Converter;
use self::delivery::Delivery;
use self::dispatch::Dispatcher;
use self::pull::Puller;
use crate::lifecycle::{Readiness, raise_file_limit, termination};
use crate::pullsubscription::Topic;
use crate::telemetry::metrics::Metrics;
use crate::telemetry::traces::Traces;
use crate::telemetry::{logging, probes};

/// From the signal to the end of deliveries, and to the end of the last acks. With the two seconds
/// that spans get, the process is gone within 25 s of a Pod's usual 30.
const DELIVERY_GRACE: Duration = Duration::from_secs(20);
const ACK_GRACE: Duration = Duration::from_secs(23);

/// Runs the adapter until SIGTERM or SIGINT. Call it outside any Tokio runtime.
pub fn run(args: AdapterArgs) -> anyhow::Result<()> {
    logging::init(args.log_level);
    raise_file_limit()?;
    // One thread outruns the streams, and saves the wake-ups between threads. To use more
    // cores, KEDA adds replicas.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let result = runtime.block_on(serve(args));
    // A DNS lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}

async fn serve(args: AdapterArgs) -> anyhow::Result<()> {
    let topic = Topic::parse(&args.topic).with_context(|| {
        let topic = &args.topic;
        format!("PUBSUB_TOPIC_ID {topic:?} is neither a topic ID nor projects/P/topics/T")
    })?;
    let stopping = termination()?;
    let readiness = Readiness::new(stopping.clone());
    let metrics = Metrics::for_process();
    let traces = Traces::start("tidegate-adapter", &args.tracing)
        .context("K_TRACING_CONFIG names an endpoint that cannot be used")?;
    let listener = args.metrics_listen.bind().await?;
    let probes = axum::serve(listener, probes::router(metrics.clone(), readiness.clone()));

    let work = async {
        let mut puller = Puller::new(&args, &metrics, readiness, stopping.clone());
        let Some(project) = puller.project().await else {
            return Ok(());
        };
        let converter = Converter::new(args.adapter_type, &project, topic, &args.subscription);
        let delivery = Delivery::new(&args, converter, &metrics, traces.clone())?;
        let dispatcher = Dispatcher::new(&args, delivery, &metrics);

        let signalled = async {
            stopping.cancelled().await;
            Instant::now()
        };
        let (signalled, ()) = tokio::join!(signalled, puller.pull(&project, &dispatcher));
        dispatcher.drain(signalled + DELIVERY_GRACE).await;
        match timeout_at(signalled + ACK_GRACE, puller.flush()).await {
            Ok(()) => tracing::info!("stopped"),
            Err(_) => tracing::warn!("stopped before Pub/Sub took the last acks"),
        }
        anyhow::Ok(())
    };
    tokio::select! {
        result = work => result?,
        result = probes => result.context("the probes stopped")?,
    }
    if let Some(traces) = traces {
        traces.flush().await;
    }
    Ok(())
}
