//! The commands on configs. All are clients of `/api/v1`.

mod apply;
mod arguments;
mod canary;
mod check;
mod edit;
mod history;
mod pull;
mod read;
mod rollout;
mod transfer;
mod watch;
mod write;

use clap::{Args, Subcommand};

use super::remote::Remote;

/// A command, with the flags that lead to the cluster.
#[derive(Args)]
pub struct Called<A: Args> {
    #[command(flatten)]
    pub arguments: A,
    #[command(flatten)]
    pub remote: Remote,
}

/// Runs the `run` of a [`Called`] command.
macro_rules! run {
    ($called:ident) => {
        $called.remote.run(async |client, output| $called.arguments.run(client, output).await)
    };
}
use run;

#[derive(Subcommand)]
pub enum Command {
    /// Print a config, or several as they are at one revision
    Get(Called<read::Get>),
    /// Publish a config from a file or from stdin
    Put(Called<write::Put>),
    /// Remove configs, all at one revision
    Rm(Called<write::Remove>),
    /// List configs
    Ls(Called<read::List>),
    /// Change a config in $VISUAL or $EDITOR
    Edit(Called<edit::Edit>),
    /// List the changes to a config
    History(Called<history::History>),
    /// Show how two versions of a config differ, or what a release changed
    Diff(Called<history::Diff>),
    /// Bring back an earlier version of a config, or undo a release
    Rollback(Called<write::Rollback>),
    /// Print changes as they happen
    Watch(Called<watch::Watch>),
    /// Give new content to some clients first
    #[command(subcommand)]
    Canary(canary::Command),
    /// Show which listeners have fetched which version
    Rollout(Called<rollout::Show>),
    /// Publish what has changed in a folder of namespace/group/dataId, as one release
    Apply(Called<apply::Apply>),
    /// Check the layout and the syntax of such a folder, with no server
    Check(check::Check),
    /// Write configs into such a folder
    Pull(Called<pull::Pull>),
    /// Save a namespace as a ZIP file that Nacos reads too
    Export(Called<transfer::Export>),
    /// Publish such a file as one release
    Import(Called<transfer::Import>),
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Get(called) => run!(called),
            Self::Put(called) => run!(called),
            Self::Rm(called) => run!(called),
            Self::Ls(called) => run!(called),
            Self::Edit(called) => run!(called),
            Self::History(called) => run!(called),
            Self::Diff(called) => run!(called),
            Self::Rollback(called) => run!(called),
            Self::Watch(called) => run!(called),
            Self::Canary(command) => command.run(),
            Self::Rollout(called) => run!(called),
            Self::Apply(called) => run!(called),
            Self::Check(check) => check.run(),
            Self::Pull(called) => run!(called),
            Self::Export(called) => run!(called),
            Self::Import(called) => run!(called),
        }
    }
}
