//! raftconf: a Raft-replicated config store that Nacos clients use unchanged.

mod access;
mod admin;
mod allocator;
mod api;
mod archive;
mod blocking;
mod bounded_list;
mod budget;
mod cli;
mod clock;
mod consensus;
mod console;
mod diff;
mod domain;
mod doors;
mod dump;
mod file_names;
mod folder;
#[cfg(test)]
mod fuzz;
mod http_server;
mod json;
mod metrics;
mod migrate;
mod nacos;
mod node;
mod ports;
mod push;
mod remote;
mod security;
mod server_list;
mod service;
mod storage;
mod terminal;
mod tls;

use std::process::ExitCode;

fn main() -> ExitCode {
    allocator::release_large_blocks();
    // A node that has lost one of its threads or tasks must not go on looking healthy.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));

    match cli::Cli::read().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(remote::Exit::of(&error) as u8)
        }
    }
}
