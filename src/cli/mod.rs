//! The command line: parses the arguments, runs one command and gives its exit status.

mod check;
mod cluster;
mod controllers;
mod output;
mod status;
mod subresources;

use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;

use crate::adapter;
use crate::health::Kinds;
use crate::manager::{self, Registry};
use crate::serve;
use crate::telemetry::logging::chain;
use crate::tls;
use output::Exit;

/// Guards and runs Pub/Sub workloads on Kubernetes
#[derive(Parser)]
#[command(
    name = "tidegate",
    version,
    max_term_width = 110,
    after_help = "Exit status: 0 fine, 1 refused or unhealthy, 2 could not tell."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the webhooks, and run the controllers while this replica leads
    #[command(after_help = examples(&[
        "tidegate serve --standalone --owners examples/owner.yaml",
        "tidegate serve --kubeconfig tidegate.kubeconfig --controllers='*,pruner'",
    ]))]
    Serve(Box<serve::ServeArgs>),
    /// Stream a Pub/Sub subscription to an HTTP sink as CloudEvents
    #[command(after_help = examples(&[
        "tidegate adapter --project acme --topic orders --subscription billing \\",
        "  --adapter-type pubsub_pull --sink http://localhost:8080/",
    ]))]
    Adapter(Box<adapter::AdapterArgs>),
    /// Give the server's verdicts on manifests, or on what a cluster has stored
    #[command(after_help = examples(&[
        "tidegate check deploy/ --patch",
        "helm template shop ./chart | tidegate check -",
        "tidegate check --cluster",
    ]))]
    Check(check::CheckArgs),
    /// Show the health and pods of a workload
    #[command(after_help = examples(&[
        "tidegate status pullsubscription/orders -n shop",
        "tidegate status ksvc/fulfil --wait --timeout 10m",
    ]))]
    Status(status::StatusArgs),
    /// List an owner's children by stamp, and prune the outdated ones
    #[command(after_help = examples(&[
        "tidegate subresources widget/blue -n shop",
        "tidegate subresources widget/blue -n shop --prune --dry-run",
    ]))]
    Subresources(subresources::SubresourcesArgs),
    /// List the controllers, aliases and defaults of a controller manager
    #[command(after_help = examples(&[
        "tidegate controllers",
        "tidegate controllers --manager kube-controller-manager-1.32 -o json",
    ]))]
    Controllers(controllers::ControllersArgs),
    /// Print shell completions
    #[command(after_help = examples(&[
        "source <(tidegate completions bash)",
        "tidegate completions fish > ~/.config/fish/completions/tidegate.fish",
    ]))]
    Completions {
        /// The shell to complete in
        shell: Shell,
    },
}

fn examples(commands: &[&str]) -> String {
    format!("Examples:\n  {}", commands.join("\n  "))
}

/// Runs `tidegate` with these controllers and these workload kinds.
///
/// Each command builds the runtime that suits it, so call this from a plain `main`.
pub fn main(registry: Registry, kinds: Kinds) -> ExitCode {
    tls::install_crypto_provider();
    run(registry, &kinds)
        .unwrap_or_else(|error| {
            output::note(&output::error_line(chain(error.as_ref())));
            Exit::CouldNotTell
        })
        .into()
}

fn run(registry: Registry, kinds: &Kinds) -> anyhow::Result<Exit> {
    let command = Cli::command().mut_subcommand("serve", |it| manager::add_flags(it, &registry));
    let matches = command.clone().get_matches();
    match Cli::from_arg_matches(&matches)?.command {
        Command::Serve(args) => {
            let flags = matches.subcommand_matches("serve").unwrap_or(&matches);
            serve::run(&args, flags, &registry).map(|()| Exit::Fine)
        }
        Command::Adapter(args) => adapter::run(*args).map(|()| Exit::Fine),
        Command::Check(args) => block_on(check::run(&args, &registry)),
        Command::Status(args) => block_on(status::run(&args, kinds)),
        Command::Subresources(args) => block_on(subresources::run(&args)),
        Command::Controllers(args) => controllers::run(&args, &registry),
        Command::Completions { shell } => completions(shell, command),
    }
}

fn block_on(command: impl Future<Output = anyhow::Result<Exit>>) -> anyhow::Result<Exit> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    runtime
        .context("cannot start the runtime")?
        .block_on(command)
}

fn completions(shell: Shell, mut command: clap::Command) -> anyhow::Result<Exit> {
    // Into memory first, because the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "tidegate", &mut script);
    output::print(&String::from_utf8(script)?)?;
    Ok(Exit::Fine)
}
