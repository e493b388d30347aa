use anyhow::Result;
use clap::{Args, Subcommand};
use client::types::{Audience, CanaryStep, NewCanary, Rollout, Steered};
use client::{Client, Repeat};
use itertools::Itertools;
use reqwest::Method;
use serde::Serialize;
use serde_json::json;

use super::arguments::{Condition, KEY_HELP, Note, Source, Syntax, key};
use super::read::to_the_second;
use super::rollout::{Wait, canary_reach};
use super::{Called, read, run};
use crate::commands::remote::NoDryRun;
use crate::output::Output;
use crate::terminal::{remark, say};

#[derive(Subcommand)]
pub enum Command {
    /// Give new content to the clients with a label, or to a share of all
    Start(Called<Start>),
    /// Let more clients in. All who are in stay
    Widen(Called<Widen>),
    /// Make it the base content, for all clients
    Promote(Called<Promote>),
    /// End it. Its clients get the base content again
    Abort(Called<Abort>),
    /// Say who is in it
    Show(Called<Show>),
}

#[derive(Args)]
pub struct Start {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    clients: Clients,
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
    clients: Clients,
}

#[derive(Args)]
pub struct Promote {
    #[command(flatten)]
    step: Step,
    /// Even if the base content or its type has changed since the canary began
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
struct Subject {
    #[arg(value_parser = key, help = KEY_HELP)]
    key: String,
    #[command(flatten)]
    note: Note,
    #[command(flatten)]
    wait: Wait,
    #[command(flatten)]
    _for_real: NoDryRun,
}

#[derive(Args)]
struct Step {
    #[command(flatten)]
    subject: Subject,
    /// Only if the canary is at this revision
    #[arg(long, value_name = "N")]
    if_revision: Option<u64>,
}

#[derive(Args)]
#[group(required = true)]
struct Clients {
    /// The clients with this label. A=1,B=2 takes those with both, and a repeated flag those with either
    #[arg(long, value_name = "NAME=VALUE")]
    label: Vec<String>,
    /// This share of all clients, whatever their labels
    #[arg(long, value_name = "N", value_parser = percent)]
    percent: Option<u8>,
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Start(called) => run!(called),
            Self::Widen(called) => run!(called),
            Self::Promote(called) => run!(called),
            Self::Abort(called) => run!(called),
            Self::Show(called) => run!(called),
        }
    }
}

impl Start {
    async fn run(self, client: &Client, output: Output) -> Result<()> {
        let Subject { key, note, .. } = &self.subject;
        let canary = NewCanary {
            key: key.clone(),
            content: self.source.read()?,
            r#type: self.syntax.r#type,
            audience: self.clients.into(),
            if_revision: self.condition.if_revision,
            if_md5: self.condition.if_md5,
            if_absent: self.if_absent,
            message: note.message.clone(),
            author: note.author(),
            validate: !self.syntax.no_validate,
        };
        self.syntax.warn(key, &canary.content);
        self.subject.steer(client, output, "/canary", "Started", &canary).await
    }
}

impl Widen {
    async fn run(self, client: &Client, output: Output) -> Result<()> {
        let step = CanaryStep { audience: Some(self.clients.into()), ..self.step.plain() };
        self.step.subject.steer(client, output, "/canary/widen", "Widened", &step).await
    }
}

impl Promote {
    async fn run(self, client: &Client, output: Output) -> Result<()> {
        let step = CanaryStep { force: self.force, ..self.step.plain() };
        self.step.subject.end(client, output, "/canary/promote", "Promoted", &step).await
    }
}

impl Abort {
    async fn run(self, client: &Client, output: Output) -> Result<()> {
        self.step.subject.end(client, output, "/canary/abort", "Aborted", &self.step.plain()).await
    }
}

impl Show {
    async fn run(self, client: &Client, output: Output) -> Result<()> {
        output.end(&read::version(client, &self.key, Some("canary"), None).await?, |canary| {
            let (revision, time) = (canary.revision, to_the_second(&canary.origin.time));
            let audience = canary.audience.as_ref().map(in_words).unwrap_or_default();
            say(format_args!(
                "The canary of {} is for {audience}, since revision {revision} on {time}",
                self.key
            ));
        })?;
        tell_reach(client, output, &self.key).await;
        Ok(())
    }
}

impl Subject {
    /// For a step after which there is no canary whose clients could be counted.
    async fn end(
        &self,
        client: &Client,
        output: Output,
        path: &str,
        done: &str,
        step: &CanaryStep,
    ) -> Result<()> {
        tell_reach(client, output, &self.key).await;
        self.steer(client, output, path, done, step).await
    }

    async fn steer(
        &self,
        client: &Client,
        output: Output,
        path: &str,
        done: &str,
        step: &impl Serialize,
    ) -> Result<()> {
        let steered: Steered = client.submit(Method::POST, path, Repeat::Never, step).await?;
        let audience = steered.audience.as_ref().map(|audience| format!(", for {}", in_words(audience)));
        output.tell(format_args!(
            "{done} the canary of {} at revision {}{}",
            self.key,
            steered.revision,
            audience.unwrap_or_default()
        ));
        if let Some(base) = &steered.base {
            output.tell(format_args!(
                "Its promotion will replace revision {}, by {}",
                base.revision,
                read::byline(&base.origin)
            ));
        }
        if steered.audience.is_some() && !self.wait.is_on() {
            tell_reach(client, output, &self.key).await;
        }
        self.wait.conclude(client, output, Some(steered.revision), steered).await
    }
}

impl Step {
    fn plain(&self) -> CanaryStep {
        let Subject { key, note, .. } = &self.subject;
        CanaryStep {
            key: key.clone(),
            audience: None,
            force: false,
            if_revision: self.if_revision,
            message: note.message.clone(),
            author: note.author(),
        }
    }
}

impl From<Clients> for Audience {
    fn from(clients: Clients) -> Self {
        Self { labels: clients.label, percent: clients.percent.unwrap_or_default() }
    }
}

/// A step does not fail for want of this count, as its caller may have no right to read it.
async fn tell_reach(client: &Client, output: Output, key: &str) {
    match client.get::<Rollout>("/rollout", json!({"key": key})).await {
        Ok(rollout) => canary_reach(&rollout).into_iter().for_each(|line| output.tell(line)),
        Err(cause) => remark(format_args!("How many clients are in the canary is unknown: {cause:#}")),
    }
}

pub fn in_words(Audience { labels, percent }: &Audience) -> String {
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
