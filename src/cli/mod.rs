//! The command line.

mod access;
mod accounts;
mod admin;
mod configs;
mod limits;
mod logging;
mod migrate;
mod namespaces;
mod outage;
mod remote;
mod secret;
mod serve;
mod tls;
mod variables;

use std::time::Duration;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// A Raft-replicated config store that Nacos clients use unchanged.
#[derive(Parser)]
#[command(version, after_help = "Each flag can also be set by a variable: --dry-run by RAFTCONF_DRY_RUN.")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a node
    Serve(Box<serve::Serve>),
    #[command(flatten)]
    Configs(Box<configs::Command>),
    /// List, create and change namespaces
    #[command(subcommand)]
    Namespace(namespaces::Command),
    #[command(flatten)]
    Accounts(accounts::Command),
    /// Look at a cluster, change its members, compare their states, or recover it
    #[command(subcommand)]
    Cluster(admin::Cluster),
    /// Save a consistent copy of everything, from any node while it serves
    Backup(admin::Backup),
    /// Load a backup into a running cluster that has no configs or history
    Restore(admin::Restore),
    /// Copy a live Nacos or a dump of its database into raftconf, or back, and compare the two
    Migrate(Box<migrate::Migrate>),
    /// Print the completions for a shell, as in: source <(raftconf completions bash)
    Completions { shell: clap_complete::Shell },
}

impl Cli {
    pub fn read() -> Self {
        let command = variables::add_to(Self::command());
        let read = variables::check(&command).and_then(|()| Self::from_arg_matches(&command.get_matches()));
        read.unwrap_or_else(|error| error.exit())
    }

    pub fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::Serve(serve) => serve.run(),
            Command::Cluster(command) => command.run(),
            Command::Backup(backup) => backup.run(),
            Command::Restore(restore) => restore.run(),
            Command::Migrate(migrate) => migrate.run(),
            Command::Configs(command) => command.run(),
            Command::Namespace(command) => command.run(),
            Command::Accounts(command) => command.run(),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "raftconf", &mut script);
                crate::terminal::write_out(&script).map(drop)
            }
        }
    }
}

fn span(text: &str) -> Result<Duration, String> {
    let span = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let is_sensible = (Duration::from_secs(1)..=Duration::from_secs(365 * 86_400)).contains(&span);
    is_sensible.then_some(span).ok_or_else(|| "give a time from 1s to 365d".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_of_all_commands_fit_together() {
        variables::add_to(Cli::command()).debug_assert();
    }
}
