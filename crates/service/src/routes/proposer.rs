//! Proposes the commands of the name server.

use std::sync::Arc;

use base::blocking;
use model::routes::{self, RouteAction, RouteCommand};
use model::{ApplyError, Command, CommandVersion, Principal, RequestHeader};
use tokio::time::Instant;

use crate::availability::Availability;
use crate::error::{ServiceError, Unavailable};
use crate::proposer::CommandProposer;
use crate::routes::cache::RouteCache;

pub struct RouteProposer {
    pub(crate) availability: Arc<Availability>,
    pub(crate) proposer: Arc<CommandProposer>,
    pub(crate) cache: Arc<RouteCache>,
    pub(crate) topics_max: u64,
}

impl RouteProposer {
    /// It also fails during an upgrade from a release without routes, in which no topic would have one.
    pub async fn catch_up(&self) -> Result<(), Unavailable> {
        self.availability.barrier().await?;
        self.proposer.require_version(CommandVersion::NAMING, Instant::now()).await
    }

    pub async fn date_ms(&self) -> Result<u64, Unavailable> {
        self.proposer.date_ms(Instant::now()).await
    }

    pub async fn propose(&self, action: RouteAction) -> Result<(), ServiceError> {
        self.propose_command(Principal::Trusted, self.command(action).await?).await
    }

    /// Each call comes once from every node, so a command is tried on a copy first, and is logged only if it changes
    /// that. The caller has caught up.
    pub async fn propose_if_needed(
        &self,
        principal: Principal,
        action: RouteAction,
    ) -> Result<(), ServiceError> {
        match self.try_out(action).await? {
            Some(command) => self.propose_command(principal, command).await,
            None => Ok(()),
        }
    }

    /// Returns the command, unless it would change nothing.
    pub async fn try_out(&self, action: RouteAction) -> Result<Option<RouteCommand>, ServiceError> {
        let (command, before) = (self.command(action).await?, self.cache.get());
        let try_out = move || Ok((routes::apply(&before, &command)? != before).then_some(command));
        Ok(blocking::long(try_out).await.map_err(ApplyError::Routes)?)
    }

    async fn command(&self, action: RouteAction) -> Result<RouteCommand, Unavailable> {
        Ok(RouteCommand { time_ms: self.date_ms().await?, topics_max: self.topics_max, action })
    }

    async fn propose_command(&self, principal: Principal, command: RouteCommand) -> Result<(), ServiceError> {
        let header = RequestHeader { principal, attempt: None };
        self.proposer.propose_request(header, Command::Routes(command), 0, Instant::now()).await.map(drop)
    }
}
