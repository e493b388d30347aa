//! The records of service discovery, which command version 5 has added.

use std::sync::Arc;

use base::codec::encode;
use model::naming::{
    Action, Cause, Change, ClientInfo, Cluster, Edit, HealthCheck, Instance, InstanceKey, LeaseId, Metadata,
    MetadataEdit, NamingCommand, NamingError, Observation, OverridePatch, Presence, Registry, RegistryLimits,
    Required, ServiceKey, SettingsPatch, Weight,
};
use model::{Command, CommandVersion};

use super::backup::{backup_of, restore_commands};
use super::fixture::Node;
use crate::read_registry;

const LEASE: LeaseId = LeaseId(3);

fn service(name: &str) -> ServiceKey {
    ServiceKey::new("dev", "G", name).unwrap()
}

fn key(port: u16) -> InstanceKey {
    InstanceKey::new("h", port, "c").unwrap()
}

fn labels(name: &str) -> Metadata {
    Metadata::new([(name, "v")]).unwrap()
}

fn changes() -> Vec<Change> {
    let [id, address, app, sdk] = ["id", "address", "app", "sdk"].map(String::from);
    let source = [10, 0, 0, 1].into();
    let client = Arc::new(ClientInfo { id, source, address, app, sdk });
    let instance =
        |port| Instance { id: Some("i".into()), metadata: labels("i"), ..Instance::new(key(port)) };
    let hold = |session, port| Change::Hold {
        session,
        client: client.clone(),
        service: service("web"),
        instances: vec![instance(port)],
    };
    let register = |name, port, is_ephemeral| Change::Register {
        service: service(name),
        instance: Instance { is_ephemeral, ..instance(port) },
    };
    let causes = [Cause::ConnectionClosed, Cause::ConnectionSilent, Cause::NoReconnection];
    let ended =
        (10..).zip(causes).flat_map(|(session, cause)| [hold(session, 9), Change::End { session, cause }]);
    let others = [
        hold(1, 1),
        hold(2, 1),
        hold(3, 2),
        Change::Confirm { session: 1, service: service("web") },
        Change::Release { session: 3, source, service: service("web"), named: Some(key(2)) },
        register("web", 3, true),
        register("web", 4, true),
        Change::Revive { service: service("web"), instance: key(3) },
        register("db", 5, false),
        register("db", 6, false),
        register("db", 7, false),
        register("db", 8, true),
        Change::Deregister { service: service("db"), instance: key(6), is_ephemeral: false },
        Change::Restamp { service: service("db"), above_ms: 500 },
        Change::Abandoned,
    ];
    ended.chain(others).collect()
}

fn edits() -> Vec<(&'static str, Edit)> {
    let cluster = |check| Cluster { check, check_port: Some(81), metadata: labels("c") };
    let checks = [HealthCheck::Tcp, HealthCheck::http("/h", "K:v").unwrap(), HealthCheck::None];
    let patch = SettingsPatch {
        protect_threshold: 0.5.try_into().ok(),
        metadata: Some(labels("s")),
        clusters: ["a", "b", "c"].map(String::from).into_iter().zip(checks.map(cluster)).collect(),
    };
    let set = |expected| Edit::Set { expected, patch: patch.clone() };
    let with = |required, metadata| {
        let weight = Weight::up_to_max(2.0).ok();
        let patch =
            OverridePatch { resets: false, weight, is_enabled: Some(false), metadata: Some(metadata) };
        Edit::Override { required, instances: vec![key(1)], patch }
    };
    vec![
        ("db", set(Presence::Present)),
        ("gone", set(Presence::Absent)),
        ("gone", set(Presence::Any)),
        ("gone", Edit::Reset),
        ("gone", Edit::Remove),
        ("web", with(Required::Nothing, MetadataEdit::Replace(labels("a")))),
        ("web", with(Required::Service, MetadataEdit::Merge(labels("b")))),
        ("web", with(Required::Instances, MetadataEdit::Remove(labels("a")))),
        ("db", Edit::SetHealth { instance: key(5), is_healthy: false }),
        ("db", Edit::Deregister(key(7))),
    ]
}

