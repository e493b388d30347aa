//! Continuously reads a config that always exists and changes often.
//!
//! Stale reads are most likely on a partitioned node, where the workers are mostly blocked in writes.

use std::time::Duration;

use promises::operation::{Call, Key};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::client::Client;

const INTERVAL: Duration = Duration::from_millis(40);

pub async fn run(mut client: Client, stop: CancellationToken) {
    while !stop.is_cancelled() {
        client.call(Key::Hot, Call::Read).await;
        sleep(INTERVAL).await;
    }
}
