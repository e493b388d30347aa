use anyhow::Result;
use clap::builder::BoolishValueParser;
use clap::{ArgGroup, Args, Subcommand};
use client::Client;
use client::types::{Done, Namespace, Namespaces};
use reqwest::Method;
use serde_json::{Value, json};

use super::remote::{NoDryRun, Remote};
use crate::output::{Output, or_dash};
use crate::terminal::{say, say_table};

#[derive(Subcommand)]
pub enum Command {
    /// List those that were created or have configs, and in which you have a grant
    Ls(Remote),
    /// Create one
    Add(Settings),
    /// Change one
    #[command(group = ArgGroup::new("any").args(["title", "description", "validation", "max_configs", "max_bytes"]).multiple(true).required(true))]
    Set(Settings),
    /// Remove one. Its configs stay
    Rm {
        id: String,
        #[command(flatten)]
        _for_real: NoDryRun,

        #[command(flatten)]
        remote: Remote,
    },
}

#[derive(Args)]
pub struct Settings {
    /// The first part of its configs' keys
    id: String,
    /// The name that people see
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// What it is for
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// Whether to check the syntax of what Nacos clients publish
    #[arg(long, value_name = "on|off", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    validation: Option<bool>,
    /// A bound on its configs. 0 lifts it
    #[arg(long, value_name = "N")]
    max_configs: Option<u64>,
    /// A bound on the content of each. 0 lifts it
    #[arg(long, value_name = "N")]
    max_bytes: Option<u64>,
    #[command(flatten)]
    _for_real: NoDryRun,
    #[command(flatten)]
    remote: Remote,
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Ls(remote) => remote.run(list),
            Self::Add(settings) => settings.store(true),
            Self::Set(settings) => settings.store(false),
            Self::Rm { id, remote, .. } => remote.run(async |client, output| {
                let done: Done = client.change(Method::DELETE, "/namespaces", json!({"id": id})).await?;
                output.end(&done, |_| say(format_args!("Removed the namespace {id}. Any configs in it stay")))
            }),
        }
    }
}

impl Settings {
    fn store(self, is_new: bool) -> Result<()> {
        let Self { id, title, description, validation, max_configs, max_bytes, remote, .. } = self;
        let (method, verb) = if is_new { (Method::POST, "Created") } else { (Method::PUT, "Changed") };
        let calls = [
            (is_new || title.is_some() || description.is_some()).then(|| {
                (method, "/namespaces", json!({"id": id, "name": title, "description": description}))
            }),
            validation.map(|enabled| {
                (Method::PUT, "/namespaces/validation", json!({"id": id, "enabled": enabled}))
            }),
            max_configs.or(max_bytes).map(|_| {
                (
                    Method::PUT,
                    "/namespaces/quota",
                    json!({"id": id, "max_configs": max_configs, "max_bytes": max_bytes}),
                )
            }),
        ];
        remote.run(async |client, output| {
            for (method, path, query) in calls.into_iter().flatten() {
                client.change::<Done>(method, path, query).await?;
            }
            output.end(&Done {}, |_| say(format_args!("{verb} the namespace {id}")))
        })
    }
}

async fn list(client: &Client, output: Output) -> Result<()> {
    output.end(&client.get("/namespaces", Value::Null).await?, |Namespaces { namespaces }| {
        let bound = |most: u64| or_dash((most > 0).then_some(most));
        let row = |namespace: &Namespace| {
            [
                namespace.id.clone(),
                if namespace.created { namespace.name.clone() } else { "(not created)".into() },
                namespace.configs.to_string(),
                bound(namespace.max_configs),
                bound(namespace.max_bytes),
                if namespace.validation { "on" } else { "off" }.into(),
                namespace.description.clone(),
            ]
        };
        let headings = ["ID", "TITLE", "CONFIGS", "MAX-CONFIGS", "MAX-BYTES", "VALIDATION", "DESCRIPTION"];
        say_table([headings.map(String::from)].into_iter().chain(namespaces.iter().map(row)));
    })
}
