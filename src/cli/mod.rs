//! The command line.

mod access;
mod admin;
mod limits;
mod logging;
mod migrate;
mod secret;
mod serve;
mod tls;

use std::time::Duration;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// A Raft-replicated config store that Nacos clients use unchanged.
#[derive(Parser)]
#[command(version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a node
    Serve(Box<serve::Serve>),
    /// Look at a cluster, change its members, compare their states, or recover it
    #[command(subcommand)]
    Cluster(admin::Cluster),
    /// Save a consistent copy of everything, from any node while it serves
    Backup(admin::Backup),
    /// Load a backup into a running cluster that has no configs or history
    Restore(admin::Restore),
    /// Copy a live Nacos into raftconf, or back, and compare the two
    Migrate(migrate::Migrate),
}

impl Cli {
    pub fn read() -> Self {
        let matches = without_empty_variables(Self::command()).get_matches();
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }

    pub fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::Serve(serve) => serve.run(),
            Command::Cluster(command) => command.run(),
            Command::Backup(backup) => backup.run(),
            Command::Restore(restore) => restore.run(),
            Command::Migrate(migrate) => migrate.run(),
        }
    }
}

/// Compose and Kubernetes pass a variable that is not set as an empty one.
fn without_empty_variables(command: clap::Command) -> clap::Command {
    let is_empty =
        |arg: &clap::Arg| arg.get_env().and_then(std::env::var_os).is_some_and(|value| value.is_empty());
    command
        .mut_args(|arg| if is_empty(&arg) { arg.env(None) } else { arg })
        .mut_subcommands(without_empty_variables)
}

fn span(text: &str) -> Result<Duration, String> {
    let span = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let is_sensible = (Duration::from_secs(1)..=Duration::from_secs(365 * 86_400)).contains(&span);
    is_sensible.then_some(span).ok_or_else(|| "give a time from 1s to 365d".into())
}
