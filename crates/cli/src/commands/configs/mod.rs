//! The commands on configs. All are clients of `/api/v1`.

mod apply;
mod arguments;
mod canary;
mod check;
mod edit;
mod history;
mod invocation;
mod pull;
mod read;
mod rollout;
mod transfer;
mod watch;
mod write;

use clap::Subcommand;

use self::invocation::{Invocation, run};

#[derive(Subcommand)]
pub enum Command {
    /// Print a config, or several as they are at one revision
    Get(Invocation<read::Get>),
    /// Publish a config from a file or from stdin
    Put(Invocation<write::Put>),
    /// Remove configs, all at one revision
    Rm(Invocation<write::Remove>),
    /// List configs
    Ls(Invocation<read::List>),
    /// Change a config in $VISUAL or $EDITOR
    Edit(Invocation<edit::Edit>),
    /// List the changes to a config
    History(Invocation<history::History>),
    /// Show how two versions of a config differ, or what a release changed
    Diff(Invocation<history::Diff>),
    /// Restore an earlier version of a config, or undo a release
    Rollback(Invocation<write::Rollback>),
    /// Print changes as they happen
    Watch(Invocation<watch::Watch>),
    /// Give new content to some clients first
    #[command(subcommand)]
    Canary(canary::Command),
    /// Show which listeners have fetched which version
    Rollout(Invocation<rollout::Show>),
    /// Publish what has changed in a folder of namespace/group/dataId, as one release
    Apply(Invocation<apply::Apply>),
    /// Check the layout and the syntax of a folder of configs, without a server
    Check(check::Check),
    /// Write configs into a folder of namespace/group/dataId
    Pull(Invocation<pull::Pull>),
    /// Save a namespace as a ZIP file that Nacos can also import
    Export(Invocation<transfer::Export>),
    /// Publish an exported ZIP file as one release
    Import(Invocation<transfer::Import>),
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Get(invocation) => run!(invocation),
            Self::Put(invocation) => run!(invocation),
            Self::Rm(invocation) => run!(invocation),
            Self::Ls(invocation) => run!(invocation),
            Self::Edit(invocation) => run!(invocation),
            Self::History(invocation) => run!(invocation),
            Self::Diff(invocation) => run!(invocation),
            Self::Rollback(invocation) => run!(invocation),
            Self::Watch(invocation) => run!(invocation),
            Self::Canary(command) => command.run(),
            Self::Rollout(invocation) => run!(invocation),
            Self::Apply(invocation) => run!(invocation),
            Self::Check(check) => check.run(),
            Self::Pull(invocation) => run!(invocation),
            Self::Export(invocation) => run!(invocation),
            Self::Import(invocation) => run!(invocation),
        }
    }
}
