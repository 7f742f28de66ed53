//! `tidegate check`: the server's verdicts on manifests, or on what a cluster has stored.

mod api_server;
mod files;
mod report;
mod stored;

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::cluster::ClusterArgs;
use super::controllers::CataloguesArgs;
use super::output::{self, Exit, Format, OutputArgs};
use crate::admission::{Owners, Rules};
use crate::labels::{GENERATION, Mode, VERSION};
use crate::manager::Registry;
use crate::manifests;
use crate::telemetry::metrics::Metrics;
use report::Report;

#[derive(clap::Args)]
#[command(
    mut_arg("kubeconfig", |flag| flag.conflicts_with("paths")),
    mut_arg("context", |flag| flag.conflicts_with("paths")),
    mut_arg("namespace", |flag| flag.help(
        "The namespace of manifests that name none; with --cluster, the only one to read"
    )),
)]
pub struct CheckArgs {
    /// Files and folders of YAML or JSON; - is standard input
    #[arg(value_name = "PATH", required_unless_present = "cluster")]
    paths: Vec<PathBuf>,
    /// Judge the objects that the cluster has stored, and list those that knative-gcp still owns
    #[arg(long, conflicts_with_all = ["paths", "owners", "stamp", "patch"])]
    cluster: bool,
    /// Also list the allowed objects, with the JSON Patch that the server would apply
    #[arg(long)]
    patch: bool,
    /// Manifests that stand in for the cluster's owners; owned objects are then stamped
    #[arg(long, value_name = "PATH")]
    owners: Vec<PathBuf>,
    /// What those stamps record
    #[arg(long, value_name = "MODE", default_value = GENERATION, requires = "owners", value_parser = mode())]
    stamp: Mode,
    #[command(flatten)]
    catalogues: CataloguesArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    connection: ClusterArgs,
}

fn mode() -> impl TypedValueParser<Value = Mode> {
    PossibleValuesParser::new([GENERATION, VERSION]).map(|name| match name.as_str() {
        VERSION => Mode::Version,
        _ => Mode::Generation,
    })
}

pub async fn run(args: &CheckArgs, registry: &Registry) -> anyhow::Result<Exit> {
    let catalogues = args.catalogues.load(registry)?;
    let owners = Owners::from_manifests(&manifests::objects(&args.owners)?, &Metrics::default());
    let rules = Rules::new(catalogues.clone(), owners.map_err(anyhow::Error::msg)?);
    let mut report = Report::new(args.patch);
    if args.cluster {
        stored::check(&args.connection, &catalogues, &rules, &mut report).await?;
    } else {
        files::check(args, &rules, &mut report);
    }
    if args.output.format == Format::Text {
        output::note(
            &report
                .errors
                .iter()
                .map(output::error_line)
                .collect::<String>(),
        );
    }
    args.output.print(&report, Report::text)?;
    Ok(report.exit())
}
