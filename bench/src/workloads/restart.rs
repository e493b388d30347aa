//! Measures how soon a follower serves reads again after a restart, or after losing its data.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use futures::FutureExt;
use futures::future::try_join_all;
use harness::Signal;
use tokio::time::{Instant, sleep, timeout};
use walkdir::WalkDir;

use crate::cluster::Cluster;
use crate::workloads::load::{CLIENTS, Dataset, Load};

/// This many clients keep writing during a rebuild.
pub const WRITERS: usize = 4;

const POLL_INTERVAL: Duration = Duration::from_millis(5);
const TRY_TIMEOUT: Duration = Duration::from_secs(3);
const READY_TIMEOUT: Duration = Duration::from_secs(900);

pub struct Restart {
    /// The time from the start of the process until it answers a read.
    pub took: Duration,
    /// This counts dump files, which only raftconf has.
    pub files_rewritten: usize,
}

pub async fn restart(cluster: &mut Cluster, dataset: &Dataset) -> Result<Restart> {
    let [_, follower, _] = cluster.roles().await?;
    let dump = cluster.data_dir(follower).join("dump");
    cluster.stop_node(follower, Signal::TERM).await?;
    let (files_before, began) = (files(&dump)?, Instant::now());
    let has_dump = !cluster.system.is_raftconf() || files_before.len() >= dataset.len();
    ensure!(has_dump, "the dump has {} files for {} configs", files_before.len(), dataset.len());
    cluster.start_node(follower)?;
    retry_until_ok(async || dataset.expect(&cluster.client(follower).await?, dataset.len() - 1).await)
        .await?;
    let took = began.elapsed();
    cluster.await_idle().await?;
    Ok(Restart { took, files_rewritten: files(&dump)?.difference(&files_before).count() })
}

/// Kills a follower after `time` of full load on the others. Returns the time from its next start until it
/// serves an acknowledged write.
pub async fn restart_after_kill(
    cluster: &mut Cluster,
    dataset: &Dataset,
    time: Duration,
) -> Result<Duration> {
    let [leader, other, follower] = cluster.roles().await?;
    let writers =
        try_join_all([leader, other].into_iter().cycle().take(CLIENTS).map(|node| cluster.client(node)));
    let process = cluster.process(follower)?;
    dataset.write(cluster, writers.await?, sleep(time).map(|()| process.signal(Signal::KILL))).await?;
    cluster.stop_node(follower, Signal::KILL).await?;
    let (key, content) = ("last", "after the kill");
    cluster.client(leader).await?.publish(key, content.into()).await?;
    let began = Instant::now();
    cluster.start_node(follower)?;
    retry_until_ok(async || cluster.client(follower).await?.expect(key, content).await).await?;
    let took = began.elapsed();
    dataset.check(cluster).await.map(|()| took)
}

/// Wipes a follower, which then needs a snapshot. Returns the time until it answers a read, and the write
/// load that the other nodes served meanwhile.
pub async fn rebuild(cluster: &mut Cluster, dataset: &Dataset) -> Result<(Duration, Load)> {
    let [_, follower, _] = cluster.roles().await?;
    let (key, content) = ("untouched", "during a rebuild");
    cluster.client(follower).await?.publish(key, content.into()).await?;
    cluster.stop_node(follower, Signal::KILL).await?;
    fs::remove_dir_all(cluster.data_dir(follower))?;
    let (writers, began) = (cluster.clients(WRITERS).await?, Instant::now());
    cluster.start_node(follower)?;

    let mut answered = Ok(Duration::ZERO);
    let catching_up = async {
        let read = async || cluster.client(follower).await?.expect(key, content).await;
        answered = retry_until_ok(read).await.map(|()| began.elapsed());
    };
    let load = dataset.write(cluster, writers, catching_up).await?;
    dataset.check(cluster).await?;
    Ok((answered?, load))
}

/// Unlike `eventually`, this polls often enough to time a restart, and waits longer.
async fn retry_until_ok(read: impl AsyncFn() -> Result<()>) -> Result<()> {
    let deadline = Instant::now() + READY_TIMEOUT;
    while !matches!(timeout(TRY_TIMEOUT, read()).await, Ok(Ok(()))) {
        ensure!(Instant::now() < deadline, "a node answered no read within {READY_TIMEOUT:?}");
        sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

/// Returns the inode and modification time of each file.
fn files(dir: &Path) -> Result<HashSet<(u64, SystemTime)>> {
    let files = WalkDir::new(dir).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    files.map(|file| file.metadata().map(|metadata| Ok((metadata.ino(), metadata.modified()?)))?).collect()
}
