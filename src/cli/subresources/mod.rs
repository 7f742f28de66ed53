//! `tidegate subresources`: an owner's children by stamp, and pruning the outdated ones.

mod listing;
mod prune;
mod report;

use super::cluster::{ClusterArgs, ObjectName};
use super::output::{Exit, OutputArgs};
use listing::Search;
use report::Report;

const REQUESTS_AT_ONCE: usize = 8;

#[derive(Debug, clap::Args)]
pub struct SubresourcesArgs {
    /// The owner, such as widget/blue
    #[arg(value_name = "KIND/NAME")]
    owner: ObjectName,
    /// Look only for children of these kinds [default: all]
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    kinds: Vec<String>,
    /// Show only the outdated children
    #[arg(long)]
    old: bool,
    /// Delete the outdated children, after showing them and asking
    #[arg(long)]
    prune: bool,
    /// Show what --prune would delete, and delete nothing
    #[arg(long, requires = "prune")]
    dry_run: bool,
    /// Do not ask
    #[arg(short, long, requires = "prune")]
    yes: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub async fn run(args: &SubresourcesArgs) -> anyhow::Result<Exit> {
    let cluster = args.cluster.connect().await?;
    let search = Search::new(&cluster, &args.owner, &args.kinds)?;
    let listing = search.run().await?;
    let mut report = Report::new(&search, &listing, args.old || args.prune);
    if args.prune {
        prune::run(args, &search, &listing, &mut report).await?;
    }
    args.output.print(&report, Report::text)?;
    Ok(report.exit())
}
