use std::time::Duration;

use base::memory_engine::MemoryEngine;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt};
use tokio::time::timeout;

use super::*;
use crate::log::store::LogStore;
use crate::proposal::Proposal;
use crate::state_machine::ApplyResult;
use crate::testing::metrics;
use crate::types::{LeaderId, LogId, NodeId, Payload};

/// Four such entries exceed the bound on reading ahead, and three do not.
const LARGE_BYTES: usize = READ_AHEAD_BYTES_MAX / 4;

fn log_id(index: u64) -> LogId {
    LogId::new(LeaderId { term: 1, node_id: NodeId(1) }, index)
}

/// Returns a reader of a log whose proposals have these sizes.
async fn reader_of(sizes: &[usize]) -> LogReader {
    let storage = LocalStorage::new(Arc::new(MemoryEngine::default()));
    let mut log = LogStore::open(Env::system(), storage, Arc::default(), metrics()).unwrap();
    let entries = (0..).zip(sizes).map(|(index, &bytes)| Entry {
        log_id: log_id(index),
        payload: Payload::Normal(Proposal::from_bytes(vec![0; bytes].into()).unwrap()),
    });
    log.blocking_append(Vec::from_iter(entries)).await.unwrap();
    log.get_log_reader().await
}

/// Returns false if the read waits. The paused clock advances only when no task or blocking job can run.
async fn reads_for_apply(reader: &mut LogReader, index: u64) -> bool {
    let read = async { reader.entries_stream(index..=index).await.try_collect::<Vec<_>>().await.unwrap() };
    let Ok(entries) = timeout(Duration::from_secs(1), read).await else {
        return false;
    };
    assert_eq!(Vec::from_iter(entries.iter().map(|entry| entry.log_id)), [log_id(index)]);
    true
}

#[tokio::test]
async fn a_read_for_replication_ends_with_the_entry_that_reaches_the_bound() {
    let half = READ_BYTES_MAX / 2;
    let mut reader = reader_of(&[2 * READ_BYTES_MAX, half, half, 1, 1]).await;
    for (start, entries) in [(0, 1), (1, 2), (2, 3)] {
        assert_eq!(reader.limited_get_log_entries(start, 5).await.unwrap().len(), entries, "from {start}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_for_apply_waits_while_too_many_bytes_are_unapplied() {
    let mut reader = reader_of(&[LARGE_BYTES; 6]).await;
    for index in 0..4 {
        assert!(reads_for_apply(&mut reader, index).await);
    }
    // Each applied entry makes room for one more.
    for index in 4..6 {
        assert!(!reads_for_apply(&mut reader, index).await);
        let result = ApplyResult { revision: 0, responses: Vec::new() };
        reader.applied.entries_applied(log_id(index - 4), LARGE_BYTES, &result);
        assert!(reads_for_apply(&mut reader, index).await);
    }
}
