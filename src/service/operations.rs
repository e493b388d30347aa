//! What the admin does to the cluster itself.

use super::{
    ClusterStatus, MemberChange, MemberRequest, Objection, Plan, Service, ServiceError, Verification,
};
use crate::access::{Need, Permit};
use crate::domain::Caller;
use crate::storage::Flaw;

#[derive(Debug, thiserror::Error)]
pub enum OperationError {
    #[error(transparent)]
    Service(#[from] ServiceError),
    #[error(transparent)]
    Objection(#[from] Objection),
    #[error("the file is refused: {0}")]
    Flaw(#[from] Flaw),
    #[error("this node is busy with {0}; wait for that, or use another node")]
    Busy(&'static str),
    #[error(
        "the restore needs at least {needed_mib} MiB of disk space on each node, and {node} has {spare_mib} MiB above its reserve; add some"
    )]
    NoRoom { node: String, needed_mib: u64, spare_mib: u64 },
}

impl Service {
    /// Needs no quorum, as it is most wanted without one.
    pub async fn roll_call(&self, caller: &Caller) -> Result<ClusterStatus, ServiceError> {
        self.check_login(caller).await?;
        Ok(self.consensus.roll_call().await)
    }

    pub async fn change_members(
        &self,
        caller: &Caller,
        request: MemberRequest,
    ) -> Result<Plan, OperationError> {
        let action = match &request.change {
            MemberChange::Add(new) => format!("add the member {} at {}", new.name, new.address),
            MemberChange::Promote(name) => format!("promote the member {name}"),
            MemberChange::Remove(name) => format!("remove the member {name}"),
            MemberChange::Transfer(to) => {
                format!("hand leadership to {}", to.as_deref().unwrap_or("another voter"))
            }
        };
        let (permit, dry_run) = (self.admit_operator(caller, &action).await?, request.dry_run);
        let change = self.consensus.change_members(request);
        Ok(if dry_run { change.await } else { self.audited(&permit, action, change).await }?)
    }

    /// Compares the members' states with each other, and each one's dump with its state.
    pub async fn verify(&self, caller: &Caller) -> Result<Verification, ServiceError> {
        let action = "verify the cluster";
        let permit = self.admit_operator(caller, action).await?;
        self.audited(&permit, action.into(), async { Ok(self.consensus.verify(true).await?) }).await
    }

    pub(super) async fn admit_operator(&self, caller: &Caller, action: &str) -> Result<Permit, ServiceError> {
        let permit = self.admit_reader(caller).await?;
        permit.check(Need::Operate(action))?;
        Ok(permit)
    }
}
