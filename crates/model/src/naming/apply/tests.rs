use std::net::IpAddr;

use itertools::Itertools;
use proptest::prelude::*;

use super::*;
use crate::config::KeyPattern;
use crate::naming::{
    Cause, ClientInfo, Edit, Entry, Instance, InstanceFilter, InstanceKey, InstanceList, Metadata,
    MetadataEdit, Observation, OverridePatch, Owner, Presence, Required, ServiceKey, SettingsPatch,
    Transition, Weight,
};

const LEASES: [LeaseId; 2] = [LeaseId(1), LeaseId(2)];
const SOURCE: IpAddr = IpAddr::V4(std::net::Ipv4Addr::LOCALHOST);

struct State {
    registry: Registry,
    limits: RegistryLimits,
    time_ms: u64,
    events: Vec<InstanceEvent>,
}

impl State {
    fn new() -> Self {
        let (registry, limits) = (Registry::default(), RegistryLimits::DEFAULT);
        let mut state = Self { registry, limits, time_ms: 1000, events: Vec::new() };
        LEASES.into_iter().for_each(|lease| state.run(Action::Grant { lease, node: "n".into() }).unwrap());
        state
    }

    fn run(&mut self, action: Action) -> Result<(), NamingError> {
        let command = NamingCommand { time_ms: self.time_ms, limits: self.limits, action };
        let (result, events) = apply(&mut self.registry, command);
        self.events.extend(events);
        result
    }

    fn update(&mut self, lease: LeaseId, change: Change) -> Result<(), NamingError> {
        let sequence = self.registry.leases.get(&lease).map_or(0, |lease| lease.sequence) + 1;
        self.run(Action::Update { lease, sequence, changes: [change].into() }).map_err(|error| match error {
            NamingError::Changes(mut refusals) => refusals.remove(0).1,
            error => error,
        })
    }

    fn edit(&mut self, edit: Edit) -> Result<(), NamingError> {
        self.run(Action::Edit { service: orders(), author: "ann".into(), edit })
    }

    fn observe(&mut self, observation: Observation) {
        self.run(Action::Observe(vec![observation])).unwrap();
    }

    /// Returns the ports that consumers are told of.
    fn ports(&self) -> Vec<u16> {
        self.list().instances.iter().map(|instance| instance.key.port()).collect()
    }

    fn list(&self) -> InstanceList {
        let service = self.registry.service(&orders());
        service.map(|service| InstanceList::of(service, &InstanceFilter::default())).unwrap_or_default()
    }

    fn registered_ms(&self, port: u16) -> u64 {
        self.registry.entry(&orders(), &key(port)).unwrap().current().unwrap().registered_ms
    }
}

fn orders() -> ServiceKey {
    ServiceKey::new("", "", "orders").unwrap()
}

fn key(port: u16) -> InstanceKey {
    InstanceKey::new("10.0.0.1", port, "").unwrap()
}

fn hold(session: u64, ports: &[u16]) -> Change {
    let [id, address, app, sdk] = Default::default();
    let client = Arc::new(ClientInfo { id, source: SOURCE, address, app, sdk });
    let instances = ports.iter().map(|&port| Instance::new(key(port))).collect();
    Change::Hold { session, client, service: orders(), instances }
}

fn release(session: u64, port: u16) -> Change {
    Change::Release { session, source: SOURCE, service: orders(), named: Some(key(port)) }
}

fn end(session: u64) -> Change {
    Change::End { session, cause: Cause::ConnectionClosed }
}

fn register(port: u16, is_ephemeral: bool) -> Change {
    Change::Register { service: orders(), instance: Instance { is_ephemeral, ..Instance::new(key(port)) } }
}

fn disable(port: u16) -> Edit {
    let patch = OverridePatch { is_enabled: Some(false), ..OverridePatch::default() };
    Edit::Override { required: Required::Instances, instances: vec![key(port)], patch }
}

#[test]
fn a_session_has_one_slot_for_each_service() {
    let mut state = State::new();
    for (change, ports) in [(hold(1, &[1]), &[1][..]), (hold(1, &[2, 3]), &[2, 3]), (release(1, 9), &[])] {
        state.update(LEASES[0], change).unwrap();
        assert_eq!(state.ports(), ports);
    }
    assert_eq!(state.registry.sessions().count(), 0);
}

