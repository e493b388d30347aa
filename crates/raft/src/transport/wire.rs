//! Translates between openraft's messages and the peer protocol.

use std::ops::RangeInclusive;

use base::codec::{RECORD_VERSION, RECORD_VERSIONS};
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, TransferLeaderRequest, VoteRequest, VoteResponse,
};
use tonic::Status;

use self::pb::append_reply;
use crate::log::position::{ProcessPosition, SyncPosition};
use crate::log::records::{decode_entry, encode_entry};
use crate::types::{LeaderId, LogId, NodeId, Types, Vote};

pub mod pb {
    tonic::include_proto!("raftconf.peer");
}

/// The versions that this node speaks.
pub const VERSIONS: pb::Versions = pb::Versions { protocol: 2, format: RECORD_VERSION as u32 };
/// The protocol versions that this node accepts.
const PROTOCOL_VERSIONS: RangeInclusive<u32> = 2..=VERSIONS.protocol;
pub const ENVELOPE_KEY: &str = "raftconf-envelope-bin";

/// Larger than a full batch of entries or records that ends with the largest possible one.
pub const MESSAGE_BYTES_MAX: usize = 16 << 20;

/// Log entries and snapshots travel as they are stored, so the version of a peer's records counts too.
pub fn is_compatible(versions: Option<pb::Versions>) -> bool {
    versions.is_some_and(|pb::Versions { protocol, format }| {
        PROTOCOL_VERSIONS.contains(&protocol)
            && u8::try_from(format).is_ok_and(|format| RECORD_VERSIONS.contains(&format))
    })
}

/// Converts a field that must be present.
pub fn required<P, T: TryFrom<P, Error = Status>>(field: Option<P>) -> Result<T, Status> {
    field.ok_or_else(incomplete)?.try_into()
}

pub fn optional<P, T: TryFrom<P, Error = Status>>(field: Option<P>) -> Result<Option<T>, Status> {
    field.map(T::try_from).transpose()
}

pub fn incomplete() -> Status {
    Status::invalid_argument("a peer message lacks a required field")
}

impl From<LeaderId> for pb::LeaderId {
    fn from(id: LeaderId) -> Self {
        Self { term: id.term, node: id.node_id.0 }
    }
}

impl TryFrom<pb::LeaderId> for LeaderId {
    type Error = Status;

    fn try_from(id: pb::LeaderId) -> Result<Self, Status> {
        Ok(Self { term: id.term, node_id: NodeId(id.node) })
    }
}

impl From<LogId> for pb::LogId {
    fn from(id: LogId) -> Self {
        Self { leader: Some(id.leader_id.into()), index: id.index }
    }
}

impl TryFrom<pb::LogId> for LogId {
    type Error = Status;

    fn try_from(id: pb::LogId) -> Result<Self, Status> {
        Ok(Self::new(required(id.leader)?, id.index))
    }
}

impl From<ProcessPosition> for pb::ProcessPosition {
    fn from(ProcessPosition { process, position }: ProcessPosition) -> Self {
        Self { process, epoch: position.epoch, sequence: position.sequence }
    }
}

impl TryFrom<pb::ProcessPosition> for ProcessPosition {
    type Error = Status;

    fn try_from(
        pb::ProcessPosition { process, epoch, sequence }: pb::ProcessPosition,
    ) -> Result<Self, Status> {
        Ok(Self { process, position: SyncPosition { epoch, sequence } })
    }
}

impl From<Vote> for pb::Vote {
    fn from(vote: Vote) -> Self {
        Self { leader: Some(vote.leader_id.into()), committed: vote.committed }
    }
}

impl TryFrom<pb::Vote> for Vote {
    type Error = Status;

    fn try_from(vote: pb::Vote) -> Result<Self, Status> {
        Ok(Self { leader_id: required(vote.leader)?, committed: vote.committed })
    }
}

impl From<VoteRequest<Types>> for pb::VoteRequest {
    fn from(request: VoteRequest<Types>) -> Self {
        Self {
            vote: Some(request.vote.into()),
            last_log_id: request.last_log_id.map(Into::into),
            leadership_transfer: request.leadership_transfer_from.is_some(),
        }
    }
}

impl TryFrom<pb::VoteRequest> for VoteRequest<Types> {
    type Error = Status;

    fn try_from(request: pb::VoteRequest) -> Result<Self, Status> {
        Ok(Self {
            vote: required(request.vote)?,
            last_log_id: optional(request.last_log_id)?,
            // The receiver fills this in from its own vote.
            leadership_transfer_from: None,
        })
    }
}

impl From<VoteResponse<Types>> for pb::VoteReply {
    fn from(reply: VoteResponse<Types>) -> Self {
        Self {
            vote: Some(reply.vote.into()),
            last_log_id: reply.last_log_id.map(Into::into),
            granted: reply.vote_granted,
        }
    }
}

