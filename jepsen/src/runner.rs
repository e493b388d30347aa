//! Executes runs one after another, and prints the result of each and the totals.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use promises::check::seconds;
use promises::fault::Fault;
use strum::VariantArray;

use crate::env;
use crate::plan::Plan;
use crate::report::Summary;
use crate::run::{REPORT_FILE, SUMMARY_FILE};

const CAMPAIGN_DURATION: Duration = Duration::from_secs(45 * 60);
const CAMPAIGN_FAULTS: usize = 500;
const CAMPAIGN_FAULTS_OF_EACH_KIND: usize = 10;
const CAMPAIGN_OPERATIONS: usize = 1_000_000;
const CAMPAIGN_WRITE_PERCENT: usize = 30;

const RUNS_DIR: &str = "jepsen/runs";

#[derive(Default)]
pub struct Runner {
    runs: Vec<Summary>,
}

impl Runner {
    /// Makes an empty directory for a run.
    pub fn begin(&self, plan: &Plan) -> Result<PathBuf> {
        let dir =
            Path::new(RUNS_DIR).join(format!("{}-{}-{}-{}", plan.scenario, plan.mode, plan.nodes, plan.seed));
        if dir.exists() {
            fs::remove_dir_all(&dir)?;
        }
        fs::create_dir_all(&dir).with_context(|| format!("cannot make {}", dir.display()))?;
        println!("{}", plan.arguments());
        Ok(dir)
    }

    /// Runs this program again in new namespaces, with the subcommand `inside`.
    pub fn run_in_netns(&mut self, plan: Plan, binary: &Path) -> Result<()> {
        let dir = self.begin(&plan)?;
        let mut inside = env::sandboxed(&std::env::current_exe()?);
        inside.arg("inside").arg(serde_json::to_string(&plan)?).arg(binary).arg(&dir);
        let status = inside.status().context("cannot run setpriv, which is part of util-linux")?;
        ensure!(status.success(), "the run ended with {status}. It needs root, namespaces and loop devices");
        self.add(serde_json::from_slice(&fs::read(dir.join(SUMMARY_FILE))?)?, &dir);
        Ok(())
    }

    pub fn add(&mut self, run: Summary, dir: &Path) {
        let outcome = match (run.passed, run.plan.control()) {
            (true, None) => "ok".into(),
            (true, Some(control)) => format!("ok, caught by \"{}\"", control.checker()),
            (false, None) => "FAILED".into(),
            (false, Some(control)) => format!("FAILED, not caught by \"{}\"", control.checker()),
        };
        let (faults, took) = (run.faults_fired.values().sum::<usize>(), run.duration.as_secs());
        println!("    {outcome}: {faults} faults and {} operations in {took} s", run.operations);
        for (checker, text) in run.violations.iter().filter(|_| !run.passed) {
            println!("    {checker}: {text}");
        }
        println!("    {}", dir.join(REPORT_FILE).display());
        self.runs.push(run);
    }

    pub fn passed(&self) -> bool {
        self.runs.iter().all(|run| run.passed)
    }

    pub fn is_long_enough_for_a_campaign(&self) -> bool {
        self.duration() >= CAMPAIGN_DURATION
            && self.faults() >= CAMPAIGN_FAULTS
            && self.rarest_fault().1 >= CAMPAIGN_FAULTS_OF_EACH_KIND
            && self.sum(|run| run.operations) >= CAMPAIGN_OPERATIONS
    }

    pub fn has_enough_writes_for_a_campaign(&self) -> bool {
        self.write_percent() >= CAMPAIGN_WRITE_PERCENT
    }

    pub fn print_totals(&self) {
        let failed = self.runs.iter().filter(|run| !run.passed).count();
        let slowest =
            |time: fn(&Summary) -> Duration| seconds(self.regular_runs().map(time).max().unwrap_or_default());
        println!("\n{} runs, of which {failed} failed. Without the controls:", self.runs.len());
        println!("  minutes             {:.1}", self.duration().as_secs_f64() / 60.0);
        println!("  operations          {}", self.sum(|run| run.operations));
        println!("  acknowledged writes {}%", self.write_percent());
        println!("  faults              {}", self.faults());
        if let (fault, times @ 1..) = self.rarest_fault() {
            println!("  rarest fault        {fault}, {times} times");
        }
        println!("  slowest recovery    {}", slowest(|run| run.slowest_recovery));
        println!("  slowest listener    {}", slowest(|run| run.slowest_listener));
    }

    fn regular_runs(&self) -> impl Iterator<Item = &Summary> {
        self.runs.iter().filter(|run| run.plan.control().is_none())
    }

    fn sum(&self, value: impl Fn(&Summary) -> usize) -> usize {
        self.regular_runs().map(value).sum()
    }

    fn duration(&self) -> Duration {
        self.regular_runs().map(|run| run.duration).sum()
    }

    fn faults(&self) -> usize {
        self.sum(|run| run.faults_fired.values().sum())
    }

    fn write_percent(&self) -> usize {
        100 * self.sum(|run| run.acknowledged_writes) / self.sum(|run| run.operations).max(1)
    }

    fn rarest_fault(&self) -> (Fault, usize) {
        let times = |fault| self.sum(|run| run.faults_fired.get(&fault).copied().unwrap_or(0));
        let counts = Fault::VARIANTS.iter().map(|&fault| (fault, times(fault)));
        counts.min_by_key(|(_, times)| *times).expect("there are faults")
    }
}
