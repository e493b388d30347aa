//! A real leader, whose one follower answers when the test says so.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use harness::PATIENCE;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{
    Backoff, NetBackoff, NetSnapshot, NetStreamAppend, NetTransferLeader, NetVote, RPCOption,
};
use openraft::raft::{
    AppendEntriesRequest, SnapshotResponse, StreamAppendError, StreamAppendResult, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{Config, RaftNetworkFactory, ReadPolicy};
use tempfile::TempDir;
use tokio::sync::oneshot;

use super::*;
use crate::consensus::Raft;
use crate::consensus::progress::{Applied, Progress};
use crate::consensus::rejoin::{self, Step};
use crate::domain::{Command, Standing};
use crate::storage::{
    Database, LogStore, Member, NodeId, Proposal, Snapshot, SnapshotData, StateMachine, Ticket, Types, Vote,
};

const LEADER: NodeId = NodeId(1);
const FOLLOWER: NodeId = NodeId(2);

type Rpc<T> = Result<T, RPCError<Types>>;

struct Unanswered {
    request: AppendEntriesRequest<Types>,
    reply: oneshot::Sender<StreamAppendResult<Types>>,
}

impl Unanswered {
    fn accept(self) {
        let end = self.request.entries.last().map(|entry| entry.log_id).or(self.request.prev_log_id);
        self.reply.send(Ok(end)).ok();
    }

    fn refuse(self) {
        self.reply.send(Err(StreamAppendError::HigherVote(Vote::new(9, FOLLOWER)))).ok();
    }
}

/// It votes for anyone, and loses all heartbeats.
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
    ) -> BoxFuture<'s, Rpc<BoxStream<'s, Rpc<StreamAppendResult<Types>>>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        let Some(arrivals) = self.0.clone() else {
            return pending().boxed();
        };
        let answer = move |request: AppendRequest| {
            let (reply, replied) = oneshot::channel();
            arrivals.send(Unanswered { request: request.try_into().unwrap(), reply }).ok();
            replied.map(|reply| reply.map(Into::into).map_err(|_| stalled()))
        };
        let call = async |body: ReceiverStream<_>| Ok(body.map(answer).buffered(IN_FLIGHT_MAX).boxed());
        let replies = append(requests.map(Into::into), call).map(|reply| reply?.try_into());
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

#[tokio::test]
async fn a_replacement_that_was_planned_on_an_earlier_membership_changes_nothing() {
    let mut pair = Pair::form().await;
    let membership = |raft: &Raft| raft.metrics().borrow_watched().membership_config.clone();
    let planned_on = membership(&pair.leader);
    for name in ["first", "second"] {
        let step = Step::SetNodes([(FOLLOWER, Member { name: name.into(), ..Member::default() })].into());
        let mut change = rejoin::carry_out(&pair.leader, step, &planned_on).boxed();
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

struct Pair {
    leader: Raft,
    arrivals: mpsc::UnboundedReceiver<Unanswered>,
    _dir: TempDir,
}

impl Pair {
    /// Returns once the follower has all entries.
    async fn form() -> Self {
        let (dir, (arrived, mut arrivals)) = (TempDir::new().unwrap(), mpsc::unbounded_channel());
        let database = Database::open(dir.path()).unwrap();
        let progress = Arc::new(Progress::new(Applied::default(), Standing::default()));
        let machine = StateMachine::open(database.clone(), Vec::new(), progress).unwrap();
        let config =
            Config { election_timeout_min: 60_000, election_timeout_max: 120_000, ..Config::default() };
        let log = LogStore::open(database).unwrap();
        let leader = Raft::new(LEADER, config.into(), Follower(Some(arrived)), log, machine).await.unwrap();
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
        Self { leader, arrivals, _dir: dir }
    }

    /// Returns the append that carries a new entry.
    async fn write(&mut self) -> Unanswered {
        let proposal = Proposal::new(Ticket { process: 1, sequence: 1 }, &Command::DropHistory(Vec::new()));
        self.leader.write(proposal.unwrap()).await.unwrap();
        loop {
            match self.arrivals.recv().await.unwrap() {
                append if append.request.entries.is_empty() => append.accept(),
                append => return append,
            }
        }
    }

    /// Returns once the leader has taken all that was sent to it before.
    async fn settle(&self) {
        self.leader.is_initialized().await.unwrap();
    }
}

/// Two appends go out before a read arrives, and news of a commit after it. Only the answer to that
/// says whether the node still led when the read arrived.
async fn read_passes(answer_news: fn(Unanswered)) -> bool {
    let mut pair = Pair::form().await;
    let (first, second, leader) = (pair.write().await, pair.write().await, pair.leader.clone());
    let mut read = leader.get_read_linearizer(ReadPolicy::ReadIndex).boxed();
    assert!(futures::poll!(&mut read).is_pending());
    pair.settle().await;

    first.accept();
    let news = pair.arrivals.recv().await.unwrap();
    assert!(news.request.entries.is_empty());
    second.accept();
    pair.settle().await;
    answer_news(news);
    let passes = read.await.is_ok();
    leader.shutdown().await.unwrap();
    passes
}

#[tokio::test]
async fn replies_to_appends_from_before_a_read_do_not_let_a_deposed_leader_pass_it() {
    assert_eq!(timeout(PATIENCE, read_passes(Unanswered::refuse)).await, Ok(false));
}

#[tokio::test]
async fn the_reply_to_an_append_from_after_a_read_lets_it_pass() {
    assert_eq!(timeout(PATIENCE, read_passes(Unanswered::accept)).await, Ok(true));
}
