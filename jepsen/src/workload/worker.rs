//! Reads, publishes, compares and removes registers, and makes unique writes, on one node.

use std::sync::Arc;
use std::time::Duration;

use promises::generator::Keys;
use rand::prelude::*;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::client::Client;
use super::target::Target;

/// The workers leave some CPU to the nodes, so that only the faults disturb them.
const INTERVAL_MS_MAX: u64 = 20;
const FAILURE_BACKOFF: Duration = Duration::from_millis(100);

pub struct Worker {
    pub target: Arc<Target>,
    pub client: Client,
    pub keys: Arc<Keys>,
    pub rng: StdRng,
}

impl Worker {
    pub async fn run(mut self, stop: CancellationToken) {
        while !stop.is_cancelled() {
            let (key, call) = self.keys.next_call(&self.target.recorder, &mut self.rng);
            let answer = self.client.call(key, call).await;
            self.keys.observe(key, call, &answer);
            let interval = Duration::from_millis(self.rng.random_range(0..=INTERVAL_MS_MAX));
            sleep(if answer.is_failure() { FAILURE_BACKOFF } else { interval }).await;
        }
    }
}
