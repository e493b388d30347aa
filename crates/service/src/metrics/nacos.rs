//! The metrics of Nacos under its own names, so that its panels and alerts keep working.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use base::env::Env;
use base::metrics::{Timer, register_with};
use model::config::{ConfigKey, NamespaceId};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

pub(crate) type Labels<const N: usize, Value = &'static str> = [(&'static str, Value); N];
type Calls = Family<Labels<5, Text>, Histogram, fn() -> Histogram>;
type Text = std::borrow::Cow<'static, str>;

pub struct NacosMetrics {
    pub(crate) monitor: Family<Labels<2>, Gauge>,
    pub reads: DailyCounter,
    pub publishes: DailyCounter,
    pub fuzzy_searches: DailyCounter,
    pub configs: Gauge,
    pub polls: Gauge,
    pub connections: Gauge,
    pub apply_backlog: Gauge,
    pub pending_pushes: Gauge,
    pub dump_backlog: Gauge,
    pub v1_subscribers: Gauge,
    pub v2_subscribers: Gauge,
    pub http_read_time: Timer,
    pub http_write_time: Timer,
    pub grpc_read_time: Timer,
    pub grpc_write_time: Timer,
    pub notify_time: Timer,
    pub dump_time: Timer,
    pub storage_failures: Counter,
    pub pushes_given_up: Counter,
    pub peer_errors: Counter,
    bad_calls: Counter,
    failed_calls: Counter,
    http_calls: Calls,
    grpc_calls: Calls,
    most_changed: Family<Labels<1, String>, Gauge>,
}

/// A count that resets at midnight UTC.
pub struct DailyCounter {
    env: Env,
    count: Gauge,
    day: AtomicU64,
}

impl DailyCounter {
    pub(crate) fn new(env: &Env, count: Gauge) -> Self {
        Self { env: env.clone(), count, day: today(env).into() }
    }

    pub fn add(&self, count: usize) {
        self.add_on(today(&self.env), count);
    }

    fn add_on(&self, day: u64, count: usize) {
        if self.day.swap(day, Ordering::Relaxed) != day {
            self.count.set(0);
        }
        self.count.inc_by(count as i64);
    }
}

impl NacosMetrics {
    pub(crate) fn new(env: &Env, registry: &mut Registry) -> Self {
        let monitor: Family<Labels<2>, Gauge> =
            register_with(registry, "nacos_monitor", "Counts and queue lengths", Family::default());
        let subscribers: Family<Labels<1>, Gauge> =
            register_with(registry, "nacos_config_subscriber", "Clients that listen", Family::default());
        let timers = Family::<Labels<2>, _, fn() -> _>::new_with_constructor(Timer::histogram);
        let timers = register_with(registry, "nacos_timer_seconds", "Durations", timers);
        let failures: Family<Labels<2>, Counter> =
            register_with(registry, "nacos_exception", "Failures", Family::default());
        // These have no buckets. As in Nacos, they export a count and a sum.
        let mut calls = |name, help| {
            register_with(registry, name, help, Calls::new_with_constructor(|| Histogram::new([])))
        };

        let in_config = |name| [("module", "config"), ("name", name)];
        let gauge = |name| monitor.get_or_create_owned(&in_config(name));
        let daily = |name| DailyCounter::new(env, gauge(name));
        let timer = |name| Timer(timers.get_or_create_owned(&in_config(name)));
        let counter = |name| failures.get_or_create_owned(&in_config(name));
        Self {
            reads: daily("getConfig"),
            publishes: daily("publish"),
            fuzzy_searches: daily("fuzzySearch"),
            configs: gauge("configCount"),
            polls: gauge("longPolling"),
            connections: monitor.get_or_create_owned(&[("module", "core"), ("name", "longConnection")]),
            apply_backlog: gauge("notifyTask"),
            pending_pushes: gauge("notifyClientTask"),
            dump_backlog: gauge("dumpTask"),
            v1_subscribers: subscribers.get_or_create_owned(&[("version", "v1")]),
            v2_subscribers: subscribers.get_or_create_owned(&[("version", "v2")]),
            http_read_time: timer("readConfigRt"),
            http_write_time: timer("writeConfigRt"),
            grpc_read_time: timer("readConfigRpcRt"),
            grpc_write_time: timer("writeConfigRpcRt"),
            notify_time: timer("notifyRt"),
            dump_time: timer("dumpRt"),
            storage_failures: counter("db"),
            pushes_given_up: counter("configNotify"),
            peer_errors: counter("unhealth"),
            bad_calls: counter("illegalArgument"),
            failed_calls: counter("nacos"),
            http_calls: calls("http_server_requests_seconds", "HTTP requests"),
            grpc_calls: calls("grpc_server_requests_seconds", "gRPC calls"),
            most_changed: register_with(
                registry,
                "config_change_count",
                "Changes this week to the configs that change most",
                Family::default(),
            ),
            monitor: monitor.clone(),
        }
    }

