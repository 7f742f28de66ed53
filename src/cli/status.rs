//! `tidegate status`: the health and pods of a workload.

use std::pin::pin;
use std::time::Duration;

use anstyle::Style;
use anyhow::Context;
use futures::StreamExt;
use serde::Serialize;

use super::cluster::{Cluster, ClusterArgs, ObjectName, kind_name};
use super::output::{self, BOLD, DIM, Exit, GREEN, OutputArgs, PLAIN, RED, Table, YELLOW, paint};
use crate::duration;
use crate::health::{self, Health, Kinds, Part, Pod, PodState, Report, Status};

/// Reasons for Unknown that waiting does not cure.
const HOPELESS: [&str; 3] = ["NotFound", "Forbidden", "NotTakenOver"];

#[derive(Debug, clap::Args)]
pub struct StatusArgs {
    /// The workload, such as ksvc/fulfil, deployment/web or pullsubscription/orders
    #[arg(value_name = "KIND/NAME")]
    workload: ObjectName,
    /// Follow the workload until it is Healthy
    #[arg(short, long)]
    wait: bool,
    /// How long to wait; 0 is for ever
    #[arg(long, value_name = "DURATION", default_value = "5m", requires = "wait", value_parser = duration::parse_unsigned)]
    timeout: Duration,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Serialize)]
struct Described<'a> {
    kind: String,
    namespace: &'a str,
    name: &'a str,
    #[serde(flatten)]
    status: Status,
}

pub async fn run(args: &StatusArgs, kinds: &Kinds) -> anyhow::Result<Exit> {
    let Cluster { client, discovery } = args.cluster.connect().await?;
    let (namespace, name) = (client.default_namespace(), args.workload.name.as_str());
    let resource = &discovery.resolve(&args.workload.kind)?.resource;
    let kind = kind_name(resource);
    let target = kinds
        .target(&resource.group, &resource.kind, namespace, name)
        .with_context(|| {
            let known: Vec<_> = kinds
                .resources()
                .map(|resource| kind_name(&resource))
                .collect();
            format!(
                "there is no health rule for {kind}, only for {}",
                known.join(", ")
            )
        })?;
    let status = if args.wait {
        wait(
            health::follow(client.clone(), kinds.clone(), target),
            args.timeout,
        )
        .await?
    } else {
        health::observe(&client, kinds, &target).await
    };
    let exit = match status.report.health {
        Health::Healthy => Exit::Fine,
        Health::Progressing | Health::Degraded => Exit::Failed,
        Health::Unknown => Exit::CouldNotTell,
    };
    args.output.print(
        &Described {
            kind,
            namespace,
            name,
            status,
        },
        describe,
    )?;
    Ok(exit)
}

/// The last status, having logged each step on the way to standard error.
async fn wait(
    statuses: impl futures::Stream<Item = Status>,
    timeout: Duration,
) -> anyhow::Result<Status> {
    let spinner = output::progress("waiting");
    let mut last: Option<Status> = None;
    let following = async {
        let mut statuses = pin!(statuses);
        while let Some(status) = statuses.next().await {
            let Report {
                health,
                reason,
                message,
                ..
            } = &status.report;
            let done = *health == Health::Healthy
                || *health == Health::Unknown && HOPELESS.contains(&reason.as_str());
            if !done
                && last
                    .as_ref()
                    .is_none_or(|last| last.report.message != *message)
            {
                let line = format!(
                    "{}: {}\n",
                    paint(colour(*health), health),
                    paint(PLAIN, message)
                );
                spinner.suspend(|| output::note(&line));
            }
            last = Some(status);
            if done {
                break;
            }
        }
    };
    let limit = if timeout.is_zero() {
        Duration::MAX
    } else {
        timeout
    };
    if tokio::time::timeout(limit, following).await.is_err() {
        spinner
            .suspend(|| output::note(&format!("gave up after {}\n", duration::from_std(timeout))));
    }
    last.context("the API server did not answer in time")
}

fn describe(
    Described {
        kind,
        namespace,
        name,
        status,
    }: &Described,
) -> String {
    let Report {
        health,
        reason,
        message,
        parts,
    } = &status.report;
    let mut text = format!(
        "{} in {namespace} is {} ({})\n{}\n",
        paint(BOLD, format_args!("{kind}/{name}")),
        paint(colour(*health).bold(), health),
        paint(PLAIN, reason),
        paint(PLAIN, message),
    );
    if !parts.is_empty() {
        let mut tree = Table::default();
        add_parts(&mut tree, parts, "");
        text = text + "\n" + &tree.render();
    }
    match status.pods.as_deref() {
        None => text,
        Some([]) => text + "\nNo pods.\n",
        Some(pods) => text + "\n" + &pod_table(pods),
    }
}

fn add_parts(tree: &mut Table, parts: &[Part], indent: &str) {
    for (
        index,
        Part {
            role,
            name,
            informational,
            report,
        },
    ) in parts.iter().enumerate()
    {
        let (branch, below) = if index + 1 == parts.len() {
            ("└─", "   ")
        } else {
            ("├─", "│  ")
        };
        tree.row([
            (PLAIN, format!("{indent}{branch} {role}").as_str()),
            (
                if *informational {
                    DIM
                } else {
                    colour(report.health)
                },
                &report.health.to_string(),
            ),
            (PLAIN, name),
            (DIM, &report.message),
        ]);
        add_parts(tree, &report.parts, &format!("{indent}{below}"));
    }
}

fn pod_table(pods: &[Pod]) -> String {
    let mut table = Table::with_header(&["POD", "STATE", "RESTARTS", "NODE", "REASON"]);
    for pod in pods {
        let style = match pod.state {
            PodState::Ready => GREEN,
            PodState::Starting => YELLOW,
            PodState::Failing => RED,
            PodState::Terminating | PodState::Finished => DIM,
        };
        table.row([
            (PLAIN, pod.name.as_str()),
            (style, &format!("{:?}", pod.state)),
            (PLAIN, &pod.restarts.to_string()),
            (PLAIN, if pod.node.is_empty() { "-" } else { &pod.node }),
            (PLAIN, &pod.reason),
        ]);
    }
    table.render()
}

fn colour(health: Health) -> Style {
    match health {
        Health::Healthy => GREEN,
        Health::Progressing | Health::Unknown => YELLOW,
        Health::Degraded => RED,
    }
}
