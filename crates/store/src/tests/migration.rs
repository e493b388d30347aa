//! A directory of format 1 stays readable by its release until its format is raised.

use std::fs;

use base::env::Env;
use model::config::{Operation, Pattern};
use model::{Command, Revision, Version};
use openraft::storage::{RaftLogStorage, RaftLogStorageExt};
use raft::testing::{LogEdit, ProcessPosition, Tombstone, Vote};
use raft::{ClusterId, Entry, HardState, NodeId, OldLog};

use super::fixture::{Node, entry, log_id};
use crate::{DataDir, Format, NodeStorage, RocksEngine};

/// Its log has a record of each kind, and more entries than fit in a segment.
async fn filled() -> Node {
    let (mut node, text) = (Node::in_format(Format::One), "x".repeat(1 << 20));
    let position = ProcessPosition { process: 1, position: node.storage.position() };
    node.storage.claim(&Env::system(), "n1").unwrap();
    let edits = [
        LogEdit::SaveFormerClusters(vec![ClusterId(5)]),
        LogEdit::SetTombstone(Some(Tombstone::RemovedAt(log_id(1, 1)))),
        LogEdit::SavePeerPositions([(NodeId(7), position)].into()),
    ];
    node.storage.write_and_sync(&edits).unwrap();
    node.log.save_vote(&Vote::new_committed(1, NodeId(7))).await.unwrap();
    let entries = Vec::from_iter((0..14).map(|index| entry(index, Operation::publish("a", &text))));
    node.log.blocking_append(entries.clone()).await.unwrap();
    node.apply(entries.into_iter().take(4)).await;
    node.log.purge(log_id(1, 1)).await.unwrap();
    node.log.truncate_after(Some(log_id(1, 12))).await.unwrap();
    node
}

fn log_of(node: &Node) -> (HardState, Vec<Entry>) {
    let log = node.storage.log();
    let entry = |index| log.read_some(index..index + 1).unwrap().pop();
    (log.hard_state(), (0..20).filter_map(entry).collect())
}

fn raise_format(node: &Node) {
    let storage = NodeStorage { engine: node.engine.clone(), local: node.storage.clone() };
    storage.raise_format(&Env::system(), &DataDir::open_existing(node.dir.path()).unwrap()).unwrap();
}

#[tokio::test]
async fn each_start_takes_the_log_from_rocksdb_and_shows_peers_no_rollback() {
    let mut node = filled().await;
    for term in 2..5 {
        let (before, position) = (log_of(&node), node.storage.position());
        assert_eq!(before.1.len(), 11);
        let dir = node.close();
        fs::remove_dir_all(dir.path().join("wal")).unwrap();
        node = Node::open(dir);
        assert!(log_of(&node) == before && node.storage.position() >= position);
        node.log.save_vote(&Vote::new(term, NodeId(7))).await.unwrap();
    }
    assert_eq!(fs::read_to_string(node.dir.path().join("FORMAT")).unwrap(), "1\n");
}

#[tokio::test]
async fn a_raised_format_keeps_all_data_and_leaves_no_log_in_rocksdb() {
    let mut node = filled().await.reopen();
    raise_format(&node);
    assert!(!RocksEngine::holds_log(&node.dir.path().join("db")));
    node.log.save_vote(&Vote::new(2, NodeId(7))).await.unwrap();
    let (log, state, position) = (log_of(&node), node.records(), node.storage.position());

    let node = node.reopen();
    assert!(log_of(&node) == log && node.records() == state && node.storage.position() == position);
    assert_eq!(fs::read_to_string(node.dir.path().join("FORMAT")).unwrap(), "2\n");
    let families = rocksdb::DB::list_cf(&rocksdb::Options::default(), node.dir.path().join("db")).unwrap();
    assert_eq!(families, ["default", "state", "contents", "events"]);
}

#[tokio::test]
async fn history_from_before_and_after_the_new_families_is_read_and_dropped_as_one() {
    let publish = |index: u64| entry(index, Operation::publish("a", &index.to_string()));
    let (mut migrated, mut new) = (Node::in_format(Format::One), Node::in_format(Format::Two));
    migrated.apply((0..3).map(publish)).await;
    raise_format(&migrated);
    let mut migrated = migrated.reopen();
    migrated.apply((3..6).map(publish)).await;
    new.apply((0..6).map(publish)).await;
    assert_eq!(migrated.records(), new.records());

    let version = |revision| Version { revision: Revision(revision), position: 0 };
    let view = migrated.view();
    assert_eq!(view.events_from(Revision(0)).count(), 6);
    let all = (1..=6).map(version).collect();
    assert_eq!(view.with_content(all, &Pattern::Exact("1".into())).unwrap(), [version(2)]);

    for node in [&mut migrated, &mut new] {
        node.run([Command::DropHistory((1..=5).map(version).collect())]).await;
    }
    assert_eq!(migrated.records(), new.records());
}

#[tokio::test]
async fn a_start_on_an_older_disk_is_below_the_position_that_peers_have_seen() {
    let mut node = Node::in_format(Format::One);
    let mut write = async |indexes: std::ops::Range<u64>| {
        for index in indexes {
            node.log
                .blocking_append([entry(index, Operation::publish("a", &index.to_string()))])
                .await
                .unwrap();
            node.apply([entry(index, Operation::publish("a", &index.to_string()))]).await;
        }
        (node.engine.last_sequence(), node.storage.position().sequence)
    };
    // A start goes on from RocksDB's sequence number.
    let ((older_start, _), (_, seen)) = (write(0..20).await, write(20..21).await);
    assert!(older_start < seen, "{older_start} {seen}");
}
