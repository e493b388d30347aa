//! Changes the configs that the listeners watch, through any node.

use std::sync::Arc;
use std::time::Duration;

use promises::check::key_history::KeyHistory;
use promises::operation::{Answer, Call, ClientId, Key, NodeIndex};
use rand::prelude::*;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::client::Client;
use super::target::Target;

const INTERVAL_MS_MAX: u64 = 400;
const REMOVAL_CHANCE: f64 = 0.2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WriterMode {
    /// The writer waits until every listener has each change, because a later push would hide a lost one.
    Sequential,
    /// The writer races with another, so that pushes are coalesced.
    Racing,
}

pub const SEQUENTIAL_KEY: Key = Key::Watched(0);

/// These keys are never removed, as a removal of unknown outcome would excuse any later "not found".
const NEVER_REMOVED: [Key; 2] = [SEQUENTIAL_KEY, Key::Watched(1)];

pub const WRITERS: [(Key, WriterMode); 6] = [
    (SEQUENTIAL_KEY, WriterMode::Sequential),
    (Key::Watched(1), WriterMode::Sequential),
    (Key::Watched(2), WriterMode::Sequential),
    (Key::Watched(3), WriterMode::Sequential),
    (Key::Watched(4), WriterMode::Racing),
    (Key::Watched(4), WriterMode::Racing),
];

pub async fn run(
    target: Arc<Target>,
    who: ClientId,
    key: Key,
    mode: WriterMode,
    mut rng: StdRng,
    stop: CancellationToken,
) {
    let (recorder, nodes) = (&target.recorder, target.addresses.len());
    let mut clients: Vec<_> = (0..nodes).map(|node| Client::http(&target, who, NodeIndex(node))).collect();
    let mut awaited = None;
    while !stop.is_cancelled() {
        sleep(Duration::from_millis(rng.random_range(0..=INTERVAL_MS_MAX))).await;
        let delivered = |since| KeyHistory(&recorder.history().operations[&key]).all_caught_up(nodes, since);
        if awaited.is_none_or(delivered) {
            let call = if rng.random_bool(REMOVAL_CHANCE) && !NEVER_REMOVED.contains(&key) {
                Call::Remove
            } else {
                Call::Publish(recorder.new_value())
            };
            let answer = clients[rng.random_range(0..nodes)].call(key, call).await;
            awaited = (mode == WriterMode::Sequential && answer == Answer::Done).then(|| recorder.now());
        }
    }
}
