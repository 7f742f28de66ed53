//! Shows what pruning would delete, asks, and deletes what still may go.

use std::collections::HashSet;
use std::io;

use anyhow::{Context, bail};
use futures::{StreamExt, stream};
use serde_json::json;

use super::listing::{Listing, Search};
use super::report::{Action, Report};
use super::{REQUESTS_AT_ONCE, SubresourcesArgs};
use crate::cli::output;
use crate::subresources::{self, Child, Deletion, Plan};
use crate::telemetry::logging::chain;

const CHANGED: &str = "it or its owner has changed since it was listed";

pub async fn run(
    args: &SubresourcesArgs,
    search: &Search<'_>,
    listing: &Listing,
    report: &mut Report<'_>,
) -> anyhow::Result<()> {
    let Plan { delete, held } = match subresources::plan(&json!(listing.owner), &listing.children) {
        Ok(plan) => plan,
        Err(refusal) => {
            report.refusal = Some(refusal.to_string());
            return Ok(());
        }
    };
    for (child, hold) in held {
        report.record(child, Action::Left, hold);
    }
    for child in &delete {
        report.record(child, Action::WouldDelete, "");
    }
    if args.dry_run || delete.is_empty() {
        return Ok(());
    }
    if !args.yes && !confirm(report, delete.len())? {
        for child in delete {
            report.record(child, Action::Left, "not confirmed");
        }
        return Ok(());
    }

    let still_allowed = still_allowed(search, &delete).await?;
    let spinner = output::progress("deleting");
    let deletions =
        stream::iter(&delete).map(async |&child| match still_allowed.contains(&child.uid) {
            true => (child, subresources::delete(search.client, child).await),
            false => (child, Ok(Deletion::Changed)),
        });
    let mut deletions = deletions.buffer_unordered(REQUESTS_AT_ONCE).enumerate();
    while let Some((done, (child, deletion))) = deletions.next().await {
        spinner.set_message(format!("pruned {} of {}", done + 1, delete.len()));
        match deletion {
            Ok(Deletion::Deleted) => report.record(child, Action::Deleted, ""),
            Ok(Deletion::AlreadyGone) => report.record(child, Action::Deleted, "by someone else"),
            Ok(Deletion::Changed) => report.record(child, Action::Left, CHANGED),
            Err(error) => report.record(child, Action::Failed, chain(&error)),
        }
    }
    Ok(())
}

fn confirm(report: &Report, count: usize) -> anyhow::Result<bool> {
    let objects = output::count(count, "object");
    output::note(&format!("{}\nDelete {objects}? [y/N] ", report.text()));
    let mut answer = String::new();
    let read = io::stdin()
        .read_line(&mut answer)
        .context("cannot read the answer")?;
    output::note("\n");
    if read == 0 {
        bail!("no answer, so nothing was deleted; in a script, pass --yes");
    }
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

/// The uids that pass the guards a second time: the answer may have taken minutes.
async fn still_allowed(search: &Search<'_>, chosen: &[&Child]) -> anyhow::Result<HashSet<String>> {
    let kinds: HashSet<_> = chosen.iter().map(|child| &child.resource).collect();
    let mut search = search.clone();
    search.kinds.retain(|kind| kinds.contains(kind));
    let listing = search.run().await?;
    let plan = subresources::plan(&json!(listing.owner), &listing.children).unwrap_or_default();
    Ok(plan.delete.iter().map(|child| child.uid.clone()).collect())
}
