use std::time::{SystemTime, UNIX_EPOCH};

use tokio::time::Instant;

use super::{Service, ServiceError, Unavailable};
use crate::access::Need;
use crate::blocking;
use crate::domain::{Action, Caller, Chunk, Command, Operation, Origin, Revision, Right, StageId, Write};
use crate::metrics::{CHANGE_LOG, METRICS};

/// A write of several operations that weighs more is staged in chunks.
const CHUNK_WEIGHT_MAX: usize = 1 << 20;

const CLAIMED_AUTHOR_CHARS_MAX: usize = 64;

/// Operations that take effect together or not at all.
#[derive(Debug)]
pub struct WriteRequest {
    /// As the caller gives it. If it has logged in, that is noted in brackets after the user.
    pub author: String,
    pub message: String,
    pub operations: Vec<Operation>,
}

impl Service {
    /// Returns once a majority has synced the write.
    pub async fn write(&self, caller: &Caller, request: WriteRequest) -> Result<Revision, ServiceError> {
        let (WriteRequest { author, message, operations }, since) = (request, Instant::now());
        let permit = self.admit_writer(caller).await?;
        let author = match permit.user() {
            Ok((user, _)) if author.is_empty() || author == user => user.into(),
            Ok((user, _)) => format!("{user} ({author:.CLAIMED_AUTHOR_CHARS_MAX$})"),
            Err(_) => author,
        };
        let origin = Origin { author, address: caller.address.to_string(), time_ms: now_ms(), message };
        let write = Write { origin, operations };
        let weight = write.operations.iter().map(Operation::weight).sum();
        let publishes = write
            .operations
            .iter()
            .filter(|one| matches!(one.action, Action::Publish(_) | Action::PublishVariant(..)))
            .count();

        let checked = move |write: Write| {
            write.operations.iter().try_for_each(|one| permit.check(Need::Config(Right::Write, &one.key)))?;
            write.check()?;
            Ok::<_, ServiceError>(write)
        };
        let revision = if write.operations.len() > 1 && weight > CHUNK_WEIGHT_MAX {
            self.write_in_stages(blocking::long(move || checked(write)).await?, weight).await?
        } else {
            self.consensus.propose(Command::Write(checked(write)?), 0, since).await??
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

pub(super) fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}
