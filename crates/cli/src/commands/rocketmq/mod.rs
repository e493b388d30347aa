//! `rocketmq brokers`, `topics`, `import` and `export`.

mod kv_files;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};
use client::types::{BrokerListing, BrokerSummary, KvImportRequest, KvImported, KvSettings, TopicListing};
use client::{Client, Exit, RetryPolicy};
use model::routes::Perm;
use reqwest::Method;
use serde_json::{Value, json};

use self::kv_files::KvFile;
use super::remote::Remote;
use crate::output::{Output, or_dash};
use crate::terminal::{counted, eprint_line, print_line, print_table, printable_json, write_out};

const PAGE_SIZE: usize = 10_000;

#[derive(Subcommand)]
pub enum Command {
    /// List the brokers that are registered
    Brokers(Remote),
    /// List topics, with their queues in each group of brokers
    Topics {
        /// A name in which * stands for any text
        #[arg(default_value = "*", value_name = "PATTERN")]
        name: String,
        #[command(flatten)]
        remote: Remote,
    },
    /// Import the KV settings of RocketMQ's name servers, if their files agree
    Import(Import),
    /// Print the KV settings as a kvConfig.json
    Export(Remote),
}

#[derive(Args)]
pub struct Import {
    /// The kvConfig.json of each name server
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Where the files disagree, take each key from the first file that has it
    #[arg(long)]
    merge: bool,
    /// Replace the values that differ in the cluster
    #[arg(long)]
    overwrite: bool,
    /// Show what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Brokers(remote) => remote.run(list_brokers),
            Self::Topics { name, remote } => {
                remote.run(async |client, output| list_topics(client, output, &name).await)
            }
            Self::Import(import) => import.run(),
            Self::Export(remote) => remote.run(async |client, _| {
                let KvSettings { namespaces } = client.get("/rocketmq/kv", Value::Null).await?;
                let json = serde_json::to_string_pretty(&KvFile { config_table: namespaces })?;
                write_out(printable_json(&json).as_bytes()).map(drop)
            }),
        }
    }
}

impl Import {
    fn run(self) -> Result<()> {
        let Self { files, merge, overwrite, dry_run, remote } = self;
        let (namespaces, disagreements) = kv_files::read_all(&files)?;
        disagreements.iter().for_each(eprint_line);
        if !disagreements.is_empty() && !merge {
            return Err(Exit::Conflict.because(format_args!(
                "the files disagree on {}, and nothing is imported; name only the file that is right, or add --merge",
                counted(disagreements.len() as u64, "key")
            )));
        }
        let count = namespaces.values().map(|table| table.len() as u64).sum();
        let request = KvImportRequest { namespaces, overwrite, dry_run };
        remote.run(async |client, output| {
            // A repeat changes nothing.
            let imported = client.submit(Method::POST, "/rocketmq/kv", RetryPolicy::Safe, &request).await?;
            let verb = if dry_run { "Would import" } else { "Imported" };
            output.end(&imported, |KvImported { changed }| {
                let rest = if (*changed as u64) < count { "; the cluster has the rest already" } else { "" };
                print_line(format_args!("{verb} {changed} of {}{rest}", counted(count, "setting")))
            })
        })
    }
}

async fn list_brokers(client: &Client, output: Output) -> Result<()> {
    output.end(&client.get("/rocketmq/brokers", Value::Null).await?, |BrokerListing { brokers }| {
        let row = |BrokerSummary { cluster, group, id, address, zone, topics, since }: &BrokerSummary| {
            let role = if *id == 0 { "master".into() } else { format!("slave {id}") };
            [
                cluster.clone(),
                group.clone(),
                role,
                address.clone(),
                or_dash(zone.as_ref()),
                topics.to_string(),
                since.clone(),
            ]
        };
        let headings = ["CLUSTER", "GROUP", "ROLE", "ADDRESS", "ZONE", "TOPICS", "SINCE"];
        print_table([headings.map(String::from)].into_iter().chain(brokers.iter().map(row)));
    })
}

async fn list_topics(client: &Client, output: Output, name: &str) -> Result<()> {
    let mut all = TopicListing { total: 0, topics: Vec::new() };
    for number in 1.. {
        let query = json!({"name": name, "page": number, "page_size": PAGE_SIZE});
        let page: TopicListing = client.get("/rocketmq/topics", query).await?;
        all.total = page.total;
        all.topics.extend(page.topics);
        if number * PAGE_SIZE >= all.total {
            break;
        }
    }
    if all.topics.is_empty() && !name.contains('*') {
        return Err(Exit::NotFound.because(format_args!("no broker has the topic {name}; search with *")));
    }
    output.end(&all, |TopicListing { topics, .. }| {
        let shares = topics.iter().flat_map(|topic| topic.queues.iter().map(|queues| (&topic.name, queues)));
        let rows = shares.map(|(name, one)| {
            [
                name.clone(),
                one.group.clone(),
                one.read.to_string(),
                one.write.to_string(),
                Perm(one.perm).to_string(),
            ]
        });
        print_table(
            [["TOPIC", "GROUP", "READ-QUEUES", "WRITE-QUEUES", "PERM"].map(String::from)]
                .into_iter()
                .chain(rows),
        );
    })
}
