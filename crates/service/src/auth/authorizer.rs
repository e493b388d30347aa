//! Gives each operation its [`AuthContext`]. That is done behind a read barrier, so that no revoked right
//! outlives the answer to its revocation.

use std::num::NonZeroU32;
use std::sync::Arc;

use base::budget;
use model::auth::{Caller, Right};
use model::config::ConfigKey;
use raft::Raft;
use tokio::time::{Instant, sleep_until};

use crate::auth::access::AccessControl;
use crate::auth::context::{AuthContext, AuthMode, Permission};
use crate::auth::rate::RateLimiter;
use crate::auth::ui_permissions::UiPermissions;
use crate::availability::{Availability, Freshness};
use crate::error::{ServiceError, Unavailable};
use crate::metrics::node::NodeMetrics;

/// Calls a second from one client, where `None` is no limit.
pub struct RateLimits {
    reads: Option<RateLimiter>,
    writes: Option<RateLimiter>,
}

impl RateLimits {
    pub fn new(reads: Option<NonZeroU32>, writes: Option<NonZeroU32>) -> Self {
        Self { reads: reads.map(RateLimiter::new), writes: writes.map(RateLimiter::new) }
    }
}

pub struct Authorizer {
    pub(crate) rates: RateLimits,
    pub(crate) access: Arc<AccessControl>,
    pub(crate) availability: Arc<Availability>,
    pub(crate) raft: Arc<Raft>,
    pub(crate) metrics: Arc<NodeMetrics>,
}

impl Authorizer {
    /// Goes by the accounts that this node knows, with or without a quorum.
    pub async fn ui_permissions(&self, caller: &Caller) -> UiPermissions {
        UiPermissions(self.access.authenticate(caller).await)
    }
    /// Whether strangers are turned away.
    pub fn requires_login(&self) -> bool {
        self.access.mode() == AuthMode::Enforcing
    }

    /// Lets any user through, by the accounts that this node knows, with or without a quorum.
    pub async fn check_login(&self, caller: &Caller) -> Result<(), ServiceError> {
        self.count_read(caller).await?;
        Ok(self.access.authenticate(caller).await.check(Permission::Login)?)
    }

    /// The same behind a barrier, before work that a stranger must not be able to cause.
    pub async fn check_user(&self, caller: &Caller) -> Result<(), ServiceError> {
        Ok(self.authorize_read(caller).await?.check(Permission::Login)?)
    }

    pub(crate) async fn authorize_read(&self, caller: &Caller) -> Result<AuthContext, ServiceError> {
        self.count_read(caller).await?;
        self.availability.barrier().await?;
        Ok(self.access.authenticate(caller).await)
    }

    /// For a read of one config's content that is no SDK's get, and so goes into the audit log.
    pub(crate) async fn authorize_content_read(
        &self,
        caller: &Caller,
        key: &ConfigKey,
    ) -> Result<(), ServiceError> {
        let auth = self.authorize_read(caller).await?;
        auth.check(Permission::Config(Right::Read, key))?;
        auth.record_export([key].into_iter());
        Ok(())
    }

    pub(crate) async fn authorize_write(&self, caller: &Caller) -> Result<AuthContext, ServiceError> {
        self.count_write(caller)?;
        // A node that is caught up and knows no accounts has nothing to wait for.
        if self.access.mode() != AuthMode::Off || !self.availability.has_quorum() {
            self.availability.barrier().await?;
        }
        Ok(self.access.authenticate(caller).await)
    }

    /// For a write that is planned on what this node reads.
    pub(crate) async fn authorize_edit(&self, caller: &Caller) -> Result<AuthContext, ServiceError> {
        self.count_write(caller)?;
        self.availability.barrier().await?;
        Ok(self.access.authenticate(caller).await)
    }

    /// For what must work without a quorum, by the last accounts that this node knows.
    pub(crate) async fn authorize_stale_read(&self, caller: &Caller) -> Result<AuthContext, ServiceError> {
        self.count_read(caller).await?;
        if !self.raft.cluster().has_state() {
            return Err(Unavailable::Joining.into());
        } else if self.availability.has_quorum() {
            // The barrier keeps a password that has just been changed from counting.
            self.availability.barrier().await.ok();
        }
        Ok(self.access.authenticate(caller).await)
    }

    /// Passes a barrier, unless this node has no quorum and serves its last copy.
    pub(crate) async fn catch_up_if_able(&self) -> Result<Freshness, ServiceError> {
        if !self.availability.has_quorum() && self.availability.serves_stale() {
            return Ok(Freshness::Stale);
        }
        self.availability.barrier().await?;
        Ok(Freshness::Fresh)
    }

    pub(crate) async fn authorize_operator(
        &self,
        caller: &Caller,
        action: &str,
    ) -> Result<AuthContext, ServiceError> {
        let auth = self.authorize_read(caller).await?;
        auth.check(Permission::Operate(action))?;
        Ok(auth)
    }

    /// A read that is over the rate waits for its turn, or until its deadline. The Java SDK retries with
    /// no pause, and then tells the application that there is no config.
    pub(crate) async fn count_read(&self, caller: &Caller) -> Result<(), ServiceError> {
        let Some(rate) = &self.rates.reads else {
            return Ok(());
        };
        let deadline = budget::deadline();
        let turn = self.count(rate, "reads", caller, deadline);
        let until = *turn.as_ref().unwrap_or(&deadline);
        if until > Instant::now() {
            sleep_until(until).await;
        }
        turn.map(drop)
    }

    fn count_write(&self, caller: &Caller) -> Result<(), ServiceError> {
        self.rates
            .writes
            .iter()
            .try_for_each(|rate| self.count(rate, "writes", caller, Instant::now()).map(drop))
    }

    fn count(
        &self,
        rate: &RateLimiter,
        what: &'static str,
        caller: &Caller,
        deadline: Instant,
    ) -> Result<Instant, ServiceError> {
        rate.admit(caller.address, deadline).ok_or_else(|| {
            self.metrics.shed.inc();
            ServiceError::TooFast { what, limit: rate.per_second.get() }
        })
    }
}
