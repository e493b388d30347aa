//! Makes openraft's calls to other nodes.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, Stream, StreamExt, TryStreamExt};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{
    Backoff, NetBackoff, NetSnapshot, NetStreamAppend, NetTransferLeader, NetVote, RPCOption,
};
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, TransferLeaderRequest, TransferLeaderResponse,
    VoteRequest, VoteResponse,
};
use openraft::{LogIdOptionExt, RaftNetworkFactory};
use tokio::time::timeout;
use tonic::Status;

use crate::apply::applier::{Snapshot, SnapshotData};
use crate::local::node::LocalNode;
use crate::log::compaction::LogPins;
use crate::transport::pipeline;
use crate::transport::pool::{ConnectionClass, ConnectionPool, PeerClient};
use crate::transport::snapshot::send_snapshot;
use crate::transport::stream::leader::{FollowerCalls, LeaderEnd};
use crate::transport::wire::pb;
use crate::types::{Member, NodeId, Types, Vote};

const RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// How long the log stays pinned after a snapshot. By then appends have begun, and openraft keeps their
/// entries.
const PIN_AFTER_SNAPSHOT: Duration = Duration::from_secs(2);

/// openraft sends a follower no heartbeat while the last one is unanswered.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(1);

type Rpc<T> = Result<T, RPCError<Types>>;

pub struct NetworkFactory {
    pub local: Arc<LocalNode>,
    pub pool: Arc<ConnectionPool>,
    pub pins: LogPins,
    pub follower_calls: FollowerCalls,
}

pub struct PeerNetwork {
    peer: PeerClient,
    local: Arc<LocalNode>,
    pins: LogPins,
    /// openraft opens a stream for each heartbeat, where one call is enough.
    for_heartbeats: bool,
    follower_calls: FollowerCalls,
    /// It outlasts each of openraft's own streams of appends, so that no forwarded proposal is lost between two.
    stream: Option<Arc<LeaderEnd>>,
}

impl RaftNetworkFactory<Types> for NetworkFactory {
    type Network = PeerNetwork;

    async fn new_client(&mut self, id: NodeId, member: &Member) -> PeerNetwork {
        PeerNetwork {
            peer: self.pool.client(id, member),
            local: self.local.clone(),
            pins: self.pins.clone(),
            for_heartbeats: false,
            follower_calls: self.follower_calls.clone(),
            stream: None,
        }
    }

    async fn new_heartbeat_client(&mut self, id: NodeId, member: &Member) -> PeerNetwork {
        let mut network = self.new_client(id, member).await;
        network.for_heartbeats = true;
        network
    }
}

impl PeerNetwork {
    async fn open_stream(&mut self) -> Result<Arc<LeaderEnd>, Status> {
        if let Some(open) = self.stream.as_ref().filter(|stream| !stream.is_closed()) {
            return Ok(open.clone());
        }
        let opening = LeaderEnd::open(&self.peer, self.follower_calls.clone());
        let opened = timeout(pipeline::PROGRESS_TIMEOUT, opening).await.map_err(|_| no_answer())??;
        Ok(self.stream.insert(opened).clone())
    }

    async fn heartbeat(&self, request: pb::AppendRequest) -> Result<pb::AppendReply, Status> {
        let call =
            self.peer.call(ConnectionClass::Control, request, async |mut stub, r| stub.heartbeat(r).await);
        timeout(HEARTBEAT_TIMEOUT, call).await.map_err(|_| no_answer())?
    }
}

impl Drop for PeerNetwork {
    fn drop(&mut self) {
        self.stream.iter().for_each(|stream| stream.close());
    }
}

impl NetBackoff<Types> for PeerNetwork {
    fn backoff(&self) -> Option<Backoff> {
        Some(Backoff::new(std::iter::repeat(RETRY_INTERVAL)))
    }
}

impl NetVote<Types> for PeerNetwork {
    async fn vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Rpc<VoteResponse<Types>> {
        self.local.check_candidate(request.last_log_id).map_err(unreachable)?;
        let reply = self
            .peer
            .call(ConnectionClass::Control, request.into(), async |mut stub, r| stub.request_vote(r).await);
        Ok(reply.await.and_then(TryInto::try_into).map_err(unreachable)?)
    }

    async fn pre_vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Rpc<VoteResponse<Types>> {
        self.local.check_candidate(request.last_log_id).map_err(unreachable)?;
        let reply = self
            .peer
            .call(ConnectionClass::Control, request.into(), async |mut stub, r| stub.pre_vote(r).await);
        Ok(reply.await.and_then(TryInto::try_into).map_err(unreachable)?)
    }
}

impl NetTransferLeader<Types> for PeerNetwork {
    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Rpc<TransferLeaderResponse<Types>> {
        let reply = self.peer.call(ConnectionClass::Control, request.into(), async |mut stub, r| {
            stub.transfer_leader(r).await
        });
        reply.await.map_err(unreachable)?;
        Ok(Ok(()))
    }
}

impl NetStreamAppend<Types> for PeerNetwork {
    fn stream_append<'s, S>(
        &'s mut self,
        requests: S,
        _: RPCOption,
    ) -> BoxFuture<'s, Rpc<BoxStream<'s, Rpc<AppendResult<Types>>>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        async move {
            let (requests, in_flight) =
                (requests.map(Into::into), self.local.metrics.appends_in_flight.clone());
            let replies = if self.for_heartbeats {
                let this = &*self;
                requests.then(|request| this.heartbeat(request)).boxed()
            } else {
                pipeline::append(requests, self.open_stream().await.map_err(unreachable)?, in_flight).boxed()
            };
            Ok(replies.map(|reply| reply?.try_into()).map_err(|status| unreachable(status).into()).boxed())
        }
        .boxed()
    }
}

impl NetSnapshot<Types> for PeerNetwork {
    type SnapshotData = SnapshotData;

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        if self.local.is_diverged() {
            return Err(unreachable(Status::data_loss("this node's state is not to be copied")).into());
        }
        let pin = self.pins.pin(snapshot.meta.last_log_id.next_index());
        let vote = tokio::select! {
            closed = cancel => return Err(closed.into()),
            sent = send_snapshot(&self.local.env, &self.peer, vote, snapshot) => sent.map_err(unreachable)?,
        };
        tokio::spawn(tokio::time::sleep(PIN_AFTER_SNAPSHOT).map(|()| drop(pin)));
        self.local.metrics.snapshots_sent.inc();
        Ok(SnapshotResponse::new(vote))
    }
}

fn no_answer() -> Status {
    Status::deadline_exceeded("no answer")
}

/// `Unreachable` is the only error after which openraft backs off before it retries.
fn unreachable(status: Status) -> Unreachable<Types> {
    Unreachable::new(&status)
}
