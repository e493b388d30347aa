//! Puts one change of the membership into the log.

use openraft::Precondition;
use openraft::errors::{ClientWriteError, RaftError};

use crate::membership::plan::MembershipChange;
use crate::raft_core::RaftCore;
use crate::types::{StoredMembership, Types};

/// Makes `change` only if the membership is still the one that it was planned on. Leadership may have left
/// and come back meanwhile, with other members.
pub async fn change_membership(
    core: &RaftCore,
    change: MembershipChange,
    planned_on: &StoredMembership,
) -> Result<(), RaftError<Types, ClientWriteError<Types>>> {
    let unchanged = Precondition::LastMembershipLogId { last_membership_log_id: *planned_on.log_id() };
    core.change_membership_if(change, false, [unchanged]).await.map(drop)
}
