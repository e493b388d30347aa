//! Writes that are prepared in chunks.

use model::config::{Operation, Origin};
use model::{Command, TxnId, WriteChunk};

use super::fixture::Node;
use crate::txns_idle_since;

fn prepare(index: u32, data_id: &str) -> Command {
    let chunk = WriteChunk { time_ms: 100, operations: vec![Operation::publish(data_id, "1")] };
    Command::Prepare { txn: TxnId(1), index, chunk }
}

fn commit(chunks: u32) -> Command {
    Command::Commit { txn: TxnId(1), chunks, origin: Origin::default() }
}

fn changed(node: &Node) -> Vec<String> {
    node.changes.0.lock().iter().map(|change| change.key.data_id().to_owned()).collect()
}

fn idle_txns(node: &Node, before_ms: u64) -> Vec<TxnId> {
    txns_idle_since(&node.view(), before_ms).unwrap()
}

#[tokio::test]
async fn a_transaction_is_invisible_until_its_commit_and_survives_a_restart() {
    let mut node = Node::new();
    node.run([prepare(0, "a"), prepare(1, "b")]).await;
    assert_eq!(node.view().all_entries().count(), 0);
    assert_eq!((idle_txns(&node, 100), idle_txns(&node, 101)), (vec![], vec![TxnId(1)]));

    let mut node = node.reopen();
    node.run([commit(2)]).await;
    assert_eq!(changed(&node), ["a", "b"]);
    assert_eq!(idle_txns(&node, 101), []);
}

#[tokio::test]
async fn a_transaction_that_was_aborted_midway_is_not_committed() {
    let mut node = Node::new();
    let commands = [prepare(0, "a"), Command::Abort(TxnId(1)), prepare(1, "b"), commit(2)];
    node.run(commands).await;
    assert_eq!(changed(&node), [""; 0]);
}
