//! Reads all that each member has, once the faults and the writes are over.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use itertools::{Itertools, chain};
use promises::history::{Checker, Replica};
use promises::operation::{Call, ClientId, Key, NodeIndex, PARTS, Value};

use crate::cluster::node::DUMP_DIR;
use crate::wait::within;
use crate::workload::client::Client;
use crate::workload::connection::Connection;
use crate::workload::listener::{compare, open_stream};
use crate::workload::releases::read_batch;
use crate::workload::target::Target;

const DUMP_DELAY_MAX: Duration = Duration::from_secs(10);

/// Returns `None` if a member cannot be read, or if a late write has changed the state meanwhile.
pub async fn read_replicas(target: &Arc<Target>) -> Option<()> {
    let client = Client::new(target, ClientId::FinalReader);
    let keys = target.recorder.history().operations.keys().copied().collect_vec();
    let nodes = target.cluster.members().iter().map(|machine| machine.index).collect_vec();
    let before = read_batch(&client, *nodes.first()?).await?.revision;
    let mut replicas = Vec::new();
    for node in nodes {
        replicas
            .push(read_replica(&client, node, &keys).await.filter(|replica| replica.revision == before.0)?);
    }
    target.recorder.history().replicas = replicas;
    Some(())
}

/// Compares the hashes of the whole states. This also repairs the dumps, so it must come last.
pub async fn verify(target: &Target) -> Option<()> {
    let connection = Connection::open(&target.cluster, target.cluster.members().first()?.index)?;
    let verified = connection.call(async |services, caller| services.cluster.verify(&caller).await);
    let results = verified.await.ok()?.ok()?.members;
    results.iter().all(|member| member.hash.is_some()).then_some(())?;
    for member in results.iter().filter(|member| !member.is_clean()) {
        target.recorder.observe(Checker::ReplicasAgree, false, format!("verify finds {} wrong", member.name));
    }
    Some(())
}

async fn read_replica(client: &Client, node: NodeIndex, keys: &[Key]) -> Option<Replica> {
    let target = &client.target;
    let answers = join_all(keys.iter().map(|key| client.call(node, *key, Call::Read)).collect_vec()).await;
    let values: Vec<_> = answers.iter().map(|answer| answer.seen_fresh()).collect::<Option<_>>()?;
    let parts = read_batch(client, node).await?.parts.map(|part| part.map(|version| version.value));
    let held: BTreeMap<_, _> =
        chain!(keys.iter().copied().zip(values), (0..PARTS).map(Key::Part).zip(parts)).collect();
    let served = held.iter().filter_map(|(key, value)| Some((key.to_string(), (*value)?))).collect();

    let connection = Connection::open(&target.cluster, node)?;
    let changed = compare(target, &connection, open_stream(&connection).await?, held).await?;
    let wrong_cache_items = changed.iter().map(Key::to_string).collect();

    let mut replica = Replica { node, revision: 0, served, dumped: BTreeMap::new(), wrong_cache_items };
    let is_dumped = || {
        replica.dumped = dumped(target, node);
        std::future::ready(replica.wrong_dump_files().is_empty().then_some(()))
    };
    within(DUMP_DELAY_MAX, is_dumped).await;
    Some(Replica { revision: read_batch(client, node).await?.revision.0, ..replica })
}

fn dumped(target: &Target, node: NodeIndex) -> BTreeMap<String, Option<Value>> {
    let (group, files) =
        (Path::new(DUMP_DIR).join("public").join(target.group), &target.cluster.machines[node.0].files);
    let name = |path: &Path| path.file_name().unwrap_or_default().display().to_string();
    files
        .lock()
        .below(&group)
        .map(|(path, bytes)| (name(path), str::from_utf8(bytes).ok().and_then(Value::of)))
        .collect()
}
