//! How the routes and the KV settings are stored and read.

use std::collections::BTreeMap;
use std::io;

use model::routes::{Broker, BrokerId, Group, KvTable, Name, Routes};
use model::{Difference, differences};

use crate::batch::StateBatch;
use crate::keys;
use crate::mirrored::{for_each, store};
use crate::view::StateView;

pub fn read_routes(view: &StateView) -> io::Result<Routes> {
    let mut routes = Routes::default();
    routes.last_stamp = view.record(keys::BROKER_STAMP)?.unwrap_or_default();
    for_each(view, keys::BROKER_GROUPS, |_: Name, brokers: BTreeMap<BrokerId, Broker>| {
        brokers.into_values().for_each(|broker| routes.set_broker(broker));
    })?;
    for_each(view, keys::TOPICS, |(group, name): (Name, Name), topic| {
        routes.set_topic(&group, &name, Some(topic))
    })?;
    for_each(view, keys::QUEUE_MAPPINGS, |(group, topic): (Name, Name), mapping| {
        routes.set_mapping(&group, &topic, Some(mapping));
    })?;
    for_each(view, keys::TOPIC_DELETIONS, |topic, time_ms| _ = routes.deletions.insert(topic, time_ms))?;
    for_each(view, keys::KV_NAMESPACES, |namespace, ()| routes.kv.add_namespace(&namespace))?;
    for_each(view, keys::KV_ENTRIES, |(namespace, key), value| routes.kv.put(&namespace, key, value))?;
    Ok(routes)
}

pub(crate) fn store_difference(batch: &mut StateBatch, before: &Routes, after: &Routes) {
    if before.last_stamp != after.last_stamp {
        batch.put(keys::BROKER_STAMP, &after.last_stamp);
    }
    let (no_group, no_table) = (Group::default(), KvTable::new());
    for Difference { key: group, before, after } in differences(before.groups(), after.groups()) {
        store(batch, keys::BROKER_GROUPS, group, [before, after].map(|one| Some(&one?.brokers)));
        let [before, after] = [before, after].map(|one| one.map_or(&no_group, AsRef::as_ref));
        for Difference { key, before, after } in differences(&before.topics, &after.topics) {
            store(batch, keys::TOPICS, &(group, key), [before, after]);
        }
        for Difference { key, before, after } in differences(&before.mappings, &after.mappings) {
            store(batch, keys::QUEUE_MAPPINGS, &(group, key), [before, after]);
        }
    }
    for Difference { key, before, after } in differences(&before.deletions, &after.deletions) {
        store(batch, keys::TOPIC_DELETIONS, key, [before, after]);
    }
    for Difference { key: namespace, before, after } in
        differences(before.kv.namespaces(), after.kv.namespaces())
    {
        store(batch, keys::KV_NAMESPACES, namespace, [before, after].map(|table| table.map(drop)));
        let [before, after] = [before, after].map(|table| table.unwrap_or(&no_table));
        for Difference { key, before, after } in differences(before, after) {
            store(batch, keys::KV_ENTRIES, &(namespace, key), [before, after]);
        }
    }
}
