use std::time::{SystemTime, UNIX_EPOCH};

use super::{Service, ServiceError};
use crate::domain::{Caller, Command, Operation, Origin, Outcome, Revision, Write};

/// Operations that take effect together or not at all.
#[derive(Debug)]
pub struct WriteRequest {
    /// As the caller gives it.
    pub author: String,
    pub message: String,
    pub operations: Vec<Operation>,
}

impl Service {
    /// Returns once a majority has synced the write.
    pub async fn write(&self, caller: &Caller, request: WriteRequest) -> Result<Revision, ServiceError> {
        let WriteRequest { author, message, operations } = request;
        let time_ms = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
        let origin = Origin { author, address: caller.address.to_string(), time_ms, message };
        let write = Write { origin, operations };
        write.check()?;

        match self.consensus.propose(Command::Write(write)).await? {
            Outcome::Done(revision) => {
                tracing::debug!(revision = revision.0, ?caller, "written");
                Ok(revision)
            }
            Outcome::ConditionFailed { .. } => Err(ServiceError::ConditionFailed),
        }
    }
}