    /// The method and the route must come from a fixed set, to bound the number of series.
    pub fn count_http(&self, method: &str, route: &str, status: u16, took: Duration) {
        let outcome = match status {
            ..400 => "SUCCESS",
            400..500 => "CLIENT_ERROR",
            500.. => "SERVER_ERROR",
        };
        let labels = [
            ("exception", "None".into()),
            ("method", method.to_owned().into()),
            ("outcome", outcome.into()),
            ("status", status.to_string().into()),
            ("uri", route.to_owned().into()),
        ];
        self.http_calls.get_or_create(&labels).observe(took.as_secs_f64());
        // A health probe that answers "not ready" is not a failure.
        if route.starts_with("/v") {
            self.count_failure(status);
        }
    }

    pub fn count_grpc(&self, module: &'static str, request: &'static str, error_code: u16, took: Duration) {
        let is_success = error_code == 0;
        let labels = [
            ("errorCode", if is_success { "0".into() } else { error_code.to_string().into() }),
            ("module", module.into()),
            ("requestClass", request.into()),
            ("success", if is_success { "true" } else { "false" }.into()),
            ("throwableClass", "None".into()),
        ];
        self.grpc_calls.get_or_create(&labels).observe(took.as_secs_f64());
        self.count_failure(error_code);
    }

    /// Replaces all series, so that none is left of a config that has dropped out.
    pub fn set_most_changed(&self, counts: impl Iterator<Item = (ConfigKey, u64)>) {
        self.most_changed.clear();
        for (key, count) in counts {
            let tenant = if key.namespace() == NamespaceId::DEFAULT { "" } else { key.namespace() };
            let name = escaped(&format!("{tenant}@{}@{}", key.group(), key.data_id()));
            self.most_changed.get_or_create(&[("config", name)]).set(count as i64);
        }
    }

    pub(crate) fn reset_daily_counters(&self) {
        [&self.reads, &self.publishes, &self.fuzzy_searches].into_iter().for_each(|daily| daily.add(0));
    }

    fn count_failure(&self, code: u16) {
        match code {
            // Over gRPC, 502 means that the request's body could not be parsed.
            400 | 502 => _ = self.bad_calls.inc(),
            500 | 503 | 504 => _ = self.failed_calls.inc(),
            _ => {}
        }
    }
}

/// The Prometheus library does not escape label values.
pub(crate) fn escaped(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}

/// Returns the days since 1970, in UTC.
pub fn today(env: &Env) -> u64 {
    env.now_ms() / 86_400_000
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_daily_count_resets_each_day() {
        let daily = DailyCounter { env: Env::system(), count: Gauge::default(), day: 1.into() };
        let counts = [1, 1, 2].map(|day| {
            daily.add_on(day, 5);
            daily.count.get()
        });
        assert_eq!(counts, [5, 10, 5]);
    }

    #[test]
    fn a_name_cannot_end_its_label() {
        assert_eq!(escaped("a\"} 1\n\\"), r#"a\"} 1\n\\"#);
    }
}
