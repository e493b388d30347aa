use openraft::RaftLogReader;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt};

use super::*;

async fn indexes(store: &mut Store) -> Vec<u64> {
    let entries = store.log.get_log_reader().await.try_get_log_entries(..).await.unwrap();
    entries.iter().map(|entry| entry.log_id.index).collect()
}

#[tokio::test]
async fn the_vote_and_both_ends_of_the_log_survive_a_reopen() {
    let mut store = Store::new();
    let vote = Vote::new_committed(3, NodeId(7));
    store.log.save_vote(&vote).await.unwrap();
    store.log.blocking_append((0..10).map(|index| entry(index, Operation::remove("a")))).await.unwrap();
    store.log.purge(log_id(1, 2)).await.unwrap();
    store.log.truncate_after(Some(log_id(1, 5))).await.unwrap();
    let replacement = Entry { log_id: log_id(3, 6), payload: EntryPayload::Blank };
    store.log.blocking_append([replacement]).await.unwrap();
    assert_eq!(indexes(&mut store).await, [3, 4, 5, 6]);

    let mut store = store.reopen();
    assert_eq!(indexes(&mut store).await, [3, 4, 5, 6]);
    assert_eq!(store.log.get_log_reader().await.read_vote().await.unwrap(), Some(vote));
    let state = store.log.get_log_state().await.unwrap();
    assert_eq!((state.last_purged_log_id, state.last_log_id), (Some(log_id(1, 2)), Some(log_id(3, 6))));
}

#[tokio::test]
async fn reads_are_bounded_in_bytes_and_span_disk_and_memory() {
    let (mut store, text) = (Store::new(), "x".repeat(600_000));
    let entries: Vec<_> = (0..30).map(|index| entry(index, Operation::publish("a", &text))).collect();
    store.log.blocking_append(entries).await.unwrap();

    let mut reader = store.log.get_log_reader().await;
    for start in [0, 27] {
        assert_eq!(reader.limited_get_log_entries(start, 30).await.unwrap().len(), 2);
    }
    assert_eq!(indexes(&mut store).await, Vec::from_iter(0..30));
}

#[tokio::test]
async fn a_purge_begins_where_the_one_before_it_ended() {
    let mut store = Store::new();
    store.log.blocking_append((0..8).map(|index| entry(index, Operation::remove("a")))).await.unwrap();
    store.log.purge(log_id(1, 2)).await.unwrap();
    // A witness, which a second deletion of that range would take.
    let witness = records::encode_entry(&entry(2, Operation::remove("a")));
    store.database.rocks().put_cf(store.database.log_family(), keys::entry(2), witness).unwrap();
    store.log.purge(log_id(1, 5)).await.unwrap();
    assert_eq!(indexes(&mut store.reopen()).await, [2, 6, 7]);
}
