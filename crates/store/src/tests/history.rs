//! Compaction of history.

use model::config::Operation;
use model::{Command, Revision, Version};

use super::fixture::{Node, command, entry};

#[tokio::test]
async fn dropping_history_deletes_only_content_that_is_no_longer_used() {
    let mut node = Node::new();
    node.apply((0..3).map(|n| entry(n, Operation::publish("a", &format!("version {n}"))))).await;
    let version = |revision| Version { revision: Revision(revision), position: 0 };
    node.apply([command(3, Command::DropHistory(vec![version(1), version(2)]))]).await;

    let view = node.view();
    let key = Operation::remove("a").key;
    assert_eq!(Vec::from_iter(view.history(&key).map(Result::unwrap)), [version(3)]);
    let records = node.records();
    let is_stored =
        |n| records.iter().any(|record| record.value.ends_with(format!("version {n}").as_bytes()));
    assert_eq!([0, 1, 2].map(is_stored), [false, true, true]);
}