fn commands() -> Vec<Command> {
    let (web, registered_ms) = (service("web"), 102);
    let observations = vec![
        Observation::LeaseExpired(LeaseId(4)),
        Observation::BeatsMissed { service: web.clone(), instance: key(4), registered_ms },
        Observation::BeatsStopped { service: web.clone(), instance: key(4), registered_ms },
        Observation::Probed { service: service("db"), instance: key(5), registered_ms, is_healthy: true },
        Observation::OverrideExpired { service: web.clone(), instance: key(1), left_ms: Some(1) },
        Observation::ServiceUnused { service: web, stamp_ms: 1 },
    ];
    let grants = [LEASE, LeaseId(4)].map(|lease| Action::Grant { lease, node: "n1".into() });
    let edits = edits().into_iter().map(|(name, edit)| Action::Edit {
        service: service(name),
        author: "ann".into(),
        edit,
    });
    let update = Action::Update { lease: LEASE, sequence: 1, changes: changes().into() };
    let actions = grants.into_iter().chain([update]).chain(edits).chain([Action::Observe(observations)]);
    let naming = (100..).zip(actions).map(|(time_ms, action)| NamingCommand {
        time_ms,
        limits: RegistryLimits::DEFAULT,
        action,
    });
    [Command::RaiseVersion(CommandVersion::NAMING)].into_iter().chain(naming.map(Command::Naming)).collect()
}

fn registry_in_memory(node: &Node) -> Registry {
    node.changes.1.lock().clone()
}

#[tokio::test]
async fn the_records_rebuild_the_registry_after_each_command_whatever_the_batches() {
    let (mut together, mut apart) = (Node::new(), Node::new());
    together.run(commands()).await;
    for command in commands() {
        apart.run([command]).await;
        assert_eq!(read_registry(&apart.view()).unwrap(), registry_in_memory(&apart));
    }
    assert!(together.records() == apart.records());
    let registry = registry_in_memory(&together.reopen());
    assert_eq!((registry.instance_count(), &registry), (3, &registry_in_memory(&apart)));
}

#[tokio::test]
async fn a_backup_has_what_operators_have_stored_and_no_sessions() {
    let (mut source, mut target) = (Node::new(), Node::new());
    source.run(commands()).await;
    target.run(commands().into_iter().take(1).chain(restore_commands(&backup_of(&source), 1))).await;

    let [before, after] = [source, target.reopen()].map(|node| registry_in_memory(&node));
    let [stored, restored] = [&before, &after].map(|registry| {
        let db = registry.service(&service("db")).unwrap();
        let overrides = registry.entry(&service("web"), &key(1)).unwrap().overrides.clone();
        (db.settings.clone(), db.instances().collect::<Vec<_>>(), overrides)
    });
    assert_eq!(stored, restored);
    assert_eq!((after.instance_count(), after.sessions().count(), after.leases.len()), (1, 0, 0));
}

#[tokio::test]
async fn a_forced_recovery_raises_every_stamp() {
    let mut node = Node::new();
    node.run(commands().into_iter().chain([Command::BeginEpoch { time_ms: 9000 }])).await;
    let registry = registry_in_memory(&node);
    assert_eq!(["web", "db", "absent"].map(|name| registry.stamp_ms(&service(name))), [9000; 3]);
    assert_eq!(read_registry(&node.view()).unwrap(), registry);
}

#[tokio::test]
async fn before_all_members_know_naming_no_command_stores_a_record_of_it() {
    let (source, mut node) = (Node::new(), Node::new());
    node.run(
        restore_commands(&backup_of(&source), 1).into_iter().chain([Command::BeginEpoch { time_ms: 9 }]),
    )
    .await;
    assert_eq!(read_registry(&node.view()).unwrap(), Registry::default());
}

/// A lease is stored with the refusals of its last update, so these errors are on disk too.
fn refusals() -> [NamingError; 8] {
    [
        NamingError::ServiceIsPersistent(service("a")),
        NamingError::ServiceIsEphemeral(service("a")),
        NamingError::TooManyServices(1),
        NamingError::TooManyInstances(2),
        NamingError::RegistryTooLarge(3),
        NamingError::ServiceTooLarge(service("a"), 4),
        NamingError::TooManyOnConnection(5),
        NamingError::TooManyOwners(service("a"), key(1), 6),
    ]
}

#[tokio::test]
async fn every_kind_of_record_has_its_bytes() {
    let mut node = Node::new();
    node.run(commands()).await;
    let commands =
        commands().into_iter().map(|command| format!("command {}\n", hex::encode(encode(&command))));
    let refusals = refusals().map(|error| format!("refusal {}\n", hex::encode(encode(&error))));
    let lines: String = commands.chain([node.state_lines()]).chain(refusals).collect();
    assert!(lines == include_str!("format-2-version-5.txt"), "the records are:\n{lines}");
}
