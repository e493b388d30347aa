//! Moves a snapshot from one RocksDB to another, a chunk at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::{Mutex, mpsc};
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

use super::Raft;
use super::links::{Lane, Link};
use super::local::LocalNode;
use super::wire::pb::{SnapshotPart, snapshot_part};
use super::wire::required;
use crate::blocking;
use crate::storage::{Database, Snapshot, SnapshotData, StateRecord, Vote};

const CHUNK_TIMEOUT: Duration = Duration::from_secs(30);
/// After the last chunk, the receiver compares the whole new state with its old one.
const INSTALL_TIMEOUT: Duration = Duration::from_secs(600);

/// Returns the receiver's vote.
pub async fn send(link: &Link, vote: Vote, snapshot: Snapshot) -> Result<Vote, Status> {
    let SnapshotData::Export(mut export) = snapshot.snapshot else {
        return Err(Status::internal("a staged snapshot cannot be sent"));
    };
    tracing::debug!("{} needs a snapshot", link.address());
    // openraft keeps trying a node that is down, and each try would read the first chunks.
    if link.vitals().await.is_none() {
        return Err(Status::unavailable("the node does not answer"));
    }

    let (parts, queued) = mpsc::channel(1);
    let call = link.call(Lane::Snapshot, ReceiverStream::new(queued), async |mut peer, request| {
        peer.install_snapshot(request).await
    });
    let feed = async move {
        let put = async |part| parts.send_timeout(part, CHUNK_TIMEOUT).await.map_err(|_| stalled());
        put(SnapshotPart { vote: Some(vote.into()), ..Default::default() }).await?;
        let mut checksum = Checksum::default();
        loop {
            let chunk;
            (export, chunk) =
                blocking::disk(move || export.next_chunk().map(|chunk| (export, chunk))).await?;
            if chunk.is_empty() {
                break;
            }
            checksum.add(&chunk);
            let records =
                chunk.into_iter().map(|StateRecord { key, value }| snapshot_part::Record { key, value });
            put(SnapshotPart { records: records.collect(), ..Default::default() }).await?;
            tracing::debug!("sent a chunk of a snapshot");
        }
        put(SnapshotPart { checksum: Some(checksum.finish()), ..Default::default() }).await?;
        // The view pins old data in RocksDB.
        drop((export, parts));
        tokio::time::sleep(INSTALL_TIMEOUT).await;
        Err(stalled())
    };
    tokio::select! {
        biased;
        reply = call => reply?.try_into(),
        failed = feed => failed,
    }
}

#[derive(Clone)]
pub struct SnapshotReceiver {
    raft: Raft,
    local: Arc<LocalNode>,
    database: Database,
    staging: Arc<Mutex<()>>,
    bytes_received: Arc<AtomicU64>,
}

impl SnapshotReceiver {
    pub fn new(raft: Raft, local: Arc<LocalNode>, database: Database) -> Self {
        Self { raft, local, database, staging: Arc::default(), bytes_received: Arc::default() }
    }

    /// Of the snapshot that is on its way, if any.
    pub fn bytes_received(&self) -> u64 {
        self.bytes_received.load(Ordering::Relaxed)
    }

    /// Returns this node's vote.
    pub async fn receive(&self, parts: Streaming<SnapshotPart>) -> Result<Vote, Status> {
        let alone = self.staging.clone().try_lock_owned();
        let alone = alone.map_err(|_| Status::unavailable("another snapshot is being received"))?;
        // On its own task, so that a caller who hangs up cannot free the staging area in mid-install.
        let this = self.clone();
        let work = tokio::spawn(async move {
            let result = this.stage_and_install(parts).await;
            this.bytes_received.store(0, Ordering::Relaxed);
            if this.raft.is_initialized().await.is_err() {
                // Raft has stopped, but its worker may still be installing what is staged. So the staging
                // area stays locked, and the next start frees it.
                std::mem::forget(alone);
                return result;
            }
            blocking::disk(move || this.database.discard_staging()).await?;
            drop(alone);
            result
        });
        work.await.map_err(|error| Status::internal(error.to_string()))?
    }

    async fn stage_and_install(&self, mut parts: Streaming<SnapshotPart>) -> Result<Vote, Status> {
        let vote: Vote = required(next_part(&mut parts).await?.vote)?;
        self.local.copy_guard.check_leader(vote.leader_id)?;
        let snapshot = self.stage(&mut parts).await?;
        // A deposed leader's view can hold its successor's entries, and openraft panics on those.
        let last = snapshot.meta.last_log_id.filter(|last| last.leader_id <= vote.leader_id);
        let last =
            last.ok_or_else(|| Status::aborted("the snapshot is empty, or newer than its sender's vote"))?;

        tracing::info!(index = last.index, "installing a snapshot from the leader");
        let installed = self.raft.install_full_snapshot(vote, snapshot).await;
        Ok(installed.map_err(super::stopped)?.vote)
    }

    async fn stage(&self, parts: &mut Streaming<SnapshotPart>) -> Result<Snapshot, Status> {
        let database = self.database.clone();
        let staging = blocking::disk(move || database.begin_staging()).await?;
        let mut checksum = Checksum::default();
        let expected = loop {
            if self.local.space.is_too_low_to_follow() {
                return Err(Status::resource_exhausted("the node is short of disk space"));
            }
            let part = next_part(parts).await?;
            if let Some(expected) = part.checksum {
                break expected;
            }
            let records = part.records.into_iter();
            let chunk: Vec<_> =
                records.map(|snapshot_part::Record { key, value }| StateRecord { key, value }).collect();
            checksum.add(&chunk);
            let bytes = chunk.iter().map(|record| (record.key.len() + record.value.len()) as u64);
            self.bytes_received.fetch_add(bytes.sum(), Ordering::Relaxed);
            let staging = staging.clone();
            blocking::disk(move || staging.add(&chunk)).await?;
            tracing::debug!("staged a chunk of a snapshot");
        };
        if checksum.finish() != expected {
            return Err(Status::data_loss("the snapshot was damaged on its way"));
        }
        Ok(blocking::disk(move || staging.into_snapshot()).await?)
    }
}

async fn next_part(parts: &mut Streaming<SnapshotPart>) -> Result<SnapshotPart, Status> {
    let part = timeout(CHUNK_TIMEOUT, parts.message()).await.map_err(|_| stalled())??;
    part.ok_or_else(|| Status::aborted("the snapshot ended early"))
}

fn stalled() -> Status {
    Status::deadline_exceeded("the snapshot transfer stalled")
}

#[derive(Default)]
struct Checksum(crc32fast::Hasher);

impl Checksum {
    fn add(&mut self, chunk: &[StateRecord]) {
        for bytes in chunk.iter().flat_map(|record| [&record.key, &record.value]) {
            self.0.update(&(bytes.len() as u64).to_be_bytes());
            self.0.update(bytes);
        }
    }

    fn finish(self) -> u32 {
        self.0.finalize()
    }
}
