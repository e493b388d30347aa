//! The course of a run: rounds of faults under load, perhaps a disaster, and then the final reads.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::future::OptionFuture;
use promises::check::{feed, listeners};
use promises::history::{Expectation, History};
use promises::operation::NodeIndex;
use store::{ConfigView, Store};
use tokio::time::{sleep, timeout};

use crate::cluster::machines::Cluster;
use crate::fault::Fault;
use crate::histories::{self, Histories};
use crate::nemesis::disaster::{self, Remains, Restored, Source};
use crate::nemesis::healing::{
    check_low_disks, check_unreachable_leader, heal_all, heal_majority, start_all,
};
use crate::nemesis::injector::Nemesis;
use crate::reach::RarePath;
use crate::wait::{until, within};
use crate::workload::clients::Clients;
use crate::workload::connection::TIMEOUT;
use crate::workload::replicas::{read_replicas, verify};
use crate::workload::target::Target;
use crate::world::os::{CLOCK_AT_START, now};

/// A majority of the clocks may have jumped by an hour, but only one is ever wrong by days.
const DATE_ERROR_MAX: Duration = Duration::from_hours(24);

const SETTLE_TIME_MAX: Duration = Duration::from_secs(30);
const REMAINS_WITHIN: Duration = Duration::from_secs(5);

pub struct Scenario {
    cluster: Arc<Cluster>,
    nemesis: Nemesis,
    target: Arc<Target>,
    clients: Clients,
    lost: Option<LostCluster>,
}

/// The cluster that a disaster has ended.
struct LostCluster {
    history: History,
    /// Its history is cut to what must have survived.
    target: Arc<Target>,
    may_be_absent: bool,
}

impl Scenario {
    /// Fails if the cluster makes no progress when it must.
    pub async fn run(cluster: Arc<Cluster>) -> Result<Histories> {
        let (plan, target) = (&cluster.world.plan, Target::new(&cluster, "first"));
        cluster.begin((0..plan.nodes).map(NodeIndex).collect(), None);
        let (nemesis, clients) = (Nemesis::new(&cluster), Clients::new(&target));
        let mut this = Self { cluster: cluster.clone(), nemesis, target, clients, lost: None };
        this.clients.start_writers();
        this.clients.start_feed_readers();
        // Most clusters bootstrap in peace, or few would get further within their first round.
        if cluster.world.chance(0.8) {
            heal_all(&this.target).await?;
        }
        for round in 0..plan.rounds {
            this.nemesis.inject_for(plan.round_time).await;
            match plan.disaster.filter(|_| round == 0) {
                Some(disaster) => this.replace_cluster(disaster).await?,
                None if round + 1 == plan.rounds => {}
                None if cluster.world.chance(0.7) => heal_majority(&this.target).await?,
                None => {
                    heal_all(&this.target).await?;
                    await_listeners(&this.target).await;
                }
            }
        }
        this.finish().await
    }

    /// Does nothing if the faults leave no node that is up to date.
    async fn replace_cluster(&mut self, fault: Fault) -> Result<()> {
        let cluster = self.cluster.clone();
        let remains = match fault {
            Fault::Restore => within(REMAINS_WITHIN, || disaster::take_backup(&cluster)).await,
            _ => within(REMAINS_WITHIN, || disaster::choose_survivor(&cluster)).await,
        };
        let Some(Remains { as_of, source }) = remains else {
            return Ok(());
        };
        self.nemesis = Nemesis::new(&cluster);
        disaster::destroy(&cluster, &source);
        self.clients.stop_writing().await;
        let lost = std::mem::replace(&mut self.target, Target::new(&cluster, "second"));
        self.clients = Clients::new(&self.target);

        let history = History { is_feed_cut_short: true, ..lost.take_history() };
        *lost.recorder.history() = histories::as_of(&history, as_of);
        let may_be_absent = match source {
            Source::Survivor(survivor) => {
                disaster::force_new_cluster(&cluster, &survivor)?;
                self.clients.start_writers();
                false
            }
            Source::Backup(file) => self.restore(&lost, file).await?,
        };
        self.clients.start_feed_readers();
        self.lost = Some(LostCluster { history, target: lost, may_be_absent });
        Ok(())
    }

