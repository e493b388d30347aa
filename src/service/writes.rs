use itertools::Itertools;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::{Service, ServiceError, Unavailable};
use crate::access::{Happening, Need, Permit, name_some};
use crate::budget::{self, Mark, OverBudget, cost};
use crate::clock::now_ms;
use crate::domain::{
    Action, Attempt, Caller, Chunk, Command, CommandVersion, Condition, Invalid, Operation, Origin,
    RequestHeader, Revision, Right, StageId, Write,
};
use crate::metrics::{CHANGE_LOG, METRICS};
use crate::{blocking, storage};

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
    /// With it, a retry takes effect once.
    pub stamp: Option<Stamp>,
}

/// When an SDK began a call, by its own clock, and where this try has come.
#[derive(Debug, Clone, Copy)]
pub struct Stamp {
    pub time_ms: u64,
    pub connection: u64,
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
    /// For a dry run, which needs no right to write.
    pub(super) fn check_limits(self) -> Result<(), Invalid> {
        let author = format!("{:.CLAIMED_AUTHOR_CHARS_MAX$}", self.author);
        Write {
            origin: Origin { author, message: self.message, ..Origin::default() },
            operations: self.operations,
        }
        .check()
    }

    /// Checks the caller's rights, and the limits.
    pub(super) fn signed(self, permit: &Permit) -> Result<(RequestHeader, Write), ServiceError> {
        let Self { author, message, operations, stamp } = self;
        operations.iter().try_for_each(|one| permit.check(Need::Config(Right::Write, &one.key)))?;
        let author = match permit.user() {
            Ok((user, _)) if author.is_empty() || author == user => user.into(),
            Ok((user, _)) => format!("{user} ({author:.CLAIMED_AUTHOR_CHARS_MAX$})"),
            Err(_) => author,
        };
        let caller = permit.caller();
        let attempt = stamp.map(|Stamp { time_ms, connection }| Attempt {
            digest: storage::digest(&(&author, caller.client_address(), time_ms, &operations)),
            connection,
            is_conditional: operations.iter().any(|one| one.condition != Condition::Always),
        });
        let origin = Origin { author, address: caller.address.to_string(), time_ms: now_ms(), message };
        let write = Write { origin, operations };
        write.check()?;
        Ok((RequestHeader { principal: permit.principal(&Need::Login), attempt }, write))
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
        let operations = &request.operations;
        let weight = operations.iter().map(Operation::weight).sum();
        let publishes = operations.iter().filter_map(Operation::publication).count();
        let is_staged = operations.len() > 1 && weight > CHUNK_WEIGHT_MAX;
        let began = Instant::now();
        let (signed, permit) = blocking::sized(weight, move || (request.signed(&permit), permit)).await;
        let (header, mut write) = signed?;

        let checked = write.operations.iter().map(|one| match validation {
            Validation::ByNamespace => self.consensus.validates(&one.key.namespace_id()),
            validation => validation == Validation::On,
        });
        if checked.clone().any(|is_checked| is_checked) {
            let checked = checked.collect();
            write.operations = check_syntax(write.operations, checked).await?;
        }
        since += began.elapsed();

        let action = describe(&write.operations);
        let proposed = async {
            match is_staged {
                true => self.write_in_stages(header, write, weight).await,
                false => self.propose(header, Command::Write(write), 0, since).await,
            }
        };
        let revision = self.audited_as(Happening::Write, &permit, action, proposed).await?;
        METRICS.nacos.publishes.add(publishes);
        tracing::debug!(target: CHANGE_LOG, revision = revision.0, caller = ?permit.caller(), "published");
        Ok(revision)
    }

    /// The header is left out until all members know it, so that writes go on during an upgrade.
    pub(super) async fn propose(
        &self,
        header: RequestHeader,
        mut command: Command,
        staged_bytes: usize,
        since: Instant,
    ) -> Result<Revision, ServiceError> {
        if header != RequestHeader::default() && self.consensus.commands() >= CommandVersion::SAFE_DEFAULTS {
            command = Command::Request(header, command.into());
        }
        Ok(self.consensus.propose(command, staged_bytes, since).await??)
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
        header: RequestHeader,
        Write { origin, operations }: Write,
        weight: usize,
    ) -> Result<Revision, ServiceError> {
        let stage = StageId(rand::random());
        let written = async {
            let chunks = self.stage(stage, operations).await?;
            self.propose(header, Command::Commit { stage, chunks, origin }, weight, Instant::now()).await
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

/// For the audit log. The history has each config of a large write.
fn describe(operations: &[Operation]) -> String {
    let is_change =
        |one: &&Operation| !matches!(one.action, Action::Check | Action::Annotate(_) | Action::Claim(_));
    let changes = operations.iter().filter(is_change).collect_vec();
    if changes.is_empty() {
        return format!("adopt {}", name_some(operations.iter().map(|one| &one.key)));
    }
    let verb = match changes.iter().map(|one| &one.action).exactly_one() {
        Ok(Action::Publish(_)) => "publish".into(),
        Ok(Action::Remove) => "remove".into(),
        Ok(Action::PublishVariant(rule, _)) => format!("publish the {} of", rule.name()),
        Ok(Action::RemoveVariant { name, .. }) => format!("remove the {name} of"),
        _ => "change".into(),
    };
    format!("{verb} {}", name_some(changes.iter().map(|one| &one.key)))
}

/// Checks each operation for which `checked` is true, and gives all back.
pub(super) async fn check_syntax(
    operations: Vec<Operation>,
    checked: Vec<bool>,
) -> Result<Vec<Operation>, ServiceError> {
    let to_check = operations.iter().zip(&checked).filter(|(_, is_checked)| **is_checked);
    let sizes = to_check.map(|(operation, _)| operation.weight()).collect_vec();
    let checked = run_syntax_checks(&sizes, move || {
        for (operation, _) in operations.iter().zip(checked).filter(|(_, is_checked)| *is_checked) {
            budget::check()?;
            operation
                .publication()
                .map_or(Ok(None), |publication| publication.check_syntax(&operation.key))?;
        }
        Ok(operations)
    });
    checked.await?
}

static SYNTAX_CHECKS: Semaphore = Semaphore::const_new(1);

/// Runs `checks`, which parses texts of these sizes one after the other.
pub(super) async fn run_syntax_checks<T: Send + 'static>(
    sizes: &[usize],
    checks: impl FnOnce() -> T + Send + 'static,
) -> Result<T, OverBudget> {
    if !blocking::is_large(sizes.iter().sum::<usize>() * SYNTAX_COST) {
        return Ok(checks());
    }
    // The turn comes first, so that the calls in the queue do not all wait for memory that they hold.
    let (turn, before) = (SYNTAX_CHECKS.acquire().await, Mark::now());
    budget::wait_for(cost::of_syntax_check(sizes.iter().copied().max().unwrap_or(0))).await?;
    let checked = blocking::disk(move || (checks(), turn)).await;
    before.rewind();
    Ok(checked.0)
}
