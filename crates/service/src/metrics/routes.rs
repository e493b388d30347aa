//! The metrics of RocketMQ's name server.

use base::metrics::register;
use model::routes::Routes;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::metrics::nacos::Labels;

pub struct RouteMetrics {
    pub connections: Gauge,
    pub brokers_expired: Counter,
    pub malformed_frames: Counter,
    calls: Family<Labels<2>, Counter>,
    brokers: Gauge,
    groups: Gauge,
    groups_without_master: Gauge,
    topics: Gauge,
    topics_max: Gauge,
}

impl RouteMetrics {
    pub(crate) fn new(registry: &mut Registry) -> Self {
        let r = registry.sub_registry_with_prefix("raftconf_namesrv");
        Self {
            connections: register(r, "connections", "Connections to this node's name server port"),
            brokers_expired: register(
                r,
                "brokers_expired",
                "Brokers that this node has removed as dead while it led",
            ),
            malformed_frames: register(
                r,
                "malformed_frames",
                "Connections that were closed for a malformed frame",
            ),
            calls: register(r, "calls", "Calls, by their kind and their result"),
            brokers: register(r, "brokers", "Brokers that are registered"),
            groups: register(r, "groups", "Groups of brokers that share a brokerName"),
            groups_without_master: register(r, "groups_without_master", "Groups that have only slaves"),
            topics: register(r, "topics", "Topics, each counted once for each group that has it"),
            topics_max: register(r, "topics_max", "The limit on topics"),
        }
    }

    pub fn count_call(&self, call: &'static str, result: &'static str) {
        self.calls.get_or_create(&[("call", call), ("result", result)]).inc();
    }

    pub(crate) fn sample(&self, routes: &Routes, topics_max: u64) {
        let without_master = routes.groups().values().filter(|group| group.master().is_none());
        self.brokers.set(routes.brokers().count() as i64);
        self.groups.set(routes.groups().len() as i64);
        self.groups_without_master.set(without_master.count() as i64);
        self.topics.set(routes.size() as i64);
        self.topics_max.set(topics_max.try_into().unwrap_or(i64::MAX));
    }
}
