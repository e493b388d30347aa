//! A command as the log holds it, and the state machine's response to it.

use std::{fmt, io};

use base::codec;
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The state's revision after a command, or the state machine's encoded reason for rejecting it.
pub type Response = Result<u64, Bytes>;

/// Lets the node that has proposed a command recognise it when it applies it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RequestId {
    /// A random id of the proposing process.
    pub process: u64,
    pub sequence: u64,
}

/// A request id and a command, encoded once. The same bytes are forwarded, logged and replicated.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proposal(Bytes);

#[derive(Debug, thiserror::Error)]
#[error("the command has {bytes} bytes, and a log entry holds {}", Proposal::BYTES_MAX)]
pub struct ProposalTooLarge {
    pub bytes: usize,
}

impl Proposal {
    pub const BYTES_MAX: usize = 11 << 20;

    pub fn new(id: RequestId, command: &impl Serialize) -> Result<Self, ProposalTooLarge> {
        Self::from_bytes(codec::encode(&(id, command)).into())
    }

    pub fn from_bytes(bytes: Bytes) -> Result<Self, ProposalTooLarge> {
        if bytes.len() > Self::BYTES_MAX {
            Err(ProposalTooLarge { bytes: bytes.len() })
        } else {
            Ok(Self(bytes))
        }
    }

    pub fn bytes(&self) -> &Bytes {
        &self.0
    }

    pub fn decode<C: DeserializeOwned>(&self) -> io::Result<(RequestId, C)> {
        codec::decode(&self.0)
    }
}

/// A command may hold secrets, so this shows only its size.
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
