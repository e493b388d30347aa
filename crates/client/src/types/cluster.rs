//! The members, and backups.

pub use model::backup::BackupHeader;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Cluster<M> {
    pub id: Option<String>,
    pub node: String,
    /// If it is none, the rest is what it last knew.
    pub is_member: bool,
    pub leader: Option<String>,
    pub revision: u64,
    pub command_version: u32,
    /// The revision at which states were found to differ, with no majority to say which is right.
    pub undecided_at: Option<u64>,
    pub members: Vec<M>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Member {
    pub name: String,
    pub id: String,
    pub address: Option<String>,
    pub voter: bool,
}

/// A member, and what it says when it is asked. The options are null if it does not answer.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Report {
    #[serde(flatten)]
    pub member: Member,
    pub role: String,
    pub state: String,
    pub revision: Option<u64>,
    pub lag: Option<u64>,
    /// How far its clock is ahead of the median of the voters' clocks.
    pub clock_skew_ms: Option<i64>,
    pub release: Option<String>,
    pub command_version: Option<u32>,
    pub connections: Option<u64>,
    pub polls: Option<u64>,
    pub snapshot_bytes: Option<u64>,
    pub client_address: Option<String>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Plan {
    pub dry_run: bool,
    pub steps: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Verification {
    /// Whether all members agree, and had content and a dump that matched the md5s.
    pub ok: bool,
    pub revision: u64,
    pub members: Vec<Finding>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Finding {
    pub name: String,
    pub verdict: String,
    pub hash: Option<String>,
    pub dump_faults: Option<u64>,
    pub content_faults: Option<u64>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Restored {
    pub dry_run: bool,
    /// What the file says about itself.
    #[schema(value_type = Option<Object>)]
    pub backup: Option<BackupHeader>,
    pub revision: Option<u64>,
}

/// It carries what a client derives from the cluster secret, which itself never travels.
pub const PROOF_HEADER: &str = "Raftconf-Proof";

#[derive(Serialize, Deserialize, ToSchema)]
pub struct StaleServing {
    pub node: String,
    pub seconds: u32,
    /// A node that has a quorum still gives fresh answers.
    pub has_quorum: bool,
}
