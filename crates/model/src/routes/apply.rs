//! Carries out commands on the routes.

use itertools::Itertools;

use crate::routes::broker::{Broker, BrokerKey, Name};
use crate::routes::command::{RegistrationStep, RouteAction, RouteCommand, TopicChange};
use crate::routes::error::RouteError;
use crate::routes::group::Group;
use crate::routes::kv::{KvConfig, KvTables};
use crate::routes::registration::{Comparison, check_sizes};
use crate::routes::state::Routes;
use crate::routes::topic::{Perm, Topic};

/// How many of the latest deletions of topics are remembered.
const DELETIONS_MAX: usize = 1000;

/// Returns the routes after the command.
pub fn apply(before: &Routes, command: &RouteCommand) -> Result<Routes, RouteError> {
    let (mut after, RouteCommand { time_ms, topics_max, action }) = (before.clone(), command);
    let routes = &mut after;
    match action {
        RouteAction::Register(step) => {
            register(routes, step, *time_ms)?;
            check_size(before, routes, &step.info.key.group, *topics_max)?;
        }
        RouteAction::Unregister { broker, joined } => remove_if(routes, broker, |one| one.joined == *joined),
        RouteAction::Expire { broker, stamp } => remove_if(routes, broker, |one| one.stamp == *stamp),
        RouteAction::RegisterTopic { topic, queues } => {
            queues
                .iter()
                .for_each(|(group, queues)| routes.set_topic(group, topic, Some(Topic::new(*queues))));
            queues.iter().try_for_each(|(group, _)| check_size(before, routes, group, *topics_max))?;
        }
        RouteAction::DeleteTopic { topic, cluster } => {
            delete_topic(routes, topic, cluster.as_deref(), *time_ms)
        }
        RouteAction::SetWritable { group, is_writable: true } => {
            set_perms(routes, group, |_| Perm::READ_WRITE)
        }
        RouteAction::SetWritable { group, .. } => {
            set_perms(routes, group, |topic| topic.perm.without_write())
        }
        RouteAction::PutKv { tables, overwrites } => put_kv(&mut routes.kv, tables, *overwrites)?,
        RouteAction::DeleteKv { namespace, key } => routes.kv.delete(namespace, key),
    }
    Ok(after)
}

fn register(routes: &mut Routes, step: &RegistrationStep, time_ms: u64) -> Result<(), RouteError> {
    let (info, group) = (&step.info, &step.info.key.group);
    let comparison = Comparison::of(routes, info, step.version, step.is_single, time_ms);
    let Some(comparison) = comparison.filter(|comparison| comparison.stored.is_some() || !step.needs_broker)
    else {
        return Ok(());
    };
    if comparison.stored.is_none() && routes.brokers().count() >= Routes::BROKERS_MAX {
        return Err(RouteError::TooManyBrokers(Routes::BROKERS_MAX as u64));
    }

    let (stamp, info) = (routes.next_stamp(), info.clone());
    let is_new_at_id = comparison.stored.as_ref().is_none_or(|stored| stored.info.id != info.id);
    let mut broker = match comparison.stored.clone() {
        Some(stored) => Broker { info, stamp, ..stored },
        None => Broker { info, version: None, version_ms: time_ms, joined_ms: time_ms, joined: stamp, stamp },
    };
    if step.is_last && comparison.is_newer {
        (broker.version, broker.version_ms) = (Some(step.version), time_ms);
    }
    routes.set_broker(broker);
    if !comparison.gives_topics {
        return Ok(());
    }

    // Operators wipe the write permission before they restart a broker, and expect it back afterwards.
    if is_new_at_id {
        set_perms(routes, group, |topic| topic.registered.perm);
    }
    for (topic, change) in &step.changes {
        match change {
            _ if !comparison.takes(routes, routes.group(group), topic, change) => {}
            TopicChange::Set(queues) => routes.set_topic(group, topic, Some(Topic::new(*queues))),
            TopicChange::Map(mapping) => routes.set_mapping(group, topic, Some(mapping.clone())),
            TopicChange::Remove => remove_topic(routes, group, topic),
        }
    }
    Ok(())
}

fn remove_if(routes: &mut Routes, key: &BrokerKey, is_meant: impl FnOnce(&Broker) -> bool) {
    if routes.broker(key).is_some_and(is_meant) {
        routes.remove_broker(key);
    }
}

fn delete_topic(routes: &mut Routes, topic: &Name, cluster: Option<&str>, time_ms: u64) {
    let holders =
        routes.holders(topic).filter(|(_, group)| cluster.is_none_or(|name| group.cluster() == name));
    for group in holders.map(|(name, _)| name.clone()).collect_vec() {
        remove_topic(routes, &group, topic);
        routes.deletions.insert(topic.clone(), time_ms);
    }
    if routes.deletions.len() > DELETIONS_MAX
        && let Some((oldest, _)) = routes.deletions.iter().min_by_key(|(_, time_ms)| **time_ms)
    {
        routes.deletions.remove(&oldest.clone());
    }
}

fn remove_topic(routes: &mut Routes, group: &str, topic: &Name) {
    routes.set_topic(group, topic, None);
    routes.set_mapping(group, topic, None);
}

fn set_perms(routes: &mut Routes, group: &str, perm_of: impl Fn(&Topic) -> Perm) {
    let topics = routes.group(group).map(|group| group.topics.clone()).unwrap_or_default();
    for (name, topic) in topics.iter().filter(|(_, topic)| topic.perm != perm_of(topic)) {
        routes.set_topic(group, name, Some(Topic { perm: perm_of(topic), ..*topic }));
    }
}

/// Only growth is refused, so that a lower limit leaves the brokers working.
fn check_size(before: &Routes, after: &Routes, group: &Name, topics_max: u64) -> Result<(), RouteError> {
    let [earlier, size] = [before, after].map(|routes| routes.group(group).map_or(0, Group::size));
    if size <= earlier { Ok(()) } else { check_sizes(group, size, after.size(), topics_max) }
}

fn put_kv(kv: &mut KvConfig, tables: &KvTables, overwrites: bool) -> Result<(), RouteError> {
    for (namespace, table) in tables {
        kv.add_namespace(namespace);
        for (key, value) in table {
            if !overwrites && kv.get(namespace, key).is_some_and(|stored| stored != value) {
                return Err(RouteError::KvDiffers(namespace.clone(), key.clone()));
            }
            kv.put(namespace, key.clone(), value.clone());
        }
    }
    let fits = kv.bytes() <= KvConfig::BYTES_MAX;
    fits.then_some(()).ok_or(RouteError::KvTooLarge(KvConfig::BYTES_MAX as u64 >> 20))
}
