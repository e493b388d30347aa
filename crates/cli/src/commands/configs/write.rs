//! `put`, `rm` and `rollback`.

use anyhow::Result;
use clap::{ArgGroup, Args};
use client::types::{NewChange, NewRelease, NewRollback, RollbackChange, RolledBack, Variant, WriteResponse};
use client::{Client, RetryPolicy};
use reqwest::Method;

use super::arguments::{ChangeMeta, Condition, KEY_HELP, Source, Syntax, key};
use super::rollout::Wait;
use crate::output::Output;
use crate::terminal::counted;

#[derive(Args)]
pub struct Put {
    #[arg(value_parser = key, help = KEY_HELP)]
    key: String,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    syntax: Syntax,
    #[command(flatten)]
    condition: Condition,
    /// Only if there is no such config
    #[arg(long, conflicts_with = "Condition")]
    if_absent: bool,
    #[command(flatten)]
    options: WriteOptions,
}

#[derive(Args)]
pub struct Remove {
    #[arg(required = true, value_name = "KEY", value_parser = key, help = KEY_HELP)]
    keys: Vec<String>,
    #[command(flatten)]
    condition: Condition,
    #[command(flatten)]
    options: WriteOptions,
}

#[derive(Args)]
#[command(group = ArgGroup::new("subject").args(["key", "release"]).required(true))]
pub struct Rollback {
    #[arg(value_parser = key, help = KEY_HELP)]
    key: Option<String>,
    /// The revision to restore [default: the version before the last change]
    revision: Option<u64>,
    /// Undo all that this revision changed
    #[arg(long, value_name = "REVISION")]
    release: Option<u64>,
    /// Roll back even if a config's content has changed since
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    options: WriteOptions,
}

#[derive(Args)]
pub struct WriteOptions {
    #[command(flatten)]
    pub meta: ChangeMeta,
    /// Run all checks, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub wait: Wait,
}

impl Put {
    pub async fn run(self, client: &Client, output: Output) -> Result<()> {
        let content = self.source.read()?;
        self.syntax.warn(&self.key, &content);
        let change = NewChange {
            content: Some(content),
            r#type: self.syntax.r#type,
            if_absent: self.if_absent,
            ..self.condition.on(self.key.clone())
        };
        let WriteOptions { meta, dry_run, wait } = self.options;
        let written = release(client, &meta.release(vec![change], !self.syntax.no_validate, dry_run)).await?;
        output.info(outcome(written.revision, ["Published", "publish"], &self.key));
        warn_about_variants(output, &written.variants);
        wait.finish(client, output, written.revision, written).await
    }
}

impl Remove {
    pub async fn run(self, client: &Client, output: Output) -> Result<()> {
        let changes =
            self.keys.iter().map(|key| NewChange { remove: true, ..self.condition.on(key.clone()) });
        let WriteOptions { meta, dry_run, wait } = self.options;
        let written = release(client, &meta.release(changes.collect(), true, dry_run)).await?;
        output.info(outcome(written.revision, ["Removed", "remove"], &self.keys.join(", ")));
        warn_about_variants(output, &written.variants);
        wait.finish(client, output, written.revision, written).await
    }
}

impl Rollback {
    pub async fn run(self, client: &Client, output: Output) -> Result<()> {
        let Self { key, revision, release, force, options: WriteOptions { meta, dry_run, wait } } = self;
        let request = NewRollback {
            key,
            revision,
            release,
            force,
            author: meta.author(),
            message: meta.message,
            dry_run,
        };
        let done: RolledBack = client.submit(Method::POST, "/rollback", RetryPolicy::Never, &request).await?;
        for RollbackChange { key, restored } in &done.changes {
            output.info(match restored {
                Some(revision) => format!("{key}: back to the version of revision {revision}"),
                None => format!("{key}: removed, as the release had created it"),
            });
        }
        output.info(outcome(
            done.revision,
            ["Rolled back", "roll back"],
            &counted(done.changes.len() as u64, "config"),
        ));
        warn_about_variants(output, &done.variants);
        wait.finish(client, output, done.revision, done).await
    }
}

pub async fn release(client: &Client, release: &NewRelease) -> Result<WriteResponse> {
    client.submit(Method::POST, "/releases", RetryPolicy::Never, release).await
}

pub fn warn_about_variants(output: Output, variants: &[Variant]) {
    for Variant { key, name } in variants {
        output
            .info(format_args!("Note: the {name} of {key} runs on, and its clients do not get this change"));
    }
}

/// Describes the result of a write. `revision` is `None` after a dry run.
pub fn outcome(revision: Option<u64>, [done, to_do]: [&str; 2], what: &str) -> String {
    match revision {
        Some(revision) => format!("{done} {what} at revision {revision}"),
        None => format!("Would {to_do} {what}. Nothing was changed"),
    }
}
