//! Reads all parts in one call.

use std::time::Duration;

use anyhow::{Result, ensure};
use itertools::Itertools;
use promises::operation::PARTS;
use promises::release::{Batch, ReadParts, Revision, Version};
use serde::Deserialize;
use serde_json::json;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::api::{Api, key_of, part_of, value_of};

const INTERVAL: Duration = Duration::from_millis(80);

#[derive(Deserialize)]
struct ReadResponse {
    revision: Revision,
    configs: Vec<Config>,
    absent: Vec<String>,
}

#[derive(Deserialize)]
struct Config {
    key: String,
    revision: Revision,
    md5: String,
    content: String,
}

pub async fn run(api: Api, stop: CancellationToken) {
    while !stop.is_cancelled() {
        read(&api).await;
        sleep(INTERVAL).await;
    }
}

pub async fn read(api: &Api) -> Option<Batch> {
    let recorder = &api.target.recorder;
    let (start, keys) = (recorder.now(), (0..PARTS).map(key_of).collect_vec());
    let outcome = api.post("read", json!({ "keys": keys }), &[], parse).await?;
    let batch = outcome.done().cloned();
    recorder.history().batch_reads.push(api.record(start, ReadParts, outcome));
    batch
}

fn parse(ReadResponse { revision, configs, absent }: ReadResponse) -> Result<Batch> {
    let named = configs.iter().map(|config| config.key.clone()).chain(absent).sorted().collect_vec();
    ensure!(named == (0..PARTS).map(key_of).collect_vec(), "the answer is about {named:?}");
    let mut parts = [None; PARTS];
    for Config { key, revision, md5, content } in configs {
        parts[part_of(&key)?] = Some(Version { value: value_of(&content, &md5)?, revision });
    }
    Ok(Batch { revision, parts })
}
