//! Serves a CPU profile and the runtime's scheduling figures. Neither costs anything until asked for.

use std::time::Duration;

use axum::{
    Router,
    extract::{Query, State},
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use pprof::{Frames, ProfilerGuardBuilder, Symbol, protos::Message};
use serde::Deserialize;
use serde_json::json;
use tokio::{
    runtime::Handle,
    sync::watch,
    time::{Instant, sleep},
};

use crate::options::Options;

const LONGEST_SECONDS: u64 = 300;
/// Just off 100, so that it does not beat in time with periodic work.
const SAMPLES_A_SECOND: i32 = 99;
/// Unwinding from a signal that interrupted one of these can deadlock.
const UNSAFE_TO_UNWIND: [&str; 4] = ["libc", "libgcc", "pthread", "vdso"];
const PROBE_INTERVAL: Duration = Duration::from_millis(5);

type Live = State<watch::Receiver<Options>>;
type Refusal = (StatusCode, String);

#[derive(Deserialize)]
struct Window {
    seconds: Option<u64>,
}

impl Window {
    fn or(&self, default_seconds: u64) -> Result<Duration, Refusal> {
        match self.seconds.unwrap_or(default_seconds) {
            seconds @ 1..=LONGEST_SECONDS => Ok(Duration::from_secs(seconds)),
            _ => Err((
                StatusCode::BAD_REQUEST,
                format!("seconds must be from 1 to {LONGEST_SECONDS}\n"),
            )),
        }
    }
}

pub(super) fn routes(options: watch::Receiver<Options>) -> Router {
    Router::new()
        .route("/debug/pprof/profile", get(cpu_profile))
        .route("/debug/runtime", get(scheduling))
        .with_state(options)
}

async fn cpu_profile(
    State(options): Live,
    Query(window): Query<Window>,
) -> Result<impl IntoResponse, Refusal> {
    if !options.borrow().profiling {
        return Err(off("--profiling"));
    }
    let window = window.or(30)?;
    let profiler = ProfilerGuardBuilder::default()
        .frequency(SAMPLES_A_SECOND)
        .blocklist(&UNSAFE_TO_UNWIND);
    let profiler = profiler.build().map_err(|error| match error {
        pprof::Error::Running => (
            StatusCode::CONFLICT,
            "a profile is already being taken\n".to_owned(),
        ),
        other => failed(other),
    })?;
    sleep(window).await;
    // Resolving symbols takes long enough to delay an admission request.
    let profile = tokio::task::spawn_blocking(move || {
        let mut report = profiler.report();
        report
            .frames_post_processor(drop_samplers_frames)
            .build()?
            .pprof()
    });
    let profile = profile.await.map_err(failed)?.map_err(failed)?;
    Ok((
        [(CONTENT_TYPE, "application/octet-stream")],
        profile.encode_to_vec(),
    ))
}

/// Where they are not inlined, the sampler's own frames top every stack and take all of its time.
fn drop_samplers_frames(stack: &mut Frames) {
    let is_samplers = |frame: &&Vec<Symbol>| {
        frame
            .iter()
            .any(|symbol| symbol.name().contains("backtrace::"))
    };
    let count = stack.frames.iter().take_while(is_samplers).count();
    stack.frames.drain(..count);
}

/// Watches the runtime for a while: how busy each worker is, and how long a ready task waits.
async fn scheduling(
    State(options): Live,
    Query(window): Query<Window>,
) -> Result<impl IntoResponse, Refusal> {
    if !options.borrow().contention_profiling {
        return Err(off("--profiling and --contention-profiling"));
    }
    let window = window.or(1)?;
    let runtime = Handle::current().metrics();
    let workers = || -> Vec<_> {
        let totals = |n| {
            (
                runtime.worker_total_busy_duration(n),
                runtime.worker_park_count(n),
            )
        };
        (0..runtime.num_workers()).map(totals).collect()
    };
    let (began, before) = (Instant::now(), workers());
    let (mut delays, mut deepest_queue) = (Vec::new(), 0);
    while delays.is_empty() || began.elapsed() < window {
        // From another thread, as a task spawned by a worker would jump that worker's queue.
        let probe = tokio::task::spawn_blocking(|| {
            let ready = Instant::now();
            tokio::spawn(async move { ready.elapsed() })
        });
        delays.push(probe.await.map_err(failed)?.await.map_err(failed)?);
        deepest_queue = runtime.global_queue_depth().max(deepest_queue);
        sleep(PROBE_INTERVAL).await;
    }
    let seconds = began.elapsed().as_secs_f64();
    let workers = workers().into_iter().zip(before).map(|(after, before)| {
        json!({"busyRatio": (after.0 - before.0).as_secs_f64() / seconds, "parks": after.1 - before.1})
    });
    delays.sort_unstable();
    let percentile = |percent: usize| delays[(delays.len() - 1) * percent / 100].as_secs_f64();
    let figures = json!({
        "seconds": seconds,
        "workers": workers.collect::<Vec<_>>(),
        "aliveTasks": runtime.num_alive_tasks(),
        "deepestGlobalQueue": deepest_queue,
        "schedulingDelaySeconds": {"p50": percentile(50), "p99": percentile(99), "max": percentile(100)},
    });
    Ok((
        [(CONTENT_TYPE, "application/json")],
        format!("{figures:#}\n"),
    ))
}

fn off(flags: &str) -> Refusal {
    (
        StatusCode::NOT_FOUND,
        format!("this is served only with {flags}\n"),
    )
}

fn failed(error: impl std::fmt::Display) -> Refusal {
    (
        StatusCode::INTERNAL_SERVER_ERROR,
        format!("cannot profile: {error}\n"),
    )
}
