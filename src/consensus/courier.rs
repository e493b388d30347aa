//! Takes proposals into the leader's log in groups, whether this node leads or another.
//!
//! Each group costs a sync and an apply on every node, and several messages. That is far more than
//! one proposal in it costs, so proposals gather while the last group is under way.

use std::time::Duration;

use futures::future::join_all;
use itertools::Itertools;
use openraft::errors::ClientWriteError;
use openraft::impls::ProgressResponder;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::Raft;
use super::leader::Leader;
use super::links::{self, Lane, Links};
use super::progress::Fate;
use super::window::PLACES_MAX;
use super::wire::pb::{self, proposal_result};
use crate::domain::Revision;
use crate::storage::{self, LeaderId, Proposal};

/// Where a group takes longer, as between distant nodes, several are under way at once.
const TURN_MAX: Duration = Duration::from_millis(10);

/// The next group waits this long for most of the writers that the last one has served. A lone
/// writer is never held up.
const GATHER_MAX: Duration = Duration::from_millis(2);

/// How long a group goes on that no one waits for.
const LINGER: Duration = Duration::from_millis(100);

/// A group ends with the proposal that takes it past this.
const GROUP_BYTES_MAX: usize = 1 << 20;

pub struct Courier(mpsc::Sender<Parcel>);

struct Parcel {
    leader: Leader,
    proposal: Proposal,
    reply: oneshot::Sender<LeaderReply>,
}

/// `None` if the leader cannot say.
#[derive(Clone)]
pub struct LeaderReply(pub Option<Fate>);

impl LeaderReply {
    pub const NOT_APPENDED: Self = Self(Some(Fate::Dropped));
    const UNKNOWN: Self = Self(None);
}

impl Courier {
    /// Its task ends when this value is dropped.
    pub fn spawn(raft: Raft, links: Links) -> Self {
        let (parcels, queue) = mpsc::channel(PLACES_MAX);
        tokio::spawn(run(raft, links, queue));
        Self(parcels)
    }

    /// The proposal is appended only by this spell of leadership. Callers set a deadline.
    pub async fn deliver(&self, leader: Leader, proposal: Proposal) -> LeaderReply {
        let (reply, replied) = oneshot::channel();
        self.0.send(Parcel { leader, proposal, reply }).await.ok();
        replied.await.unwrap_or(LeaderReply::UNKNOWN)
    }
}

async fn run(raft: Raft, links: Links, mut queue: mpsc::Receiver<Parcel>) {
    let mut parcels = Vec::new();
    while !parcels.is_empty() || queue.recv_many(&mut parcels, PLACES_MAX).await > 0 {
        let sent = parcels.len();
        let awaited = parcels.drain(..).filter(|parcel| !parcel.reply.is_closed());
        let under_way =
            in_groups(awaited).map(|group| tokio::spawn(carry(raft.clone(), links.clone(), group)));
        timeout(TURN_MAX, join_all(under_way.collect_vec())).await.ok();

        let expected = (sent + queue.len()) * 3 / 4;
        let gathering = async {
            while parcels.len() < expected && queue.recv_many(&mut parcels, PLACES_MAX).await > 0 {}
        };
        timeout(GATHER_MAX, gathering).await.ok();
    }
}

/// Each has parcels for one leadership, and at least one.
fn in_groups(parcels: impl Iterator<Item = Parcel>) -> impl Iterator<Item = Vec<Parcel>> {
    parcels.peekable().batching(|rest| {
        let (leader, mut bytes) = (rest.peek()?.leader.id, 0);
        let fits = |parcel: &Parcel| {
            let has_room = bytes < GROUP_BYTES_MAX;
            bytes += parcel.proposal.bytes().len();
            has_room && parcel.leader.id == leader
        };
        Some(rest.peeking_take_while(fits).collect())
    })
}

/// It ends with the replies, or when no one waits for them any more.
async fn carry(raft: Raft, links: Links, group: Vec<Parcel>) {
    let leader = group[0].leader.clone();
    let (proposals, mut waiting): (Vec<_>, Vec<_>) =
        group.into_iter().map(|parcel| (parcel.proposal, parcel.reply)).unzip();
    let replies = async {
        if leader.id.node_id == *raft.node_id() {
            append(&raft, leader.id, proposals).await
        } else {
            forward(&links, &leader, proposals).await
        }
    };
    let abandoned = async {
        for waiter in &mut waiting {
            waiter.closed().await;
        }
        // Mostly this node's own apply has told them, and the reply is near. A reset would cost more.
        tokio::time::sleep(LINGER).await;
    };
    let replies = tokio::select! {
        biased;
        replies = replies => replies,
        () = abandoned => return,
    };
    waiting.into_iter().zip(replies).for_each(|(waiter, reply)| _ = waiter.send(reply));
}

