//! Moves a snapshot from one node to another, a chunk at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use base::engine::KeyValue;
use base::env::Env;
use base::failpoint::Failpoint;
use base::planted::Bug;
use tokio::sync::{Mutex, mpsc};
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

use crate::apply::applier::{Snapshot, SnapshotData};
use crate::local::node::LocalNode;
use crate::raft_core::{RaftCore, stopped};
use crate::transport::pool::{ConnectionClass, PeerClient};
use crate::transport::wire::pb::{SnapshotPart, snapshot_part};
use crate::transport::wire::required;
use crate::types::Vote;

const CHUNK_TIMEOUT: Duration = Duration::from_secs(30);
/// After the last chunk, the receiver compares the whole new state with its old one.
const INSTALL_TIMEOUT: Duration = Duration::from_secs(600);

/// Returns the receiver's vote.
pub async fn send_snapshot(
    env: &Env,
    peer: &PeerClient,
    vote: Vote,
    snapshot: Snapshot,
) -> Result<Vote, Status> {
    let SnapshotData::Reader(mut reader) = snapshot.snapshot else {
        return Err(Status::internal("a staged snapshot cannot be sent"));
    };
    env.failpoint(Failpoint::SnapshotNeeded);
    // openraft keeps trying a node that is down, and each try would read the first chunks.
    peer.probe().await?;

    let (parts, queued) = mpsc::channel(1);
    let call =
        peer.call(ConnectionClass::Snapshot, ReceiverStream::new(queued), async |mut stub, request| {
            stub.install_snapshot(request).await
        });
    let feed = async move {
        let put = async |part| parts.send_timeout(part, CHUNK_TIMEOUT).await.map_err(|_| stalled());
        put(SnapshotPart { vote: Some(vote.into()), ..Default::default() }).await?;
        let mut checksum = Checksum::default();
        loop {
            let chunk;
            (reader, chunk) = env.blocking(move || reader.next_chunk().map(|chunk| (reader, chunk))).await?;
            if chunk.is_empty() {
                break;
            }
            checksum.add(&chunk);
            let records =
                chunk.into_iter().map(|KeyValue { key, value }| snapshot_part::Record { key, value });
            put(SnapshotPart { records: records.collect(), ..Default::default() }).await?;
            env.failpoint(Failpoint::SnapshotChunkSent);
        }
        put(SnapshotPart { checksum: Some(checksum.finish()), ..Default::default() }).await?;
        // The reader keeps old data on disk for as long as it lives.
        drop((reader, parts));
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
    core: RaftCore,
    local: Arc<LocalNode>,
    staging: Arc<Mutex<()>>,
    bytes_received: Arc<AtomicU64>,
}

impl SnapshotReceiver {
    pub fn new(core: RaftCore, local: Arc<LocalNode>) -> Self {
        Self { core, local, staging: Arc::default(), bytes_received: Arc::default() }
    }

    /// Returns how many bytes of the incoming snapshot have arrived, or 0 if there is none.
    pub fn bytes_received(&self) -> u64 {
        self.bytes_received.load(Ordering::Relaxed)
    }

    /// Returns this node's vote.
    pub async fn receive(&self, parts: Streaming<SnapshotPart>) -> Result<Vote, Status> {
        let guard = self.staging.clone().try_lock_owned();
        let guard = guard.map_err(|_| Status::unavailable("another snapshot is being received"))?;
        // Run on a separate task, so that a caller that disconnects cannot free the staging area during the
        // install.
        let this = self.clone();
        let work = tokio::spawn(async move {
            let result = this.stage_and_install(parts).await;
            this.bytes_received.store(0, Ordering::Relaxed);
            if this.core.is_initialized().await.is_err() && !Bug::StopDuringInstall.is_planted() {
                // Raft has stopped, but its worker may still be installing what is staged. So the staging
                // area stays locked, and the next start frees it.
                std::mem::forget(guard);
                return result;
            }
            let state = this.local.state.clone();
            this.local.env.blocking(move || state.discard_staging()).await?;
            drop(guard);
            result
        });
        work.await.map_err(|error| Status::internal(error.to_string()))?
    }

    async fn stage_and_install(&self, mut parts: Streaming<SnapshotPart>) -> Result<Vote, Status> {
        let vote: Vote = required(next_part(&mut parts).await?.vote)?;
        self.local.copy_guard.check_leader(vote.leader_id)?;
        let snapshot = self.stage(&mut parts).await?;
        // A deposed leader's snapshot can contain its successor's entries, and openraft panics on those.
        let last = snapshot.meta.last_log_id.filter(|last| last.leader_id <= vote.leader_id);
        let last =
            last.ok_or_else(|| Status::aborted("the snapshot is empty, or newer than its sender's vote"))?;

        tracing::info!(index = last.index, "installing a snapshot from the leader");
        self.local.env.failpoint(Failpoint::SnapshotInstalling);
        let installed = self.core.install_full_snapshot(vote, snapshot).await;
        Ok(installed.map_err(stopped)?.vote)
    }

    async fn stage(&self, parts: &mut Streaming<SnapshotPart>) -> Result<Snapshot, Status> {
        let (env, state) = (&self.local.env, self.local.state.clone());
        let staging = env.blocking(move || state.begin_staging()).await?;
        let mut checksum = Checksum::default();
        let expected = loop {
            if self.local.disk.is_too_low_to_follow() {
                return Err(Status::resource_exhausted("the node is short of disk space"));
            }
            let part = next_part(parts).await?;
            if let Some(expected) = part.checksum {
                break expected;
            }
            let records = part.records.into_iter();
            let chunk: Vec<_> =
                records.map(|snapshot_part::Record { key, value }| KeyValue { key, value }).collect();
            checksum.add(&chunk);
            let bytes = chunk.iter().map(|record| (record.key.len() + record.value.len()) as u64);
            self.bytes_received.fetch_add(bytes.sum(), Ordering::Relaxed);
            let staging = staging.clone();
            env.blocking(move || staging.add(&chunk)).await?;
            env.failpoint(Failpoint::SnapshotChunkStaged);
        };
        if checksum.finish() != expected {
            return Err(Status::data_loss("the snapshot was damaged on its way"));
        }
        let (meta, staging) = env.blocking(move || (staging.meta(), staging)).await;
        Ok(Snapshot { meta: meta?, snapshot: SnapshotData::Staged(staging) })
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
    fn add(&mut self, chunk: &[KeyValue]) {
        for bytes in chunk.iter().flat_map(|record| [&record.key, &record.value]) {
            self.0.update(&(bytes.len() as u64).to_be_bytes());
            self.0.update(bytes);
        }
    }

    fn finish(self) -> u32 {
        self.0.finalize()
    }
}
