//! The bytes of the watermark, `db/SYNCED`. They name real files, so the test spells out how they are made.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use base::env::Env;
use raft::testing::{LogEdit, Tombstone};
use raft::{ClusterId, OldLog};
use tempfile::TempDir;

use super::fixture::Node;
use crate::engine::watermark::Watermark;

/// If a release computed this in another way, it would take every directory for a copy.
fn file_id(path: &Path) -> u64 {
    let file = fs::metadata(path).unwrap();
    let created = file.created().map_or(0, |time| time.duration_since(UNIX_EPOCH).unwrap().as_nanos());
    file.ino().rotate_left(32) ^ created as u64
}

#[test]
fn the_watermark_has_its_bytes() {
    let node = Node::in_format(crate::Format::One);
    let (storage, dir) = (&node.storage, node.dir.path().join("db"));
    let tombstone = Tombstone::SupersededBy(ClusterId(9));
    storage.write_and_sync(&[LogEdit::SetTombstone(Some(tombstone))]).unwrap();
    storage.begin_epoch(1 << 62, Env::system().now_ms()).unwrap();
    let name = fs::read_to_string(dir.join("CURRENT")).unwrap();
    let (manifest, watermark) = (dir.join(name.trim_end()), dir.join("SYNCED"));

    for (is_copy, own_id) in [(true, 0), (false, file_id(&watermark))] {
        storage.set_copy(is_copy).unwrap();
        let listed = fs::read(&manifest).unwrap();
        let details = [
            name.trim_end().trim_start_matches("MANIFEST-").parse().unwrap(),
            listed.len() as u64,
            crc32fast::hash(&listed).into(),
            file_id(&manifest),
            own_id,
            (1 << 62) + 1,
        ];
        let details = details.map(u64::to_be_bytes).concat();
        let sequence = node.engine.last_sequence().to_be_bytes();
        let expected = [&sequence[..], &details, &crc32fast::hash(&details).to_be_bytes()].concat();
        assert_eq!(hex::encode(fs::read(&watermark).unwrap()), hex::encode(expected));
    }
}

#[test]
fn a_watermark_of_the_first_release_is_a_sequence_number_alone() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("SYNCED"), [0, 0, 0, 0, 0, 0, 1, 2]).unwrap();
    assert_eq!(Watermark::read(dir.path()).unwrap().sequence, 0x102);
}
