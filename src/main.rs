//! raftconf: a Raft-replicated config store that Nacos clients use unchanged.
//!
//! This binary only wires the crates together. It reads the flags, opens the data directory and the ports,
//! starts the node and shuts it down. It also has the commands for a stopped node's directory.

mod allocator;
mod command_line;
mod http;
mod node;
mod offline;
mod ports;
mod security;
mod serve;

use std::process::ExitCode;

use client::Exit;

use crate::command_line::Cli;

fn main() -> ExitCode {
    allocator::release_large_blocks();
    // A node that has lost one of its threads or tasks must not go on looking healthy.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));

    match Cli::read().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(Exit::of(&error) as u8)
        }
    }
}
