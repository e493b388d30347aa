//! In format 1, an error in the synced part of RocksDB's write-ahead log is damage. An error after it is a torn write.

use std::fs;

use base::engine::KeyValue;
use raft::testing::LogEdit;
use raft::{Identity, NodeId, StateMachine};
use tempfile::TempDir;

use super::fixture::{Node, newest_wal, open_storage};
use crate::Format;

/// Saves an identity and syncs it, writes more without a sync, and corrupts the write-ahead log.
/// `corrupt` is also given the length that was synced.
fn corrupted(corrupt: impl Fn(&mut Vec<u8>, usize)) -> TempDir {
    let node = Node::in_format(Format::One);
    let identity = Identity { node: NodeId(7), name: "n1".into(), cluster: None };
    node.storage.write_and_sync(&[LogEdit::SaveIdentity(identity)]).unwrap();
    let log = newest_wal(node.dir.path());
    let synced = fs::read(&log).unwrap().len();
    let record = KeyValue { key: b"key".into(), value: b"value".into() };
    node.machine.begin_staging().unwrap().add(&[record]).unwrap();
    let dir = node.close();

    let mut bytes = fs::read(&log).unwrap();
    corrupt(&mut bytes, synced);
    fs::write(log, bytes).unwrap();
    dir
}

#[test]
fn damage_to_synced_data_is_refused_at_every_start() {
    let damages: [fn(&mut Vec<u8>, usize); 3] =
        [|log, synced| log[synced - 1] ^= 1, |log, synced| log.truncate(synced - 1), |log, _| log.clear()];
    for dir in damages.map(corrupted) {
        for _ in 0..2 {
            assert!(open_storage(dir.path()).err().unwrap().to_string().contains("the database is damaged"));
        }
    }
}

#[test]
fn a_refusal_keeps_the_records_after_the_damage() {
    let dir = corrupted(|log, synced| log[synced - 1] ^= 1);
    let before = fs::read(newest_wal(dir.path())).unwrap();
    assert!(open_storage(dir.path()).is_err());
    assert_eq!(fs::read(newest_wal(dir.path())).unwrap(), before);
}

#[test]
fn a_torn_tail_is_dropped() {
    let tears: [fn(&mut Vec<u8>, usize); 3] = [
        |log, synced| log.truncate(synced + 9),
        |log, synced| log[synced + 9..].fill(0),
        |log, synced| log[synced..].fill(0xa5),
    ];
    for dir in tears.map(corrupted) {
        let storage = open_storage(dir.path()).unwrap().local;
        assert_eq!(storage.log().hard_state().identity.unwrap().node, NodeId(7));
    }
}
