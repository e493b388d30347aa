//! The nemesis injects the faults of a schedule, one round at a time. After each round it checks that the
//! cluster recovers. Each fault is a function that injects and heals it, and returns whether it fired.

mod active_fault;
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
use std::time::Duration;

use anyhow::{Context, Result};
use promises::check::feed;
use promises::fault::Fault;
use promises::history::{Checker, Injection};
use rand::prelude::*;
use tokio::time::sleep;

use self::active_fault::ActiveFault;
pub use self::context::FaultContext;
use self::context::poll_until;
use self::membership::Membership;
use crate::plan::{Mode, Round};
use crate::workload;

/// This lets every node do some normal work between two faults.
const ROUND_INTERVAL: Duration = Duration::from_millis(700);

/// A fault may not fire, for example if another has partitioned the node that was to get a snapshot.
const RETRIES_IF_NOT_FIRED: u64 = 2;

pub struct Nemesis<'a> {
    ctx: &'a FaultContext<'a>,
    mode: Mode,
    membership: RefCell<Membership>,
}

impl<'a> Nemesis<'a> {
    /// Waits for the cluster to bootstrap.
    pub async fn new(ctx: &'a FaultContext<'a>, mode: Mode) -> Result<Self> {
        Ok(Self { membership: Membership::await_stable(ctx).await?.into(), ctx, mode })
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

    /// Makes the final checks. The writers must have stopped.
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
        // Check the dumps now, because the next restart or snapshot would repair a wrong file unnoticed.
        let dumps = workload::check_dumps(self.ctx.env, &self.ctx.target, began);
        tokio::join!(self.ctx.expect_deliveries(&phase), dumps).1
    }

    async fn inject(&self, fault: Fault, mut rng: StdRng, alone: bool) -> Result<()> {
        let (mut nodes, leader) = (self.ctx.env.nodes(), self.membership.borrow().leader);
        nodes.shuffle(&mut rng);
        nodes.sort_by_key(|node| *node != leader);
        let Self { ctx, mode, ref membership } = *self;
        let mut active =
            ActiveFault { ctx, mode, membership, kind: fault, rng, nodes, alone, detail: String::new() };

        let recorder = &self.ctx.target.recorder;
        let start = recorder.now();
        let outcome = apply(&mut active).await;
        let (end, fired) = (recorder.now(), matches!(outcome, Ok(true)));
        recorder.history().injections.push(Injection { start, end, fault, detail: active.detail, fired });
        outcome.map(drop).with_context(|| format!("in {fault}"))
    }

    async fn await_recovery(&self, phase: &str) -> Result<()> {
        let FaultContext { env, target, .. } = self.ctx;
        for node in env.nodes() {
            if !env.is_running(node)? {
                let line = self.ctx.last_log_line(node)?;
                target.recorder.observe(Checker::Recovery, false, format!("{node} was down {phase}: {line}"));
                env.start(node)?;
            }
        }
        let membership = Membership::await_stable(self.ctx).await.with_context(|| phase.to_owned())?;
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

/// Returns whether the fault fired.
async fn apply(fault: &mut ActiveFault<'_>) -> Result<bool> {
    match fault.kind {
        Fault::LeaderCutOff => network::leader_cut_off(fault).await,
        Fault::Minority => network::minority(fault).await,
        Fault::Bridge => network::bridge(fault).await,
        Fault::Hub => network::hub(fault).await,
        Fault::OneWay => network::one_way(fault).await,
        Fault::CutFromPeers => network::cut_from_peers(fault).await,
        Fault::Blackout => network::blackout(fault).await,
        Fault::PacketLoss => network::packet_loss(fault).await,
        Fault::KillLeader => process::kill(fault, vec![fault.leader()]).await,
        Fault::KillFollower => process::kill(fault, vec![fault.follower()]).await,
        Fault::KillMajority => process::kill_majority(fault).await,
        Fault::KillAll => process::kill(fault, fault.nodes.clone()).await,
        Fault::PauseLeader => process::pause(fault, fault.leader()).await,
        Fault::PauseFollower => process::pause(fault, fault.follower()).await,
        Fault::RollingRestart => process::rolling_restart(fault).await,
        Fault::LostAnswer => retry::lost_answer(fault).await,
        Fault::ClockSkew => process::clock_skew(fault).await,
        Fault::WrongClock => process::wrong_clock(fault).await,
        Fault::DnsOutage => process::dns_outage(fault).await,
        Fault::PowerLoss => disk::power_loss(fault).await,
        Fault::SlowDisk => disk::slow_disk(fault).await,
        Fault::LowDisk => disk::low_disk(fault).await,
        Fault::FullDisk => disk::full_disk(fault).await,
        Fault::FailingSync => disk::failing_sync(fault).await,
        Fault::DamagedLog => rebuild::damaged_log(fault).await,
        Fault::DamagedTable => rebuild::damaged_table(fault).await,
        Fault::LostFile => rebuild::lost_file(fault).await,
        Fault::OlderCopy => rebuild::older_copy(fault).await,
        Fault::Wipe => rebuild::wipe(fault).await,
        Fault::CrashBuilding => snapshot::crash_building(fault).await,
        Fault::CrashSending => snapshot::crash_sending(fault).await,
        Fault::CrashInstalling => snapshot::crash_installing(fault).await,
        Fault::StopInstalling => snapshot::stop_installing(fault).await,
        Fault::TransferLeader => members::transfer_leader(fault).await,
        Fault::RemoveMember => members::remove_member(fault).await,
        Fault::ReplaceMember => members::replace_member(fault).await,
        Fault::ShrinkToOne => members::shrink_to_one(fault).await,
        Fault::LoneSurvivor => outage::lone_survivor(fault).await,
        Fault::SdkCutOff => outage::sdk_cut_off(fault).await,
    }
}
