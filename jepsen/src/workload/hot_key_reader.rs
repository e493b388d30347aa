//! Keeps reading a config that is always there and always changing.
//!
//! On a node that is cut off the workers mostly wait for their writes, and that is just when an
//! old answer is likeliest.

use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::client::Client;
use crate::operation::{Call, Key};

const INTERVAL: Duration = Duration::from_millis(40);

pub async fn run(mut client: Client, stop: CancellationToken) {
    while !stop.is_cancelled() {
        client.call(Key::Hot, Call::Read).await;
        sleep(INTERVAL).await;
    }
}