#[test]
fn a_reconnection_changes_no_list_and_the_old_session_removes_nothing() {
    let mut state = State::new();
    state.update(LEASES[0], hold(1, &[1])).unwrap();
    let stamp_ms = state.registry.stamp_ms(&orders());
    state.update(LEASES[1], hold(1, &[1])).unwrap();
    state.observe(Observation::LeaseExpired(LEASES[0]));
    assert_eq!(
        (state.ports(), state.registry.stamp_ms(&orders()), state.events.len()),
        (vec![1], stamp_ms, 1)
    );
}

#[test]
fn an_old_session_does_not_keep_a_provider_that_has_deregistered() {
    for has_registered_again in [false, true] {
        let mut state = State::new();
        state.update(LEASES[0], hold(1, &[1])).unwrap();
        if has_registered_again {
            state.update(LEASES[1], hold(1, &[1])).unwrap();
        }
        state.update(LEASES[1], release(1, 1)).unwrap();
        assert!(state.ports().is_empty());
    }
}

#[test]
fn two_live_clients_share_an_address_until_both_have_left() {
    let mut state = State::new();
    for change in [hold(1, &[1]), hold(2, &[1]), Change::Confirm { session: 1, service: orders() }, end(2)] {
        state.update(LEASES[0], change).unwrap();
        assert_eq!(state.ports(), [1]);
    }
    state.update(LEASES[0], end(1)).unwrap();
    assert!(state.ports().is_empty());
}

#[test]
fn a_late_copy_of_an_update_has_no_effect() {
    let mut state = State::new();
    let update = |sequence, change| Action::Update { lease: LEASES[0], sequence, changes: [change].into() };
    for action in [update(1, hold(1, &[1])), update(2, end(1)), update(1, hold(1, &[1]))] {
        state.run(action).unwrap();
    }
    assert!(state.ports().is_empty());

    state.observe(Observation::LeaseExpired(LEASES[0]));
    assert_eq!(state.run(update(3, hold(2, &[1]))), Err(NamingError::LeaseExpired));
}

#[test]
fn a_lease_with_many_instances_expires_in_steps_and_takes_no_more() {
    let mut state = State::new();
    for session in 0..3 {
        let ports = (session * 600..session * 600 + 600).collect_vec();
        state.update(LEASES[0], hold(session.into(), &ports)).unwrap();
    }
    state.observe(Observation::LeaseExpired(LEASES[0]));
    assert_eq!(state.ports().len(), 600);
    assert_eq!(state.update(LEASES[0], hold(9, &[9999])), Err(NamingError::LeaseExpired));
    state.observe(Observation::LeaseExpired(LEASES[0]));
    assert!(state.ports().is_empty() && !state.registry.leases.contains_key(&LEASES[0]));
}

#[test]
fn a_timeout_has_no_effect_on_an_instance_that_has_registered_since() {
    let mut state = State::new();
    state.update(LEASES[0], register(1, true)).unwrap();
    let stopped =
        |registered_ms| Observation::BeatsStopped { service: orders(), instance: key(1), registered_ms };
    let late = stopped(state.registered_ms(1));
    state.update(LEASES[1], register(1, true)).unwrap();
    state.observe(late);
    assert_eq!(state.ports(), [1]);
    state.observe(stopped(state.registered_ms(1)));
    assert!(state.ports().is_empty());
}

#[test]
fn an_override_outlasts_a_restart_of_the_provider_until_it_expires() {
    let mut state = State::new();
    state.update(LEASES[0], hold(1, &[1])).unwrap();
    state.edit(disable(1)).unwrap();
    let expired = Observation::OverrideExpired { service: orders(), instance: key(1), left_ms: Some(1000) };
    state.update(LEASES[0], end(1)).unwrap();
    state.update(LEASES[0], hold(2, &[1])).unwrap();
    state.observe(expired.clone());
    assert!(state.ports().is_empty());

    state.update(LEASES[0], end(2)).unwrap();
    state.observe(expired);
    state.update(LEASES[0], hold(3, &[1])).unwrap();
    assert_eq!(state.ports(), [1]);
    let event = &state.events[1];
    assert_eq!((event.transition, &event.cause), (Transition::Disabled, &Cause::Operator("ann".into())));
}

