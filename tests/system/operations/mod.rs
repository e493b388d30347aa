//! Running a cluster for years: its members, backups, recovery, upgrades and metrics.

mod backup;
mod balance;
mod contents;
mod deployment;
mod logs;
mod members;
mod metrics;
mod recovery;
mod traffic;
mod upgrades;
mod verify;

use std::ffi::OsStr;

use anyhow::{Result, ensure};
use harness::{Cluster, Node, eventually, in_time};
use itertools::Itertools;
use serde_json::Value;
use tokio::process::Command;

use crate::BINARY;

/// A client command.
pub struct Cli(Command);

/// `line` has the arguments, with a space between them.
pub fn cli<'a>(servers: impl IntoIterator<Item = &'a Node>, line: &str) -> Cli {
    let mut command = Command::new(BINARY);
    command.env_clear().kill_on_drop(true).args(line.split(' '));
    command.env("RAFTCONF_SERVER", servers.into_iter().map(|node| node.listen).join(","));
    Cli(command)
}

impl Cli {
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.0.arg(argument);
        self
    }

    fn with_password(mut self, password: &str) -> Self {
        self.0.env("RAFTCONF_PASSWORD", password);
        self
    }

    /// It must succeed, and print these words.
    pub async fn says(self, words: &str) -> Result<String> {
        self.ends(0, words).await
    }

    async fn fails(self, words: &str) -> Result<String> {
        self.ends(1, words).await
    }

    async fn json(mut self) -> Result<Value> {
        let output = in_time("a command", self.0.arg("--json").output()).await??;
        ensure!(!output.stdout.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(serde_json::from_slice(&output.stdout)?)
    }

    async fn ends(mut self, code: i32, words: &str) -> Result<String> {
        let output = in_time("a command", self.0.output()).await??;
        let said = String::from_utf8([output.stdout, output.stderr].concat())?;
        ensure!(
            output.status.code() == Some(code) && said.contains(words),
            "{:?} ended with {}:\n{said}",
            self.0.as_std().get_args(),
            output.status
        );
        Ok(said)
    }
}

/// Starts another node, and adds it.
async fn grow(cluster: &mut Cluster, votes: bool) -> Result<usize> {
    let new = cluster.start_another(votes)?;
    add(cluster, new, votes).await?;
    Ok(new)
}

async fn add(cluster: &Cluster, node: usize, votes: bool) -> Result<()> {
    cluster[node].runs().await?;
    let promote = if votes { " --promote" } else { "" };
    cli(cluster.running(), &format!("cluster add {}{promote}", cluster.entry(node))).says("Done").await?;
    cluster[node].ready().await
}

/// Waits until the node knows these members, where `?` follows the name of one without a vote.
async fn knows_members(node: &Node, expected: &str) -> Result<()> {
    eventually(expected, async || {
        let members: Vec<Value> = serde_json::from_value(node.http().cluster().await?["members"].take())?;
        let found = members
            .iter()
            .map(|one| {
                format!("{}{}", one["name"].as_str().unwrap(), if one["voter"] == true { "" } else { "?" })
            })
            .join(" ");
        ensure!(found == expected, "{} knows {found}", node.name);
        Ok(())
    })
    .await
}

/// Waits until the node refuses reads with these words, and sees that it refuses all else.
async fn refuses_all(node: &Node, words: &str) -> Result<()> {
    let http = node.http();
    eventually(words, async || {
        let reply = http.query("app").await?;
        ensure!(reply.status == 503 && reply.body.contains(words), "{reply:?}");
        Ok(())
    })
    .await?;
    assert_eq!((http.publish("app", "refused").await?.status, http.get("/readyz").await?.status), (503, 503));
    assert!(node.client().await.is_err());
    Ok(())
}
