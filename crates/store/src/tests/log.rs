//! The Raft log, and the contract of openraft's storage traits.

use model::config::Operation;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::{RaftLogReader, StorageError};
use raft::testing::{Applier, LogStore, Types, Vote};
use raft::{Entry, NodeId, Payload};
use tempfile::TempDir;

use super::fixture::{Node, entry, log_id};

struct Builder;

impl StoreBuilder<Types, LogStore, Applier, TempDir> for Builder {
    async fn build(&self) -> Result<(TempDir, LogStore, Applier), StorageError<Types>> {
        let Node { dir, log, applier, .. } = Node::new();
        Ok((dir, log, applier))
    }
}

#[tokio::test]
async fn passes_openrafts_storage_suite() {
    Suite::test_all(Builder).await.unwrap();
}

async fn indexes(node: &mut Node) -> Vec<u64> {
    let entries = node.log.get_log_reader().await.try_get_log_entries(..).await.unwrap();
    entries.iter().map(|entry| entry.log_id.index).collect()
}

#[tokio::test]
async fn the_vote_and_both_ends_of_the_log_survive_a_reopen() {
    let mut node = Node::new();
    let vote = Vote::new_committed(3, NodeId(7));
    node.log.save_vote(&vote).await.unwrap();
    node.log.blocking_append((0..10).map(|index| entry(index, Operation::remove("a")))).await.unwrap();
    node.apply((0..3).map(|index| entry(index, Operation::remove("a")))).await;
    node.log.purge(log_id(1, 2)).await.unwrap();
    node.log.truncate_after(Some(log_id(1, 5))).await.unwrap();
    let replacement = Entry { log_id: log_id(3, 6), payload: Payload::Blank };
    node.log.blocking_append([replacement]).await.unwrap();
    assert_eq!(indexes(&mut node).await, [3, 4, 5, 6]);

    let mut node = node.reopen();
    assert_eq!(indexes(&mut node).await, [3, 4, 5, 6]);
    assert_eq!(node.log.get_log_reader().await.read_vote().await.unwrap(), Some(vote));
    let state = node.log.get_log_state().await.unwrap();
    assert_eq!((state.last_purged_log_id, state.last_log_id), (Some(log_id(1, 2)), Some(log_id(3, 6))));
}

#[tokio::test]
async fn reads_are_bounded_in_bytes_and_span_disk_and_memory() {
    let (mut node, text) = (Node::new(), "x".repeat(600_000));
    let entries: Vec<_> = (0..30).map(|index| entry(index, Operation::publish("a", &text))).collect();
    node.log.blocking_append(entries).await.unwrap();

    let mut reader = node.log.get_log_reader().await;
    for start in [0, 27] {
        assert_eq!(reader.limited_get_log_entries(start, 30).await.unwrap().len(), 2);
    }
    assert_eq!(indexes(&mut node).await, Vec::from_iter(0..30));
}

#[tokio::test]
async fn a_start_applies_again_what_was_committed_and_not_flushed() {
    let mut node = Node::new();
    let entries =
        Vec::from_iter((0..6).map(|index| entry(index, Operation::publish("a", &index.to_string()))));
    node.log.blocking_append(entries.clone()).await.unwrap();
    node.log.save_committed(Some(log_id(1, 3))).await.unwrap();
    node.log.get_log_state().await.unwrap();
    assert_eq!(node.view().applied().unwrap(), None);

    let (node, mut other) = (node.reopen(), Node::new());
    other.apply(entries.into_iter().take(4)).await;
    assert_eq!(node.records(), other.records());
}
