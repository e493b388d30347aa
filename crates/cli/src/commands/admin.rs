use std::path::PathBuf;

use anyhow::Result;
use base::address::{HostPort, parse_node_name};
use clap::builder::BoolishValueParser;
use clap::{Args, Subcommand};

use super::remote::Remote;
use crate::admin::members::Changes;
use crate::admin::{backup, status};

#[derive(Subcommand)]
pub enum Cluster {
    /// Show each member's role, revision, lag, version and connections. It fails unless all are well
    Status(Remote),
    /// Add a running node as a member without a vote, and wait until it has caught up
    Add {
        /// Its name, and its address for peers
        #[arg(value_name = "NAME=HOST:PORT", value_parser = newcomer)]
        node: (String, HostPort),
        /// Then give it a vote
        #[arg(long, env = "RAFTCONF_PROMOTE", value_parser = BoolishValueParser::new())]
        promote: bool,
        #[command(flatten)]
        change: Change,
    },
    /// Give a vote to a member that has caught up
    Promote {
        name: String,
        #[command(flatten)]
        change: Change,
    },
    /// Remove a member. It comes back only by being added
    Remove {
        name: String,
        #[command(flatten)]
        change: Change,
    },
    /// Hand leadership to another voter
    Transfer {
        /// Which one [default: the one with the longest log]
        name: Option<String>,
        #[command(flatten)]
        change: Change,
    },
    /// Compare the members' states with each other, and each one's dump with its state
    Verify(Remote),
    /// Have one node serve its last copy for a time, while it has no quorum
    ServeStale(super::outage::ServeStale),
}

#[derive(Args)]
pub struct Backup {
    /// It will hold all content and the passwords' hashes, and only you can read it
    file: PathBuf,
    /// Take the node's copy as it stands, which needs no quorum
    #[arg(long, env = "RAFTCONF_STALE", value_parser = BoolishValueParser::new())]
    stale: bool,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Args)]
pub struct Restore {
    /// One that `raftconf backup` has saved
    file: PathBuf,
    #[command(flatten)]
    change: Change,
}

#[derive(Args)]
pub struct Change {
    /// Say what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Cluster {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Status(remote) => remote.administer(status::status),
            Self::Verify(remote) => remote.administer(status::verify),
            Self::ServeStale(command) => command.run(),
            Self::Add { node: (name, address), promote, change } => {
                change.run(async |changes| changes.add(&name, &address.to_string(), promote).await)
            }
            Self::Promote { name, change } => change.run(async |changes| changes.promote(&name).await),
            Self::Remove { name, change } => change.run(async |changes| changes.remove(&name).await),
            Self::Transfer { name, change } => {
                change.run(async |changes| changes.transfer(name.as_deref()).await)
            }
        }
    }
}

impl Backup {
    pub fn run(self) -> Result<()> {
        self.remote
            .administer(async |client, output| backup::backup(client, output, &self.file, self.stale).await)
    }
}

impl Restore {
    pub fn run(self) -> Result<()> {
        let Change { dry_run, remote } = self.change;
        remote.administer(async |client, output| backup::restore(client, output, &self.file, dry_run).await)
    }
}

impl Change {
    fn run(self, command: impl AsyncFnOnce(Changes) -> Result<()>) -> Result<()> {
        self.remote
            .administer(async |client, output| command(Changes::new(client, output, self.dry_run)).await)
    }
}

fn newcomer(text: &str) -> Result<(String, HostPort), String> {
    let (name, address) =
        text.split_once('=').ok_or("write it like an entry of --peers, such as n4=10.0.0.4:7848")?;
    Ok((parse_node_name(name.trim())?, address.trim().parse()?))
}
