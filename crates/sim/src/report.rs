//! Prints the outcome of one seed, and the totals of many.

use std::collections::BTreeMap;
use std::time::Duration;

use base::planted::Bug;
use itertools::{Itertools, chain};
use strum::VariantArray;

use crate::fault::Fault;
use crate::reach::all_paths;
use crate::run::Outcome;

#[derive(Default)]
pub struct Totals {
    pub seeds: u64,
    pub failed: Vec<u64>,
    pub faults: u64,
    calls: u64,
    simulated: Duration,
    real: Duration,
    /// How often each kind of fault and each rare path has occurred.
    counts: BTreeMap<String, u64>,
}

/// The last line holds nothing that varies between two runs of the seed.
pub fn print_outcome(outcome: &Outcome, bug: Option<Bug>) {
    let Outcome { seed, hash, plan, simulated, calls, violations, timeline, .. } = outcome;
    if !timeline.is_empty() {
        println!("{plan}\n{}", timeline.join("\n"));
    }
    if !violations.is_empty() {
        let control = bug.map(|bug| format!(" --control {bug}")).unwrap_or_default();
        println!("Violations:\n{}", violations.join("\n"));
        println!("To repeat it: scripts/simulate --seed {seed}{control} --verbose");
    }
    let (verdict, faults) =
        (if violations.is_empty() { "passed" } else { "FAILED" }, outcome.faults.values().sum::<u64>());
    println!(
        "seed {seed} {verdict}: {faults} faults and {calls} calls in {simulated:.1?}, trace {hash:016x}"
    );
}

impl Totals {
    pub fn add(&mut self, outcome: &Outcome) {
        self.seeds += 1;
        self.failed.extend((!outcome.violations.is_empty()).then_some(outcome.seed));
        self.faults += outcome.faults.values().sum::<u64>();
        self.calls += outcome.calls;
        self.simulated += outcome.simulated;
        self.real += outcome.real;
        for (name, count) in chain(&outcome.faults, &outcome.reached) {
            *self.counts.entry(name.clone()).or_default() += count;
        }
    }

    /// Returns the kinds of fault and the rare paths that no seed has reached.
    pub fn unreached(&self) -> Vec<String> {
        all_names().filter(|name| !self.counts.contains_key(name)).collect()
    }

    pub fn print_counts(&self) {
        all_names().for_each(|name| println!("{:>10}  {name}", self.counts.get(&name).unwrap_or(&0)));
    }

    pub fn print(&self) {
        let Self { seeds, faults, calls, simulated, real, .. } = self;
        let (speed, rate) = (simulated.div_duration_f64(*real), *faults as f64 / real.as_secs_f64());
        println!(
            "{seeds} seeds: {faults} faults and {calls} calls in {:.1} simulated hours. \
             Each core ran {speed:.0} times real time, and {rate:.0} faults a second.",
            simulated.as_secs_f64() / 3600.0
        );
        match self.failed.as_slice() {
            [] => println!("All seeds passed."),
            failed => println!("FAILED seeds: {}", failed.iter().join(" ")),
        }
    }
}

fn all_names() -> impl Iterator<Item = String> {
    Fault::VARIANTS.iter().map(Fault::to_string).chain(all_paths())
}
