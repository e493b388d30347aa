//! Carries an operator's change of the membership to the leader, and carries it out there.

use std::time::Duration;

use openraft::Precondition;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::{ClientWriteError, RaftError};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::leader::{self, Leader};
use super::links::{self, Lane};
use super::plan::{MemberChange, Move, Objection, Plan, Planned, Planner};
use super::rejoin::Step;
use super::survey::Sighting;
use super::wire::pb;
use super::{Consensus, Raft, handover};
use crate::domain::Standing;
use crate::storage::{self, Member, StoredMembership, Types};

/// For a leader to be there, and for an earlier change to end.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(8);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
const SUCCESSOR_TIMEOUT: Duration = Duration::from_secs(2);
const CHANGE_TIMEOUT: Duration = Duration::from_secs(5);
/// Above all that the leader may wait for.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(12);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MemberRequest {
    pub change: MemberChange,
    pub dry_run: bool,
}

/// Makes `step` only if the membership is still the one that it was planned on.
pub(super) async fn change_membership(
    raft: &Raft,
    step: Step,
    planned_on: &StoredMembership,
) -> Result<(), RaftError<Types, ClientWriteError<Types>>> {
    let unchanged = Precondition::LastMembershipLogId { last_membership_log_id: *planned_on.log_id() };
    raft.change_membership_if(step, false, [unchanged]).await.map(drop)
}

impl Consensus {
    pub async fn change_members(&self, request: MemberRequest) -> Result<Plan, Objection> {
        let deadline = Instant::now() + SETTLE_TIMEOUT;
        loop {
            let leader = timeout_at(deadline, leader::after(&self.raft, None))
                .await
                .map_err(|_| Objection::Unsettled)?;
            match timeout(ANSWER_TIMEOUT, self.ask_leader(&leader, &request))
                .await
                .map_err(|_| Objection::Unknown)?
            {
                Err(Objection::Unsettled) if Instant::now() < deadline => sleep(RETRY_PAUSE).await,
                Err(Objection::Unknown) if request.dry_run => return Err(Objection::Unsettled),
                answer => return answer,
            }
        }
    }

    async fn ask_leader(&self, leader: &Leader, request: &MemberRequest) -> Result<Plan, Objection> {
        if leader.id.node_id == self.local.id {
            return self.change_members_as_leader(request).await;
        }
        let (link, question) = (
            self.links.to(leader.id.node_id, &leader.member),
            pb::Encoded { value: storage::encode(request) },
        );
        match link.call(Lane::Inquiries, question, async |mut peer, r| peer.change_members(r).await).await {
            Ok(answer) => storage::decode(&answer.value).unwrap_or(Err(Objection::Unknown)),
            Err(status) if links::never_arrived(&status) => Err(Objection::Unsettled),
            Err(_) => Err(Objection::Unknown),
        }
    }

    pub(super) async fn change_members_as_leader(
        &self,
        MemberRequest { change, dry_run }: &MemberRequest,
    ) -> Result<Plan, Objection> {
        let _alone = self.changing_members.try_lock().map_err(|_| Objection::Unsettled)?;
        timeout(SUCCESSOR_TIMEOUT, self.barrier()).await.map_err(|_| Objection::Unsettled)?;
        let (membership, committed) =
            (self.membership(), self.raft.metrics().borrow_watched().committed_membership_config.clone());
        if !self.is_leader()
            || membership != committed
            || membership.membership().get_joint_config().len() > 1
        {
            return Err(Objection::Unsettled);
        }

        // A single node that has just been given a peer port is about to record it.
        if membership.get_node(&self.local.id).is_some_and(|own| own.address.is_empty())
            && !self.local.peers.is_empty()
        {
            return Err(Objection::Unsettled);
        }

        let (first, plan) = self.plan(change).await?;
        match first.filter(|_| !dry_run) {
            None => Ok(plan),
            Some(Move::HandOver(fit)) => {
                let is_done =
                    handover::hand_over(&self.raft, SUCCESSOR_TIMEOUT, |id| fit.contains(&id)).await;
                // The next leader does the rest.
                (is_done && matches!(change, MemberChange::Transfer(_)))
                    .then_some(plan)
                    .ok_or(Objection::Unsettled)
            }
            Some(Move::Change(step)) => {
                match timeout(CHANGE_TIMEOUT, change_membership(&self.raft, step, &membership)).await {
                    Ok(Ok(())) => {
                        tracing::info!("changed the membership: {}", plan.steps.join(", and "));
                        Ok(plan)
                    }
                    Ok(Err(RaftError::APIError(ClientWriteError::ChangeMembershipError(cause)))) => {
                        tracing::debug!("cannot change the membership: {cause}");
                        Err(Objection::Unsettled)
                    }
                    // A change of voters is two entries, and the first may stand.
                    Ok(Err(_)) | Err(_) => Err(Objection::Unknown),
                }
            }
        }
    }

    async fn plan(&self, change: &MemberChange) -> Planned {
        let status = self.roll_call().await;
        let planner = Planner { status: &status, leader: self.local.id };
        match change {
            MemberChange::Add(new) => planner.add(self.vet(new).await.map_err(Objection::Refused)?, new),
            MemberChange::Promote(name) => planner.promote(name),
            MemberChange::Remove(name) => planner.remove(name),
            MemberChange::Transfer(to) => planner.transfer(to.as_deref()),
        }
    }

    /// The id of a node that may join, or else the cause.
    async fn vet(&self, new: &Member) -> Result<storage::NodeId, String> {
        let (local, Member { name, address }) = (&self.local, new);
        if self.membership().nodes().any(|(_, member)| member.address.is_empty()) {
            return Err(format!(
                "{0} has no port for peers; restart it with --peers {0}=HOST:7848, and try again",
                local.name
            ));
        }
        let sighting = Sighting::of(local, new, self.links.hello(address, None).await);
        if !self.membership().nodes().any(|(_, member)| member.address == *address) {
            self.links.forget(address);
        }
        let Standing { commands: in_use, alarms, .. } = local.progress.standing().clone();
        let trouble = match sighting {
            Sighting::Silent => {
                "does not answer the leader; start it with the members in its --peers, and give its peer port"
                    .into()
            }
            Sighting::Unfit(cause) => cause,
            Sighting::Node(node) if node.is_foreign(local) => {
                "belongs to another cluster; start it on an empty directory, with the members in its --peers"
                    .into()
            }
            Sighting::Node(node) if alarms.diverged.contains(&node.id.0) => {
                "was found to differ from the others; start it on an empty directory".into()
            }
            Sighting::Node(node) if node.vitals.commands < in_use => {
                format!("does not know command version {in_use}; run a newer release there")
            }
            Sighting::Node(node) => return Ok(node.id),
        };
        Err(format!("{name} at {address} {trouble}"))
    }
}
