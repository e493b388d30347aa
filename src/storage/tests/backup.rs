use super::*;
use crate::domain::{Parcel, StageId};

fn backup_of(store: &Store) -> Vec<u8> {
    let mut writer = BackupWriter::new(store.database.view().unwrap(), Source::default()).unwrap();
    std::iter::from_fn(|| writer.next_bytes().unwrap()).flatten().collect()
}

fn read(file: &[u8], piece: usize) -> Result<Vec<StateRecord>, Flaw> {
    let (mut reader, mut records) = (BackupReader::default(), Vec::new());
    for bytes in file.chunks(piece) {
        records.extend(reader.feed(bytes)?);
    }
    reader.finish().map(|_| records)
}

async fn with_every_kind() -> Store {
    let mut store = Store::new();
    store.apply(format::entries_of_every_kind()).await;
    store
}

fn restoring(file: &[u8], parcels: u32) -> [Command; 2] {
    let records =
        read(file, 7).unwrap().into_iter().map(|record| (record.key.into(), record.value.into())).collect();
    let stage = StageId(1);
    [
        Command::StageBackup { stage, index: 0, parcel: Parcel { time_ms: 0, records } },
        Command::Restore { stage, parcels, time_ms: 0 },
    ]
}

#[tokio::test]
async fn every_kind_of_record_comes_back_and_outlasts_a_restart() {
    let (file, mut target) = (backup_of(&with_every_kind().await), Store::new());
    target.apply((0..).zip(restoring(&file, 1)).map(|(index, one)| command(index, one))).await;
    let without_counters = |file| {
        Vec::from_iter(read(file, 1).unwrap().into_iter().filter(|record| record.key != keys::COUNTERS))
    };
    assert_eq!(without_counters(&backup_of(&target.reopen())), without_counters(&file));
}

#[tokio::test]
async fn a_restore_that_lacks_a_parcel_or_meets_a_write_changes_nothing() {
    let file = backup_of(&with_every_kind().await);
    let write =
        Command::Write(Write { origin: Origin::default(), operations: vec![Operation::publish("new", "1")] });
    let ([stage, restore], [_, of_two]) = (restoring(&file, 1), restoring(&file, 2));
    for (commands, configs) in [(vec![stage.clone(), write, restore], 1), (vec![stage, of_two], 0)] {
        let mut target = Store::new();
        target.apply((0..).zip(commands).map(|(index, one)| command(index, one))).await;
        let view = target.database.view().unwrap();
        assert_eq!((view.all_editions().count(), view.accounts().unwrap().users.len()), (configs, 0));
    }
}

#[tokio::test]
async fn fuzzed_backups_are_refused_unless_they_are_whole() {
    let file = backup_of(&with_every_kind().await);
    assert!((0..file.len()).all(|length| matches!(read(&file[..length], 100), Err(Flaw::Cut))));
    crate::fuzz::run(&[&file], |bytes| assert_eq!(read(bytes, 100).is_ok(), bytes == file));
}
