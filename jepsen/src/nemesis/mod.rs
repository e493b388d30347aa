//! Carries out the faults, a round at a time. After each round the cluster must be whole again.

mod disk;
mod members;
mod network;
mod outage;
mod process;
mod rebuild;
mod retry;
mod roster;
mod snapshot;
mod stage;

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use rand::prelude::*;
use tokio::time::sleep;

use self::roster::Roster;
use self::stage::{Stage, within};
use crate::bed::Bed;
use crate::check::feed;
use crate::fault::Fault;
use crate::history::{Checker, Injection};
use crate::operation::NodeIndex;
use crate::plan::{Mode, Round};
use crate::workload::{self, Target};

/// So that every node does some ordinary work between two faults.
const CALM: Duration = Duration::from_millis(700);

/// A fault can miss, as when another has cut off the node that was to get a snapshot.
const TRIES_AFTER_A_MISS: u64 = 2;

pub struct Nemesis<'a> {
    stage: Stage<'a>,
    mode: Mode,
    roster: RefCell<Roster>,
}

/// One fault, from its start until it is healed.
struct Turn<'a> {
    nemesis: &'a Nemesis<'a>,
    stage: &'a Stage<'a>,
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
    pub async fn new(bed: &'a dyn Bed, target: Arc<Target>, mode: Mode) -> Result<Self> {
        let stage = Stage { bed, target };
        Ok(Self { roster: Roster::settled(&stage).await?.into(), stage, mode })
    }

    pub async fn run(&self, schedule: &[Round]) -> Result<()> {
        for &round in schedule {
            self.play(round).await?;
            for fault in round.background.into_iter().chain([round.fault]) {
                for again in 1..=TRIES_AFTER_A_MISS {
                    if !self.has_fired(fault) {
                        self.play(Round { fault, background: None, seed: round.seed ^ again }).await?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Call it when the writes have stopped.
    pub async fn finish(&self) -> Result<()> {
        self.stage.expect_deliveries("at the end").await;
        self.restore_order("at the end").await
    }

    pub async fn await_feed_readers(&self) {
        within(feed::CATCH_UP_MAX, async || feed::all_caught_up(&self.stage.target.recorder.history())).await;
    }

    async fn play(&self, Round { fault, background, seed }: Round) -> Result<()> {
        let began = self.stage.target.recorder.now();
        sleep(CALM).await;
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
        let occasion = format!("when {fault} was healed");
        self.stage.expect_writes(&occasion).await;
        self.restore_order(&occasion).await?;
        self.stage.expect_writes_on_each_node(&occasion).await;
        // The next restart or snapshot would mend a wrong dump before the audit saw it.
        let dumps = workload::check_dumps(self.stage.bed, &self.stage.target, began);
        tokio::join!(self.stage.expect_deliveries(&occasion), dumps).1
    }

    async fn inject(&self, fault: Fault, mut rng: StdRng, alone: bool) -> Result<()> {
        let (mut nodes, leader) = (self.stage.bed.nodes(), self.roster.borrow().leader);
        nodes.shuffle(&mut rng);
        nodes.sort_by_key(|node| *node != leader);
        let mut turn =
            Turn { nemesis: self, stage: &self.stage, fault, rng, nodes, alone, detail: String::new() };

        let recorder = &self.stage.target.recorder;
        let start = recorder.now();
        let outcome = turn.carry_out().await;
        let (end, fired) = (recorder.now(), matches!(outcome, Ok(true)));
        recorder.history().injections.push(Injection { start, end, fault, detail: turn.detail, fired });
        outcome.map(drop).with_context(|| format!("in {fault}"))
    }

    async fn restore_order(&self, occasion: &str) -> Result<()> {
        let Stage { bed, target } = &self.stage;
        for node in bed.nodes() {
            if !bed.is_running(node)? {
                let words = self.stage.last_words(node)?;
                target.recorder.observe(
                    Checker::Recovery,
                    false,
                    format!("{node} was down {occasion}: {words}"),
                );
                bed.start(node)?;
            }
        }
        let roster = Roster::settled(&self.stage).await.with_context(|| occasion.to_owned())?;
        if roster.ids != self.roster.borrow().ids {
            target.recorder.observe(Checker::Recovery, false, format!("the members had changed {occasion}"));
        }
        self.roster.replace(roster);
        Ok(())
    }

    fn has_fired(&self, fault: Fault) -> bool {
        let history = self.stage.target.recorder.history();
        history.injections.iter().any(|injection| injection.fault == fault && injection.fired)
    }
}

impl Turn<'_> {
    /// Returns whether the fault has really hit.
    async fn carry_out(&mut self) -> Result<bool> {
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
    fn some(&mut self, count: usize) -> Vec<NodeIndex> {
        let skipped = usize::from(self.rng.random::<bool>());
        self.nodes.iter().cycle().skip(skipped).take(count).copied().collect()
    }

    fn any(&mut self) -> NodeIndex {
        self.some(1)[0]
    }

    fn one_or_all(&mut self) -> Vec<NodeIndex> {
        if self.rng.random() { self.some(1) } else { self.nodes.clone() }
    }

    /// Lets the fault last for between `shortest` and `longest` seconds.
    async fn hold(&mut self, shortest: f64, longest: f64) {
        sleep(Duration::from_secs_f64(self.rng.random_range(shortest..=longest))).await;
    }

    /// Says that, this fault notwithstanding, a majority is up and connected.
    async fn expect_writes(&self) {
        if self.alone {
            self.stage.expect_writes(&format!("during {}", self.fault)).await;
        }
    }

    /// Records the result of a check that the fault makes by itself.
    fn require(&self, checker: Checker, holds: bool, otherwise: impl std::fmt::Display) {
        if !holds {
            self.stage.target.recorder.observe(checker, false, format!("during {}, {otherwise}", self.fault));
        }
    }
}

fn names(nodes: &[NodeIndex]) -> String {
    itertools::join(nodes, " ")
}
