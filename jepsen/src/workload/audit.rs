//! Reads all that each node has, once the faults and the writes are over.

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use harness::{GROUP, Http, eventually, md5};
use itertools::Itertools;
use tokio::time::sleep;
use walkdir::WalkDir;

use super::Target;
use crate::bed::Bed;
use crate::history::Replica;
use crate::operation::{Answer, Call, Key, NodeIndex, Value, Who};

const READERS_PER_NODE: usize = 16;
const KEYS_PER_LISTEN: usize = 1000;
const DUMP_DELAY_MAX: Duration = Duration::from_secs(10);
const DUMP_POLL_PAUSE: Duration = Duration::from_millis(200);

pub async fn audit(bed: &dyn Bed, target: &Arc<Target>) -> Result<()> {
    let keys = target.recorder.history().operations.keys().copied().collect_vec();
    // A write of unknown outcome may still arrive, in a packet that is sent again.
    let replicas = eventually("the nodes to rest at one revision", async || {
        let before = revision(target.addresses[0]).await?;
        let replicas =
            try_join_all(bed.nodes().into_iter().map(|node| examine(bed, target, node, &keys))).await?;
        ensure!(replicas.iter().all(|replica| replica.revision == before), "not all are at {before}");
        Ok(replicas)
    });
    let replicas = replicas.await?;
    target.recorder.history().replicas = replicas;
    Ok(())
}

async fn examine(bed: &dyn Bed, target: &Arc<Target>, node: NodeIndex, keys: &[Key]) -> Result<Replica> {
    let readers = keys.chunks(keys.len().div_ceil(READERS_PER_NODE)).map(|keys| read(target, node, keys));
    let served: BTreeMap<_, _> = try_join_all(readers).await?.into_iter().flatten().collect();

    let mut wrong_cache_items = Vec::new();
    for keys in keys.chunks(KEYS_PER_LISTEN) {
        let md5_of = |name: &String| served.get(name).map(|value| md5(&value.content())).unwrap_or_default();
        let held = keys.iter().map(Key::to_string).map(|name| (name.clone(), md5_of(&name))).collect_vec();
        let reply = harness::Client::connect(target.addresses[node.0]).await?.listen(&held).await?.ok()?;
        wrong_cache_items.extend(reply.changed().into_iter().map(String::from));
    }

    let (dump, deadline) = (bed.data_dir(node)?.join("dump"), Instant::now() + DUMP_DELAY_MAX);
    let mut replica = Replica { node, revision: 0, served, dumped: list(&dump), wrong_cache_items };
    while !replica.wrong_dump_files().is_empty() && Instant::now() < deadline {
        sleep(DUMP_POLL_PAUSE).await;
        replica.dumped = list(&dump);
    }
    Ok(Replica { revision: revision(target.addresses[node.0]).await?, ..replica })
}

async fn read(target: &Arc<Target>, node: NodeIndex, keys: &[Key]) -> Result<Vec<(String, Value)>> {
    let (mut client, mut found) = (target.grpc(Who::Auditor, node), Vec::new());
    for &key in keys {
        let answer = client.call(key, Call::Read).await;
        ensure!(
            answer.vouched().is_some() || matches!(answer, Answer::Garbled(_)),
            "{key} on {node}: {answer}"
        );
        found.extend(answer.seen().flatten().map(|value| (key.to_string(), value)));
    }
    Ok(found)
}

async fn revision(address: SocketAddr) -> Result<u64> {
    let http = Http::new(address);
    // The read passes a barrier, so the node has caught up.
    http.query("any").await?;
    http.cluster().await?["revision"].as_u64().context("there is no revision")
}

fn list(dump: &Path) -> BTreeMap<String, Option<Value>> {
    let group = dump.join("public").join(GROUP);
    let files = WalkDir::new(dump).into_iter().flatten().filter(|entry| !entry.file_type().is_dir());
    let named = files.map(|file| {
        let name = file.path().strip_prefix(&group).unwrap_or(file.path()).display().to_string();
        (name, fs::read_to_string(file.path()).ok().and_then(|content| Value::of(&content)))
    });
    named.collect()
}
