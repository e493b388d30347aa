//! The brokers that share one name, and their topics.

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::OrdMap;

use crate::routes::broker::{Broker, BrokerId, BrokerInfo, Name};
use crate::routes::topic::{Mapping, Queues, Topic};

/// A group has at least one broker, and its topics go with the last.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Group {
    pub brokers: BTreeMap<BrokerId, Broker>,
    pub topics: OrdMap<Name, Topic>,
    pub mappings: OrdMap<Name, Arc<Mapping>>,
    /// The sum of the mappings' weights.
    pub(crate) mapped: usize,
}

impl Group {
    /// One command may have to rewrite all of a group's topics, and holds up other writes while it does.
    pub const TOPICS_MAX: usize = 200_000;

    pub fn master(&self) -> Option<&Broker> {
        self.brokers.get(&BrokerId::MASTER)
    }

    pub fn broker_at(&self, address: &str) -> Option<&Broker> {
        self.brokers.values().find(|broker| *broker.info.key.address == *address)
    }

    /// The cluster, like the zone, is that of the lowest id. RocketMQ takes the zone of the latest registration,
    /// which would change in every period if the brokers differ.
    pub fn cluster(&self) -> &str {
        self.lowest().map_or("", |info| &info.cluster)
    }

    pub fn zone(&self) -> Option<&str> {
        self.lowest()?.zone.as_deref()
    }

    /// Whether a slave stands in when there is no master.
    pub fn allows_acting_master(&self) -> bool {
        self.lowest().is_some_and(|info| info.acts_as_master == Some(true))
    }

    pub fn needs_acting_master(&self) -> bool {
        self.master().is_none() && self.allows_acting_master()
    }

    /// Returns the queues as clients get them.
    pub fn queues(&self, topic: &str) -> Option<Queues> {
        let Topic { registered, perm } = *self.topics.get(topic)?;
        Some(Queues {
            perm: if self.needs_acting_master() { perm.without_write() } else { perm },
            ..registered
        })
    }

    /// The size that the limits on topics apply to.
    pub fn size(&self) -> usize {
        self.topics.len() + self.mapped
    }

    /// Whether the group would take its topics from this broker: the master, or else the lowest slave of 5.x.
    pub(crate) fn follows(&self, info: &BrokerInfo) -> bool {
        let mut others = self.brokers.values().filter(|other| other.info.key != info.key);
        info.id == BrokerId::MASTER
            || (info.acts_as_master.is_some() && others.all(|other| other.info.id >= info.id))
    }

    fn lowest(&self) -> Option<&BrokerInfo> {
        self.brokers.values().next().map(|broker| &broker.info)
    }
}
