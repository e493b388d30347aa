//! Measures the changes to configs: which change most often, and how long each takes to arrive.

use std::sync::Arc;

use base::env::Env;
use model::config::{Change, ConfigKey};
use store::ConfigObserver;

use crate::metrics::node::NodeMetrics;
use crate::metrics::weekly::WeeklyCounts;

pub struct ChangeCounts {
    env: Env,
    metrics: Arc<NodeMetrics>,
    pub week: WeeklyCounts<ConfigKey>,
}

impl ChangeCounts {
    pub fn new(env: Env, metrics: Arc<NodeMetrics>) -> Self {
        Self { week: WeeklyCounts::new(env.clone()), env, metrics }
    }
}

impl ConfigObserver for ChangeCounts {
    fn configs_changed(&self, changes: &[Change]) {
        let now_ms = self.env.now_ms();
        // A change from a snapshot or a restore is not a publish, and has no time.
        for (key, published_ms) in
            changes.iter().filter_map(|change| Some((&change.key, change.published_ms?)))
        {
            self.week.count(key);
            self.metrics.nacos.notify_time.observe_between(published_ms, now_ms);
        }
    }
}