impl TryFrom<pb::VoteReply> for VoteResponse<Types> {
    type Error = Status;

    fn try_from(reply: pb::VoteReply) -> Result<Self, Status> {
        Ok(Self {
            vote: required(reply.vote)?,
            last_log_id: optional(reply.last_log_id)?,
            vote_granted: reply.granted,
        })
    }
}

impl From<AppendEntriesRequest<Types>> for pb::AppendRequest {
    fn from(request: AppendEntriesRequest<Types>) -> Self {
        Self {
            vote: Some(request.vote.into()),
            previous: request.prev_log_id.map(Into::into),
            committed: request.leader_commit.map(Into::into),
            entries: request.entries.iter().map(|entry| encode_entry(entry).into()).collect(),
        }
    }
}

impl TryFrom<pb::AppendRequest> for AppendEntriesRequest<Types> {
    type Error = Status;

    fn try_from(request: pb::AppendRequest) -> Result<Self, Status> {
        Ok(Self {
            vote: required(request.vote)?,
            prev_log_id: optional(request.previous)?,
            leader_commit: optional(request.committed)?,
            entries: request.entries.iter().map(|bytes| decode_entry(bytes)).collect::<Result<_, _>>()?,
        })
    }
}

impl From<AppendResult<Types>> for pb::AppendReply {
    fn from(result: AppendResult<Types>) -> Self {
        let result = match result {
            Ok(matched) => {
                append_reply::Result::Matched(append_reply::Matched { up_to: matched.map(Into::into) })
            }
            Err(AppendError::Conflict { log_id, .. }) => append_reply::Result::Conflict(log_id.into()),
            Err(AppendError::HigherVote(vote)) => append_reply::Result::HigherVote(vote.into()),
        };
        Self { result: Some(result) }
    }
}

impl TryFrom<pb::AppendReply> for AppendResult<Types> {
    type Error = Status;

    fn try_from(reply: pb::AppendReply) -> Result<Self, Status> {
        Ok(match reply.result.ok_or_else(incomplete)? {
            append_reply::Result::Matched(matched) => Ok(optional(matched.up_to)?),
            append_reply::Result::Conflict(id) => {
                Err(AppendError::Conflict { log_id: id.try_into()?, hint: None })
            }
            append_reply::Result::HigherVote(vote) => Err(AppendError::HigherVote(vote.try_into()?)),
        })
    }
}

impl From<TransferLeaderRequest<Types>> for pb::TransferRequest {
    fn from(request: TransferLeaderRequest<Types>) -> Self {
        Self {
            from: Some((*request.from_leader()).into()),
            to: request.to_node_id().0,
            last_log_id: request.last_log_id().copied().map(Into::into),
        }
    }
}

impl TryFrom<pb::TransferRequest> for TransferLeaderRequest<Types> {
    type Error = Status;

    fn try_from(request: pb::TransferRequest) -> Result<Self, Status> {
        Ok(Self::new(required(request.from)?, NodeId(request.to), optional(request.last_log_id)?))
    }
}

#[cfg(test)]
mod tests {
    use base::fuzz;
    use prost::Message;

    use super::*;
    use crate::types::Entry;

    #[test]
    fn fuzzed_messages_are_rejected_or_round_trip() {
        let leader = Some(pb::LeaderId { term: 2, node: 7 });
        let (vote, id) = (Some(pb::Vote { leader, committed: true }), Some(pb::LogId { leader, index: 3 }));
        let entry = Entry { log_id: required(id).unwrap(), payload: openraft::EntryPayload::Blank };
        let samples = [
            pb::AppendRequest {
                vote,
                previous: id,
                committed: id,
                entries: vec![encode_entry(&entry).into()],
            }
            .encode_to_vec(),
            pb::VoteRequest { vote, last_log_id: id, leadership_transfer: true }.encode_to_vec(),
            pb::TransferRequest { from: vote, to: 8, last_log_id: id }.encode_to_vec(),
        ];
        fn round_trip<Wire: Message + Default + From<T>, T: TryFrom<Wire>>(bytes: &[u8]) {
            if let Some(read) = Wire::decode(bytes).ok().and_then(|wire| T::try_from(wire).ok()) {
                assert!(T::try_from(read.into()).is_ok());
            }
        }
        fuzz::run(&samples, |bytes| {
            round_trip::<pb::AppendRequest, AppendEntriesRequest<Types>>(bytes);
            round_trip::<pb::VoteRequest, VoteRequest<Types>>(bytes);
            round_trip::<pb::TransferRequest, TransferLeaderRequest<Types>>(bytes);
        });
    }
}
