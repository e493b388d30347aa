//! A follower's calls to its leader.
//!
//! They go on the leader's stream. Without one, as under a leader of release 0.1.0, each is a call of its own.

use std::sync::Arc;
use std::time::Duration;

use base::planted::Bug;
use futures::FutureExt;
use tokio::time::sleep;
use tonic::Status;

use crate::proposal::{Proposal, RequestId};
use crate::raft_core::Leader;
use crate::transport::pool::{ConnectionClass, ConnectionPool, never_arrived};
use crate::transport::stream::follower::FollowerEnds;
use crate::transport::wire::{pb, required};
use crate::types::LogId;

/// A read index may be stuck behind large entries on the stream. After this long it is asked for by a call too.
const STREAM_WAIT: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct LeaderClient {
    pub pool: Arc<ConnectionPool>,
    pub streams: Arc<FollowerEnds>,
}

impl LeaderClient {
    /// Returns false if the proposal is certain not to be appended. A refusal on the stream goes to the
    /// [`ApplyTracker`](crate::ApplyTracker) instead.
    pub async fn forward(&self, leader: &Leader, id: RequestId, proposal: &Proposal) -> bool {
        let proposal = proposal.bytes().clone();
        let Some(stream) = self.streams.get(leader.id.node_id) else {
            let request = pb::ProposeRequest { leader: Some(leader.id.into()), proposals: vec![proposal] };
            // Boxed because it is seldom needed, and would enlarge the future of every write.
            return Box::pin(self.call_propose(leader, request)).await;
        };
        let id = pb::ProposalId { leader: Some(leader.id.into()), sequence: id.sequence };
        let is_sent = stream.forward(pb::ForwardedProposal { id: Some(id), proposal }).await;
        if Bug::ResentProposal.is_planted() {
            stream.closed().await;
            return false;
        }
        is_sent
    }

    pub async fn read_index(&self, leader: &Leader, request: pb::ReadIndexRequest) -> Result<LogId, Status> {
        let Some(stream) = self.streams.get(leader.id.node_id) else {
            return self.call_read_index(leader, request).await;
        };
        tokio::select! {
            biased;
            found = stream.read_index(request) => required(found),
            Ok(found) = sleep(STREAM_WAIT).then(|()| self.call_read_index(leader, request)) => Ok(found),
        }
    }

    async fn call_read_index(&self, leader: &Leader, request: pb::ReadIndexRequest) -> Result<LogId, Status> {
        let peer = self.pool.client(leader.id.node_id, &leader.member);
        peer.call(ConnectionClass::Control, request, async |mut stub, r| stub.read_index(r).await)
            .await?
            .try_into()
    }

    async fn call_propose(&self, leader: &Leader, request: pb::ProposeRequest) -> bool {
        let peer = self.pool.client(leader.id.node_id, &leader.member);
        match peer
            .call(ConnectionClass::Replication, request, async |mut stub, r| stub.propose(r).await)
            .await
        {
            Ok(reply) => reply.results.iter().all(|result| result.not_appended.is_none()),
            Err(status) => !never_arrived(&status),
        }
    }
}
