//! A flaw in what was synced is damage. One in what was not is a power cut.

use std::fs;
use std::path::PathBuf;

use super::*;

fn log_in(dir: &TempDir) -> PathBuf {
    let mut paths = fs::read_dir(dir.path()).unwrap().map(|entry| entry.unwrap().path());
    paths.find(|path| path.extension().is_some_and(|extension| extension == "log")).unwrap()
}

/// Saves an identity and syncs it, writes more without a sync, and spoils the write-ahead log.
/// `spoil` is also given the length that was synced.
fn spoiled(spoil: impl Fn(&mut Vec<u8>, usize)) -> TempDir {
    let dir = TempDir::new().unwrap();
    let database = Database::open(dir.path()).unwrap();
    database.save_identity(&Identity { node: NodeId(7), name: "n1".into(), cluster: None }).unwrap();
    let log = log_in(&dir);
    let synced = fs::read(&log).unwrap().len();
    let record = StateRecord { key: b"key".into(), value: b"value".into() };
    database.begin_staging().unwrap().add(&[record]).unwrap();
    drop(database);

    let mut bytes = fs::read(&log).unwrap();
    spoil(&mut bytes, synced);
    fs::write(log, bytes).unwrap();
    dir
}

#[test]
fn a_flaw_in_what_was_synced_is_refused_at_every_start() {
    let flaws: [fn(&mut Vec<u8>, usize); 3] =
        [|log, synced| log[synced - 1] ^= 1, |log, synced| log.truncate(synced - 1), |log, _| log.clear()];
    for dir in flaws.map(spoiled) {
        for _ in 0..2 {
            assert!(
                Database::open(dir.path()).err().unwrap().to_string().contains("the database is damaged")
            );
        }
    }
}

#[test]
fn a_refusal_keeps_the_records_after_the_flaw() {
    let dir = spoiled(|log, synced| log[synced - 1] ^= 1);
    let before = fs::read(log_in(&dir)).unwrap();
    assert!(Database::open(dir.path()).is_err());
    assert_eq!(fs::read(log_in(&dir)).unwrap(), before);
}

#[test]
fn a_torn_tail_is_dropped() {
    let tears: [fn(&mut Vec<u8>, usize); 3] = [
        |log, synced| log.truncate(synced + 9),
        |log, synced| log[synced + 9..].fill(0),
        |log, synced| log[synced..].fill(0xa5),
    ];
    for dir in tears.map(spoiled) {
        assert_eq!(Database::open(dir.path()).unwrap().identity().unwrap().unwrap().node, NodeId(7));
    }
}