#[test]
fn a_service_has_one_kind_of_instance_until_it_is_empty() {
    let mut state = State::new();
    state.update(LEASES[0], register(1, false)).unwrap();
    assert_eq!(state.update(LEASES[0], hold(1, &[2])), Err(NamingError::ServiceIsPersistent(orders())));
    assert_eq!(state.edit(Edit::Remove), Err(NamingError::ServiceNotEmpty(orders())));
    state.edit(Edit::Deregister(key(1))).unwrap();
    state.update(LEASES[0], hold(1, &[2])).unwrap();
    assert_eq!(state.update(LEASES[0], register(1, false)), Err(NamingError::ServiceIsEphemeral(orders())));
    assert_eq!(state.edit(Edit::Deregister(key(2))), Err(NamingError::HeldByClient(orders(), key(2))));
}

#[test]
fn the_protect_threshold_applies_only_once_it_is_set() {
    let mut state = State::new();
    [1, 2].into_iter().for_each(|port| state.update(LEASES[0], register(port, false)).unwrap());
    state.edit(Edit::SetHealth { instance: key(1), is_healthy: false }).unwrap();
    assert!(!state.list().is_protected && !state.list().instances[0].is_healthy);

    let stamp_ms = state.registry.stamp_ms(&orders());
    let patch =
        SettingsPatch { protect_threshold: Some(0.5.try_into().unwrap()), ..SettingsPatch::default() };
    state.edit(Edit::Set { expected: Presence::Present, patch }).unwrap();
    assert!(state.list().is_protected && state.list().instances[0].is_healthy);
    assert!(state.registry.stamp_ms(&orders()) > stamp_ms);
}

#[test]
fn a_batch_over_a_limit_changes_nothing_and_a_reconnection_still_succeeds() {
    let mut state = State::new();
    state.update(LEASES[0], hold(1, &[1, 2, 3])).unwrap();
    state.limits.instances = 2;
    assert_eq!(state.update(LEASES[0], hold(1, &[2, 3, 4, 5])), Err(NamingError::TooManyInstances(2)));
    assert_eq!((state.ports(), state.events.len()), (vec![1, 2, 3], 3));
    state.update(LEASES[1], hold(1, &[1, 2, 3])).unwrap();
}

#[test]
fn a_list_never_outgrows_what_an_sdk_takes() {
    let mut state = State::new();
    let metadata = Metadata::new([("k", &*"v".repeat(Metadata::BYTES_MAX - 1))]).unwrap();
    let refusal = (0..1000).find_map(|port| {
        let instance = Instance { metadata: metadata.clone(), ..Instance::new(key(port)) };
        state.update(LEASES[0], Change::Register { service: orders(), instance }).err()
    });
    assert_eq!(refusal, Some(NamingError::ServiceTooLarge(orders(), 8)));
}

#[test]
fn a_provider_of_a_full_service_can_reconnect_any_number_of_times() {
    let mut state = State::new();
    let accepted =
        (0..u16::MAX).take_while(|&port| state.update(LEASES[1], hold(port.into(), &[port])).is_ok());
    let ports = accepted.collect_vec();
    for session in 1..100 {
        state.update(LEASES[0], hold(session, &[1])).unwrap();
    }
    assert_eq!(state.registry.entry(&orders(), &key(1)).unwrap().registrations.len(), Entry::OWNERS_MAX);
    assert_eq!(state.ports(), ports);
}

#[test]
fn merges_cannot_take_an_override_past_the_limit_on_metadata() {
    let mut state = State::new();
    state.update(LEASES[0], hold(1, &[1])).unwrap();
    let mut merge = |name| {
        let metadata = Metadata::new([(name, &*"v".repeat(20_000))]).ok().map(MetadataEdit::Merge);
        let patch = OverridePatch { metadata, ..OverridePatch::default() };
        state.edit(Edit::Override { required: Required::Instances, instances: vec![key(1)], patch })
    };
    assert_eq!([merge("a"), merge("b")], [Ok(()), Err(NamingError::OverrideTooLarge(orders(), key(1)))]);
    assert_eq!(state.list().instances[0].metadata.iter().count(), 1);
}

