//! `canary start`, `widen`, `promote`, `abort` and `show`.

use anyhow::Result;
use clap::{Args, Subcommand};
use client::types::{Audience, CanaryResponse, CanaryStep, NewCanary, Rollout};
use client::{Client, RetryPolicy};
use itertools::Itertools;
use reqwest::Method;
use serde::Serialize;
use serde_json::json;

use super::arguments::{ChangeMeta, Condition, KEY_HELP, Source, Syntax, key};
use super::invocation::{Invocation, run};
use super::read;
use super::read::truncate_to_seconds;
use super::rollout::{Wait, canary_reach};
use crate::commands::remote::NoDryRun;
use crate::output::Output;
use crate::terminal::{eprint_line, print_line};

#[derive(Subcommand)]
pub enum Command {
    /// Give new content to the clients with a label, or to a share of all
    Start(Invocation<Start>),
    /// Add clients to a canary. Those that are already in it stay
    Widen(Invocation<Widen>),
    /// Make a canary's content the base content, for all clients
    Promote(Invocation<Promote>),
    /// End a canary. Its clients get the base content again
    Abort(Invocation<Abort>),
    /// Show which clients a canary selects
    Show(Invocation<Show>),
}

#[derive(Args)]
pub struct Start {
    #[command(flatten)]
    common: CommonArgs,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    clients: SelectorArgs,
    #[command(flatten)]
    syntax: Syntax,
    #[command(flatten)]
    condition: Condition,
    /// Only if there is no such config
    #[arg(long, conflicts_with = "Condition")]
    if_absent: bool,
}

#[derive(Args)]
pub struct Widen {
    #[command(flatten)]
    step: Step,
    #[command(flatten)]
    clients: SelectorArgs,
}

#[derive(Args)]
pub struct Promote {
    #[command(flatten)]
    step: Step,
    /// Promote even if the base content or its type has changed since the canary started
    #[arg(long)]
    force: bool,
}

#[derive(Args)]
pub struct Abort {
    #[command(flatten)]
    step: Step,
}

#[derive(Args)]
pub struct Show {
    #[arg(value_parser = key, help = KEY_HELP)]
    key: String,
}

#[derive(Args)]
struct CommonArgs {
    #[arg(value_parser = key, help = KEY_HELP)]
    key: String,
    #[command(flatten)]
    meta: ChangeMeta,
    #[command(flatten)]
    wait: Wait,
    #[command(flatten)]
    _no_dry_run: NoDryRun,
}

#[derive(Args)]
struct Step {
    #[command(flatten)]
    common: CommonArgs,
    /// Only if the canary is at this revision
    #[arg(long, value_name = "N")]
    if_revision: Option<u64>,
}

#[derive(Args)]
#[group(required = true)]
struct SelectorArgs {
    /// Select the clients with this label. A=1,B=2 requires both labels; a repeated flag accepts either
    #[arg(long, value_name = "NAME=VALUE")]
    label: Vec<String>,
    /// Select this percentage of all clients, whatever their labels
    #[arg(long, value_name = "N", value_parser = percent)]
    percent: Option<u8>,
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Start(invocation) => run!(invocation),
            Self::Widen(invocation) => run!(invocation),
            Self::Promote(invocation) => run!(invocation),
            Self::Abort(invocation) => run!(invocation),
            Self::Show(invocation) => run!(invocation),
        }
    }
}

impl Start {
    async fn run(self, client: &Client, output: Output) -> Result<()> {
        let CommonArgs { key, meta, .. } = &self.common;
        let canary = NewCanary {
            key: key.clone(),
            content: self.source.read()?,
            r#type: self.syntax.r#type,
            audience: self.clients.into(),
            if_revision: self.condition.if_revision,
            if_md5: self.condition.if_md5,
            if_absent: self.if_absent,
            message: meta.message.clone(),
            author: meta.author(),
            validate: !self.syntax.no_validate,
        };
        self.syntax.warn(key, &canary.content);
        self.common.submit(client, output, "/canary", "Started", &canary).await
    }
}

