//! Publishes and removes the parts in releases, on one node.

use std::time::Duration;

use itertools::Itertools;
use rand::prelude::*;
use serde::Deserialize;
use serde_json::json;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::api::{Api, key_of};
use crate::operation::PARTS;
use crate::record::Outcome;
use crate::release::{Changes, Revision};

/// This is multiplied by the number of nodes, so that the release rate is the same for any size.
const INTERVAL_MS_MAX: u64 = 100;
const REMOVAL_CHANCE: f64 = 0.2;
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
            let changes = self.generate();
            let recorder = &self.api.target.recorder;
            let start = recorder.now();
            if let Some(outcome) = self.send(changes).await {
                recorder.history().releases.push(self.api.record(start, changes, outcome));
            }
            sleep(Duration::from_millis(self.rng.random_range(0..=interval_ms_max))).await;
        }
    }

    fn generate(&mut self) -> Changes {
        let recorder = &self.api.target.recorder;
        let if_revision = match self.rng.random_range(0..100) {
            0..5 => Some(Revision::ZERO),
            // This condition may hold when the node plans the release, but fail when it is applied.
            5..25 => recorder.history().releases.iter().rev().find_map(|last| last.answer.done().copied()),
            _ => None,
        };
        if self.rng.random_bool(CHUNKED_CHANCE) {
            Changes { value: recorder.new_value().chunked(), removes: false, if_revision }
        } else {
            let removes = self.rng.random_bool(REMOVAL_CHANCE);
            Changes { value: recorder.new_value(), removes, if_revision }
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
