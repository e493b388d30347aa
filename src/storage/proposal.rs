use std::{fmt, io};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::codec;
use crate::domain::{Command, Content, Invalid};

/// Lets the node that took a request know its entry when it applies it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ticket {
    /// Drawn at random by each process.
    pub process: u64,
    pub sequence: u64,
}

/// A ticket and a command, encoded once. The same bytes are forwarded, logged and replicated.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proposal(Bytes);

impl Proposal {
    pub const BYTES_MAX: usize = Content::BYTES_MAX + (1 << 20);

    pub fn new(ticket: Ticket, command: &Command) -> Result<Self, Invalid> {
        let bytes = codec::encode(&(ticket, command));
        if bytes.len() > Self::BYTES_MAX {
            return Err(Invalid::WriteTooLarge { bytes: bytes.len(), limit: Self::BYTES_MAX });
        }
        Ok(Self(bytes.into()))
    }

    /// Takes a proposal from another node. An entry that cannot be decoded stops every node that
    /// applies it, so none may enter the log.
    pub fn from_bytes(bytes: Bytes) -> io::Result<Self> {
        if bytes.len() > Self::BYTES_MAX {
            return Err(codec::unreadable("it is larger than any log entry"));
        }
        let proposal = Self(bytes);
        proposal.decode()?;
        Ok(proposal)
    }

    pub fn bytes(&self) -> &Bytes {
        &self.0
    }

    /// It decodes no large one, as those that free space hold no content.
    pub fn frees_space(&self) -> bool {
        self.0.len() < (1 << 20) && self.decode().is_ok_and(|(_, command)| command.frees_space())
    }

    pub(super) fn decode(&self) -> io::Result<(Ticket, Command)> {
        codec::decode(&self.0)
    }
}

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} bytes>", self.0.len())
    }
}

impl fmt::Debug for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
