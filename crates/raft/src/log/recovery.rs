//! Makes the data of a stopped node the start of a new cluster, like etcd's `--force-new-cluster`.

use std::collections::BTreeMap;
use std::io;

use base::env::Env;
use itertools::Itertools;
use serde::Serialize;

use crate::log::hard_state::{HardState, Identity, LogEdit, Tombstone, is_member};
use crate::log::storage::LocalStorage;
use crate::log::stored::StoredLog;
use crate::proposal::{Proposal, RequestId};
use crate::types::{
    ClusterId, Entry, LeaderId, LogId, Member, Membership, NodeId, Payload, SnapshotMeta, Vote,
};

/// What a forced recovery needs to know about a stopped node.
pub struct RecoveryInfo {
    pub identity: Identity,
    pub cluster: ClusterId,
    /// Of two nodes, the one with the later entry has lost less.
    pub last_entry: LogId,
    /// The number of entries that the node has not applied, and will.
    pub pending: u64,
    /// The names of the other members.
    pub others: Vec<String>,
    /// Whether the node was removed from its cluster.
    pub was_removed: bool,
    /// The cluster that a forced recovery has already created from another member.
    pub superseded_by: Option<ClusterId>,
    own: Member,
    applied: LogId,
    vote: Option<Vote>,
}

impl RecoveryInfo {
    /// `state` is the metadata of the node's state. Returns `None` if the node has never held any.
    pub fn read(log: &StoredLog, state: SnapshotMeta) -> Option<Self> {
        let HardState { identity, vote, tombstone, .. } = log.hard_state();
        let (identity, applied) = identity.zip(state.last_log_id)?;
        let (cluster, last_entry) =
            (identity.cluster?, log.last_log_id().map_or(applied, |last| last.max(applied)));
        let (members, id) = (state.last_membership, identity.node);
        let others = members.nodes().filter(|(other, _)| **other != id).map(|(_, other)| other.name.clone());
        let unlisted = || Member { name: identity.name.clone(), address: String::new() };
        Some(Self {
            cluster,
            last_entry,
            pending: last_entry.index - applied.index,
            others: others.sorted().collect(),
            was_removed: !is_member(id, &members, tombstone.and_then(Tombstone::removed_at)),
            superseded_by: match tombstone {
                Some(Tombstone::SupersededBy(cluster)) => Some(cluster),
                _ => None,
            },
            own: members.get_node(&id).cloned().unwrap_or_else(unlisted),
            applied,
            vote,
            identity,
        })
    }

    /// Makes the node the only member of `cluster`, and appends `commands`. That is one write, which leaves
    /// the state alone: the next start elects the node, and applies the rest of its log.
    pub fn force_new_cluster<C: Serialize>(
        self,
        storage: &LocalStorage,
        cluster: ClusterId,
        commands: impl Iterator<Item = C>,
    ) -> io::Result<()> {
        let Self { identity, last_entry, .. } = self;
        let last_term = self.vote.map_or(0, |vote| vote.leader_id.term).max(last_entry.leader_id.term);
        let first =
            LogId::new(LeaderId { term: last_term + 1, node_id: identity.node }, last_entry.index + 1);
        let former = [storage.log().hard_state().former_clusters, vec![self.cluster]].concat();
        // The log may end before the state, or lack old segments, and it must have no gap.
        storage.write_and_sync(&[
            LogEdit::PurgeUpTo(self.applied),
            LogEdit::TruncateFrom(first.index),
            LogEdit::Append(first_entries(first, self.own, cluster, commands.map(Ok)).try_collect()?),
            LogEdit::SaveVote(Vote::new(first.leader_id.term, identity.node)),
            LogEdit::SaveFormerClusters(former),
            LogEdit::SaveIdentity(Identity { cluster: Some(cluster), ..identity }),
            LogEdit::SetTombstone(None),
        ])?;
        storage.set_copy(false)
    }
}

/// Initializes empty storage as the only member of a new cluster. `commands` go into the log, so that the
/// first start applies them before it serves any client.
pub fn bootstrap_offline<C: Serialize>(
    env: &Env,
    storage: &LocalStorage,
    name: String,
    commands: impl Iterator<Item = io::Result<C>>,
) -> io::Result<()> {
    let (node, cluster) = (NodeId(env.random_u64()), ClusterId(env.random_u64()));
    let (leader, own) =
        (LeaderId { term: 1, node_id: node }, Member { name: name.clone(), address: String::new() });
    for entry in first_entries(LogId::new(leader, 0), own, cluster, commands) {
        storage.write(&[&LogEdit::Append(vec![entry?])])?;
    }
    let identity = Identity { node, name, cluster: Some(cluster) };
    storage
        .write_and_sync(&[LogEdit::SaveVote(Vote::new(leader.term, node)), LogEdit::SaveIdentity(identity)])
}

/// Returns the entry that makes the leader of `first` the only member, and then one for each command.
fn first_entries<C: Serialize>(
    first: LogId,
    own: Member,
    cluster: ClusterId,
    commands: impl Iterator<Item = io::Result<C>>,
) -> impl Iterator<Item = io::Result<Entry>> {
    let node = first.leader_id.node_id;
    let membership = Membership::new(vec![[node].into()], BTreeMap::from([(node, own)]));
    let proposals = (0..).zip(commands).map(move |(sequence, command)| {
        let proposal = Proposal::new(RequestId { process: cluster.0, sequence }, &command?);
        proposal.map(Payload::Normal).map_err(io::Error::other)
    });
    let payloads =
        std::iter::once(membership.map(Payload::Membership).map_err(io::Error::other)).chain(proposals);
    (first.index..).zip(payloads).map(move |(index, payload)| {
        Ok(Entry { log_id: LogId::new(first.leader_id, index), payload: payload? })
    })
}
