//! openraft's outgoing calls.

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
    AppendEntriesRequest, SnapshotResponse, StreamAppendResult, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{LogIdOptionExt, RaftNetworkFactory};
use tonic::Status;

use super::links::{Lane, Link, Links};
use super::local::LocalNode;
use super::retention::Pins;
use super::{pipeline, snapshot_transfer};
use crate::metrics::METRICS;
use crate::storage::{Member, NodeId, Snapshot, SnapshotData, Types, Vote};

const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// Time for appends to begin, after which openraft itself keeps what they need.
const PIN_AFTER_SNAPSHOT: Duration = Duration::from_secs(2);

type Rpc<T> = Result<T, RPCError<Types>>;

pub struct Network {
    pub links: Links,
    pub pins: Pins,
}

pub struct PeerNetwork {
    link: Link,
    local: Arc<LocalNode>,
    pins: Pins,
    /// openraft opens a stream for each heartbeat, where one call is enough.
    for_heartbeats: bool,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = PeerNetwork;

    async fn new_client(&mut self, id: NodeId, member: &Member) -> PeerNetwork {
        PeerNetwork {
            link: self.links.to(id, member),
            local: self.links.local.clone(),
            pins: self.pins.clone(),
            for_heartbeats: false,
        }
    }

    async fn new_heartbeat_client(&mut self, id: NodeId, member: &Member) -> PeerNetwork {
        PeerNetwork { for_heartbeats: true, ..self.new_client(id, member).await }
    }
}

impl NetBackoff<Types> for PeerNetwork {
    fn backoff(&self) -> Option<Backoff> {
        Some(Backoff::new(std::iter::repeat(RETRY_PAUSE)))
    }
}

impl NetVote<Types> for PeerNetwork {
    async fn vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Rpc<VoteResponse<Types>> {
        self.local.copy_guard.check_candidate(request.last_log_id).map_err(unreachable)?;
        let reply =
            self.link.call(Lane::Control, request.into(), async |mut peer, r| peer.request_vote(r).await);
        Ok(reply.await.and_then(TryInto::try_into).map_err(unreachable)?)
    }

    async fn pre_vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Rpc<VoteResponse<Types>> {
        self.local.copy_guard.check_candidate(request.last_log_id).map_err(unreachable)?;
        let reply = self.link.call(Lane::Control, request.into(), async |mut peer, r| peer.pre_vote(r).await);
        Ok(reply.await.and_then(TryInto::try_into).map_err(unreachable)?)
    }
}

impl NetTransferLeader<Types> for PeerNetwork {
    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Rpc<TransferLeaderResponse<Types>> {
        let reply =
            self.link.call(Lane::Control, request.into(), async |mut peer, r| peer.transfer_leader(r).await);
        reply.await.map_err(unreachable)?;
        Ok(Ok(()))
    }
}

impl NetStreamAppend<Types> for PeerNetwork {
    fn stream_append<'s, S>(
        &'s mut self,
        requests: S,
        _: RPCOption,
    ) -> BoxFuture<'s, Rpc<BoxStream<'s, Rpc<StreamAppendResult<Types>>>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        let link = &self.link;
        let requests = requests.map(Into::into);
        let replies = if self.for_heartbeats {
            requests
                .then(|request| {
                    link.call(Lane::Control, request, async |mut peer, r| peer.heartbeat(r).await)
                })
                .boxed()
        } else {
            let call = |body| link.call(Lane::Replication, body, async |mut peer, r| peer.append(r).await);
            pipeline::append(requests, call).boxed()
        };
        let results = replies.map(|reply| reply?.try_into()).map_err(|status| unreachable(status).into());
        std::future::ready(Ok(results.boxed())).boxed()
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
            sent = snapshot_transfer::send(&self.link, vote, snapshot) => sent.map_err(unreachable)?,
        };
        tokio::spawn(tokio::time::sleep(PIN_AFTER_SNAPSHOT).map(|()| drop(pin)));
        METRICS.snapshots_sent.inc();
        Ok(SnapshotResponse::new(vote))
    }
}

/// Of openraft's errors, this is the one after which it pauses before trying again.
fn unreachable(status: Status) -> Unreachable<Types> {
    Unreachable::new(&status)
}
