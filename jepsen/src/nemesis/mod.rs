//! Carries out the faults, a round at a time. After each round the cluster must be whole again.

mod context;
mod disk;
mod members;
mod membership;
mod network;
mod outage;
mod process;
mod rebuild;
mod retry;
mod snapshot;

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use rand::prelude::*;
use tokio::time::sleep;

use self::context::{FaultContext, poll_until};
use self::membership::Membership;
use crate::check::feed;
use crate::env::Environment;
use crate::fault::Fault;
use crate::history::{Checker, Injection};
use crate::operation::NodeIndex;
use crate::plan::{Mode, Round};
use crate::workload::{self, Target};

/// So that every node does some ordinary work between two faults.
const ROUND_INTERVAL: Duration = Duration::from_millis(700);

/// A fault can miss, as when another has cut off the node that was to get a snapshot.
const RETRIES_IF_NOT_FIRED: u64 = 2;

pub struct Nemesis<'a> {
    ctx: FaultContext<'a>,
    mode: Mode,
    membership: RefCell<Membership>,
}

/// One fault, from its start until it is healed.
struct ActiveFault<'a> {
    nemesis: &'a Nemesis<'a>,
    ctx: &'a FaultContext<'a>,
    fault: Fault,
    rng: StdRng,
    /// The leader first, and then the others in random order.
    nodes: Vec<NodeIndex>,
    /// Whether no other fault is under way, so that it is known where a majority is.
    alone: bool,
    detail: String,
}

impl<'a> Nemesis<'a> {
    /// Waits for the cluster to form.
    pub async fn new(env: &'a dyn Environment, target: Arc<Target>, mode: Mode) -> Result<Self> {
        let ctx = FaultContext { env, target };
        Ok(Self { membership: Membership::await_stable(&ctx).await?.into(), ctx, mode })
    }

