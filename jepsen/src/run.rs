//! One run: it injects faults under load, checks the history, and writes the logs and the report. If the run
//! is aborted, that counts as a violation, and the history so far is still checked.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use promises::check::{self, Verdict, listeners, recovery};
use promises::history::{Checker, History};
use promises::naming::calls::GRACE;
use promises::operation::{Answer, ClientId};

use crate::env::{Environment, NetnsEnv, Switch};
use crate::nemesis::{FaultContext, Nemesis};
use crate::plan::{Mode, NegativeControl, Plan};
use crate::report::{self, Summary};
use crate::workload::{self, Target, Workload};

pub const SUMMARY_FILE: &str = "summary.json";
pub const REPORT_FILE: &str = "report.html";

const VERBOSITY: &str = "info,raftconf_raft=debug,raftconf_store=debug";

/// CI does not keep the files of a run, so the printed violations must be enough to debug it.
const VIOLATIONS_PRINTED: usize = 8;

pub async fn in_netns(plan: Plan, binary: &Path, dir: &Path) -> Result<Summary> {
    let mode = if plan.control().is_some_and(NegativeControl::reads_locally) {
        "local".into()
    } else {
        plan.mode.to_string()
    };
    let mut flags =
        vec![format!("--read-mode={mode}"), format!("--verbosity={VERBOSITY}"), "--verify-every=3s".into()];
    flags.push(format!("--instance-grace={}s", GRACE.as_secs()));
    flags.extend(plan.compacts_constantly().then(|| "--log-keep-entries=50".into()));
    let env = NetnsEnv::build(binary, plan.nodes, &flags, dir)?;
    on(&env, Some(&env), plan, dir).await
}

pub async fn on(env: &dyn Environment, netns: Option<&NetnsEnv>, plan: Plan, dir: &Path) -> Result<Summary> {
    let target = Arc::new(Target::new(env.addresses(), plan.control()));
    target.recorder.history().strict = plan.mode == Mode::Strict;
    if let Err(error) = run_workload(&FaultContext { env, netns, target: target.clone() }, &plan).await {
        target.recorder.observe(Checker::Recovery, false, format!("the run was aborted: {error:#}"));
    }
    let (duration, mut history) = (target.recorder.now(), std::mem::take(&mut *target.recorder.history()));
    for node in env.nodes() {
        history.logs.push((node, env.log(node)?));
    }
    // Kill the nodes, so that the checkers get the CPU.
    for node in env.nodes() {
        env.signal(node, harness::Signal::KILL).ok();
    }

    for (node, log) in &history.logs {
        fs::write(dir.join(format!("{node}.log")), log)?;
    }
    history.save(&dir.join("history.jsonl"))?;

    let verdicts = check::check_all(&history, plan.nodes);
    let summary = summarize(plan, duration, &history, &verdicts);
    fs::write(dir.join(REPORT_FILE), report::page(&summary, &history, &verdicts).into_string())?;
    fs::write(dir.join(SUMMARY_FILE), serde_json::to_string_pretty(&summary)?)?;
    Ok(summary)
}

async fn run_workload(ctx: &FaultContext<'_>, plan: &Plan) -> Result<()> {
    let (env, target, nemesis) = (ctx.env, &ctx.target, Nemesis::new(ctx, plan.mode).await?);
    if plan.control() == Some(NegativeControl::NoSync) {
        for node in env.nodes() {
            ctx.netns()?.set_switch(node, Switch::SkipSyncs)?;
        }
    }
    let mut workload = Workload::start(target, plan).await?;
    workload.naming.await_providers().await;
    let outcome = nemesis.run(&plan.schedule()).await;
    // Stop cleanly even after an error, because a cancelled call would be missing from the history.
    workload.stop_writing().await;
    outcome?;
    // A negative control skips this, because its listeners may never catch up.
    if plan.control().is_none() {
        nemesis.finish().await?;
    }
    if plan.control().is_none_or(NegativeControl::needs_calm) {
        workload.naming.settle().await;
    }
    workload::check_replicas(env, target).await?;
    // This comes after the final reads, which may reveal one more committed release.
    if plan.control().is_none() {
        nemesis.await_feed_readers().await;
    }
    Ok(())
}

fn summarize(plan: Plan, duration: Duration, history: &History, verdicts: &[Verdict]) -> Summary {
    let fired = history.injections.iter().filter(|injection| injection.fired);
    let first_violations = verdicts.iter().flat_map(|Verdict { checker, violations, .. }| {
        violations.iter().take(VIOLATIONS_PRINTED).map(|violation| (*checker, violation.to_string()))
    });
    Summary {
        plan,
        duration,
        operations: history
            .all_operations()
            .filter(|operation| operation.who != ClientId::FinalReader)
            .count(),
        acknowledged_writes: history.all_operations().filter(|write| write.answer == Answer::Done).count(),
        faults_fired: fired.counts_by(|injection| injection.fault).into_iter().collect(),
        slowest_recovery: recovery::slowest(history),
        slowest_listener: listeners::slowest(history, plan.nodes),
        violations: first_violations.collect(),
        passed: passes(&plan, verdicts),
    }
}

/// A negative control passes if its checker has a counterexample. A timeout does not count as one.
fn passes(plan: &Plan, verdicts: &[Verdict]) -> bool {
    let Some(control) = plan.control() else {
        return verdicts.iter().all(|verdict| verdict.violations.is_empty());
    };
    let own = verdicts.iter().filter(|verdict| verdict.checker == control.checker());
    own.flat_map(|verdict| &verdict.violations).any(|violation| !violation.evidence.is_empty())
}