    /// Restores while the faults go on. Returns whether a client's write may have made that impossible.
    async fn restore(&mut self, lost: &Target, file: Bytes) -> Result<bool> {
        let world = &self.cluster.world;
        world.trace.fault(Fault::Restore, "all machines are lost");
        self.cluster.begin((0..world.plan.nodes).map(NodeIndex).collect(), None);
        let has_rivals = world.chance(0.3);
        if has_rivals {
            self.clients.start_writers();
        }
        let attempts = || within(SETTLE_TIME_MAX, || disaster::restore(lost, file.clone()));
        let mut restored = tokio::select! {
            restored = timeout(world.plan.round_time, attempts()) => restored.ok().flatten(),
            never = self.nemesis.inject() => match never {},
        };
        if restored.is_none() {
            start_all(&self.cluster).await?;
            restored = attempts().await;
        }
        let restored = restored.context("the restore has not ended")??;
        if !has_rivals {
            self.clients.start_writers();
        }
        Ok(has_rivals && restored == Restored::Perhaps)
    }

    async fn finish(mut self) -> Result<Histories> {
        let (target, world) = (&self.target, &self.cluster.world);
        heal_all(target).await?;
        if self.nemesis.is_changing_members() {
            until(SETTLE_TIME_MAX, || !self.nemesis.is_changing_members()).await;
            heal_all(target).await?;
        }
        let has_fault = |kind| world.plan.faults.iter().any(|(fault, _)| *fault == kind);
        if has_fault(Fault::LowDisk) && world.chance(0.2) {
            check_low_disks(target).await?;
        }
        if has_fault(Fault::RefusedConnections) && world.chance(0.2) {
            check_unreachable_leader(target).await?;
        }
        self.clients.stop_writing().await;
        // The writes that `heal_all` has left behind end within this time.
        sleep(TIMEOUT).await;

        let naming = OptionFuture::from(self.clients.naming.as_ref().map(|naming| naming.settle()));
        let (_, routes) = tokio::join!(
            naming,
            OptionFuture::from(self.clients.brokers.take().map(|brokers| brokers.settle()))
        );
        let lost_target = self.lost.as_ref().map(|lost| &lost.target);
        for target in [target].into_iter().chain(lost_target) {
            within(SETTLE_TIME_MAX, || read_replicas(target))
                .await
                .context("the members cannot all be read")?;
        }
        within(SETTLE_TIME_MAX, || verify(target)).await.context("the members cannot be compared")?;

        check_history_kept(&self.cluster)?;
        await_listeners(target).await;
        let is_feed_done = |history: &History| history.is_feed_cut_short || feed::all_caught_up(history);
        until(feed::CATCH_UP_MAX, || is_feed_done(&target.recorder.history())).await;

        let mut histories = Histories { whole: vec![target.take_history()], survived: None, routes };
        if let Some(LostCluster { history, target, may_be_absent }) = self.lost {
            let survived = target.take_history();
            if may_be_absent && survived.replicas.iter().all(|replica| replica.served.is_empty()) {
                world.trace.reach(RarePath::RestoreOvertakenByWrite);
            } else {
                histories.survived = Some(survived);
            }
            histories.whole.push(history);
        }
        Ok(histories)
    }
}

/// Requires each listener to get all that has been acknowledged so far. The checker reports one that does not.
async fn await_listeners(Target { recorder, world, .. }: &Target) {
    let at = now();
    recorder.history().expected_deliveries.push(Expectation { at, phase: "when all were healed".into() });
    until(listeners::DELAY_MAX, || listeners::all_caught_up(&recorder.history(), world.plan.listeners, at))
        .await;
}

/// No run lasts as long as history is kept, so none of it may have expired, or be about to.
fn check_history_kept(cluster: &Cluster) -> Result<()> {
    for machine in cluster.members() {
        let view = ConfigView(Store::new(machine.database()).view()?);
        let is_kept = view.compact_revision()? <= view.counters()?.epoch_start;
        ensure!(is_kept || cluster.may_expire_history(), "history has expired early on {}", machine.index);
        // Earlier writes were dated by the clocks of a cluster that has been lost.
        for event in view.events_from(view.counters()?.epoch_start) {
            let is_dated_right =
                u128::from(event?.origin.time_ms) >= (CLOCK_AT_START - DATE_ERROR_MAX).as_millis();
            ensure!(
                is_dated_right || cluster.may_expire_history(),
                "a write on {} has a date by which it would have expired early",
                machine.index
            );
        }
    }
    Ok(())
}