/// Those that get no reply have an unknown fate.
async fn forward(links: &Links, leader: &Leader, proposals: Vec<Proposal>) -> Vec<LeaderReply> {
    let (count, proposals) =
        (proposals.len(), proposals.iter().map(|proposal| proposal.bytes().clone()).collect());
    let request = pb::ProposeRequest { leader: Some(leader.id.into()), proposals };
    let link = links.to(leader.id.node_id, &leader.member);
    match link.call(Lane::Proposals, request, async |mut peer, r| peer.propose(r).await).await {
        Ok(reply) => reply.results.into_iter().map_into().collect(),
        Err(status) if links::never_arrived(&status) => vec![LeaderReply::NOT_APPENDED; count],
        Err(_) => Vec::new(),
    }
}

/// Each gets a reply.
async fn append(raft: &Raft, leader: LeaderId, proposals: Vec<Proposal>) -> Vec<LeaderReply> {
    let (mut awaited, mut replies) = (Vec::new(), Vec::new());
    for proposal in proposals {
        let (responder, written) = ProgressResponder::complete_only();
        // If Raft has stopped, it drops the responder.
        raft.write(proposal).with_leader(leader).responder(responder).await.ok();
        awaited.push(written);
    }
    for written in awaited {
        replies.push(LeaderReply(match written.await {
            Ok(Ok(written)) => written.data.map(Fate::Applied),
            Ok(Err(ClientWriteError::ForwardToLeader(_))) => Some(Fate::Dropped),
            // An entry discarded here may yet commit from another node's log.
            Ok(Err(_)) | Err(_) => None,
        }));
    }
    replies
}

impl From<LeaderReply> for pb::ProposalResult {
    fn from(reply: LeaderReply) -> Self {
        let fate = reply.0.map(|fate| match fate {
            Fate::Applied(Ok(revision)) => proposal_result::Fate::DoneAtRevision(revision.0),
            Fate::Applied(Err(refusal)) => {
                proposal_result::Fate::Refused(pb::Encoded { value: storage::encode(&refusal) })
            }
            Fate::Dropped => proposal_result::Fate::NotAppended(pb::Empty {}),
        });
        Self { fate }
    }
}

impl From<pb::ProposalResult> for LeaderReply {
    fn from(reply: pb::ProposalResult) -> Self {
        Self(reply.fate.and_then(|fate| match fate {
            proposal_result::Fate::DoneAtRevision(revision) => Some(Fate::Applied(Ok(Revision(revision)))),
            proposal_result::Fate::Refused(refusal) => {
                Some(Fate::Applied(Err(storage::decode(&refusal.value).ok()?)))
            }
            proposal_result::Fate::NotAppended(_) => Some(Fate::Dropped),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{Command, Operation, Write};
    use crate::storage::{Member, NodeId, Ticket};

    fn parcel((term, bytes): (u64, usize)) -> Parcel {
        let write = Write {
            origin: Default::default(),
            operations: vec![Operation::publish("a", &"x".repeat(bytes))],
        };
        Parcel {
            leader: Leader { id: LeaderId { term, node_id: NodeId(1) }, member: Member::default() },
            proposal: Proposal::new(Ticket { process: 1, sequence: 1 }, &Command::Write(write)).unwrap(),
            reply: oneshot::channel().0,
        }
    }

    #[test]
    fn a_group_is_for_one_leadership_and_of_bounded_size() {
        let sizes = |parcels: &[_]| {
            in_groups(parcels.iter().copied().map(parcel)).map(|group| group.len()).collect_vec()
        };
        assert_eq!(sizes(&[(1, 1), (1, 1), (2, 1), (1, 1)]), [2, 1, 1]);
        assert_eq!(sizes(&[(1, 1), (1, GROUP_BYTES_MAX), (1, GROUP_BYTES_MAX), (1, 1), (1, 1)]), [2, 1, 2]);
    }
}
