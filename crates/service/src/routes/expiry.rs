//! The leader asks all members which brokers they hear, and commits the removal of those that are dead.

use std::sync::Arc;
use std::time::Duration;

use base::env::Env;
use base::failpoint::Failpoint;
use base::planted::Bug;
use model::routes::{BrokerKey, RouteAction, Stamp};
use raft::Raft;
use tokio::time::{Instant, sleep};

use crate::availability::Availability;
use crate::cluster::queries;
use crate::metrics::node::NodeMetrics;
use crate::naming::liveness::Liveness;
use crate::routes::cache::RouteCache;
use crate::routes::presence::BrokerQuery;
use crate::routes::proposer::RouteProposer;
use crate::routes::timers::{BrokerTimers, Death, Reports};

const TICK: Duration = Duration::from_secs(1);

pub struct BrokerExpirer {
    pub(crate) env: Env,
    pub(crate) raft: Arc<Raft>,
    pub(crate) availability: Arc<Availability>,
    pub(crate) liveness: Arc<Liveness>,
    pub(crate) cache: Arc<RouteCache>,
    pub(crate) proposer: Arc<RouteProposer>,
    pub(crate) metrics: Arc<NodeMetrics>,
}

impl BrokerExpirer {
    /// It never returns, and does nothing while there are no brokers.
    pub async fn run(&self) {
        loop {
            self.cache.wait_for_brokers().await;
            let (began, mut timers) = (Instant::now(), BrokerTimers::default());
            loop {
                timers.follow(&self.cache.get(), Instant::now());
                sleep(TICK).await;
                if timers.brokers().next().is_none() || !self.has_led_since(began) {
                    break;
                }
                self.check(&mut timers, began).await;
            }
        }
    }

    fn has_led_since(&self, began: Instant) -> bool {
        self.liveness.has_led_since(&self.raft, &self.availability, began) && !Bug::BrokersStay.is_planted()
    }

    /// The second query tells the members whom the leader is about to remove. If that broker then registers with one
    /// of them, the member logs it, and the removal has no effect.
    async fn check(&self, timers: &mut BrokerTimers, began: Instant) {
        let all = timers.brokers().map(|broker| (broker.clone(), None)).collect();
        let doubted = self.find_dead(timers, all).await;
        if doubted.is_empty() {
            return;
        }
        let doubted = doubted.into_iter().map(|(broker, stamp, _)| (broker, Some(stamp))).collect();
        for (broker, stamp, death) in self.find_dead(timers, doubted).await {
            if !self.has_led_since(began) {
                return;
            }
            self.env.failpoint(Failpoint::BrokerJudgedDead);
            if self.proposer.propose(RouteAction::Expire { broker: broker.clone(), stamp }).await.is_err() {
                return;
            } else if self.cache.read(|routes| routes.broker(&broker).is_none()) {
                let cause = if death == Death::Silence {
                    "no node hears it"
                } else {
                    "it has closed its connections"
                };
                tracing::warn!("removed {broker}, as {cause}");
                self.metrics.routes.brokers_expired.inc();
            }
        }
    }

    async fn find_dead(
        &self,
        timers: &mut BrokerTimers,
        query: BrokerQuery,
    ) -> Vec<(BrokerKey, Stamp, Death)> {
        let asked = Instant::now();
        let Ok((answers, silent)) = queries::report_brokers(&self.raft, &query).await else {
            return Vec::new();
        };
        let answers: Vec<_> = answers.into_iter().filter_map(|(_, report)| report).collect();
        let members = self.raft.cluster().status().members;
        let silent_learners = members.iter().filter(|one| !one.voter && silent.contains(&one.name)).count();
        let reports = Reports { members: answers.len() + silent.len(), silent_learners, answers, asked };
        let judged = query.into_iter().enumerate().filter_map(|(position, (broker, _))| {
            let (stamp, death) = timers.judge(&broker, position, &reports)?;
            Some((broker, stamp, death))
        });
        judged.collect()
    }
}
