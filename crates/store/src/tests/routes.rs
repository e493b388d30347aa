//! The records of RocketMQ's name server, which command version 5 has added.

use std::sync::Arc;

use base::codec::encode;
use model::routes::{
    BrokerId, BrokerInfo, BrokerKey, DataVersion, KvTables, Mapping, Perm, Queues, RegistrationStep,
    RouteAction, RouteCommand, Routes, Stamp, TopicChange,
};
use model::{Command, CommandVersion};

use super::backup::{backup_of, restore_commands};
use super::fixture::Node;
use crate::read_routes;

const QUEUES: Queues = Queues { read: 1, write: 2, perm: Perm(7), sys_flag: 3 };

fn key(group: &str, id: i64) -> BrokerKey {
    BrokerKey { group: group.into(), address: format!("h:{id}").into() }
}

fn register(group: &str, id: i64, changes: &[(&str, TopicChange)]) -> RouteAction {
    let info = BrokerInfo {
        key: key(group, id),
        id: BrokerId(id),
        cluster: "C".into(),
        ha_address: "ha".into(),
        zone: Some("z".into()),
        acts_as_master: Some(false),
        timeout: BrokerInfo::DEFAULT_TIMEOUT,
        filter_servers: vec!["f:1".into()],
    };
    let version = DataVersion { state_version: 1, counter: 2, timestamp: 3 };
    let changes = changes.iter().map(|(topic, change)| ((*topic).into(), change.clone())).collect();
    RouteAction::Register(
        RegistrationStep { info, version, needs_broker: false, is_last: true, is_single: false, changes }
            .into(),
    )
}

fn commands() -> Vec<Command> {
    let mapping =
        Mapping { scope: "s".into(), total_queues: 4, epoch: 5, is_dirty: true, queue_ids: [(6, 7)].into() };
    let (set, map) = (TopicChange::Set(QUEUES), TopicChange::Map(Arc::new(mapping)));
    let topics = [("T", set.clone()), ("U", set.clone()), ("V", set), ("T", map.clone()), ("U", map)];
    let table = [("k".into(), "v".into()), ("gone".into(), "".into())].into();
    let actions = [
        register("a", 0, &topics),
        register("a", 1, &[]),
        register("a", 0, &[("V", TopicChange::Remove)]),
        register("b", 0, &topics),
        RouteAction::RegisterTopic { topic: "W".into(), queues: vec![("a".into(), QUEUES)] },
        RouteAction::DeleteTopic { topic: "U".into(), cluster: Some("C".into()) },
        RouteAction::SetWritable { group: "a".into(), is_writable: false },
        RouteAction::Unregister { broker: key("a", 1), joined: Stamp(2) },
        RouteAction::Expire { broker: key("b", 0), stamp: Stamp(4) },
        RouteAction::PutKv {
            tables: KvTables::from([("N".into(), table), ("Empty".into(), [].into())]),
            overwrites: true,
        },
        RouteAction::DeleteKv { namespace: "N".into(), key: "gone".into() },
    ];
    let commands =
        actions.map(|action| Command::Routes(RouteCommand { time_ms: 8, topics_max: 100, action }));
    [Command::RaiseVersion(CommandVersion::NAMING)].into_iter().chain(commands).collect()
}

fn routes_in_memory(node: &Node) -> Routes {
    node.changes.2.lock().clone()
}

#[tokio::test]
async fn the_records_rebuild_the_routes_after_each_command_whatever_the_batches() {
    let (mut together, mut apart) = (Node::new(), Node::new());
    together.run(commands()).await;
    for command in commands() {
        apart.run([command]).await;
        assert_eq!(read_routes(&apart.view()).unwrap(), routes_in_memory(&apart));
    }
    assert!(together.records() == apart.records());
    let routes = routes_in_memory(&together.reopen());
    assert_eq!(
        (routes.brokers().count(), routes.topics().count(), &routes),
        (1, 2, &routes_in_memory(&apart))
    );
}

#[tokio::test]
async fn a_restore_brings_the_kv_settings_and_keeps_the_brokers_of_its_own_cluster() {
    let (mut source, mut target) = (Node::new(), Node::new());
    source.run(commands()).await;
    target.run(commands().into_iter().take(3).chain(restore_commands(&backup_of(&source), 1))).await;
    let restored = routes_in_memory(&target);
    assert_eq!((&restored.kv, restored.brokers().count()), (&routes_in_memory(&source).kv, 2));
    assert_eq!(restored, routes_in_memory(&target.reopen()));
}

#[tokio::test]
async fn every_kind_of_record_has_its_bytes() {
    let mut node = Node::new();
    node.run(commands()).await;
    let commands =
        commands().into_iter().map(|command| format!("command {}\n", hex::encode(encode(&command))));
    let lines: String = commands.chain([node.state_lines()]).collect();
    assert!(lines == include_str!("format-2-version-5-routes.txt"), "the records are:\n{lines}");
}
