use std::time::{SystemTime, UNIX_EPOCH};

use tokio::time::Instant;

use super::{Service, ServiceError, Unavailable};
use crate::access::{Need, Permit};
use crate::blocking;
use crate::domain::{Caller, Chunk, Command, Invalid, Operation, Origin, Revision, Right, StageId, Write};
use crate::metrics::{CHANGE_LOG, METRICS};

/// A write of several operations that weighs more is staged in chunks.
const CHUNK_WEIGHT_MAX: usize = 1 << 20;

/// Checking YAML takes about this many times as long as decoding a request of its size.
const SYNTAX_COST: usize = 16;

const CLAIMED_AUTHOR_CHARS_MAX: usize = 64;

/// Operations that take effect together or not at all.
#[derive(Debug)]
pub struct WriteRequest {
    /// As the caller gives it. If it has logged in, that is noted in brackets after the user.
    pub author: String,
    pub message: String,
    pub operations: Vec<Operation>,
}

/// Whether the syntax of what is published is checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Validation {
    On,
    Off,
    /// In the namespaces that have opted in.
    ByNamespace,
}

impl WriteRequest {
    /// Checks the caller's rights, and the limits.
    pub(super) fn signed(self, permit: &Permit) -> Result<Write, ServiceError> {
        let Self { author, message, operations } = self;
        operations.iter().try_for_each(|one| permit.check(Need::Config(Right::Write, &one.key)))?;
        let author = match permit.user() {
            Ok((user, _)) if author.is_empty() || author == user => user.into(),
            Ok((user, _)) => format!("{user} ({author:.CLAIMED_AUTHOR_CHARS_MAX$})"),
            Err(_) => author,
        };
        let origin =
            Origin { author, address: permit.caller().address.to_string(), time_ms: now_ms(), message };
        let write = Write { origin, operations };
        write.check()?;
        Ok(write)
    }
}

impl Service {
    /// Returns once a majority has synced the write.
    pub async fn write(&self, caller: &Caller, request: WriteRequest) -> Result<Revision, ServiceError> {
        let since = Instant::now();
        self.commit(self.admit_writer(caller).await?, request, Validation::ByNamespace, since).await
    }

    /// The wait for a leader counts from `since`.
    pub(super) async fn commit(
        &self,
        permit: Permit,
        request: WriteRequest,
        validation: Validation,
        mut since: Instant,
    ) -> Result<Revision, ServiceError> {
        let (caller, operations) = (permit.caller().clone(), &request.operations);
        let weight = operations.iter().map(Operation::weight).sum();
        let publishes = operations.iter().filter_map(Operation::publication).count();
        let is_staged = operations.len() > 1 && weight > CHUNK_WEIGHT_MAX;
        let mut write = match is_staged {
            true => blocking::long(move || request.signed(&permit)).await?,
            false => request.signed(&permit)?,
        };

        let checked = write.operations.iter().map(|one| match validation {
            Validation::ByNamespace => self.consensus.validates(&one.key.namespace_id()),
            validation => validation == Validation::On,
        });
        if checked.clone().any(|is_checked| is_checked) {
            let (checked, began) = (checked.collect(), Instant::now());
            write.operations = check_syntax(write.operations, checked).await?;
            since += began.elapsed();
        }

        let revision = if is_staged {
            self.write_in_stages(write, weight).await?
        } else {
            self.consensus.propose(Command::Write(write), 0, since).await??
        };
        METRICS.nacos.publishes.add(publishes);
        tracing::debug!(target: CHANGE_LOG, revision = revision.0, ?caller, "published");
        Ok(revision)
    }

    pub(super) async fn carry_out(&self, command: Command) -> Result<Revision, ServiceError> {
        Ok(self.consensus.propose(command, 0, Instant::now()).await??)
    }

    pub(super) async fn stage_part(&self, command: Command) -> Result<(), ServiceError> {
        match self.carry_out(command).await {
            // Whatever becomes of the part, no commit follows it.
            Err(ServiceError::UnknownOutcome) => Err(Unavailable::NoQuorum.into()),
            staged => staged.map(drop),
        }
    }

    async fn write_in_stages(
        &self,
        Write { origin, operations }: Write,
        weight: usize,
    ) -> Result<Revision, ServiceError> {
        let stage = StageId(rand::random());
        let written = async {
            let chunks = self.stage(stage, operations).await?;
            Ok(self
                .consensus
                .propose(Command::Commit { stage, chunks, origin }, weight, Instant::now())
                .await??)
        };
        let written = written.await;
        if matches!(written, Err(ServiceError::Refused(_))) {
            // What is left after any other failure, or after a failure here, expires.
            self.carry_out(Command::Unstage(stage)).await.ok();
        }
        written
    }

    /// Returns the number of chunks.
    async fn stage(&self, stage: StageId, operations: Vec<Operation>) -> Result<u32, ServiceError> {
        let (mut rest, mut index) = (operations.into_iter().peekable(), 0);
        while let Some(first) = rest.next() {
            let mut weight = first.weight();
            let mut operations = vec![first];
            while let Some(next) = rest.next_if(|next| weight + next.weight() <= CHUNK_WEIGHT_MAX) {
                weight += next.weight();
                operations.push(next);
            }
            let chunk = Chunk { time_ms: now_ms(), operations };
            self.stage_part(Command::Stage { stage, index, chunk }).await?;
            index += 1;
        }
        Ok(index)
    }
}

/// Checks each operation for which `checked` is true, and gives all back.
pub(super) async fn check_syntax(
    operations: Vec<Operation>,
    checked: Vec<bool>,
) -> Result<Vec<Operation>, Invalid> {
    let weight = operations.iter().map(Operation::weight).sum::<usize>();
    blocking::sized(weight * SYNTAX_COST, move || {
        for (operation, _) in operations.iter().zip(checked).filter(|(_, is_checked)| *is_checked) {
            operation.publication().map_or(Ok(()), |publication| publication.check_syntax(&operation.key))?;
        }
        Ok(operations)
    })
    .await
}

pub(super) fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}
