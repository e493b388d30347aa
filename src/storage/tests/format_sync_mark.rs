//! The bytes of `db/SYNCED`. They name real files, so the test spells out how they are made.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use super::*;

/// If a release computed this in another way, it would take every directory for a copy.
fn file_id(path: &Path) -> u64 {
    let file = fs::metadata(path).unwrap();
    let born = file.created().map_or(0, |time| time.duration_since(UNIX_EPOCH).unwrap().as_nanos());
    file.ino().rotate_left(32) ^ born as u64
}

#[test]
fn the_mark_has_its_bytes() {
    let store = Store::new();
    let (database, dir) = (&store.database, store.dir.path());
    database.save_ousting(Ousting::SupersededBy(ClusterId(9))).unwrap();
    database.begin_position_epoch(1 << 62).unwrap();
    let name = fs::read_to_string(dir.join("CURRENT")).unwrap();
    let (manifest, mark) = (dir.join(name.trim_end()), dir.join("SYNCED"));

    for (is_copy, own_id) in [(true, 0), (false, file_id(&mark))] {
        database.set_copy(is_copy).unwrap();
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
        let sequence = database.rocks().latest_sequence_number().to_be_bytes();
        let expected = [&sequence[..], &details, &crc32fast::hash(&details).to_be_bytes()].concat();
        assert_eq!(hex::encode(fs::read(&mark).unwrap()), hex::encode(expected));
    }
}

#[test]
fn a_mark_of_the_first_release_is_a_sequence_number_alone() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("SYNCED"), [0, 0, 0, 0, 0, 0, 1, 2]).unwrap();
    assert_eq!(sync_mark::Mark::read(dir.path()).unwrap().sequence, 0x102);
}
