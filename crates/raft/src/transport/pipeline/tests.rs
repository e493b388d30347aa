//! A real leader, whose one follower answers when the test says so.

use std::collections::BTreeMap;
use std::future::pending;
use std::io;
use std::sync::Arc;

use base::engine::KeyValue;
use base::memory_directory::MemoryDirectory;
use base::memory_engine::MemoryEngine;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, TryStreamExt};
use openraft::async_runtime::WatchReceiver;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{
    Backoff, NetBackoff, NetSnapshot, NetStreamAppend, NetTransferLeader, NetVote, RPCOption,
};
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{Config, RaftNetworkFactory, ReadPolicy};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::*;
use crate::apply::applier::{Snapshot, SnapshotData};
use crate::membership::plan::MembershipChange;
use crate::membership::replacement::make_step;
use crate::proposal::{Proposal, ProposalTooLarge, RequestId};
use crate::raft_core::RaftCore;
use crate::state_machine::{ApplyResult, ClusterState, SnapshotReader, StagedSnapshot, StateMachine};
use crate::testing;
use crate::transport::wire::pb::{self, follower_message, leader_message};
use crate::types::{Entry, Member, NodeId, Payload, SnapshotMeta, Types, Vote};

const TIMEOUT: Duration = Duration::from_secs(60);
const LEADER: NodeId = NodeId(1);
const FOLLOWER: NodeId = NodeId(2);

type Rpc<T> = Result<T, RPCError<Types>>;

/// A state machine that accepts every proposal and stores nothing. These tests never restart or snapshot it.
struct Stateless;

impl StateMachine for Stateless {
    fn apply(&self, entries: &[Entry]) -> io::Result<ApplyResult> {
        let responses = entries.iter().filter_map(|entry| match &entry.payload {
            Payload::Normal(proposal) => Some(proposal.decode().map(|(id, ())| (id, Ok(0)))),
            _ => None,
        });
        Ok(ApplyResult { revision: 0, responses: responses.collect::<io::Result<_>>()? })
    }

    fn snapshot(&self) -> io::Result<Box<dyn SnapshotReader>> {
        Ok(Box::new(Self))
    }

    fn begin_staging(&self) -> io::Result<Arc<dyn StagedSnapshot>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn discard_staging(&self) -> io::Result<()> {
        Ok(())
    }

    fn cluster_state(&self) -> ClusterState {
        ClusterState::default()
    }

    fn check_supported(&self) -> io::Result<()> {
        Ok(())
    }

    fn check_proposal(&self, _: &Proposal) -> io::Result<()> {
        Ok(())
    }

    fn frees_space(&self, _: &Proposal) -> bool {
        false
    }

    fn version_proposal(&self, id: RequestId, _: u32) -> Result<Proposal, ProposalTooLarge> {
        Proposal::new(id, &())
    }
}

impl SnapshotReader for Stateless {
    fn meta(&self) -> io::Result<SnapshotMeta> {
        Ok(SnapshotMeta::default())
    }

    fn revision(&self) -> io::Result<u64> {
        Ok(0)
    }

    fn next_chunk(&mut self) -> io::Result<Vec<KeyValue>> {
        Ok(Vec::new())
    }
}

/// An append that has reached the follower.
struct Unanswered {
    request: AppendEntriesRequest<Types>,
    reply: oneshot::Sender<AppendResult<Types>>,
}

impl Unanswered {
    fn accept(self) {
        let end = self.request.entries.last().map(|entry| entry.log_id).or(self.request.prev_log_id);
        self.reply.send(Ok(end)).ok();
    }

    fn refuse(self) {
        self.reply.send(Err(AppendError::HigherVote(Vote::new(9, FOLLOWER)))).ok();
    }
}

fn as_append(message: leader_message::Kind) -> AppendRequest {
    let leader_message::Kind::Append(request) = message else { panic!("the follower has asked for nothing") };
    request
}

fn reply_message(reply: AppendReply) -> pb::FollowerMessage {
    pb::FollowerMessage { kind: Some(follower_message::Kind::Append(reply)) }
}

