//! The command line.

mod migrate;
mod serve;

use clap::{Parser, Subcommand};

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
    /// Copy a live Nacos into raftconf, or back, and compare the two
    Migrate(migrate::Migrate),
}

impl Cli {
    pub fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::Serve(serve) => serve.run(),
            Command::Migrate(migrate) => migrate.run(),
        }
    }
}
