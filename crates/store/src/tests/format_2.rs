//! The bytes of the write-ahead log. A frame has a random salt, so the test spells out how one is made.

use std::fs;

use openraft::storage::RaftLogStorage;
use raft::testing::{LogEdit, ProcessPosition, SyncPosition, Tombstone, Vote};
use raft::{ClusterId, Entry, Identity, NodeId, Payload};

use super::fixture::{Node, log_id};

#[tokio::test]
async fn the_log_and_its_watermark_have_their_bytes() {
    let mut node = Node::new();
    let position = ProcessPosition { process: 1, position: SyncPosition { epoch: 2, sequence: 3 } };
    let edits = [
        LogEdit::SaveIdentity(Identity { node: NodeId(7), name: "n1".into(), cluster: Some(ClusterId(8)) }),
        LogEdit::SaveVote(Vote::new_committed(1, NodeId(7))),
        LogEdit::Append(Vec::from_iter(
            (0..3).map(|index| Entry { log_id: log_id(1, index), payload: Payload::Blank }),
        )),
        LogEdit::TruncateFrom(2),
        LogEdit::PurgeUpTo(log_id(1, 0)),
        LogEdit::SetTombstone(Some(Tombstone::RemovedAt(log_id(1, 2)))),
        LogEdit::SaveFormerClusters(vec![ClusterId(5)]),
        LogEdit::SavePeerPositions([(NodeId(9), position)].into()),
    ];
    node.storage.write_and_sync(&edits).unwrap();
    node.log.save_committed(Some(log_id(1, 1))).await.unwrap();
    node.log.get_log_state().await.unwrap();

    // Each has its role, and then its record.
    let frames = [
        "01 0103 000000000000 0000",
        "02 0102 0107026e310108 0000000000",
        "02 0102 0107026e310108 01010701 00000000",
        "02 0100 01070000",
        "02 0100 01070100",
        "02 0100 01070200",
        "02 0101 02",
        "02 0102 0107026e310108 01010701 01010700 000000",
        "02 0102 0107026e310108 01010701 01010700 0100010702 0000",
        "02 0102 0107026e310108 01010701 01010700 0100010702 0105 00",
        "03 0102 0107026e310108 01010701 01010700 0100010702 0105 0109010203",
    ];
    let segment = fs::read(node.dir.path().join("wal/000000000001.wal")).unwrap();
    let (mut rest, mut previous) = (&segment[..], 0_u32);
    for (sequence, frame) in (0_u64..).zip(frames) {
        let (body, salt) = (hex::decode(frame.replace(' ', "")).unwrap(), &rest[8..12]);
        let length = (body.len() as u32 - 1).to_be_bytes();
        let checked = [&previous.to_be_bytes(), salt, &sequence.to_be_bytes(), &length, &body].concat();
        previous = crc32fast::hash(&checked);
        let (found, after) = rest.split_at(4 + checked.len());
        assert_eq!(hex::encode(found), format!("{previous:08x}{}", hex::encode(checked)), "{frame}");
        rest = after;
    }
    assert!(rest.iter().all(|byte| *byte == 0));

    let words = [10, previous.into(), 1, 7, 2].map(u64::to_be_bytes).concat();
    let expected = [&words[..], &crc32fast::hash(&words).to_be_bytes()].concat();
    assert_eq!(fs::read(node.dir.path().join("wal/SYNCED")).unwrap(), expected);
}
