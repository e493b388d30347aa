//! The route of a topic, as a client gets it.

use std::sync::Arc;

use crate::routes::broker::{Broker, BrokerId, Name};
use crate::routes::group::Group;
use crate::routes::kv::KvConfig;
use crate::routes::state::Routes;
use crate::routes::topic::Queues;

/// Brokers read these topics to learn the true ids of their group.
const MEMBER_TOPIC_PREFIX: &str = "rmq_sys_SYNC_BROKER_MEMBER_";

/// The settings of RocketMQ's name server that change a route. Both are off there by default.
#[derive(Debug, Clone, Copy, Default)]
pub struct RouteOptions {
    /// `supportActingMaster`.
    pub shows_acting_master: bool,
    /// `orderMessageEnable`.
    pub gives_order: bool,
}

pub struct Route {
    /// It is empty if the client's zone has none of the topic's groups.
    pub shares: Vec<RouteShare>,
    /// The queues among which an ordered topic's producers choose.
    pub order: Option<Name>,
}

/// One group's part of a route.
pub struct RouteShare {
    pub name: Name,
    pub group: Arc<Group>,
    pub queues: Queues,
    has_acting_master: bool,
}

impl Route {
    /// Returns `None` if no group has the topic. A group of another zone is kept only while it has no master, so
    /// that its slaves can be read.
    pub fn of(routes: &Routes, topic: &str, zone: Option<&str>, options: RouteOptions) -> Option<Self> {
        let shows_acting_master = options.shows_acting_master && !topic.starts_with(MEMBER_TOPIC_PREFIX);
        let share = |(name, group): (&Name, &Arc<Group>)| {
            let has_acting_master = shows_acting_master && group.needs_acting_master();
            Some(RouteShare {
                name: name.clone(),
                group: group.clone(),
                queues: group.queues(topic)?,
                has_acting_master,
            })
        };
        let mut shares: Vec<_> = routes.holders(topic).filter_map(share).collect();
        if shares.is_empty() {
            return None;
        } else if let Some(zone) = zone.map(str::to_lowercase) {
            shares.retain(|share| {
                !share.has_master() || share.group.zone().is_some_and(|own| own.to_lowercase() == zone)
            });
        }
        let order = options.gives_order.then(|| routes.kv.get(KvConfig::ORDER_NAMESPACE, topic)).flatten();
        Some(Self { shares, order: order.cloned() })
    }
}

impl RouteShare {
    /// Returns the brokers under the ids that the client is told.
    pub fn brokers(&self) -> impl Iterator<Item = (BrokerId, &Broker)> {
        let id = |position, id| if position == 0 && self.has_acting_master { BrokerId::MASTER } else { id };
        self.group
            .brokers
            .iter()
            .enumerate()
            .map(move |(position, (own, broker))| (id(position, *own), broker))
    }

    fn has_master(&self) -> bool {
        self.has_acting_master || self.group.master().is_some()
    }
}
