//! `tidegate controllers`: the names that a manager's `--controllers` accepts.

use std::path::PathBuf;

use serde::Serialize;

use super::output::{DIM, Exit, GREEN, OutputArgs, PLAIN, Table};
use crate::manager::Registry;
use crate::options::{CatalogueError, Catalogues, KnownController};

#[derive(clap::Args)]
pub struct ControllersArgs {
    /// tidegate, katalyst, kube-controller-manager (the newest known; add -1.32 for that release),
    /// or one of your own
    #[arg(long, value_name = "NAME", default_value = "tidegate")]
    manager: String,
    #[command(flatten)]
    catalogues: CataloguesArgs,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(clap::Args)]
pub struct CataloguesArgs {
    /// YAML that lists the controllers of your own managers
    #[arg(long, value_name = "PATH")]
    catalogues_file: Option<PathBuf>,
}

impl CataloguesArgs {
    pub fn load(&self, registry: &Registry) -> Result<Catalogues, CatalogueError> {
        let built_in = Catalogues::new(registry.catalogue());
        match &self.catalogues_file {
            Some(path) => built_in.load(path),
            None => Ok(built_in),
        }
    }
}

#[derive(Serialize)]
struct Report<'a> {
    manager: &'a str,
    controllers: &'a [KnownController],
}

pub fn run(args: &ControllersArgs, registry: &Registry) -> anyhow::Result<Exit> {
    let catalogues = args.catalogues.load(registry)?;
    let catalogue = catalogues.get(&args.manager).map_err(anyhow::Error::msg)?;
    let report = Report {
        manager: &args.manager,
        controllers: catalogue.controllers(),
    };
    args.output
        .print(&report, |report| table(report.controllers))?;
    Ok(Exit::Fine)
}

fn table(controllers: &[KnownController]) -> String {
    let described = controllers.iter().any(|c| !c.description.is_empty());
    let last_title = if described { "DESCRIPTION" } else { "" };
    let mut table = Table::with_header(&["NAME", "ALIASES", "DEFAULT", last_title]);
    for controller in controllers {
        let aliases = controller.aliases.join(",");
        table.row([
            (PLAIN, controller.name.as_str()),
            if aliases.is_empty() {
                (DIM, "-")
            } else {
                (PLAIN, &aliases)
            },
            if controller.enabled_by_default {
                (GREEN, "on")
            } else {
                (DIM, "off")
            },
            (PLAIN, &controller.description),
        ]);
    }
    table.render()
}