/// A follower that grants every vote, and drops all heartbeats.
#[derive(Clone)]
struct Follower(Option<mpsc::UnboundedSender<Unanswered>>);

impl RaftNetworkFactory<Types> for Follower {
    type Network = Self;

    async fn new_client(&mut self, _: NodeId, _: &Member) -> Self {
        self.clone()
    }

    async fn new_heartbeat_client(&mut self, _: NodeId, _: &Member) -> Self {
        Self(None)
    }
}

impl NetStreamAppend<Types> for Follower {
    fn stream_append<'s, S>(
        &'s mut self,
        requests: S,
        _: RPCOption,
    ) -> BoxFuture<'s, Rpc<BoxStream<'s, Rpc<AppendResult<Types>>>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        let Some(arrivals) = self.0.clone() else {
            return pending().boxed();
        };
        let (end, sent) = LeaderEnd::new();
        let answer = move |message| {
            let (reply, replied) = oneshot::channel();
            arrivals.send(Unanswered { request: as_append(message).try_into().unwrap(), reply }).ok();
            replied.map(|reply| reply.map(|reply| reply_message(reply.into())).map_err(|_| closed()))
        };
        let end = end.receive(sent.map(answer).buffered(APPENDS_IN_FLIGHT_MAX).boxed(), mpsc::channel(1).0);
        let replies = append(requests.map(Into::into), end, testing::metrics().appends_in_flight.clone())
            .map(|reply| reply?.try_into());
        std::future::ready(Ok(replies.map_err(|status| Unreachable::new(&status).into()).boxed())).boxed()
    }
}

impl NetVote<Types> for Follower {
    async fn vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Rpc<VoteResponse<Types>> {
        Ok(VoteResponse::new(request.vote, None, true))
    }
}

impl NetBackoff<Types> for Follower {
    fn backoff(&self) -> Option<Backoff> {
        None
    }
}

impl NetTransferLeader<Types> for Follower {
    async fn transfer_leader(
        &mut self,
        _: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Rpc<TransferLeaderResponse<Types>> {
        pending().await
    }
}

impl NetSnapshot<Types> for Follower {
    type SnapshotData = SnapshotData;

    async fn full_snapshot(
        &mut self,
        _: Vote,
        _: Snapshot,
        _: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        pending().await
    }
}

struct Pair {
    leader: RaftCore,
    arrivals: mpsc::UnboundedReceiver<Unanswered>,
}

impl Pair {
    /// Returns once the follower has all entries.
    async fn bootstrap() -> Self {
        let (arrived, mut arrivals) = mpsc::unbounded_channel();
        let storage =
            testing::storage(MemoryDirectory::default(), Arc::new(MemoryEngine::default())).unwrap();
        let (log, applier) = testing::open(storage, Arc::new(Stateless)).unwrap();
        let config =
            Config { election_timeout_min: 60_000, election_timeout_max: 120_000, ..Config::default() };
        let leader =
            RaftCore::new(LEADER, config.into(), Follower(Some(arrived)), log, applier).await.unwrap();
        leader
            .initialize(BTreeMap::from([LEADER, FOLLOWER].map(|id| (id, Member::default()))))
            .await
            .unwrap();

        let wait = leader.wait(None);
        let mut caught_up = wait.applied_index_at_least(Some(1), "the blank entry").boxed();
        loop {
            tokio::select! {
                Some(append) = arrivals.recv() => append.accept(),
                applied = &mut caught_up => break applied.map(drop).unwrap(),
            }
        }
        drop(caught_up);
        Self { leader, arrivals }
    }

    /// Returns the append that carries a new entry.
    async fn write(&mut self) -> Unanswered {
        let proposal = Proposal::new(RequestId { process: 1, sequence: 1 }, &());
        self.leader.write(proposal.unwrap()).await.unwrap();
        loop {
            match self.arrivals.recv().await.unwrap() {
                append if append.request.entries.is_empty() => append.accept(),
                append => return append,
            }
        }
    }