#[derive(Debug, Clone)]
enum Step {
    Update(LeaseId, Change),
    Edit(Edit),
    ExpireLease(LeaseId),
    SweepService,
}

fn step() -> impl Strategy<Value = Step> {
    let (session, port, lease) = (0..3u64, 0..3u16, prop::sample::select(&LEASES[..]));
    let change = prop_oneof![
        (session.clone(), prop::collection::vec(port.clone(), 0..3))
            .prop_map(|(session, ports)| hold(session, &ports)),
        (session.clone(), port.clone()).prop_map(|(session, port)| release(session, port)),
        session.clone().prop_map(|session| Change::Confirm { session, service: orders() }),
        session.prop_map(end),
        (port.clone(), any::<bool>()).prop_map(|(port, is_ephemeral)| register(port, is_ephemeral)),
        (port.clone(), any::<bool>()).prop_map(|(port, is_ephemeral)| Change::Deregister {
            service: orders(),
            instance: key(port),
            is_ephemeral
        }),
        port.clone().prop_map(|port| Change::Revive { service: orders(), instance: key(port) }),
    ];
    let weigh = |(port, resets): (u16, bool)| {
        let patch = OverridePatch {
            resets,
            weight: Weight::up_to_max(2.0).ok().filter(|_| !resets),
            ..OverridePatch::default()
        };
        Edit::Override { required: Required::Nothing, instances: vec![key(port)], patch }
    };
    let edit = prop_oneof![
        port.clone().prop_map(disable),
        (port, any::<bool>()).prop_map(weigh),
        Just(Edit::Remove)
    ];
    prop_oneof![
        20 => (lease.clone(), change).prop_map(|(lease, change)| Step::Update(lease, change)),
        5 => edit.prop_map(Step::Edit),
        1 => lease.prop_map(Step::ExpireLease),
        2 => Just(Step::SweepService),
    ]
}

proptest! {
    /// The clock jumps back and forth, as it may between leaders.
    #[test]
    fn stamps_rise_with_each_change_and_the_indexes_stay_in_step(steps in prop::collection::vec((step(), 0..2000u64), 0..60)) {
        let mut state = State::new();
        state.limits.instances = 2;
        for (step, time_ms) in steps {
            let (list, stamp_ms) = (state.list(), state.registry.stamp_ms(&orders()));
            state.time_ms = time_ms;
            match step {
                Step::Update(lease, change) => _ = state.update(lease, change),
                Step::Edit(edit) => _ = state.edit(edit),
                Step::ExpireLease(lease) => state.observe(Observation::LeaseExpired(lease)),
                Step::SweepService => state.observe(Observation::ServiceUnused { service: orders(), stamp_ms }),
            }
            let (registry, least_ms) = (&state.registry, stamp_ms + u64::from(state.list() != list));
            prop_assert!(registry.stamp_ms(&orders()) >= least_ms);

            let entries = registry.services(&KeyPattern::ANY).flat_map(|(_, service)| service.entries()).collect_vec();
            let by_entry = entries.iter().flat_map(|(key, entry)| entry.sessions().map(move |(id, _)| (id, *key)));
            let by_session = registry.sessions().flat_map(|(id, session)| session.held.iter().map(move |(_, key)| (id, key)));
            prop_assert_eq!(by_entry.sorted().collect_vec(), by_session.collect_vec());
            prop_assert!(registry.sessions().all(|(id, session)| !session.held.is_empty() && registry.leases.contains_key(&id.lease)));
            prop_assert!(entries.iter().all(|(_, entry)| entry.registrations.iter().rev().skip(1).all(|one| one.owner != Owner::Persistent)));
            prop_assert_eq!(registry.instance_count(), entries.iter().filter(|(_, entry)| entry.current().is_some()).count());
            prop_assert!(registry.entry_count() == entries.len() && entries.len() <= 2);
        }
    }
}
