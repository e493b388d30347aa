//! Retries a proposal until its result is certain or its deadline passes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use base::failpoint::Failpoint;
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use crate::apply::tracker::ProposalResult;
use crate::local::node::LocalNode;
use crate::proposal::{Proposal, ProposalTooLarge, RequestId, Response};
use crate::propose::batcher::{Origin, PendingProposal, ProposalBatcher};
use crate::propose::limiter::ConcurrencyLimiter;
use crate::raft_core::{Leader, RaftCore, leader_after};
use crate::read::batcher::QuorumState;
use crate::transport::leader_client::LeaderClient;

/// Long enough to wait out an election. With `ANSWER_TIMEOUT`, it stays below the 3 s timeout of the SDKs.
pub const SEND_TIMEOUT: Duration = Duration::from_millis(2000);
const ANSWER_TIMEOUT: Duration = Duration::from_millis(700);
/// Added to the time to answer, for each MiB of the write.
const ANSWER_TIMEOUT_PER_MIB: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_millis(20);

/// Why a proposal has no response. All but `Unknown` mean that it never takes effect.
#[derive(Debug)]
pub enum ProposeError {
    TooLarge(ProposalTooLarge),
    Overloaded,
    NoQuorum,
    Unknown,
}

pub struct Proposer {
    local: Arc<LocalNode>,
    core: RaftCore,
    batcher: Arc<ProposalBatcher>,
    client: LeaderClient,
    quorum: watch::Receiver<QuorumState>,
    limiter: ConcurrencyLimiter,
    next_sequence: AtomicU64,
}

impl Proposer {
    pub fn new(
        local: Arc<LocalNode>,
        core: RaftCore,
        batcher: Arc<ProposalBatcher>,
        client: LeaderClient,
        quorum: watch::Receiver<QuorumState>,
    ) -> Self {
        Self {
            local,
            core,
            batcher,
            client,
            quorum,
            limiter: ConcurrencyLimiter::new(),
            next_sequence: AtomicU64::new(0),
        }
    }

    /// See [`Raft::propose`](crate::Raft::propose).
    pub async fn propose(
        &self,
        encode: impl FnOnce(RequestId) -> Result<Proposal, ProposalTooLarge>,
        extra_bytes: usize,
        since: Instant,
    ) -> Result<Response, ProposeError> {
        let id = RequestId {
            process: self.local.process,
            sequence: self.next_sequence.fetch_add(1, Ordering::Relaxed),
        };
        let proposal = encode(id).map_err(ProposeError::TooLarge)?;
        let bytes = proposal.bytes().len();
        let send_by = since + SEND_TIMEOUT;
        let answer_by =
            send_by + ANSWER_TIMEOUT + ANSWER_TIMEOUT_PER_MIB * ((bytes + extra_bytes) >> 20) as u32;
        while Instant::now() < send_by
            && let Ok(leader) = timeout_at(send_by, self.reachable_leader()).await
        {
            let permit = timeout_at(send_by, self.limiter.acquire(bytes)).await;
            let permit = permit.ok().flatten().ok_or(ProposeError::Overloaded)?;
            let result = timeout_at(answer_by, self.try_once(&leader, id, &proposal)).await;
            drop(permit);
            match result {
                Ok(ProposalResult::Applied(response)) => return Ok(response),
                Ok(ProposalResult::Dropped) => {
                    self.local.env.failpoint(Failpoint::ProposalDropped);
                    timeout(RETRY_INTERVAL, leader_after(&self.core, Some(leader.id))).await.ok()
                }
                Err(_) => return Err(ProposeError::Unknown),
            };
        }
        Err(ProposeError::NoQuorum)
    }

    /// Waits for a quorum first. A proposal sent into a partition has an unknown outcome, whereas one that is
    /// held back can be rejected with certainty.
    async fn reachable_leader(&self) -> Leader {
        self.quorum.clone().wait_for(|quorum| *quorum == QuorumState::Connected).await.ok();
        leader_after(&self.core, None).await
    }

    async fn try_once(&self, leader: &Leader, id: RequestId, proposal: &Proposal) -> ProposalResult {
        let mut tracked = self.local.applied.track(id, leader.id);
        tokio::select! {
            biased;
            result = tracked.result() => result,
            false = self.send(leader, id, proposal) => ProposalResult::Dropped,
        }
    }

    /// Returns false if the proposal is certain not to be appended.
    async fn send(&self, leader: &Leader, id: RequestId, proposal: &Proposal) -> bool {
        if leader.id.node_id != self.local.id {
            return self.client.forward(leader, id, proposal).await;
        }
        let origin = Origin::Local(self.local.applied.clone(), id);
        self.batcher.submit(PendingProposal { leader: leader.id, proposal: proposal.clone(), origin }).await;
        true
    }
}
