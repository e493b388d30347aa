//! raftconf: a Raft-replicated config store that Nacos clients use unchanged.

mod api;
mod blocking;
mod cli;
mod consensus;
mod domain;
mod dump;
mod metrics;
mod migrate;
mod nacos;
mod node;
mod ports;
mod push;
mod service;
mod storage;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    // A node that has lost one of its threads or tasks must not go on looking healthy.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));

    match cli::Cli::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
