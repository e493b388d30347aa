//! `history` and `diff`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{ArgGroup, Args};
use client::types::{Action, Change, Release};
use client::{Client, Exit, types};
use serde::Serialize;
use serde_json::json;

use super::arguments::{KEY_HELP, key, read_file};
use super::read::truncate_to_seconds;
use super::{canary, read};
use crate::diff;
use crate::output::{Output, or_dash};
use crate::terminal::{eprint_line, print_table};

const PAGE_SIZE: usize = 1000;

#[derive(Args)]
pub struct History {
    #[arg(value_parser = key, help = KEY_HELP)]
    key: String,
    /// How many of the latest changes to list
    #[arg(short = 'n', long, default_value_t = 20, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
}

#[derive(Args)]
#[command(group = ArgGroup::new("subject").args(["key", "release"]).required(true))]
pub struct Diff {
    #[arg(value_parser = key, help = KEY_HELP)]
    key: Option<String>,
    /// The old revision [default: the version before the last change]
    old: Option<u64>,
    /// The new revision [default: the current version]
    new: Option<u64>,
    /// Compare the current version, or OLD, with this file
    #[arg(long, conflicts_with_all = ["new", "release"])]
    file: Option<PathBuf>,
    /// Compare the current version, or OLD, with this variant: canary, beta or tag_TAG
    #[arg(long, value_name = "NAME", conflicts_with_all = ["new", "release", "file"])]
    variant: Option<String>,
    /// Show all that this revision changed
    #[arg(long, value_name = "REVISION")]
    release: Option<u64>,
}

#[derive(Serialize)]
struct DiffOutput {
    diff: String,
}

/// One side of a diff: its name, and its content unless the config is absent.
type Side = (String, Option<String>);

impl History {
    pub async fn run(self, client: &Client, output: Output) -> Result<()> {
        let history = fetch(client, &self.key, self.limit as usize).await?;
        output.end(&history, |history| {
            let rows = history.releases.iter().flat_map(|Release { revision, origin, changes }| {
                changes.iter().map(move |change| {
                    [
                        revision.to_string(),
                        truncate_to_seconds(&origin.time),
                        format_change(change),
                        or_dash(change.bytes),
                        or_dash(Some(&origin.author).filter(|author| !author.is_empty())),
                        origin.message.clone(),
                    ]
                })
            });
            let headings = ["REVISION", "TIME", "CHANGE", "BYTES", "AUTHOR", "MESSAGE"].map(String::from);
            print_table([headings].into_iter().chain(rows));
            if history.total > history.releases.len() {
                eprint_line(format_args!("These are the latest of {}; --limit shows more", history.total));
            }
        })
    }
}

impl Diff {
    pub async fn run(self, client: &Client, output: Output) -> Result<()> {
        let diff = match &self.key {
            Some(key) => self.diff_config(client, key).await?,
            None => {
                let release: Release = client.get("/release", json!({"revision": self.release})).await?;
                let mut all = String::new();
                for change in &release.changes {
                    all += &diff_change(client, release.revision, change).await?;
                }
                all
            }
        };
        output.end(&DiffOutput { diff }, |DiffOutput { diff }| output.show_diff(diff))
    }

    async fn diff_config(&self, client: &Client, key: &str) -> Result<String> {
        let new = match (&self.file, &self.variant, self.old) {
            (Some(path), ..) => {
                let content = read_file(path).with_context(|| path.display().to_string())?;
                (path.display().to_string(), Some(content.into_string()))
            }
            (_, Some(name), _) => fetch_side(client, key, Some(name), None).await?,
            (.., Some(_)) => fetch_side(client, key, None, self.new).await?,
            (None, None, None) => {
                let releases = fetch(client, key, PAGE_SIZE).await?.releases;
                let mut changes = releases
                    .iter()
                    .flat_map(|release| release.changes.iter().map(|one| (release.revision, one)));
                let (revision, change) = changes
                    .find(|(_, change)| change.variant.is_none())
                    .context("only its variants have changed lately; give a revision, or --variant")?;
                return diff_change(client, revision, change).await;
            }
        };
        let old = match fetch_side(client, key, None, self.old).await {
            Err(error) if self.old.is_none() && Exit::of(&error) == Exit::NotFound => Side::default(),
            old => old?,
        };
        Ok(diff_sides(&old, &new))
    }
}

pub fn format_change(change: &Change) -> String {
    match &change.action {
        Some(Action::Rollback { to }) => return format!("roll back to revision {to}"),
        Some(Action::RollbackRelease { release }) if change.removed => {
            return format!("remove, to roll back release {release}");
        }
        Some(Action::RollbackRelease { release }) => return format!("roll back release {release}"),
        Some(Action::StartCanary { audience }) => {
            return format!("start canary for {}", canary::format_audience(audience));
        }
        Some(Action::WidenCanary { audience }) => {
            return format!("widen canary to {}", canary::format_audience(audience));
        }
        Some(Action::PromoteCanary) if change.removed => return "end canary".into(),
        Some(Action::PromoteCanary) => return "promote canary".into(),
        Some(Action::AbortCanary) => return "abort canary".into(),
        None => {}
    }
    let verb = match change {
        Change { removed: true, .. } => "remove",
        Change { previous: None, .. } => "create",
        _ => "update",
    };
    change.variant.as_ref().map_or(verb.into(), |variant| format!("{verb} {variant}"))
}

pub(super) async fn fetch(client: &Client, key: &str, limit: usize) -> Result<types::History> {
    let size = limit.min(PAGE_SIZE);
    let page =
        |page| client.get::<types::History>("/history", json!({"key": key, "page": page, "page_size": size}));
    let mut history = page(1).await?;
    if history.total == 0 {
        return Err(Exit::NotFound.because(format_args!("there is no config {key}, and there has been none")));
    }
    for number in 2..=history.total.min(limit).div_ceil(size) {
        history.releases.extend(page(number).await?.releases);
    }
    history.releases.truncate(limit);
    Ok(history)
}

async fn diff_change(client: &Client, revision: u64, change: &Change) -> Result<String> {
    let mut sides = <[Side; 2]>::default();
    for (found, revision) in sides.iter_mut().zip([change.previous, (!change.removed).then_some(revision)]) {
        if revision.is_some() {
            *found = fetch_side(client, &change.key, change.variant.as_deref(), revision).await?;
        }
    }
    Ok(diff_sides(&sides[0], &sides[1]))
}

async fn fetch_side(
    client: &Client,
    key: &str,
    variant: Option<&str>,
    revision: Option<u64>,
) -> Result<Side> {
    let config = read::version(client, key, variant, revision).await?;
    Ok((format!("{key}\t{} {}", variant.unwrap_or("revision"), config.revision), config.content))
}

fn diff_sides(old: &Side, new: &Side) -> String {
    diff::unified((&old.0, old.1.as_deref()), (&new.0, new.1.as_deref()))
}
