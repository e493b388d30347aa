//! The metrics of service discovery, under the names of Nacos and under our own.

use std::time::Duration;

use base::env::Env;
use base::metrics::{Timer, register, register_timer, register_with};
use model::naming::{HealthCheck, ServiceKey};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::metrics::nacos::{DailyCounter, Labels, NacosMetrics, escaped};
use crate::metrics::weekly::WeeklyCounts;

pub struct NamingMetrics {
    env: Env,
    pub changes: WeeklyCounts<ServiceKey>,
    pub instances_expired: Counter,
    pub lists_encoded: Counter,
    pub sampled: SampledNaming,
    push_seconds: Timer,
    pushes: DailyCounter,
    failed_pushes: DailyCounter,
    empty_pushes: DailyCounter,
    tcp_probes: DailyCounter,
    http_probes: DailyCounter,
    /// The costs of this minute's pushes, and of the last minute's.
    costs: Mutex<[PushCosts; 2]>,
    /// The highest, the mean, the count and the sum.
    cost_gauges: [Gauge; 4],
    most_changed: Family<Labels<1, String>, Gauge>,
}

/// The metrics that are sampled for each scrape.
pub struct SampledNaming {
    pub services: Gauge,
    pub instances: Gauge,
    pub subscriptions: Gauge,
    pub pending_pushes: Gauge,
    pub is_leader: Gauge,
    /// These are by protocol: HTTP first, and gRPC second.
    pub publishers: [Gauge; 2],
    pub subscribers: [Gauge; 2],
    pub queued_changes: Gauge,
    pub sessions_in_grace: Gauge,
    pub is_provisional: Gauge,
    pub unhealthy_services: Gauge,
    pub instances_max: Gauge,
}

#[derive(Default, Clone, Copy)]
struct PushCosts {
    minute: u64,
    count: i64,
    total_ms: i64,
    highest_ms: i64,
}

impl NamingMetrics {
    pub(crate) fn new(env: &Env, registry: &mut Registry, nacos: &NacosMetrics) -> Self {
        let gauge = |name| nacos.monitor.get_or_create_owned(&[("module", "naming"), ("name", name)]);
        let daily = |name| DailyCounter::new(env, gauge(name));
        let mut by_protocol = |name, help| {
            let family: Family<Labels<1>, Gauge> = register_with(registry, name, help, Family::default());
            ["v1", "v2"].map(|version| family.get_or_create_owned(&[("version", version)]))
        };
        let publishers = by_protocol("nacos_naming_publisher", "Instances, by how they were registered");
        let subscribers = by_protocol("nacos_naming_subscriber", "Subscriptions on this node");
        let help = "Changes this week to the services that change most";
        let most_changed = register_with(registry, "service_change_count", help, Family::default());
        // There are no such queues or probes here, and the panels of Nacos expect the series.
        for name in ["serviceSubscribedEventQueueSize", "serviceChangedEventQueueSize", "mysqlHealthCheck"] {
            gauge(name);
        }

        let r = registry.sub_registry_with_prefix("raftconf_naming");
        let sampled = SampledNaming {
            services: gauge("serviceCount"),
            instances: gauge("ipCount"),
            subscriptions: gauge("subscriberCount"),
            pending_pushes: gauge("pushPendingTaskCount"),
            is_leader: gauge("leaderStatus"),
            publishers,
            subscribers,
            queued_changes: register(
                r,
                "queued_changes",
                "Providers' changes that wait to be sent to the log",
            ),
            sessions_in_grace: register(
                r,
                "sessions_in_grace",
                "Ended connections whose instances are still kept",
            ),
            is_provisional: register(
                r,
                "provisional",
                "Whether this node lists instances that are not committed",
            ),
            unhealthy_services: register(
                r,
                "unhealthy_services",
                "Services that have instances and no healthy one",
            ),
            instances_max: register(
                r,
                "instances_max",
                "The most instances that this node lets the cluster have",
            ),
        };
        Self {
            env: env.clone(),
            changes: WeeklyCounts::new(env.clone()),
            instances_expired: register(
                r,
                "instances_expired",
                "Instances that this node has removed for lack of beats",
            ),
            lists_encoded: register(r, "lists_encoded", "Times that a list of instances was encoded"),
            push_seconds: register_timer(
                r,
                "push_seconds",
                "Time from applying a change to a subscriber's ack",
            ),
            sampled,
            pushes: daily("totalPush"),
            failed_pushes: daily("failedPush"),
            empty_pushes: daily("emptyPush"),
            tcp_probes: daily("tcpHealthCheck"),
            http_probes: daily("httpHealthCheck"),
            costs: Mutex::default(),
            cost_gauges: ["maxPushCost", "avgPushCost", "totalPushCountForAvg", "totalPushCostForAvg"]
                .map(gauge),
            most_changed,
        }
    }

    /// A list is usable if it has a healthy instance whose weight is above 0.
    pub fn push_acked(&self, took: Duration, is_usable: bool) {
        self.pushes.add(1);
        self.empty_pushes.add((!is_usable).into());
        self.push_seconds.observe(took);
        let ms = i64::try_from(took.as_millis()).unwrap_or(i64::MAX);
        self.with_costs(|[now, _]| {
            (now.count, now.total_ms, now.highest_ms) =
                (now.count + 1, now.total_ms.saturating_add(ms), now.highest_ms.max(ms));
        });
    }

    pub fn push_failed(&self) {
        self.pushes.add(1);
        self.failed_pushes.add(1);
    }

    pub fn count_probe(&self, check: &HealthCheck) {
        if matches!(check, HealthCheck::Http { .. }) { &self.http_probes } else { &self.tcp_probes }.add(1);
    }

    /// Replaces all series, so that none is left of a service that has dropped out.
    pub fn set_most_changed(&self, counts: impl Iterator<Item = (ServiceKey, u64)>) {
        self.most_changed.clear();
        for (key, count) in counts {
            let name = escaped(&format!("{}##{}", key.namespace(), key.grouped_name()));
            self.most_changed.get_or_create(&[("service", name)]).set(count as i64);
        }
    }

    /// Resets what counts by the day, and shows the costs of the last whole minute, or -1 if it had no push.
    pub(crate) fn roll_over(&self) {
        let daily =
            [&self.pushes, &self.failed_pushes, &self.empty_pushes, &self.tcp_probes, &self.http_probes];
        daily.into_iter().for_each(|counter| counter.add(0));
        let PushCosts { count, total_ms, highest_ms, .. } = self.with_costs(|[_, last]| *last);
        let values =
            if count == 0 { [-1, -1, 0, 0] } else { [highest_ms, total_ms / count, count, total_ms] };
        self.cost_gauges.iter().zip(values).for_each(|(gauge, value)| _ = gauge.set(value));
    }

    fn with_costs<T>(&self, edit: impl FnOnce(&mut [PushCosts; 2]) -> T) -> T {
        let (minute, mut costs) = (self.env.now_ms() / 60_000, self.costs.lock());
        if costs[0].minute != minute {
            let last = Some(costs[0]).filter(|last| last.minute + 1 == minute).unwrap_or_default();
            *costs = [PushCosts { minute, ..PushCosts::default() }, last];
        }
        edit(&mut costs)
    }
}
