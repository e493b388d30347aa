//! Makes one survivor's data the start of a new cluster, when a majority is lost for good.

use std::collections::BTreeMap;
use std::io;

use itertools::Itertools;
use openraft::EntryPayload;
use rocksdb::{IteratorMode, WriteBatch};

use super::log_writer::LogEdit;
use super::records::VoteRecord;
use super::{
    ClusterId, Database, Entry, Identity, LeaderId, LogId, Member, Membership, NodeId, Ousting, Proposal,
    Ticket, Vote, codec, keys, log,
};
use crate::domain::{Command, CommandVersion, Revision, Write};

/// What a stopped node holds.
pub struct Survivor {
    pub identity: Identity,
    pub cluster: ClusterId,
    pub revision: Revision,
    /// Of two survivors, the one with the later entry has lost less.
    pub last_entry: LogId,
    /// Entries that it has not applied, and will.
    pub pending: u64,
    pub others: Vec<String>,
    pub is_diverged: bool,
    /// The cluster has gone on without it.
    pub was_removed: bool,
    /// The cluster that a recovery has already made of another member.
    pub superseded_by: Option<ClusterId>,
    own: Member,
    applied: Option<LogId>,
    vote: Option<Vote>,
}

impl Database {
    /// `None` if the node has never held any state.
    pub fn survivor(&self) -> io::Result<Option<Survivor>> {
        let view = self.view()?;
        let (meta, logged) =
            (view.meta()?, log::stored(self, 0..u64::MAX, IteratorMode::End).next().transpose()?);
        let (Some(identity @ Identity { cluster: Some(cluster), .. }), Some(applied)) =
            (self.identity()?, meta.last_log_id)
        else {
            return Ok(None);
        };
        let last_entry = logged.map_or(applied, |entry| entry.log_id.max(applied));
        let (members, id) = (meta.last_membership, identity.node);
        let (removed_at, superseded_by) = match self.ousting()? {
            Some(Ousting::RemovedAt(entry)) => (Some(entry), None),
            Some(Ousting::SupersededBy(cluster)) => (None, Some(cluster)),
            None => (None, None),
        };
        Ok(Some(Survivor {
            was_removed: !id.is_member(&members, removed_at),
            superseded_by,
            cluster,
            revision: view.counters()?.revision,
            last_entry,
            pending: last_entry.index - applied.index,
            others: members
                .nodes()
                .filter(|(other, _)| **other != id)
                .map(|(_, other)| other.name.clone())
                .sorted()
                .collect(),
            is_diverged: view.standing()?.alarms.diverged.contains(&id.0),
            own: members
                .get_node(&id)
                .cloned()
                .unwrap_or(Member { name: identity.name.clone(), address: String::new() }),
            applied: meta.last_log_id,
            vote: self.log_record::<VoteRecord>(keys::VOTE)?.map(Vote::from),
            identity,
        }))
    }

    /// It is one write, and leaves the state alone: the next start elects the node and applies the rest.
    pub fn recover(&self, survivor: Survivor, cluster: ClusterId, time_ms: u64) -> io::Result<()> {
        let Survivor { identity, last_entry, own, .. } = survivor;
        let last_term = survivor.vote.map_or(0, |vote| vote.leader_id.term).max(last_entry.leader_id.term);
        let leader = LeaderId { term: last_term + 1, node_id: identity.node };

        let payloads = founding_payloads(identity.node, own, cluster, time_ms)?;
        let indexes = last_entry.index + 1..;
        let entries = indexes
            .zip(payloads)
            .map(|(index, payload)| Entry { log_id: LogId::new(leader, index), payload });

        let (mut batch, family) = (WriteBatch::default(), self.log_family());
        // After a snapshot the log may end before the state, and it must have no gap.
        let edits = (survivor.applied == Some(last_entry))
            .then_some(LogEdit::Purge { from: 0, last: last_entry })
            .into_iter()
            .chain([
                LogEdit::TruncateFrom(last_entry.index + 1),
                LogEdit::Append(entries.collect()),
                LogEdit::SaveVote(Vote::new(leader.term, identity.node)),
            ]);
        edits.for_each(|edit| edit.add_to(&mut batch, self));
        let former = [self.former_clusters()?, vec![survivor.cluster]].concat();
        batch.put_cf(family, keys::FORMER_CLUSTERS, codec::encode(&former));
        batch.put_cf(family, keys::IDENTITY, codec::encode(&Identity { cluster: Some(cluster), ..identity }));
        batch.delete_cf(family, keys::OUSTING);
        self.write(batch)?;
        self.set_copy(false)
    }

    /// Makes a new database that of a new cluster's only member. The writes go into its log, so that
    /// its first start applies them before it answers anyone.
    pub fn bootstrap_with(
        &self,
        name: String,
        time_ms: u64,
        writes: impl Iterator<Item = io::Result<Write>>,
    ) -> io::Result<()> {
        let (node, cluster) = (NodeId(rand::random()), ClusterId(rand::random()));
        let (leader, own) =
            (LeaderId { term: 1, node_id: node }, Member { name: name.clone(), address: String::new() });
        let founding = founding_payloads(node, own, cluster, time_ms)?;
        let writes = (founding.len() as u64..)
            .zip(writes)
            .map(|(sequence, write)| payload(cluster, sequence, &Command::Write(write?)));
        let edit = |edit: LogEdit| {
            let mut batch = WriteBatch::default();
            edit.add_to(&mut batch, self);
            self.write(batch)
        };
        for (index, payload) in (0..).zip(founding.into_iter().map(Ok).chain(writes)) {
            edit(LogEdit::Append(vec![Entry { log_id: LogId::new(leader, index), payload: payload? }]))?;
        }
        edit(LogEdit::SaveVote(Vote::new(leader.term, node)))?;
        self.save_identity(&Identity { node, name, cluster: Some(cluster) })
    }
}

type Payload = EntryPayload<Proposal, NodeId, Member>;

/// The entries that make `node` the only member, and begin an epoch.
fn founding_payloads(
    node: NodeId,
    own: Member,
    cluster: ClusterId,
    time_ms: u64,
) -> io::Result<Vec<Payload>> {
    let membership = Membership::new(vec![[node].into()], BTreeMap::from([(node, own)]));
    let membership = membership.map(EntryPayload::Membership).map_err(io::Error::other);
    let commands = [
        Command::RaiseVersion(CommandVersion::OPERATIONS),
        Command::SetAlarms(Default::default()),
        Command::BeginEpoch { time_ms },
    ];
    let commands = (0..).zip(commands).map(|(sequence, command)| payload(cluster, sequence, &command));
    std::iter::once(membership).chain(commands).collect()
}

fn payload(cluster: ClusterId, sequence: u64, command: &Command) -> io::Result<Payload> {
    let proposal = Proposal::new(Ticket { process: cluster.0, sequence }, command);
    proposal.map(EntryPayload::Normal).map_err(io::Error::other)
}
