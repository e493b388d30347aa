//! The flags for the node's log.

use std::io::{IsTerminal, stderr};

use clap::{Args, ValueEnum};
use tracing_subscriber::EnvFilter;

#[derive(Args)]
pub struct LogFlags {
    /// What to log: a level, or a list such as info,raftconf::change=debug
    #[arg(long, env = "RAFTCONF_VERBOSITY", default_value = "info", value_name = "FILTER", value_parser = filter)]
    verbosity: EnvFilter,

    /// How to write the log, which goes to stderr
    #[arg(long, env = "RAFTCONF_LOG_FORMAT", default_value = "text", value_name = "FORMAT")]
    log_format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    /// One JSON object per line
    Json,
}

impl LogFlags {
    pub fn start(self) {
        // Internal errors are off, as the subscriber would report a closed stderr on stderr, and panic.
        let log = tracing_subscriber::fmt()
            .with_env_filter(self.verbosity)
            .with_writer(stderr)
            .log_internal_errors(false);
        match self.log_format {
            Format::Text => log.with_ansi(stderr().is_terminal()).with_target(false).init(),
            Format::Json => log.json().flatten_event(true).init(),
        }
    }
}

/// Turns off openraft's log, which has a line for each failed call to a peer. The node logs that once.
fn filter(directives: &str) -> Result<EnvFilter, String> {
    EnvFilter::try_new(format!("openraft=off,{directives}")).map_err(|error| error.to_string())
}
