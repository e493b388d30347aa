//! Benchmarks raftconf beside etcd, r-nacos, Nacos and RocketMQ. Run it with `scripts/bench`.
//!
//! Every system runs the same `workloads` on a new three-node `cluster`. A wrong or lost value fails the run.
//! `compare`, `discovery`, `routes` and `stress` choose what to measure, and `report` prints it.

mod client;
mod cluster;
mod compare;
mod configs;
mod discovery;
mod process;
mod report;
mod routes;
mod security;
mod slow_syncs;
mod stress;
mod stub;
mod system;
mod workloads;

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand, ValueEnum, value_parser};
use itertools::iproduct;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::compare::Part;
use self::report::{Results, chart, table};
use self::stress::Dimension;
use self::system::System;

/// Measures clusters of three nodes on loopback. Their data goes under TMPDIR.
#[derive(Parser)]
#[command(bin_name = "scripts/bench")]
struct Arguments {
    #[command(subcommand)]
    suite: Suite,
    /// How long each load lasts
    #[arg(long, global = true, default_value_t = 10, value_parser = value_parser!(u64).range(1..))]
    seconds: u64,
    /// The table has the medians of this many runs [default: 5 for compare and cores, and otherwise 1]
    #[arg(long, global = true, value_parser = value_parser!(u8).range(1..))]
    runs: Option<u8>,
}

#[derive(Subcommand)]
enum Suite {
    /// raftconf against the others. It prints a table and draws a chart
    Compare {
        /// By default, all
        parts: Vec<Part>,
        /// Leave this system out. Nacos runs only if NACOS_HOME names an installation
        #[arg(long, value_name = "SYSTEM")]
        without: Vec<System>,
        /// Where to draw the chart
        #[arg(long, value_name = "FILE", default_value = "bench/chart.svg")]
        chart: PathBuf,
    },
    /// Service discovery, against r-nacos and Nacos
    Discovery {
        /// By default, all
        parts: Vec<discovery::Part>,
        /// Leave this system out. Nacos runs only if NACOS_HOME names an installation
        #[arg(long, value_name = "SYSTEM")]
        without: Vec<System>,
    },
    /// Route queries, against RocketMQ's name server
    Routes,
    /// raftconf at the usual size and at ten times that
    Scale {
        /// By default, all
        dimensions: Vec<Dimension>,
    },
    /// The reads of one raftconf node on one core and on two, with the CPU time of its threads
    Cores,
    /// raftconf under full load, to see whether it keeps its leader
    Endure {
        #[arg(long, default_value_t = 10, value_parser = value_parser!(u64).range(1..))]
        minutes: u64,
    },
    #[command(hide = true)]
    Stub { address: SocketAddr },
}

/// The driver uses one thread, to leave as much CPU as possible to the servers.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Arguments { suite, seconds, runs } = Arguments::parse();
    let files_max = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: files_max, maximum: files_max })?;
    // On Ctrl-C the future is dropped, which kills the nodes and removes their data.
    tokio::select! {
        table = suite.run(Duration::from_secs(seconds), runs) => print!("\n{}", table?),
        _ = tokio::signal::ctrl_c() => anyhow::bail!("interrupted"),
    }
    Ok(())
}

impl Suite {
    async fn run(self, time: Duration, runs: Option<u8>) -> Result<String> {
        let runs = runs.unwrap_or(if matches!(self, Self::Compare { .. } | Self::Cores) { 5 } else { 1 });
        let mut results = Results::default();
        Ok(match self {
            Self::Discovery { parts, without } => {
                for (part, system) in
                    turns(parts, runs, without).filter(|(part, system)| part.is_for(*system))
                {
                    part.run(system, time, &mut results)
                        .await
                        .with_context(|| format!("in {part:?} on {system}"))?;
                }
                table::comparison(&results)
            }
            Self::Compare { parts, without, chart } => {
                for (part, system) in
                    turns(parts, runs, without).filter(|(part, system)| part.is_for(*system))
                {
                    if let Err(error) = part.run(system, time, &mut results).await {
                        eprintln!("\nThe results until then:\n\n{}", table::comparison(&results));
                        return Err(error.context(format!("in {part:?} on {system}")));
                    }
                }
                match fs::write(&chart, chart::svg(&results)) {
                    Ok(()) => eprintln!("The chart is in {}", chart.display()),
                    Err(error) => eprintln!("cannot write the chart to {}: {error}", chart.display()),
                }
                table::comparison(&results)
            }
            Self::Routes => {
                for (_, system) in iproduct!(0..runs, [System::Raftconf, System::RocketMq]) {
                    routes::run(system, time, &mut results).await.with_context(|| format!("on {system}"))?;
                }
                table::comparison(&results)
            }
            Self::Scale { dimensions } => {
                for (dimension, _) in iproduct!(or_all(dimensions), 0..runs) {
                    dimension.run(time, &mut results).await.with_context(|| format!("in {dimension:?}"))?;
                }
                table::growth(&results)
            }
            Self::Cores => {
                for _ in 0..runs {
                    stress::cores(time, &mut results).await?;
                }
                table::growth(&results)
            }
            Self::Stub { address } => match stub::serve(address).await? {},
            Self::Endure { minutes } => {
                for _ in 0..runs {
                    stress::endure(Duration::from_secs(60 * minutes), &mut results).await?;
                }
                table::comparison(&results)
            }
        })
    }
}

/// The systems alternate, because the speed of a machine drifts over time.
fn turns<P: ValueEnum>(
    parts: Vec<P>,
    runs: u8,
    mut without: Vec<System>,
) -> impl Iterator<Item = (P, System)> {
    without.extend(std::env::var_os("NACOS_HOME").is_none().then_some(System::Nacos));
    let systems: Vec<_> =
        System::value_variants().iter().copied().filter(|system| !without.contains(system)).collect();
    iproduct!(or_all(parts), 0..runs, systems).map(|(part, _, system)| (part, system))
}

fn or_all<T: ValueEnum>(chosen: Vec<T>) -> Vec<T> {
    if chosen.is_empty() { T::value_variants().to_vec() } else { chosen }
}
