//! Publishes and removes the parts in releases, on one node.

use std::time::Duration;

use itertools::Itertools;
use promises::generator::next_release;
use promises::operation::PARTS;
use promises::record::Outcome;
use promises::release::{Changes, Revision};
use rand::prelude::*;
use serde::Deserialize;
use serde_json::json;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::api::{Api, key_of};

/// This is multiplied by the number of nodes, so that the release rate is the same for any size.
const INTERVAL_MS_MAX: u64 = 100;
/// Large releases are rare, because each stays in the nodes' history and in every later snapshot.
const CHUNKED_CHANCE: f64 = 0.007;

pub struct ReleaseWriter {
    pub api: Api,
    pub rng: StdRng,
    /// The `split-release` control sets this, to send each change as a separate release.
    pub splits: bool,
}

#[derive(Deserialize)]
struct ReleaseResponse {
    revision: Revision,
}

impl ReleaseWriter {
    pub async fn run(mut self, stop: CancellationToken) {
        let interval_ms_max = INTERVAL_MS_MAX * self.api.target.addresses.len() as u64;
        while !stop.is_cancelled() {
            let recorder = &self.api.target.recorder;
            let changes = next_release(recorder, &mut self.rng, CHUNKED_CHANCE);
            let start = recorder.now();
            if let Some(outcome) = self.send(changes).await {
                recorder.history().releases.push(self.api.record(start, changes, outcome));
            }
            sleep(Duration::from_millis(self.rng.random_range(0..=interval_ms_max))).await;
        }
    }

    async fn send(&self, changes: Changes) -> Option<Outcome<Revision>> {
        let steps = changes.result().into_iter().enumerate().map(|(part, value)| match value {
            Some(value) => json!({ "key": key_of(part), "content": value.content() }),
            None => json!({ "key": key_of(part), "remove": true }),
        });
        let mut steps = steps.collect_vec();
        // The condition is on the last change, so that a refusal must roll back the others.
        steps[PARTS - 1]["if_revision"] = json!(changes.if_revision);

        let expected_errors = [changes.removes.then_some(404), changes.if_revision.map(|_| 409)];
        let (expected_errors, mut outcome) = (expected_errors.into_iter().flatten().collect_vec(), None);
        for together in steps.chunks(if self.splits { 1 } else { PARTS }) {
            let body = json!({ "changes": together });
            outcome = self
                .api
                .post("releases", body, &expected_errors, |ReleaseResponse { revision }| Ok(revision))
                .await;
        }
        outcome
    }
}
