//! The leader asks all members who is alive, and commits the removal of what is not.

use std::sync::Arc;
use std::time::Duration;

use base::blocking::WorkQueue;
use itertools::Itertools;
use model::Principal;
use model::naming::{Action, LeaseId, Observation};
use raft::Raft;
use tokio::time::{Instant, sleep};

use crate::availability::Availability;
use crate::cluster::queries;
use crate::error::ServiceError;
use crate::metrics::node::NodeMetrics;
use crate::naming::cache::RegistryCache;
use crate::naming::liveness::Liveness;
use crate::naming::proposer::NamingProposer;
use crate::naming::timers::Timers;

const TICK: Duration = Duration::from_secs(1);
const SUSPECTS_PER_QUERY_MAX: usize = 50_000;
pub const OBSERVATIONS_PER_ENTRY_MAX: usize = 128;
/// Starting or checking a timer takes about as long as parsing this much.
const TIMER_COST_BYTES: usize = 256;

pub struct Expirer {
    pub(crate) grace: Duration,
    pub(crate) raft: Arc<Raft>,
    pub(crate) availability: Arc<Availability>,
    pub(crate) cache: Arc<RegistryCache>,
    pub(crate) liveness: Arc<Liveness>,
    pub(crate) proposer: Arc<NamingProposer>,
    pub(crate) metrics: Arc<NodeMetrics>,
    pub(crate) work: WorkQueue,
}

impl Expirer {
    /// It never returns.
    pub async fn run(&self) {
        loop {
            sleep(TICK).await;
            let (began, mut timers) = (Instant::now(), Timers::new(self.grace));
            while self.has_led_since(began) {
                timers = self.check(timers, began).await;
                sleep(TICK).await;
            }
        }
    }

    fn has_led_since(&self, began: Instant) -> bool {
        self.liveness.has_led_since(&self.raft, &self.availability, began)
    }

    async fn check(&self, mut timers: Timers, began: Instant) -> Timers {
        let registry = self.cache.committed();
        let bytes = registry.entry_count() * TIMER_COST_BYTES;
        let find_suspects = move || {
            timers.follow(registry, Instant::now());
            (timers.suspects(Instant::now()), timers)
        };
        let (suspects, mut timers) = self.work.run_sized(bytes, find_suspects).await;

        // The members are asked even if there is no suspect, as their answers renew their leases.
        let renewal = (suspects.is_empty() && timers.has_leases()).then_some(&[][..]);
        for some in suspects.chunks(SUSPECTS_PER_QUERY_MAX).chain(renewal) {
            let (asked, ids) = (Instant::now(), some.iter().map(|suspect| suspect.id).collect_vec());
            let (reports, has_all) = queries::report_liveness(&self.raft, &ids).await;
            if !self.has_led_since(began) {
                return timers;
            }
            let observations = timers.judge(some, &reports, has_all, asked);
            let removals =
                observations.iter().filter(|one| matches!(one, Observation::BeatsStopped { .. })).count();
            if self.commit(observations, Instant::now()).await.is_ok() {
                self.metrics.naming.instances_expired.inc_by(removals as u64);
            }
            for lease in timers.expired_leases(asked) {
                self.expire(lease, began).await.ok();
            }
        }
        self.commit(timers.leftovers(Instant::now()).collect(), Instant::now()).await.ok();
        timers
    }

    async fn expire(&self, id: LeaseId, began: Instant) -> Result<(), ServiceError> {
        let find = || self.cache.committed().leases.get(&id).cloned();
        let sessions = self.cache.committed().sessions_of(id).count();
        if let Some(lease) = find().filter(|_| sessions > 0) {
            tracing::info!("a lease of {} has expired, with {sessions} sessions", lease.node);
        }
        while find().is_some() && self.has_led_since(began) {
            self.commit(vec![Observation::LeaseExpired(id)], Instant::now()).await?;
        }
        Ok(())
    }

    /// What is not sent soon after `since` is dropped, and is judged again on newer reports.
    async fn commit(&self, observations: Vec<Observation>, since: Instant) -> Result<(), ServiceError> {
        for some in observations.chunks(OBSERVATIONS_PER_ENTRY_MAX) {
            self.proposer.propose(Principal::Trusted, Action::Observe(some.into()), since).await?;
        }
        Ok(())
    }
}
