use model::naming::{
    Action, Change, Edit, Instance, NamingCommand, OverridePatch, RegistryLimits, Required, apply,
};

use super::*;

const GRACE_SECS: u64 = 90;
const LEASE: LeaseId = LeaseId(1);
/// The uptime of a member that has never been away.
const ALWAYS: u64 = 1_000_000;

/// A leader that has just begun, with one instance that beats.
struct Leader {
    registry: Registry,
    timers: Timers,
    began: Instant,
}

impl Leader {
    fn new() -> Self {
        let timers = Timers::new(Duration::from_secs(GRACE_SECS));
        let mut leader = Self { registry: Registry::default(), timers, began: Instant::now() };
        leader.commit(0, Action::Grant { lease: LEASE, node: "n1".into() });
        leader.update(0, Change::Register { service: service(), instance: Instance::new(instance()) });
        leader
    }

    fn at(&self, secs: u64) -> Instant {
        self.began + Duration::from_secs(secs)
    }

    fn commit(&mut self, secs: u64, action: Action) {
        let command = NamingCommand { time_ms: secs * 1000, limits: RegistryLimits::DEFAULT, action };
        apply(&mut self.registry, command).0.unwrap();
        self.timers.follow(self.registry.clone(), self.at(secs));
    }

    fn update(&mut self, secs: u64, change: Change) {
        let sequence = self.registry.leases[&LEASE].sequence + 1;
        self.commit(secs, Action::Update { lease: LEASE, sequence, changes: [change].into() });
    }

    /// Asks the members each second, and returns when the instance turns unhealthy and when it is removed.
    /// `answer` gives a member's uptime and the instance's silence there, or `None` if the member is away.
    fn watch(&mut self, answer: impl Fn(u64) -> Option<(u64, Option<u64>)>) -> Vec<u64> {
        let mut verdicts = Vec::new();
        for secs in 1..300 {
            let suspects = self.timers.suspects(self.at(secs));
            let report = |(uptime, silence): (u64, Option<u64>)| LivenessReport {
                lease: None,
                uptime: Duration::from_secs(uptime),
                silences: vec![silence.map(Duration::from_secs)],
            };
            let reports: Vec<_> =
                [Some((ALWAYS, None)), answer(secs)].into_iter().flatten().map(report).collect();
            let observations = self.timers.judge(&suspects, &reports, reports.len() == 2, self.at(secs));
            verdicts.extend(observations.iter().map(|_| secs));
            self.commit(secs, Action::Observe(observations));
        }
        verdicts
    }
}

fn service() -> ServiceKey {
    ServiceKey::new("", "", "orders").unwrap()
}

fn instance() -> InstanceKey {
    InstanceKey::new("10.0.0.1", 80, "").unwrap()
}

#[test]
fn a_beat_on_any_member_counts() {
    assert_eq!(Leader::new().watch(|secs| Some((ALWAYS, Some(secs % 5)))), [0; 0]);
    let until_100 = |secs: u64| Some((ALWAYS, Some(if secs < 100 { secs % 5 } else { secs - 100 })));
    assert_eq!(Leader::new().watch(until_100), [115, 130]);
}

#[test]
fn a_new_leader_grants_a_full_timeout() {
    assert_eq!(Leader::new().watch(|secs| Some((ALWAYS, Some(secs + 1000)))), [15, 30]);
}

#[test]
fn while_a_member_is_away_only_the_grace_period_removes_an_instance() {
    assert_eq!(Leader::new().watch(|_| None), [GRACE_SECS]);
}

#[test]
fn a_member_that_is_back_must_listen_for_a_full_timeout() {
    let verdicts = Leader::new().watch(|secs| Some((secs.checked_sub(20)?, None)));
    assert!(matches!(verdicts[..], [35..=50, 50]), "{verdicts:?}");
}

#[test]
fn a_lease_expires_a_grace_period_after_its_last_renewal() {
    let mut leader = Leader::new();
    let renewal = LivenessReport { lease: Some(LEASE), ..LivenessReport::default() };
    leader.timers.judge(&[], &[renewal], true, leader.at(10));
    let expired = [9, 10].map(|secs| leader.timers.expired_leases(leader.at(GRACE_SECS + secs)));
    assert_eq!(expired, [vec![], vec![LEASE]]);
}

#[test]
fn an_override_and_then_its_service_are_swept_a_minute_after_the_instance_has_left() {
    let mut leader = Leader::new();
    let patch = OverridePatch { is_enabled: Some(false), ..OverridePatch::default() };
    let edit = Edit::Override { required: Required::Instances, instances: vec![instance()], patch };
    leader.commit(0, Action::Edit { service: service(), author: String::new(), edit });
    leader.update(10, Change::Deregister { service: service(), instance: instance(), is_ephemeral: true });
    let swept = (11..300).filter(|&secs| {
        let due: Vec<_> = leader.timers.leftovers(leader.at(secs)).collect();
        leader.commit(secs, Action::Observe(due.clone()));
        !due.is_empty()
    });
    assert_eq!(swept.collect::<Vec<_>>(), [70, 130]);
    assert_eq!(leader.registry.service_count(), 0);
}