    pub async fn run(&self, schedule: &[Round]) -> Result<()> {
        for &round in schedule {
            self.run_round(round).await?;
            for fault in round.background.into_iter().chain([round.fault]) {
                for again in 1..=RETRIES_IF_NOT_FIRED {
                    if !self.has_fired(fault) {
                        self.run_round(Round { fault, background: None, seed: round.seed ^ again }).await?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Call it when the writes have stopped.
    pub async fn finish(&self) -> Result<()> {
        self.ctx.expect_deliveries("at the end").await;
        self.await_recovery("at the end").await
    }

    pub async fn await_feed_readers(&self) {
        poll_until(feed::CATCH_UP_MAX, async || feed::all_caught_up(&self.ctx.target.recorder.history()))
            .await;
    }

    async fn run_round(&self, Round { fault, background, seed }: Round) -> Result<()> {
        let began = self.ctx.target.recorder.now();
        sleep(ROUND_INTERVAL).await;
        let mut rng = StdRng::seed_from_u64(seed);
        let (first, second) = (rng.fork(), rng.fork());
        match background {
            None => self.inject(fault, first, true).await?,
            Some(background) => {
                let delay = Duration::from_millis(rng.random_range(0..2000));
                let foreground = async {
                    sleep(delay).await;
                    self.inject(fault, first, false).await
                };
                tokio::try_join!(biased; self.inject(background, second, false), foreground)?;
            }
        }
        let phase = format!("when {fault} was healed");
        self.ctx.expect_writes(&phase).await;
        self.await_recovery(&phase).await?;
        self.ctx.expect_writes_on_each_node(&phase).await;
        // The next restart or snapshot would mend a wrong dump before the audit saw it.
        let dumps = workload::check_dumps(self.ctx.env, &self.ctx.target, began);
        tokio::join!(self.ctx.expect_deliveries(&phase), dumps).1
    }

    async fn inject(&self, fault: Fault, mut rng: StdRng, alone: bool) -> Result<()> {
        let (mut nodes, leader) = (self.ctx.env.nodes(), self.membership.borrow().leader);
        nodes.shuffle(&mut rng);
        nodes.sort_by_key(|node| *node != leader);
        let mut active =
            ActiveFault { nemesis: self, ctx: &self.ctx, fault, rng, nodes, alone, detail: String::new() };

        let recorder = &self.ctx.target.recorder;
        let start = recorder.now();
        let outcome = active.apply().await;
        let (end, fired) = (recorder.now(), matches!(outcome, Ok(true)));
        recorder.history().injections.push(Injection { start, end, fault, detail: active.detail, fired });
        outcome.map(drop).with_context(|| format!("in {fault}"))
    }

    async fn await_recovery(&self, phase: &str) -> Result<()> {
        let FaultContext { env, target } = &self.ctx;
        for node in env.nodes() {
            if !env.is_running(node)? {
                let line = self.ctx.last_log_line(node)?;
                target.recorder.observe(Checker::Recovery, false, format!("{node} was down {phase}: {line}"));
                env.start(node)?;
            }
        }
        let membership = Membership::await_stable(&self.ctx).await.with_context(|| phase.to_owned())?;
        if membership.ids != self.membership.borrow().ids {
            target.recorder.observe(Checker::Recovery, false, format!("the members had changed {phase}"));
        }
        self.membership.replace(membership);
        Ok(())
    }

    fn has_fired(&self, fault: Fault) -> bool {
        let history = self.ctx.target.recorder.history();
        history.injections.iter().any(|injection| injection.fault == fault && injection.fired)
    }
}

impl ActiveFault<'_> {
    /// Returns whether the fault has really hit.
    async fn apply(&mut self) -> Result<bool> {
        match self.fault {
            Fault::LeaderCutOff => self.leader_cut_off().await,
            Fault::Minority => self.minority().await,
            Fault::Bridge => self.bridge().await,
            Fault::Hub => self.hub().await,
            Fault::OneWay => self.one_way().await,
            Fault::CutFromPeers => self.cut_from_peers().await,
            Fault::Blackout => self.blackout().await,
            Fault::PacketLoss => self.packet_loss().await,
            Fault::KillLeader => self.kill(vec![self.leader()]).await,
            Fault::KillFollower => self.kill(vec![self.follower()]).await,
            Fault::KillMajority => self.kill_majority().await,
            Fault::KillAll => self.kill(self.nodes.clone()).await,
            Fault::PauseLeader => self.pause(self.leader()).await,
            Fault::PauseFollower => self.pause(self.follower()).await,
            Fault::RollingRestart => self.rolling_restart().await,
            Fault::LostAnswer => self.lost_answer().await,
            Fault::ClockSkew => self.clock_skew().await,
            Fault::WrongClock => self.wrong_clock().await,
            Fault::DnsOutage => self.dns_outage().await,
            Fault::PowerLoss => self.power_loss().await,
            Fault::SlowDisk => self.slow_disk().await,
            Fault::LowDisk => self.low_disk().await,
            Fault::FullDisk => self.full_disk().await,
            Fault::FailingSync => self.failing_sync().await,
            Fault::DamagedLog => self.damaged_log().await,
            Fault::DamagedTable => self.damaged_table().await,
            Fault::LostFile => self.lost_file().await,
            Fault::OlderCopy => self.older_copy().await,
            Fault::Wipe => self.wipe().await,
            Fault::CrashBuilding => self.crash_building().await,
            Fault::CrashSending => self.crash_sending().await,
            Fault::CrashInstalling => self.crash_installing().await,
            Fault::StopInstalling => self.stop_installing().await,
            Fault::TransferLeader => self.transfer_leader().await,
            Fault::RemoveMember => self.remove_member().await,
            Fault::ReplaceMember => self.replace_member().await,
            Fault::ShrinkToOne => self.shrink_to_one().await,
            Fault::LoneSurvivor => self.lone_survivor().await,
            Fault::SdkCutOff => self.sdk_cut_off().await,
        }
    }

    fn leader(&self) -> NodeIndex {
        self.nodes[0]
    }

    fn follower(&self) -> NodeIndex {
        self.nodes[1]
    }

    fn majority(&self) -> usize {
        self.nodes.len() / 2 + 1
    }

    /// With the leader among them half of the time.
    fn pick(&mut self, count: usize) -> Vec<NodeIndex> {
        let skipped = usize::from(self.rng.random::<bool>());
        self.nodes.iter().cycle().skip(skipped).take(count).copied().collect()
    }

    fn pick_one(&mut self) -> NodeIndex {
        self.pick(1)[0]
    }

    fn pick_one_or_all(&mut self) -> Vec<NodeIndex> {
        if self.rng.random() { self.pick(1) } else { self.nodes.clone() }
    }

    /// Lets the fault last for between `shortest` and `longest` seconds.
    async fn hold(&mut self, shortest: f64, longest: f64) {
        sleep(Duration::from_secs_f64(self.rng.random_range(shortest..=longest))).await;
    }

    /// Says that, this fault notwithstanding, a majority is up and connected.
    async fn expect_writes(&self) {
        if self.alone {
            self.ctx.expect_writes(&format!("during {}", self.fault)).await;
        }
    }

    /// Records the result of a check that the fault makes by itself.
    fn require(&self, checker: Checker, holds: bool, otherwise: impl std::fmt::Display) {
        if !holds {
            self.ctx.target.recorder.observe(checker, false, format!("during {}, {otherwise}", self.fault));
        }
    }
}

fn names(nodes: &[NodeIndex]) -> String {
    itertools::join(nodes, " ")
}
