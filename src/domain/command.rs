use serde::{Deserialize, Serialize};

use super::{AccountEdit, NamespaceEdit, NamespaceId, Operation, Origin, QuotaPatch, Version, Write};

/// What a log entry asks of the state machine.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    Write(Write),
    /// Stores part of a write that is too large for one entry. No reader sees it.
    Stage {
        stage: StageId,
        index: u32,
        chunk: Chunk,
    },
    /// Carries out all chunks of a stage as one write, and drops them unless it is refused.
    Commit {
        stage: StageId,
        chunks: u32,
        origin: Origin,
    },
    Unstage(StageId),
    EditNamespace(NamespaceId, NamespaceEdit),
    SetQuota(NamespaceId, QuotaPatch),
    /// The leader has found these events expired, so that apply needs no clock and no scan.
    DropHistory(Vec<Version>),
    EditAccounts(AccountEdit),
}

/// Drawn at random by the node that takes the write.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct StageId(pub u64);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chunk {
    /// By which the leader finds a stage abandoned.
    pub time_ms: u64,
    pub operations: Vec<Operation>,
}
