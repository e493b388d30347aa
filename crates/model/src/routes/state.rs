//! All groups of brokers, and the KV settings.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use itertools::Itertools;

use crate::routes::broker::{Broker, BrokerKey, Name, Stamp};
use crate::routes::group::Group;
use crate::routes::kv::KvConfig;
use crate::routes::topic::{Mapping, Topic};

/// A clone takes constant time, and shares all that neither copy has changed.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Routes {
    groups: OrdMap<Name, Arc<Group>>,
    /// Each topic with each group that has it, so that a route is found without a look at the other groups.
    holders: OrdSet<(Name, Name)>,
    /// When the latest topics were deleted.
    pub deletions: OrdMap<Name, u64>,
    pub last_stamp: Stamp,
    pub kv: KvConfig,
}

impl Routes {
    pub const BROKERS_MAX: usize = 10_000;
    pub const DEFAULT_TOPICS_MAX: u64 = 1_000_000;

    pub fn groups(&self) -> &OrdMap<Name, Arc<Group>> {
        &self.groups
    }

    pub fn group(&self, name: &str) -> Option<&Group> {
        self.groups.get(name).map(Arc::as_ref)
    }

    pub fn broker(&self, key: &BrokerKey) -> Option<&Broker> {
        self.group(&key.group)?.broker_at(&key.address)
    }

    pub fn brokers(&self) -> impl Iterator<Item = &Broker> {
        self.groups.values().flat_map(|group| group.brokers.values())
    }

    /// Returns each topic once, in the order of the names.
    pub fn topics(&self) -> impl Iterator<Item = &Name> {
        self.holders.iter().map(|(topic, _)| topic).dedup()
    }

    /// Returns the groups that have the topic, in the order of their names.
    pub fn holders<'a>(&'a self, topic: &'a str) -> impl Iterator<Item = (&'a Name, &'a Arc<Group>)> {
        let onward = self.holders.range((topic.into(), Name::default())..);
        onward
            .take_while(move |(other, _)| **other == *topic)
            .filter_map(|(_, name)| self.groups.get_key_value(name))
    }

    /// The size that the limit on topics applies to. A topic counts once for each group that has it.
    pub fn size(&self) -> usize {
        self.groups.values().map(|group| group.size()).sum()
    }

    /// Puts the broker in the place of any that has its id or its address.
    pub fn set_broker(&mut self, broker: Broker) {
        let brokers =
            &mut Arc::make_mut(self.groups.entry(broker.info.key.group.clone()).or_default()).brokers;
        brokers.retain(|_, other| other.info.key != broker.info.key);
        brokers.insert(broker.info.id, broker);
    }

    /// This and the next have no effect unless the group exists.
    pub fn set_topic(&mut self, group: &str, name: &Name, topic: Option<Topic>) {
        let Some((group, held)) = self.groups.get_key_value_mut(group) else {
            return;
        };
        let (topics, holder) = (&mut Arc::make_mut(held).topics, (name.clone(), group.clone()));
        match topic {
            Some(topic) => {
                _ = topics.insert(name.clone(), topic).is_none().then(|| self.holders.insert(holder))
            }
            None => _ = topics.remove(name).map(|_| self.holders.remove(&holder)),
        }
    }

    pub fn set_mapping(&mut self, group: &str, topic: &Name, mapping: Option<Arc<Mapping>>) {
        let Some(Group { mappings, mapped, .. }) = self.groups.get_mut(group).map(Arc::make_mut) else {
            return;
        };
        *mapped -= mappings.remove(topic).map_or(0, |replaced| replaced.weight());
        if let Some(mapping) = mapping {
            *mapped += mapping.weight();
            mappings.insert(topic.clone(), mapping);
        }
    }

    pub(crate) fn remove_broker(&mut self, key: &BrokerKey) {
        let Some(group) = self.groups.get_mut(&key.group).map(Arc::make_mut) else {
            return;
        };
        group.brokers.retain(|_, broker| broker.info.key != *key);
        if group.brokers.is_empty() {
            for topic in group.topics.keys() {
                self.holders.remove(&(topic.clone(), key.group.clone()));
            }
            self.groups.remove(&key.group);
        }
        self.next_stamp();
    }

    pub(crate) fn next_stamp(&mut self) -> Stamp {
        self.last_stamp.0 += 1;
        self.last_stamp
    }
}
