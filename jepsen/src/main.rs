//! A Jepsen-style fault suite. Run it with `scripts/jepsen`; `docs/fault-suite.md` is its manual.
//!
//! A run starts a cluster in an `env`. The `workload` records every call in a history while the `nemesis`
//! injects the faults of a `plan`. The run passes only if the checkers of `promises` find no violation.
//! Negative controls plant a bug, to prove that the checkers can fail.

mod env;
mod nemesis;
mod plan;
mod report;
mod run;
mod runner;
mod workload;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::builder::TypedValueParser;
use clap::{Args, Parser, Subcommand};
use itertools::Itertools;
use promises::fault::Fault;
use strum::VariantArray;

use crate::env::Compose;
use crate::plan::{Family, Mode, NegativeControl, Plan, Scenario};
use crate::runner::Runner;

const CI_SEED: u64 = 1;

/// Checks raftconf's promises under faults. With no arguments it runs all families and controls.
#[derive(Parser)]
#[command(bin_name = "scripts/jepsen", args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,

    /// Families, faults or controls to run
    scenarios: Vec<Scenario>,

    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
struct Options {
    /// Decides the faults, their order and their victims [default: random]
    #[arg(long, global = true)]
    seed: Option<u64>,

    /// The nodes' read mode [default: one run in each]
    #[arg(long, global = true)]
    mode: Option<Mode>,

    /// The size of the cluster [default: by the seed and the mode]
    #[arg(long, value_parser = clap::builder::PossibleValuesParser::new(["3", "5"]).try_map(|size| size.parse::<usize>()))]
    nodes: Option<usize>,

    /// How many faults a run has [default: each of the scenario's once]
    #[arg(long, global = true, value_parser = clap::value_parser!(u16).range(1..).map(usize::from))]
    rounds: Option<usize>,

    /// The raftconf to test
    #[arg(long, global = true, env = "JEPSEN_BINARY", default_value = "target/release/raftconf")]
    binary: PathBuf,
}

#[derive(Subcommand)]
enum Command {
    /// Name the scenarios
    List,
    /// Run every fault and control once, from a fixed seed
    Ci,
    /// Run the families until there are 45 minutes, 1,000,000 operations and 500 faults, ten of each kind
    Campaign,
    /// Run the partitions and failovers against the Compose cluster
    Compose {
        #[arg(long, hide = true, env = "JEPSEN_CONTAINERS", value_delimiter = ' ')]
        containers: Vec<String>,
    },
    /// Make one run, in namespaces that were made for it
    #[command(hide = true)]
    Inside { plan: String, raftconf: PathBuf, dir: PathBuf },
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let Cli { command, scenarios, options } = Cli::parse();
    let seed = options.seed.unwrap_or_else(|| rand::random_range(0..1_000_000));
    let mut runner = Runner::default();
    match command {
        Some(Command::List) => {
            println!("Families: {}\n", Family::VARIANTS.iter().join(" "));
            println!("Faults: {}\n", Fault::VARIANTS.iter().join(" "));
            println!("Controls: {}", NegativeControl::VARIANTS.iter().join(" "));
            return Ok(ExitCode::SUCCESS);
        }
        Some(Command::Inside { plan, raftconf, dir }) => {
            run::in_netns(serde_json::from_str(&plan)?, &raftconf, &dir).await?;
            return Ok(ExitCode::SUCCESS);
        }
        Some(Command::Compose { containers }) => {
            let (mode, nodes) = (options.mode.unwrap_or(Mode::Strict), containers.len());
            let plan = Plan { scenario: Scenario::Compose, mode, nodes, seed, rounds: options.rounds };
            let dir = runner.begin(&plan)?;
            runner.add(run::on(&Compose::attach(containers)?, None, plan, &dir).await?, &dir);
        }
        Some(Command::Ci) => {
            for plan in ci_plans(options.seed.unwrap_or(CI_SEED)) {
                runner.run_in_netns(plan, &options.binary)?;
            }
        }
        Some(Command::Campaign) => {
            let plans = (seed..).flat_map(|seed| options.plans(families(), seed));
            for plan in plans {
                runner.run_in_netns(plan, &options.binary)?;
                if !runner.passed() || runner.is_long_enough_for_a_campaign() {
                    break;
                }
            }
            runner.print_totals();
            ensure!(runner.has_enough_writes_for_a_campaign(), "too few operations were acknowledged writes");
            return Ok(exit_code(&runner));
        }
        None => {
            let scenarios =
                if scenarios.is_empty() { families().chain(controls()).collect() } else { scenarios };
            for plan in options.plans(scenarios, seed) {
                runner.run_in_netns(plan, &options.binary)?;
            }
        }
    }
    runner.print_totals();
    Ok(exit_code(&runner))
}

impl Options {
    fn plans(&self, scenarios: impl IntoIterator<Item = Scenario>, seed: u64) -> Vec<Plan> {
        let modes = self.mode.map_or(vec![Mode::Strict, Mode::Degrade], |mode| vec![mode]);
        let runs = scenarios.into_iter().cartesian_product(modes).map(|(scenario, mode)| match scenario {
            Scenario::Control(control) if control.needs_strict_mode() => (scenario, Mode::Strict),
            _ => (scenario, mode),
        });
        let plans = runs.dedup().map(|(scenario, mode)| {
            let nodes =
                self.nodes.unwrap_or(if seed.is_multiple_of(2) == (mode == Mode::Strict) { 3 } else { 5 });
            Plan { scenario, mode, nodes, seed, rounds: self.rounds }
        });
        plans.collect()
    }
}

fn families() -> impl Iterator<Item = Scenario> {
    Family::VARIANTS.iter().copied().map(Scenario::Family)
}

fn controls() -> impl Iterator<Item = Scenario> {
    NegativeControl::VARIANTS.iter().copied().map(Scenario::Control)
}

fn ci_plans(seed: u64) -> impl Iterator<Item = Plan> {
    let families = [
        (Family::Partitions, Mode::Degrade, 5, None),
        (Family::Partitions, Mode::Strict, 3, None),
        (Family::Failovers, Mode::Strict, 3, None),
        (Family::Machines, Mode::Strict, 3, None),
        (Family::Snapshots, Mode::Strict, 3, None),
        (Family::Members, Mode::Degrade, 3, None),
        (Family::Outages, Mode::Strict, 3, None),
        (Family::Outages, Mode::Degrade, 3, None),
        (Family::Mixed, Mode::Strict, 3, Some(3)),
    ];
    let families =
        families.map(|(family, mode, nodes, rounds)| (Scenario::Family(family), mode, nodes, rounds));
    let all = families.into_iter().chain(controls().map(|control| (control, Mode::Strict, 3, None)));
    all.map(move |(scenario, mode, nodes, rounds)| Plan { scenario, mode, nodes, seed, rounds })
}

fn exit_code(runner: &Runner) -> ExitCode {
    if runner.passed() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
