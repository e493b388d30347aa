//! Apply, views and snapshots.

use model::config::{ConfigKey, Expected, KeyPattern, Md5, Operation, Pattern};
use model::{Revision, Version};
use openraft::storage::RaftStateMachine;
use raft::testing::{Snapshot, SnapshotData};
use raft::{Entry, StateMachine};

use super::fixture::{Node, entry};

fn history() -> Vec<Entry> {
    let operations = [
        Operation::publish("kept", "1"),
        Operation::publish("changed", "1"),
        Operation::publish("removed", "1"),
        Operation::publish("changed", "2").expecting(Expected::Md5(Md5::of(b"1"))),
        Operation::publish("changed", "3").expecting(Expected::Md5(Md5::of(b"1"))),
        Operation::remove("removed"),
        Operation::publish("created", &"x".repeat(3 << 20)),
    ];
    (0..).zip(operations).map(|(index, operation)| entry(index, operation)).collect()
}

async fn having_applied(entries: usize) -> Node {
    let mut node = Node::new();
    node.apply(history().into_iter().take(entries)).await;
    node.changes.0.lock().clear();
    node
}

/// Copies all chunks, as a transfer does, and returns the snapshot to install.
async fn stage(from: &mut Node, to: &Node) -> Snapshot {
    let Some(Snapshot { snapshot: SnapshotData::Reader(mut reader), .. }) =
        from.applier.get_current_snapshot().await.unwrap()
    else {
        panic!("expected a snapshot reader");
    };
    let staging = to.machine.begin_staging().unwrap();
    let chunks =
        std::iter::repeat_with(|| reader.next_chunk().unwrap()).take_while(|chunk| !chunk.is_empty());
    chunks.for_each(|chunk| staging.add(&chunk).unwrap());
    Snapshot { meta: staging.meta().unwrap(), snapshot: SnapshotData::Staged(staging) }
}

fn keys_in_all_generations(node: &Node) -> usize {
    super::fixture::raw_records(node.engine.clone()).len()
}

#[tokio::test]
async fn batch_boundaries_change_nothing() {
    let (mut together, mut apart) = (Node::new(), Node::new());
    together.apply(history()).await;
    for entry in history() {
        apart.apply([entry]).await;
    }
    assert!(together.records() == apart.records());
    assert_eq!(*together.changes.0.lock(), *apart.changes.0.lock());
    assert_eq!(together.view().counters().unwrap().revision, Revision(6));
}

#[tokio::test]
async fn content_is_found_whether_its_versions_lie_close_or_far_apart() {
    let (mut node, parity) = (Node::new(), ["even", "odd"]);
    // The keys are in the opposite order to the versions.
    let publish = |n: u64| Operation::publish(&format!("{}", 999 - n), parity[n as usize % 2]);
    node.apply((0..100).map(|n| entry(n, publish(n)))).await;
    let (view, odd) = (node.view(), Pattern::with_wildcards("*dd"));
    let versions = Vec::from_iter(view.configs(&KeyPattern::ANY).map(|found| found.unwrap().1.version));

    for stride in [1, 3, 7, 8, 9, 33] {
        let asked = Vec::from_iter(versions.iter().copied().step_by(stride));
        let wanted = asked.iter().copied().rev().filter(|version| version.revision.0 % 2 == 0);
        assert_eq!(view.with_content(asked.clone(), &odd).unwrap(), Vec::from_iter(wanted), "{stride}");
    }
    let missing = Version { position: 1, ..versions[50] };
    let error = view.with_content(vec![versions[50], missing], &odd).unwrap_err();
    assert!(error.to_string().contains("has no content"), "{error}");
}

#[tokio::test]
async fn an_install_replaces_the_state_and_reports_the_difference() {
    let (mut leader, mut lagging) = (having_applied(usize::MAX).await, having_applied(3).await);
    let Snapshot { meta, snapshot } = stage(&mut leader, &lagging).await;
    lagging.applier.install_snapshot(&meta, snapshot).await.unwrap();

    let changes = lagging.changes.0.lock().clone();
    let seen = changes
        .iter()
        .map(|change| (change.key.data_id(), !change.before.is_empty(), !change.after.is_empty()));
    assert_eq!(
        Vec::from_iter(seen),
        [("changed", true, true), ("created", false, true), ("removed", true, false)]
    );
    let lagging = lagging.reopen();
    assert!(lagging.records() == leader.records());
    assert_eq!(keys_in_all_generations(&lagging), leader.records().len() + 1);
}

#[tokio::test]
async fn a_snapshot_that_was_staged_but_not_installed_leaves_no_trace() {
    let (mut leader, lagging) = (having_applied(usize::MAX).await, having_applied(3).await);
    let before = lagging.records();
    stage(&mut leader, &lagging).await;
    assert_eq!(lagging.records(), before);

    let lagging = lagging.reopen();
    assert_eq!(lagging.records(), before);
    assert_eq!(keys_in_all_generations(&lagging), before.len());
}

#[tokio::test]
async fn an_install_whose_staged_state_was_discarded_keeps_the_old_state() {
    let (mut leader, mut lagging) = (having_applied(usize::MAX).await, having_applied(3).await);
    let before = lagging.records();
    let Snapshot { meta, snapshot } = stage(&mut leader, &lagging).await;
    lagging.machine.discard_staging().unwrap();
    let installed = lagging.applier.install_snapshot(&meta, snapshot).await;
    assert!(lagging.reopen().records() == before);
    assert!(installed.is_err());
}

#[tokio::test]
async fn a_view_does_not_see_later_writes() {
    let mut node = having_applied(3).await;
    let view = node.view();
    node.apply(history().into_iter().skip(3)).await;
    let config = view.config(&ConfigKey::new("", "G", "removed").unwrap()).unwrap().unwrap();
    assert_eq!(view.content(&config).unwrap().as_bytes(), b"1");
}
