use base::memory_directory::MemoryDirectory;
use base::memory_engine::MemoryEngine;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt};

use super::*;
use crate::log::store::LogStore;
use crate::testing;
use crate::types::{LeaderId, LogId, NodeId};

fn log_id(index: u64) -> LogId {
    LogId::new(LeaderId { term: 1, node_id: NodeId(1) }, index)
}

/// Returns a reader of a log whose proposals have these sizes.
async fn reader_of(sizes: &[usize]) -> LogReader {
    let storage = testing::storage(MemoryDirectory::default(), Arc::new(MemoryEngine::default())).unwrap();
    let mut log = LogStore::new(Env::system(), storage, testing::metrics());
    let entries = (0..).zip(sizes).map(|(index, &bytes)| Entry {
        log_id: log_id(index),
        payload: Payload::Normal(Proposal::from_bytes(vec![0; bytes].into()).unwrap()),
    });
    log.blocking_append(Vec::from_iter(entries)).await.unwrap();
    log.get_log_reader().await
}

#[tokio::test]
async fn a_read_for_replication_ends_with_the_entry_that_reaches_the_bound() {
    let half = READ_BYTES_MAX / 2;
    let mut reader = reader_of(&[2 * READ_BYTES_MAX, half, half, 1, 1]).await;
    for (start, entries) in [(0, 1), (1, 2), (2, 3)] {
        assert_eq!(reader.limited_get_log_entries(start, 5).await.unwrap().len(), entries, "from {start}");
    }
}

#[tokio::test]
async fn a_read_for_apply_holds_no_bytes_of_proposals() {
    let mut reader = reader_of(&[4 * READ_BYTES_MAX; 6]).await;
    let entries: Vec<Entry> = reader.entries_stream(1..5).await.try_collect().await.unwrap();
    assert_eq!(Vec::from_iter(entries.iter().map(|entry| entry.log_id)), [1, 2, 3, 4].map(log_id));
    assert!(entries.iter().all(lacks_proposal));
}
