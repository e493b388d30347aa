//! Runs one seed in this process.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use base::planted::Bug;
use itertools::Itertools;
use promises::operation::Time;
use serde::{Deserialize, Serialize};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::cluster::machines::Cluster;
use crate::histories::Histories;
use crate::scenario::Scenario;
use crate::world::os;
use crate::world::scheduler::Scheduler;
use crate::world::state::World;
use crate::world::trace::Trace;

/// A run that takes this long in real time is stuck in one step.
const REAL_TIME_MAX: Duration = Duration::from_secs(600);
/// A debug build needs far more than the default.
const STACK_BYTES: usize = 64 << 20;
const VIOLATIONS_SHOWN: usize = 3;
const TIMELINE_LINES: usize = 30;

#[derive(Default, Serialize, Deserialize)]
pub struct Outcome {
    pub seed: u64,
    pub hash: u64,
    pub plan: String,
    pub simulated: Duration,
    pub real: Duration,
    pub calls: u64,
    pub faults: BTreeMap<String, u64>,
    pub reached: BTreeMap<String, u64>,
    pub violations: Vec<String>,
    /// It ends at the first violation, and is empty if there is none.
    pub timeline: Vec<String>,
}

/// A process can do this only once, as tokio counts its runtimes and seeds each from that count. With `log`, the
/// timeline is whole, and has the nodes' log lines that pass this filter.
pub fn run(seed: u64, bug: Option<Bug>, log: Option<Targets>) -> Result<Outcome> {
    let (began, trace, is_verbose) = (Instant::now(), Trace::default(), log.is_some());
    bug.inspect(|bug| bug.plant());
    let filter = log.unwrap_or_else(|| Targets::new().with_target("raftconf", tracing::Level::INFO));
    tracing_subscriber::registry().with(filter).with(trace.clone()).try_init()?;
    let (panics, print) = (trace.clone(), std::panic::take_hook());
    std::panic::set_hook(Box::new(move |panic| {
        panics.violation(panic);
        print(panic);
    }));

    let (world, (done, ended)) = (Arc::new(World::new(seed, trace.clone())), mpsc::channel());
    let simulated = world.clone();
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        os::simulate_this_thread(seed);
        done.send((simulate(simulated), os::now())).ok();
    })?;
    let (histories, simulated) = ended.recv_timeout(REAL_TIME_MAX).context("the simulation has not ended")?;

    let (mut violations, mut calls) = (std::mem::take(&mut trace.record().violations), 0);
    if let Some(histories) = histories? {
        histories.count_rare_paths(&world);
        calls = histories.whole.iter().map(|history| history.all_operations().count() as u64).sum();
        violations.extend(histories.check(&world).into_iter().map(|(checker, violation)| {
            (violation.evidence.last().map_or(simulated, |call| call.end), format!("{checker}: {violation}"))
        }));
    }
    violations.sort();

    let (hash, record) = (trace.hash(), trace.record());
    let lines = match violations.first() {
        _ if is_verbose => &record.timeline[..],
        Some((first, _)) => {
            let end = record.timeline.partition_point(|(time, _)| time <= first);
            &record.timeline[end.saturating_sub(TIMELINE_LINES)..end]
        }
        None => &[],
    };
    let at = |(time, text): &(Time, String)| format!("{:10.6} s  {text}", time.as_secs_f64());
    Ok(Outcome {
        seed,
        hash,
        plan: format!("{:?}", world.plan),
        simulated,
        real: began.elapsed(),
        calls,
        faults: record.faults.clone(),
        reached: record.reached.clone(),
        violations: violations.iter().take(VIOLATIONS_SHOWN).map(at).collect_vec(),
        timeline: lines.iter().map(at).collect(),
    })
}

/// Returns `None` if a violation has ended the run.
fn simulate(world: Arc<World>) -> Result<Option<Histories>> {
    let (scheduler, (done, ended)) = (Arc::new(Scheduler::new(world.clone())), mpsc::channel());
    let own = scheduler.clone();
    scheduler.run(async move {
        match Scenario::run(Cluster::spawn(world.clone(), own)).await {
            Ok(histories) => _ = done.send(histories),
            Err(cause) => world.trace.violation(format_args!("{cause:#}")),
        }
    })?;
    Ok(ended.try_recv().ok())
}
