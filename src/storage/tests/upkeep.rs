//! Stages and history: the records that must not pile up.

use super::*;
use crate::domain::{Chunk, StageId, Version};

fn stage(index: u32, data_id: &str) -> Command {
    let chunk = Chunk { time_ms: 100, operations: vec![Operation::publish(data_id, "1")] };
    Command::Stage { stage: StageId(1), index, chunk }
}

fn commit(chunks: u32) -> Command {
    Command::Commit { stage: StageId(1), chunks, origin: Origin::default() }
}

fn changed(store: &Store) -> Vec<String> {
    store.changes.0.lock().iter().map(|change| change.key.data_id().to_owned()).collect()
}

fn stages(store: &Store, before_ms: u64) -> Vec<StageId> {
    store.database.view().unwrap().stages_idle_since(before_ms).unwrap()
}

#[tokio::test]
async fn a_stage_shows_nothing_until_its_commit_and_outlasts_a_restart() {
    let mut store = Store::new();
    store.apply([command(0, stage(0, "a")), command(1, stage(1, "b"))]).await;
    assert_eq!(store.database.view().unwrap().all_editions().count(), 0);
    assert_eq!((stages(&store, 100), stages(&store, 101)), (vec![], vec![StageId(1)]));

    let mut store = store.reopen();
    store.apply([command(2, commit(2))]).await;
    assert_eq!(changed(&store), ["a", "b"]);
    assert_eq!(stages(&store, 101), []);
}

#[tokio::test]
async fn a_stage_that_expired_midway_is_not_committed() {
    let mut store = Store::new();
    let commands = [stage(0, "a"), Command::Unstage(StageId(1)), stage(1, "b"), commit(2)];
    store.apply((0..).zip(commands).map(|(index, one)| command(index, one))).await;
    assert_eq!(changed(&store), [""; 0]);
}

#[tokio::test]
async fn dropped_history_takes_its_content_along_and_leaves_the_rest() {
    let mut store = Store::new();
    store.apply((0..3).map(|n| entry(n, Operation::publish("a", &format!("version {n}"))))).await;
    let version = |revision| Version { revision: Revision(revision), position: 0 };
    store.apply([command(3, Command::DropHistory(vec![version(1), version(2)]))]).await;

    let view = store.database.view().unwrap();
    let key = Operation::remove("a").key;
    assert_eq!(Vec::from_iter(view.history(&key).map(Result::unwrap)), [version(3)]);
    let records = store.records();
    let is_stored =
        |n| records.iter().any(|record| record.value.ends_with(format!("version {n}").as_bytes()));
    assert_eq!([0, 1, 2].map(is_stored), [false, true, true]);
}
