//! Forwards an operator's membership change to the leader, and executes it there.

use std::sync::Arc;
use std::time::Duration;

use base::codec;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::{ClientWriteError, RaftError};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::local::node::LocalNode;
use crate::membership::plan::{Action, ChangePlan, MemberChange, MembershipError, Planned, Planner};
use crate::membership::probe::{ProbeResult, Prober};
use crate::membership::step::change_membership;
use crate::membership::transfer::transfer_leadership;
use crate::membership::view::ClusterView;
use crate::raft_core::{Leader, RaftCore, leader_after};
use crate::read::batcher::ReadIndexBatcher;
use crate::state_machine::ClusterState;
use crate::transport::pool::{ConnectionClass, ConnectionPool, never_arrived};
use crate::transport::wire::pb;
use crate::types::{Member, NodeId};

/// How long to wait for a leader, and for an earlier change to finish.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(8);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
const SUCCESSOR_TIMEOUT: Duration = Duration::from_secs(2);
const CHANGE_TIMEOUT: Duration = Duration::from_secs(5);
/// The time limit for the leader's answer.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(12);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MemberRequest {
    pub change: MemberChange,
    pub dry_run: bool,
}

pub struct MembershipChanger {
    pub local: Arc<LocalNode>,
    pub core: RaftCore,
    pub pool: Arc<ConnectionPool>,
    pub prober: Arc<Prober>,
    pub view: Arc<ClusterView>,
    pub reads: Arc<ReadIndexBatcher>,
    /// The leader holds this lock while it plans and executes a change.
    pub changing: Arc<tokio::sync::Mutex<()>>,
}

impl MembershipChanger {
    pub async fn change_members(&self, request: MemberRequest) -> Result<ChangePlan, MembershipError> {
        let deadline = Instant::now() + SETTLE_TIMEOUT;
        loop {
            let leader = timeout_at(deadline, leader_after(&self.core, None))
                .await
                .map_err(|_| MembershipError::Unavailable)?;
            match timeout(ANSWER_TIMEOUT, self.ask_leader(&leader, &request))
                .await
                .map_err(|_| MembershipError::Unknown)?
            {
                Err(MembershipError::Unavailable) if Instant::now() < deadline => sleep(RETRY_INTERVAL).await,
                Err(MembershipError::Unknown) if request.dry_run => return Err(MembershipError::Unavailable),
                answer => return answer,
            }
        }
    }

    async fn ask_leader(
        &self,
        leader: &Leader,
        request: &MemberRequest,
    ) -> Result<ChangePlan, MembershipError> {
        if leader.id.node_id == self.local.id {
            return self.change_members_as_leader(request).await;
        }
        let (peer, message) = (
            self.pool.client(leader.id.node_id, &leader.member),
            pb::Encoded { value: codec::encode(request).into() },
        );
        match peer
            .call(ConnectionClass::Queries, message, async |mut stub, r| stub.change_members(r).await)
            .await
        {
            Ok(answer) => codec::decode(&answer.value).unwrap_or(Err(MembershipError::Unknown)),
            Err(status) if never_arrived(&status) => Err(MembershipError::Unavailable),
            Err(_) => Err(MembershipError::Unknown),
        }
    }

    pub(crate) async fn change_members_as_leader(
        &self,
        MemberRequest { change, dry_run }: &MemberRequest,
    ) -> Result<ChangePlan, MembershipError> {
        let _guard = self.changing.try_lock().map_err(|_| MembershipError::Unavailable)?;
        timeout(SUCCESSOR_TIMEOUT, self.reads.wait()).await.map_err(|_| MembershipError::Unavailable)?;
        let (membership, committed) = (
            self.view.membership(),
            self.core.metrics().borrow_watched().committed_membership_config.clone(),
        );
        if !self.view.is_leader()
            || membership != committed
            || membership.membership().get_joint_config().len() > 1
        {
            return Err(MembershipError::Unavailable);
        }

        // A single node that has just been given a peer port is about to record it.
        if membership.get_node(&self.local.id).is_some_and(|own| own.address.is_empty())
            && !self.local.settings.peers.is_empty()
        {
            return Err(MembershipError::Unavailable);
        }

        let (first, plan) = self.plan(change).await?;
        match first.filter(|_| !dry_run) {
            None => Ok(plan),
            Some(Action::TransferLeadership(candidates)) => {
                let is_done =
                    transfer_leadership(&self.core, SUCCESSOR_TIMEOUT, |id| candidates.contains(&id)).await;
                // If the leader itself is to be removed, the caller retries and the next leader removes it.
                (is_done && matches!(change, MemberChange::Transfer(_)))
                    .then_some(plan)
                    .ok_or(MembershipError::Unavailable)
            }
            Some(Action::Change(step)) => {
                match timeout(CHANGE_TIMEOUT, change_membership(&self.core, step, &membership)).await {
                    Ok(Ok(())) => {
                        tracing::info!("changed the membership: {}", plan.steps.join(", and "));
                        Ok(plan)
                    }
                    Ok(Err(RaftError::APIError(ClientWriteError::ChangeMembershipError(cause)))) => {
                        tracing::debug!("cannot change the membership: {cause}");
                        Err(MembershipError::Unavailable)
                    }
                    // A change of voters takes two entries, and the first may have committed.
                    Ok(Err(_)) | Err(_) => Err(MembershipError::Unknown),
                }
            }
        }
    }

    async fn plan(&self, change: &MemberChange) -> Planned {
        let status = self.view.probe_members().await;
        let planner = Planner { status: &status, leader: self.local.id };
        match change {
            MemberChange::Add(new) => {
                planner.add(self.validate_new_member(new).await.map_err(MembershipError::Refused)?, new)
            }
            MemberChange::Promote(name) => planner.promote(name),
            MemberChange::Remove(name) => planner.remove(name),
            MemberChange::Transfer(to) => planner.transfer(to.as_deref()),
        }
    }

    /// Returns the id of the new node, or the reason why it may not join.
    async fn validate_new_member(&self, new: &Member) -> Result<NodeId, String> {
        let (local, Member { name, address }) = (&self.local, new);
        if self.view.membership().nodes().any(|(_, member)| member.address.is_empty()) {
            return Err(format!(
                "{0} has no port for peers; restart it with --peers {0}=HOST:7848, and try again",
                local.name
            ));
        }
        let result = self.prober.probe(new, None).await;
        if !self.view.membership().nodes().any(|(_, member)| member.address == *address) {
            self.pool.forget(address);
        }
        let ClusterState { version: in_use, diverged, .. } = local.state.cluster_state();
        let problem = match result {
            ProbeResult::Unreachable => {
                "does not answer the leader; start it with the members in its --peers, and give its peer port"
                    .into()
            }
            ProbeResult::Incompatible(cause) => cause,
            ProbeResult::Peer(node) if node.is_foreign => {
                "belongs to another cluster; start it on an empty directory, with the members in its --peers"
                    .into()
            }
            ProbeResult::Peer(node) if diverged.contains(&node.id.0) => {
                "was found to differ from the others; start it on an empty directory".into()
            }
            ProbeResult::Peer(node) if node.status.max_version < in_use => {
                format!("does not know command version {in_use}; run a newer release there")
            }
            ProbeResult::Peer(node) => return Ok(node.id),
        };
        Err(format!("{name} at {address} {problem}"))
    }
}