    /// Returns once the leader has handled all earlier messages.
    async fn settle(&self) {
        self.leader.is_initialized().await.unwrap();
    }
}

/// Two appends are sent before a read arrives, and an empty one with the new commit index after it. The
/// replies to the first two do not show that the node was still the leader when the read arrived.
async fn read_passes(answer_last: impl AsyncFnOnce(&mut Pair, Unanswered)) -> bool {
    let mut pair = Pair::bootstrap().await;
    let (first, second, leader) = (pair.write().await, pair.write().await, pair.leader.clone());
    let mut read = leader.get_read_linearizer(ReadPolicy::ReadIndex).boxed();
    assert!(futures::poll!(&mut read).is_pending());
    pair.settle().await;

    first.accept();
    let last = pair.arrivals.recv().await.unwrap();
    assert!(last.request.entries.is_empty());
    second.accept();
    pair.settle().await;
    answer_last(&mut pair, last).await;
    let passes = read.await.is_ok();
    leader.shutdown().await.unwrap();
    passes
}

#[tokio::test]
async fn replies_to_appends_from_before_a_read_do_not_let_a_deposed_leader_pass_it() {
    let refuse = async |_: &mut Pair, empty: Unanswered| empty.refuse();
    assert_eq!(timeout(TIMEOUT, read_passes(refuse)).await, Ok(false));
}

#[tokio::test]
async fn the_reply_to_an_append_from_after_a_read_lets_it_pass() {
    // openraft gives the reply to an empty append the send time of the append before it, as both end at the
    // same entry. So only a heartbeat or an append with entries can confirm the read.
    let accept = async |pair: &mut Pair, empty: Unanswered| {
        empty.accept();
        pair.write().await.accept();
    };
    assert_eq!(timeout(TIMEOUT, read_passes(accept)).await, Ok(true));
}

#[tokio::test]
async fn a_replacement_that_was_planned_on_an_earlier_membership_changes_nothing() {
    let mut pair = Pair::bootstrap().await;
    let membership = |raft: &RaftCore| raft.metrics().borrow_watched().membership_config.clone();
    let planned_on = membership(&pair.leader);
    for name in ["first", "second"] {
        let step = MembershipChange::SetNodes(
            [(FOLLOWER, Member { name: name.into(), ..Member::default() })].into(),
        );
        let mut change = make_step(&pair.leader, step, &planned_on).boxed();
        loop {
            tokio::select! {
                Some(append) = pair.arrivals.recv() => append.accept(),
                () = &mut change => break,
            }
        }
    }
    pair.settle().await;
    assert_eq!(membership(&pair.leader).get_node(&FOLLOWER).unwrap().name, "first");
}

#[tokio::test(start_paused = true)]
async fn a_commit_is_announced_at_once_only_to_a_follower_that_waits_for_it() {
    let ((requests, queued), (end, sent)) = (futures::channel::mpsc::unbounded(), LeaderEnd::new());
    let end = end.receive(stream::pending().boxed(), mpsc::channel(1).0);
    tokio::spawn(append(queued, end.clone(), testing::metrics().appends_in_flight.clone()).count());
    let request = |index, entries| {
        let committed = Some(pb::LogId { leader: None, index });
        let entries = vec![Default::default(); entries];
        requests.unbounded_send(AppendRequest { committed, entries, ..AppendRequest::default() }).unwrap();
    };
    let mut sent = sent.map(as_append).boxed();
    let mut next = async || {
        let since = Instant::now();
        (sent.next().await.unwrap().committed.unwrap().index, since.elapsed())
    };

    request(1, 0);
    assert_eq!(next().await, (1, Duration::ZERO), "the first append may be a probe");
    request(2, 0);
    request(3, 0);
    assert_eq!(next().await, (3, COMMIT_DELAY));
    request(4, 0);
    request(5, 1);
    assert_eq!(next().await, (5, Duration::ZERO));
    request(6, 0);
    end.announce_commit(6);
    assert_eq!(next().await, (6, Duration::ZERO));
    request(7, 0);
    requests.close_channel();
    assert_eq!(next().await, (7, Duration::ZERO), "a member that is removed must hear of that");
}
