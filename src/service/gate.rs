//! How each operation gets its [`Permit`]: behind its barrier, so that no revoked right outlives the
//! answer to the revocation.

use std::num::NonZeroU32;

use tokio::time::{Instant, sleep_until};

use super::{Freshness, Service, ServiceError, Unavailable};
use crate::access::{Mode, Need, Permit, Rate};
use crate::budget;
use crate::domain::{Caller, ConfigKey, Right};
use crate::metrics::METRICS;

/// Calls a second from one client, where `None` is no bound.
pub struct Rates {
    reads: Option<Rate>,
    writes: Option<Rate>,
}

impl Rates {
    pub fn new(reads: Option<NonZeroU32>, writes: Option<NonZeroU32>) -> Self {
        Self { reads: reads.map(Rate::new), writes: writes.map(Rate::new) }
    }

    /// A read that is over the rate waits for its turn, or until its deadline. The Java SDK retries with
    /// no pause, and then tells the application that there is no config.
    pub(super) async fn count_read(&self, caller: &Caller) -> Result<(), ServiceError> {
        let Some(rate) = &self.reads else {
            return Ok(());
        };
        let deadline = budget::deadline();
        let turn = count(rate, "reads", caller, deadline);
        let until = *turn.as_ref().unwrap_or(&deadline);
        if until > Instant::now() {
            sleep_until(until).await;
        }
        turn.map(drop)
    }

    fn count_write(&self, caller: &Caller) -> Result<(), ServiceError> {
        self.writes.iter().try_for_each(|rate| count(rate, "writes", caller, Instant::now()).map(drop))
    }
}

fn count(
    rate: &Rate,
    what: &'static str,
    caller: &Caller,
    deadline: Instant,
) -> Result<Instant, ServiceError> {
    rate.admit(caller.address, deadline).ok_or_else(|| {
        METRICS.shed.inc();
        ServiceError::TooFast { what, limit: rate.per_second.get() }
    })
}

impl Service {
    /// Whether strangers are turned away.
    pub fn requires_login(&self) -> bool {
        self.access.mode() == Mode::Enforcing
    }

    /// Lets any user through, by the accounts that this node knows, with or without a quorum.
    pub async fn check_login(&self, caller: &Caller) -> Result<(), ServiceError> {
        self.rates.count_read(caller).await?;
        Ok(self.access.permit(caller).await.check(Need::Login)?)
    }

    /// The same behind a barrier, before work that a stranger must not be able to cause.
    pub async fn check_user(&self, caller: &Caller) -> Result<(), ServiceError> {
        Ok(self.admit_reader(caller).await?.check(Need::Login)?)
    }

    pub(super) async fn admit_reader(&self, caller: &Caller) -> Result<Permit, ServiceError> {
        self.rates.count_read(caller).await?;
        self.availability.barrier().await?;
        Ok(self.access.permit(caller).await)
    }

    /// For a read of one config's content that is no SDK's get, and so goes into the audit log.
    pub(super) async fn admit_to_content(
        &self,
        caller: &Caller,
        key: &ConfigKey,
    ) -> Result<(), ServiceError> {
        let permit = self.admit_reader(caller).await?;
        permit.check(Need::Config(Right::Read, key))?;
        permit.record_export([key].into_iter());
        Ok(())
    }

    pub(super) async fn admit_writer(&self, caller: &Caller) -> Result<Permit, ServiceError> {
        self.rates.count_write(caller)?;
        // A node that is caught up and knows no accounts has nothing to wait for.
        if self.access.mode() != Mode::Off || !self.availability.has_contact() {
            self.availability.barrier().await?;
        }
        Ok(self.access.permit(caller).await)
    }

    /// For a write that is planned on what this node reads.
    pub(super) async fn admit_editor(&self, caller: &Caller) -> Result<Permit, ServiceError> {
        self.rates.count_write(caller)?;
        self.availability.barrier().await?;
        Ok(self.access.permit(caller).await)
    }

    /// For what must work without a quorum, by the last accounts that this node knows.
    pub(super) async fn admit_to_own_copy(&self, caller: &Caller) -> Result<Permit, ServiceError> {
        self.rates.count_read(caller).await?;
        if !self.consensus.has_state() {
            return Err(Unavailable::Joining.into());
        } else if self.availability.has_contact() {
            // The barrier keeps a password that has just been changed from counting.
            self.availability.barrier().await.ok();
        }
        Ok(self.access.permit(caller).await)
    }

    /// Passes a barrier, unless this node has no quorum and serves its last copy.
    pub(super) async fn catch_up_if_able(&self) -> Result<Freshness, ServiceError> {
        if !self.availability.has_contact() && self.availability.serves_stale() {
            return Ok(Freshness::Stale);
        }
        self.availability.barrier().await?;
        Ok(Freshness::Fresh)
    }
}
