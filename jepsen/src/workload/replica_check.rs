//! Compares what the nodes hold with what was written.

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures::future::try_join_all;
use harness::{GROUP, Http, Reply, eventually, md5};
use itertools::Itertools;
use promises::history::{Checker, Replica};
use promises::operation::{Answer, Call, ClientId, Key, NodeIndex, Time, Value};
use tokio::time::sleep;
use walkdir::WalkDir;

use super::api::Api;
use super::batch_reader;
use super::client::Client;
use super::target::Target;
use crate::env::Environment;

const READERS_PER_NODE: usize = 16;
const KEYS_PER_LISTEN: usize = 1000;
const DUMP_DELAY_MAX: Duration = Duration::from_secs(10);
const DUMP_POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Reads all that each node has, once the faults and the writes are over.
pub async fn check_replicas(env: &dyn Environment, target: &Arc<Target>) -> Result<()> {
    let keys = target.recorder.history().operations.keys().copied().collect_vec();
    // This retries, because a write of unknown outcome may still arrive in a retransmitted packet.
    let replicas = eventually("the nodes to converge on one revision", async || {
        let before = revision(target.addresses[0]).await?;
        let replicas =
            try_join_all(env.nodes().into_iter().map(|node| read_replica(env, target, node, &keys))).await?;
        ensure!(replicas.iter().all(|replica| replica.revision == before), "not all are at {before}");
        Ok(replicas)
    });
    let replicas = replicas.await?;
    target.recorder.history().replicas = replicas;

    // The consistency check comes last, because it repairs the dumps.
    let http = Http::new(target.addresses[0]);
    let found = eventually("the hashes", async || {
        Reply::to(http.request("POST", "/api/v1/cluster/verify")).await?.ok()
    })
    .await?;
    if serde_json::from_str::<serde_json::Value>(&found)?["ok"] != true {
        target.recorder.observe(Checker::ReplicasAgree, false, format!("verify finds {found}"));
    }
    Ok(())
}

/// Checks each node's dump files and cache for the unique writes since `time`.
pub async fn check_dumps(env: &dyn Environment, target: &Target, time: Time) -> Result<()> {
    let written: BTreeMap<_, _> = {
        let history = target.recorder.history();
        let done =
            history.all_operations().filter(|write| write.answer == Answer::Done && write.start >= time);
        let unique = done.filter(|write| matches!(write.key, Key::Unique(_)));
        unique.filter_map(|write| Some((write.key, write.call.result()??))).collect()
    };
    let (keys, deadline) = (written.keys().copied().collect_vec(), Instant::now() + DUMP_DELAY_MAX);
    for node in env.nodes() {
        let (address, group) = (target.addresses[node.0], group_in(&env.data_dir(node)?.join("dump")));
        let dumped = |key: &Key| content_of(&group.join(key.to_string())) == written.get(key).copied();
        let verify = async || {
            let wrong = wrong_cache_items(address, &keys, |key| written.get(key).copied()).await?;
            ensure!(wrong.is_empty(), "{node} has a wrong CacheItem for {}", wrong[0]);
            keys.iter()
                .find(|key| !dumped(key))
                .map_or(Ok(()), |key| bail!("{node} has a wrong file for {key}"))
        };
        while let Err(error) = verify().await {
            if Instant::now() > deadline {
                target.recorder.observe(Checker::ReplicasAgree, false, format!("{error:#}"));
                return Ok(());
            }
            sleep(DUMP_POLL_INTERVAL).await;
        }
    }
    Ok(())
}

/// Returns the keys for which the node reports a change to a listener that has the right content.
async fn wrong_cache_items(
    address: SocketAddr,
    keys: &[Key],
    right: impl Fn(&Key) -> Option<Value>,
) -> Result<Vec<String>> {
    let mut wrong = Vec::new();
    for keys in keys.chunks(KEYS_PER_LISTEN) {
        let md5_of = |key| right(key).map(|value| md5(&value.content())).unwrap_or_default();
        let held = keys.iter().map(|key| (key.to_string(), md5_of(key))).collect_vec();
        let reply = harness::Client::connect(address).await?.listen(&held).await?.ok()?;
        wrong.extend(reply.changed().into_iter().map(String::from));
    }
    Ok(wrong)
}

async fn read_replica(
    env: &dyn Environment,
    target: &Arc<Target>,
    node: NodeIndex,
    keys: &[Key],
) -> Result<Replica> {
    let readers = keys.chunks(keys.len().div_ceil(READERS_PER_NODE)).map(|keys| read(target, node, keys));
    let mut served: BTreeMap<_, _> = try_join_all(readers).await?.into_iter().flatten().collect();

    let batch = batch_reader::read(&Api::new(target, ClientId::FinalReader, node)).await;
    let parts = batch.with_context(|| format!("a batch read failed on {node}"))?.parts;
    let part_keys = (0..parts.len()).map(Key::Part);
    served
        .extend(part_keys.clone().zip(parts).filter_map(|(key, part)| Some((key.to_string(), part?.value))));
    let keys = keys.iter().copied().chain(part_keys).collect_vec();

    let served_for = |key: &Key| served.get(&key.to_string()).copied();
    let wrong_cache_items = wrong_cache_items(target.addresses[node.0], &keys, served_for).await?;

    let (dump, deadline) = (env.data_dir(node)?.join("dump"), Instant::now() + DUMP_DELAY_MAX);
    let mut replica = Replica { node, revision: 0, served, dumped: list(&dump), wrong_cache_items };
    while !replica.wrong_dump_files().is_empty() && Instant::now() < deadline {
        sleep(DUMP_POLL_INTERVAL).await;
        replica.dumped = list(&dump);
    }
    Ok(Replica { revision: revision(target.addresses[node.0]).await?, ..replica })
}

async fn read(target: &Arc<Target>, node: NodeIndex, keys: &[Key]) -> Result<Vec<(String, Value)>> {
    let (mut client, mut found) = (Client::grpc(target, ClientId::FinalReader, node), Vec::new());
    for &key in keys {
        let answer = client.call(key, Call::Read).await;
        let is_final = answer.seen_fresh().is_some() || matches!(answer, Answer::Malformed(_));
        ensure!(is_final, "{key} on {node}: {answer}");
        found.extend(answer.seen().flatten().map(|value| (key.to_string(), value)));
    }
    Ok(found)
}

async fn revision(address: SocketAddr) -> Result<u64> {
    let http = Http::new(address);
    // The read goes through a read barrier, so the node has caught up afterwards.
    http.query("any").await?;
    http.cluster().await?["revision"].as_u64().context("there is no revision")
}

fn list(dump: &Path) -> BTreeMap<String, Option<Value>> {
    let group = group_in(dump);
    let files = WalkDir::new(dump).into_iter().flatten().filter(|entry| !entry.file_type().is_dir());
    let named = files.map(|file| {
        let name = file.path().strip_prefix(&group).unwrap_or(file.path()).display().to_string();
        (name, content_of(file.path()))
    });
    named.collect()
}

fn group_in(dump: &Path) -> PathBuf {
    dump.join("public").join(GROUP)
}

fn content_of(file: &Path) -> Option<Value> {
    Value::of(&fs::read_to_string(file).ok()?)
}
