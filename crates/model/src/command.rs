//! The commands in the Raft log. A new kind goes at the end of [`Command`], and gets a new [`CommandVersion`].

use std::fmt::Debug;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::auth::account::AccountEdit;
use crate::cluster::{Alarms, CommandVersion, VerificationResult};
use crate::config::namespace::{NamespaceEdit, QuotaPatch};
use crate::config::namespace_id::NamespaceId;
use crate::config::origin::Origin;
use crate::config::write::{Operation, Write};
use crate::request::RequestHeader;
use crate::revision::Version;

/// What a log entry asks of the state machine.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    Write(Write),
    /// Stores part of a write that is too large for one entry. No reader sees it.
    Prepare {
        txn: TxnId,
        index: u32,
        chunk: WriteChunk,
    },
    /// Carries out all chunks of a stage as one write, and drops them unless it is refused.
    Commit {
        txn: TxnId,
        chunks: u32,
        origin: Origin,
    },
    Abort(TxnId),
    EditNamespace(NamespaceId, NamespaceEdit),
    SetQuota(NamespaceId, QuotaPatch),
    /// The leader has found these events expired, so that apply needs no clock and no scan.
    DropHistory(Vec<Version>),
    EditAccounts(AccountEdit),
    RaiseVersion(CommandVersion),
    /// Each node keeps its state as it is here for a while, so that they can be compared.
    ConsistencyCheck(ConsistencyCheckId),
    SetAlarms(Alarms),
    /// Stores part of a backup. No reader sees it.
    PrepareBackup {
        txn: TxnId,
        index: u32,
        chunk: BackupChunk,
    },
    /// Puts the staged backup in the place of the state, and begins an epoch.
    Restore {
        txn: TxnId,
        chunks: u32,
        time_ms: u64,
    },
    BeginEpoch {
        time_ms: u64,
    },
    SetValidation(NamespaceId, bool),
    /// Raises and clears the alarms. See [`Alarms::updated`].
    RecordVerification(VerificationResult),
    /// Another command, which a client's call has asked for.
    Request(RequestHeader, Box<Command>),
}

impl Command {
    /// Whether a node that is short of disk space still takes it.
    pub fn frees_space(&self) -> bool {
        match self.inner() {
            Self::Write(Write { operations, .. })
            | Self::Prepare { chunk: WriteChunk { operations, .. }, .. } => {
                operations.iter().all(|operation| operation.publication().is_none())
            }
            // A commit replaces chunks that are stored already, and it may be that of a large removal.
            Self::Commit { .. } | Self::Abort(_) | Self::DropHistory(_) => true,
            _ => false,
        }
    }

    /// The command itself, without a request's header.
    pub fn inner(&self) -> &Self {
        if let Self::Request(_, command) = self { command } else { self }
    }

    /// The first that has it.
    pub fn version(&self) -> CommandVersion {
        match self {
            Self::Write(Write { operations, .. })
            | Self::Prepare { chunk: WriteChunk { operations, .. }, .. } => {
                operations.iter().map(Operation::version).max().unwrap_or_default()
            }
            Self::Commit { .. }
            | Self::Abort(_)
            | Self::EditNamespace(..)
            | Self::SetQuota(..)
            | Self::DropHistory(_) => CommandVersion::FIRST,
            Self::EditAccounts(edit) => edit.version(),
            Self::Request(_, command) => command.version().max(CommandVersion::SAFE_DEFAULTS),
            Self::RaiseVersion(_)
            | Self::ConsistencyCheck(_)
            | Self::SetAlarms(_)
            | Self::PrepareBackup { .. }
            | Self::Restore { .. }
            | Self::BeginEpoch { .. } => CommandVersion::OPERATIONS,
            Self::SetValidation(..) => CommandVersion::RELEASES,
            Self::RecordVerification(_) => CommandVersion::SAFE_DEFAULTS,
        }
    }
}

/// Drawn at random by the node that compares.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConsistencyCheckId(pub u64);

/// Drawn at random by the node that takes the write.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct TxnId(pub u64);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WriteChunk {
    /// By which the leader finds a stage abandoned.
    pub time_ms: u64,
    pub operations: Vec<Operation>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BackupChunk {
    /// As in a [`WriteChunk`].
    pub time_ms: u64,
    /// Keys and values, as they are stored.
    pub records: Vec<(Bytes, Bytes)>,
}
