//! The stored forms of openraft's types, whose own encoding may change between its releases.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use base::codec;
use openraft::EntryPayload;
use serde::{Deserialize, Serialize};

use crate::proposal::Proposal;
use crate::types::{Entry, LeaderId, LogId, Member, Membership, NodeId, StoredMembership, Vote};

/// The approximate memory of an entry, without its proposal.
const ENTRY_OVERHEAD_BYTES: usize = 128;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct LogIdRecord {
    term: u64,
    leader: NodeId,
    index: u64,
}

impl From<LogId> for LogIdRecord {
    fn from(id: LogId) -> Self {
        Self { term: id.leader_id.term, leader: id.leader_id.node_id, index: id.index }
    }
}

impl From<LogIdRecord> for LogId {
    fn from(record: LogIdRecord) -> Self {
        let leader = LeaderId { term: record.term, node_id: record.leader };
        Self::new(leader, record.index)
    }
}

#[derive(Serialize, Deserialize)]
pub struct VoteRecord {
    term: u64,
    candidate: NodeId,
    committed: bool,
}

impl From<Vote> for VoteRecord {
    fn from(vote: Vote) -> Self {
        Self { term: vote.leader_id.term, candidate: vote.leader_id.node_id, committed: vote.committed }
    }
}

impl From<VoteRecord> for Vote {
    fn from(record: VoteRecord) -> Self {
        Self { committed: record.committed, ..Self::new(record.term, record.candidate) }
    }
}

#[derive(Serialize, Deserialize)]
struct MembershipRecord {
    /// Two sets while the membership is changing.
    voters: Vec<BTreeSet<NodeId>>,
    members: BTreeMap<NodeId, Member>,
}

impl From<&Membership> for MembershipRecord {
    fn from(membership: &Membership) -> Self {
        Self {
            voters: membership.get_joint_config().clone(),
            members: membership.nodes().map(|(id, member)| (*id, member.clone())).collect(),
        }
    }
}

impl TryFrom<MembershipRecord> for Membership {
    type Error = io::Error;

    fn try_from(record: MembershipRecord) -> io::Result<Self> {
        Self::new(record.voters, record.members).map_err(codec::unreadable)
    }
}

#[derive(Serialize, Deserialize)]
pub struct StoredMembershipRecord {
    since: LogIdRecord,
    membership: MembershipRecord,
}

impl StoredMembershipRecord {
    pub fn new(since: LogId, membership: &Membership) -> Self {
        Self { since: since.into(), membership: membership.into() }
    }
}

impl TryFrom<StoredMembershipRecord> for StoredMembership {
    type Error = io::Error;

    fn try_from(record: StoredMembershipRecord) -> io::Result<Self> {
        Ok(Self::new(Some(record.since.into()), record.membership.try_into()?))
    }
}

#[derive(Serialize, Deserialize)]
enum PayloadRecord {
    Blank,
    Proposal(Proposal),
    Membership(MembershipRecord),
}

#[derive(Serialize, Deserialize)]
pub struct EntryRecord(LogIdRecord, PayloadRecord);

impl EntryRecord {
    pub fn log_id(&self) -> LogId {
        self.0.into()
    }
}

impl From<&Entry> for EntryRecord {
    fn from(entry: &Entry) -> Self {
        let payload = match &entry.payload {
            EntryPayload::Blank => PayloadRecord::Blank,
            EntryPayload::Normal(proposal) => PayloadRecord::Proposal(proposal.clone()),
            EntryPayload::Membership(membership) => PayloadRecord::Membership(membership.into()),
        };
        Self(entry.log_id.into(), payload)
    }
}

impl TryFrom<EntryRecord> for Entry {
    type Error = io::Error;

    fn try_from(EntryRecord(log_id, payload): EntryRecord) -> io::Result<Self> {
        Ok(Self {
            log_id: log_id.into(),
            payload: match payload {
                PayloadRecord::Blank => EntryPayload::Blank,
                PayloadRecord::Proposal(proposal) => EntryPayload::Normal(proposal),
                PayloadRecord::Membership(record) => EntryPayload::Membership(record.try_into()?),
            },
        })
    }
}

pub fn encode_entry(entry: &Entry) -> Vec<u8> {
    codec::encode(&EntryRecord::from(entry))
}

pub fn decode_entry(bytes: &[u8]) -> io::Result<Entry> {
    codec::decode::<EntryRecord>(bytes)?.try_into()
}

/// Returns the size of an entry for limits in bytes.
pub fn entry_bytes(entry: &Entry) -> usize {
    match &entry.payload {
        EntryPayload::Normal(proposal) => ENTRY_OVERHEAD_BYTES + proposal.bytes().len(),
        EntryPayload::Blank | EntryPayload::Membership(_) => ENTRY_OVERHEAD_BYTES,
    }
}
