//! Takes the proposals and the reads that followers forward to this node.

use std::io;
use std::sync::Arc;

use base::blocking::WorkQueue;
use base::codec;
use bytes::Bytes;
use futures::StreamExt;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use crate::local::node::LocalNode;
use crate::proposal::Proposal;
use crate::propose::batcher::{Origin, PendingProposal, ProposalBatcher};
use crate::raft_core::RaftCore;
use crate::read::read_index;
use crate::transport::stream::leader::{FollowerCall, LeaderEnd};
use crate::transport::wire::{incomplete, pb, required};
use crate::types::LeaderId;

/// While this many calls are in progress, as many more can queue. Then the streams are not read.
pub const CALLS_MAX: usize = 256;
/// How many checks of large proposals may run at once.
const CHECKS_MAX: usize = 2;

pub struct ForwardedCalls {
    local: Arc<LocalNode>,
    core: RaftCore,
    batcher: Arc<ProposalBatcher>,
    checks: WorkQueue,
}

impl ForwardedCalls {
    pub fn new(local: Arc<LocalNode>, core: RaftCore, batcher: Arc<ProposalBatcher>) -> Self {
        Self { checks: WorkQueue::new(&local.env, CHECKS_MAX), local, core, batcher }
    }

    /// Serves the streams of all followers. It returns once Raft has stopped.
    pub async fn run(self: Arc<Self>, calls: mpsc::Receiver<(Arc<LeaderEnd>, FollowerCall)>) {
        let this = &*self;
        let serve = |(follower, call)| async move {
            if let Err(status) = this.serve(follower, call).await {
                tracing::error!("cannot read a follower's call: {}", status.message());
            }
        };
        ReceiverStream::new(calls).for_each_concurrent(CALLS_MAX, serve).await;
    }

    /// Hands the proposal to the batcher, or tells its origin that it is not appended.
    pub async fn propose(&self, leader: LeaderId, bytes: Bytes, origin: Origin) -> io::Result<()> {
        let state = self.local.state.clone();
        let checked = self.checks.run_sized(bytes.len(), move || {
            let proposal = Proposal::from_bytes(bytes).map_err(codec::unreadable)?;
            state.check_proposal(&proposal).map(|()| proposal)
        });
        let proposal = checked.await?;
        let lacks_space = self.local.disk.is_low() && !self.local.state.frees_space(&proposal);
        let is_unfit = self.local.is_diverged() || self.local.copy_guard.is_fenced();
        if leader.node_id != self.local.id || lacks_space || is_unfit {
            origin.not_appended(leader);
        } else {
            self.batcher.submit(PendingProposal { leader, proposal, origin }).await;
        }
        Ok(())
    }

    async fn serve(&self, follower: Arc<LeaderEnd>, call: FollowerCall) -> Result<(), Status> {
        match call {
            FollowerCall::Propose(pb::ForwardedProposal { id, proposal }) => {
                let id = id.ok_or_else(incomplete)?;
                self.propose(required(id.leader)?, proposal, Origin::Stream(follower, id)).await?;
            }
            FollowerCall::ReadIndex(pb::RoundRequest { round, request }) => {
                // Boxed because its large future would otherwise be allocated for each proposal too.
                let found = Box::pin(read_index::answer(&self.core, request.ok_or_else(incomplete)?)).await;
                // The stream may be older than this node's fence, after which its vote confirms nothing.
                let found = found.ok().filter(|_| !self.local.copy_guard.is_fenced());
                follower.answer_round(pb::RoundReply { round, read_index: found.map(Into::into) });
            }
        }
        Ok(())
    }
}
