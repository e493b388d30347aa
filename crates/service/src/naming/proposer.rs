//! Proposes the commands of service discovery.

use std::sync::Arc;

use model::naming::{Action, NamingCommand, RegistryLimits};
use model::{Command, CommandVersion, Principal, RequestHeader};
use tokio::time::Instant;

use crate::error::{ServiceError, Unavailable};
use crate::proposer::CommandProposer;

pub struct NamingProposer {
    pub(crate) proposer: Arc<CommandProposer>,
    pub(crate) limits: RegistryLimits,
}

impl NamingProposer {
    /// The command is sent within a short time of `since`, or not at all.
    pub async fn propose(
        &self,
        principal: Principal,
        action: Action,
        since: Instant,
    ) -> Result<(), ServiceError> {
        let command =
            NamingCommand { time_ms: self.proposer.date_ms(since).await?, limits: self.limits, action };
        let header = RequestHeader { principal, attempt: None };
        self.proposer.propose_request(header, Command::Naming(command), 0, since).await.map(drop)
    }

    /// Fails during an upgrade from a release without service discovery, in which every list would be empty.
    pub async fn require_naming(&self) -> Result<(), Unavailable> {
        self.proposer.require_version(CommandVersion::NAMING, Instant::now()).await
    }
}
