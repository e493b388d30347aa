//! The leader's timeouts of brokers. They are only in its memory, so each begins afresh with a new leader.

use std::collections::BTreeMap;
use std::time::Duration;

use base::planted::Bug;
use itertools::Itertools;
use model::routes::{BrokerKey, Routes, Stamp};
use tokio::time::Instant;

use crate::routes::presence::{BrokerReport, Heard, Link};

/// A broker registers with each of its name servers at least this often.
const PERIOD_MAX: Duration = Duration::from_secs(60);
/// A process closes all its connections at once, after its last call. The leader learns both times this late at most.
const REPORT_LAG_MAX: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Death {
    ConnectionsClosed,
    Silence,
}

#[derive(Default)]
pub struct BrokerTimers(BTreeMap<BrokerKey, Timer>);

struct Timer {
    stamp: Stamp,
    timeout: Duration,
    /// The latest call that is known, or else when this timer began.
    heard: Instant,
}

/// What the members have answered.
pub struct Reports {
    pub answers: Vec<BrokerReport>,
    /// The members that are name servers, or may be as they have not answered.
    pub members: usize,
    /// These do not count towards a majority, or they could keep dead brokers in a cluster that has a quorum.
    pub silent_learners: usize,
    pub asked: Instant,
}

impl BrokerTimers {
    /// Starts and stops timers for what has changed. A registration in the log renews its broker.
    pub fn follow(&mut self, routes: &Routes, now: Instant) {
        let timers = routes.brokers().map(|broker| {
            let running = self.0.remove(&broker.info.key).filter(|timer| timer.stamp == broker.stamp);
            let new = Timer { stamp: broker.stamp, timeout: broker.info.timeout, heard: now };
            (broker.info.key.clone(), running.unwrap_or(new))
        });
        self.0 = timers.collect();
    }

    pub fn brokers(&self) -> impl Iterator<Item = &BrokerKey> {
        self.0.keys()
    }

    /// Takes in the reports on the broker at this position of the query. Returns its stamp if it is dead.
    pub fn judge(
        &mut self,
        broker: &BrokerKey,
        position: usize,
        reports: &Reports,
    ) -> Option<(Stamp, Death)> {
        let (timer, Reports { answers, members, silent_learners, asked }) =
            (self.0.get_mut(broker)?, reports);
        let heard: Vec<Heard> = answers.iter().filter_map(|report| *report.heard.get(position)?).collect();
        let calls = heard.iter().filter_map(|one| asked.checked_sub(one.silence));
        timer.heard = calls.fold(timer.heard, Instant::max);
        let (silence, majority) = (*asked - timer.heard, members.saturating_sub(*silent_learners) / 2 + 1);
        let uptimes = answers.iter().map(|report| report.uptime).sorted().rev().collect_vec();
        let listened_by = |count: usize| uptimes.get(count.saturating_sub(1)).copied().unwrap_or_default();

        let has_link = |link| heard.iter().any(|one| one.link == link);
        let is_final_close =
            |one: &&Heard| matches!(one.link, Link::ClosedByBroker(ago) if ago <= silence + REPORT_LAG_MAX);
        let closed = heard.iter().filter(is_final_close).count();
        // A node that has restarted may have had a connection too, until the broker has had time to come back to it.
        let knows_all_links = listened_by(*members) >= PERIOD_MAX && !has_link(Link::Lost);
        let has_closed_all = closed >= majority || (closed > 0 && knows_all_links);
        if !has_link(Link::Open) && (has_closed_all || Bug::AnyCloseIsDeath.is_planted()) {
            return Some((timer.stamp, Death::ConnectionsClosed));
        }
        (silence.min(listened_by(majority)) >= timer.timeout).then_some((timer.stamp, Death::Silence))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OPEN: Option<Link<u64>> = Some(Link::Open);
    const CLOSED: Option<Link<u64>> = Some(Link::ClosedByBroker(1));
    const LOST: Option<Link<u64>> = Some(Link::Lost);

    /// The uptime and the link of one of three voters.
    type Answer = (u64, Option<Link<u64>>);

    fn verdict(silence: u64, answers: &[Answer]) -> Option<Death> {
        verdict_with(0, silence, answers)
    }

    /// The timeout is 120 s.
    fn verdict_with(silent_learners: usize, silence: u64, answers: &[Answer]) -> Option<Death> {
        let (key, began) = (BrokerKey { group: "a".into(), address: "h:1".into() }, Instant::now());
        let timer = Timer { stamp: Stamp(1), timeout: Duration::from_secs(120), heard: began };
        let report = |&(uptime, link): &Answer| {
            let link = link.map(|link| match link {
                Link::Open => Link::Open,
                Link::ClosedByBroker(ago) => Link::ClosedByBroker(Duration::from_secs(ago)),
                Link::Lost => Link::Lost,
            });
            let heard = link.map(|link| Heard { silence: Duration::from_secs(silence), link });
            BrokerReport { uptime: Duration::from_secs(uptime), heard: vec![heard] }
        };
        let reports = Reports {
            answers: answers.iter().map(report).collect(),
            members: 3 + silent_learners,
            silent_learners,
            asked: began + Duration::from_hours(1),
        };
        BrokerTimers([(key.clone(), timer)].into()).judge(&key, 0, &reports).map(|(_, death)| death)
    }

    #[test]
    fn a_broker_is_dead_when_it_has_closed_all_its_connections() {
        let dead = Some(Death::ConnectionsClosed);
        assert_eq!(verdict(9, &[(9, CLOSED), (9, CLOSED)]), dead);
        assert_eq!(verdict(9, &[(60, CLOSED), (60, None), (60, None)]), dead);
        assert_eq!(verdict(9, &[(60, CLOSED), (60, CLOSED), (60, OPEN)]), None);
        assert_eq!(verdict(9, &[(60, CLOSED), (60, None), (59, None)]), None);
        assert_eq!(verdict(9, &[(60, CLOSED), (60, None), (60, LOST)]), None);
        assert_eq!(verdict(9, &[(60, CLOSED), (60, None)]), None);
        assert_eq!(verdict(9, &[(60, CLOSED), (60, Some(Link::ClosedByBroker(30)))]), None);
    }

    #[test]
    fn a_broker_is_dead_when_a_majority_has_listened_for_its_whole_timeout() {
        assert_eq!(verdict(120, &[(120, OPEN), (120, None)]), Some(Death::Silence));
        assert_eq!(verdict(119, &[(500, OPEN), (500, OPEN), (500, OPEN)]), None);
        assert_eq!(verdict(500, &[(500, OPEN), (119, None), (0, None)]), None);
        assert_eq!(verdict(500, &[(500, LOST)]), None);
    }

    #[test]
    fn learners_that_are_down_keep_no_dead_broker() {
        assert_eq!(verdict_with(3, 9, &[(9, CLOSED), (9, CLOSED)]), Some(Death::ConnectionsClosed));
        assert_eq!(verdict_with(3, 120, &[(120, OPEN), (120, None)]), Some(Death::Silence));
        assert_eq!(verdict_with(1, 9, &[(60, CLOSED), (60, None), (60, None)]), None);
    }
}