impl Widen {
    async fn run(self, client: &Client, output: Output) -> Result<()> {
        let step = CanaryStep { audience: Some(self.clients.into()), ..self.step.request() };
        self.step.common.submit(client, output, "/canary/widen", "Widened", &step).await
    }
}

impl Promote {
    async fn run(self, client: &Client, output: Output) -> Result<()> {
        let step = CanaryStep { force: self.force, ..self.step.request() };
        self.step.common.submit_last(client, output, "/canary/promote", "Promoted", &step).await
    }
}

impl Abort {
    async fn run(self, client: &Client, output: Output) -> Result<()> {
        self.step.common.submit_last(client, output, "/canary/abort", "Aborted", &self.step.request()).await
    }
}

impl Show {
    async fn run(self, client: &Client, output: Output) -> Result<()> {
        output.end(&read::version(client, &self.key, Some("canary"), None).await?, |canary| {
            let (revision, time) = (canary.revision, truncate_to_seconds(&canary.origin.time));
            let audience = canary.audience.as_ref().map(format_audience).unwrap_or_default();
            print_line(format_args!(
                "The canary of {} is for {audience}, since revision {revision} on {time}",
                self.key
            ));
        })?;
        print_reach(client, output, &self.key).await;
        Ok(())
    }
}

impl CommonArgs {
    /// Submits a step that ends the canary. Its clients are counted first, as that is impossible afterwards.
    async fn submit_last(
        &self,
        client: &Client,
        output: Output,
        path: &str,
        done: &str,
        step: &CanaryStep,
    ) -> Result<()> {
        print_reach(client, output, &self.key).await;
        self.submit(client, output, path, done, step).await
    }

    async fn submit(
        &self,
        client: &Client,
        output: Output,
        path: &str,
        done: &str,
        step: &impl Serialize,
    ) -> Result<()> {
        let response: CanaryResponse = client.submit(Method::POST, path, RetryPolicy::Never, step).await?;
        let audience =
            response.audience.as_ref().map(|audience| format!(", for {}", format_audience(audience)));
        output.info(format_args!(
            "{done} the canary of {} at revision {}{}",
            self.key,
            response.revision,
            audience.unwrap_or_default()
        ));
        if let Some(base) = &response.base {
            output.info(format_args!(
                "Its promotion will replace revision {}, by {}",
                base.revision,
                read::format_origin(&base.origin)
            ));
        }
        if response.audience.is_some() && !self.wait.is_enabled() {
            print_reach(client, output, &self.key).await;
        }
        self.wait.finish(client, output, Some(response.revision), response).await
    }
}

impl Step {
    fn request(&self) -> CanaryStep {
        let CommonArgs { key, meta, .. } = &self.common;
        CanaryStep {
            key: key.clone(),
            audience: None,
            force: false,
            if_revision: self.if_revision,
            message: meta.message.clone(),
            author: meta.author(),
        }
    }
}

impl From<SelectorArgs> for Audience {
    fn from(clients: SelectorArgs) -> Self {
        Self { labels: clients.label, percent: clients.percent.unwrap_or_default() }
    }
}

/// Prints how many clients are in the canary. An error is only printed, as the user may lack read access.
async fn print_reach(client: &Client, output: Output, key: &str) {
    match client.get::<Rollout>("/rollout", json!({"key": key})).await {
        Ok(rollout) => canary_reach(&rollout).into_iter().for_each(|line| output.info(line)),
        Err(cause) => eprint_line(format_args!("How many clients are in the canary is unknown: {cause:#}")),
    }
}

pub fn format_audience(Audience { labels, percent }: &Audience) -> String {
    let share = (*percent > 0).then(|| format!("{percent}% of all clients"));
    let has_alternatives = labels.len() + share.iter().len() > 1;
    let selectors = labels.iter().map(|selector| match selector.replace(',', " and ") {
        both if has_alternatives && selector.contains(',') => format!("({both})"),
        plain => plain,
    });
    selectors.chain(share).join(" or ")
}

fn percent(text: &str) -> Result<u8, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|number| (1..=100).contains(number)).ok_or("give a whole number from 1 to 100")
}
