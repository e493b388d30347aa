//! The cluster as one node sees it.

use std::sync::Arc;

use futures::future::join_all;
use openraft::LogIdOptionExt;
use openraft::async_runtime::WatchReceiver;

use super::{Consensus, Contact, Vitals, leader};
use crate::domain::{CommandVersion, Revision};
use crate::storage::{ClusterId, Member, NodeId, StoredMembership};

pub struct ClusterStatus {
    pub cluster: Option<ClusterId>,
    pub node: String,
    pub is_member: bool,
    /// `None` while this node is out of touch with a quorum, whoever it last knew to lead.
    pub leader: Option<String>,
    /// In the order of their names.
    pub members: Vec<MemberStatus>,
    pub revision: Revision,
    pub commands: CommandVersion,
    /// See [`Alarms`](crate::domain::Alarms).
    pub undecided_at: Option<Revision>,
}

#[derive(Debug, Clone, Default)]
pub struct MemberStatus {
    pub id: NodeId,
    pub name: String,
    pub address: String,
    pub voter: bool,
    pub is_diverged: bool,
    /// What it last said, if it has said anything since this process started.
    pub vitals: Option<Vitals>,
    /// Whether it answered when it was last asked.
    pub answers: bool,
}

/// Why a node serves no one, whatever its read mode.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Exclusion {
    #[error("this node is no member of its cluster, as it was removed or is yet to be added")]
    NoMember,
    #[error("this node's state differs from that of a majority, and it must be rebuilt")]
    Diverged,
    #[error("this node's directory is a copy or was rolled back, and it waits for the other members")]
    Copied,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Health {
    Ok,
    Down,
    Diverged,
    Copied,
    ShortOfSpace,
    ClockSkew,
    Behind,
    NoQuorum,
}

impl ClusterStatus {
    pub fn leads(&self, member: &MemberStatus) -> bool {
        member.voter && self.leader.as_ref() == Some(&member.name)
    }

    pub fn health(&self, member: &MemberStatus) -> Health {
        match member.live() {
            None => Health::Down,
            Some(_) if member.is_diverged => Health::Diverged,
            Some(vitals) if vitals.is_fenced => Health::Copied,
            Some(vitals) if vitals.is_short_of_space => Health::ShortOfSpace,
            Some(vitals) if vitals.serves_fresh && self.has_skewed_clock(member) => Health::ClockSkew,
            Some(vitals) if vitals.serves_fresh => Health::Ok,
            Some(_) if self.leader.is_some() => Health::Behind,
            Some(_) => Health::NoQuorum,
        }
    }

    /// By how many log entries a member that answers trails the one that is furthest.
    pub fn lag(&self, member: &MemberStatus) -> Option<u64> {
        let furthest =
            self.members.iter().filter_map(MemberStatus::live).map(|vitals| vitals.entries_applied).max()?;
        Some(furthest.saturating_sub(member.live()?.entries_applied))
    }
}

impl MemberStatus {
    pub fn live(&self) -> Option<&Vitals> {
        self.vitals.as_ref().filter(|_| self.answers)
    }

    /// Whether it could lead.
    pub fn is_fit(&self) -> bool {
        !self.is_diverged && self.live().is_some_and(|vitals| !vitals.is_short_of_space && !vitals.is_fenced)
    }

    pub(super) fn member(&self) -> Member {
        Member { name: self.name.clone(), address: self.address.clone() }
    }
}

impl Consensus {
    /// By the last survey, which is about a second old.
    pub fn status(&self) -> ClusterStatus {
        let (membership, standing) = (self.membership(), self.local.progress.standing().clone());
        let members = membership.nodes().map(|(&id, member)| {
            let (vitals, answers) = match self.local.directory.get(id) {
                _ if id == self.local.id => (Some(self.vitals()), true),
                Some(heard) => (Some(heard.vitals), heard.answers),
                None => (None, false),
            };
            MemberStatus {
                id,
                name: member.name.clone(),
                address: member.address.clone(),
                voter: membership.voter_ids().any(|voter| voter == id),
                is_diverged: standing.alarms.diverged.contains(&id.0),
                vitals,
                answers,
            }
        });
        let mut members: Vec<_> = members.collect();
        members.sort_by(|a, b| (&a.name, !a.voter).cmp(&(&b.name, !b.voter)));

        let in_contact = *self.contact().borrow() == Contact::Held;
        ClusterStatus {
            cluster: self.local.cluster(),
            node: self.local.name.clone(),
            is_member: self.is_member(),
            leader: leader::current(&self.raft).filter(|_| in_contact).map(|leader| leader.member.name),
            members,
            revision: self.local.progress.applied().revision,
            commands: standing.commands,
            undecided_at: standing.alarms.undecided_at,
        }
    }

    /// The same, with each member asked now.
    pub async fn roll_call(&self) -> ClusterStatus {
        let mut status = self.status();
        let others = status.members.iter_mut().filter(|member| member.id != self.local.id);
        let calls = others.map(async |member| {
            let vitals = self.links.to(member.id, &member.member()).vitals().await;
            member.answers = vitals.is_some();
            member.vitals = vitals.or(member.vitals.take());
        });
        join_all(calls.collect::<Vec<_>>()).await;
        status
    }

    pub fn exclusion(&self) -> Option<Exclusion> {
        if self.has_state() && !self.is_member() {
            Some(Exclusion::NoMember)
        } else if self.local.copy_guard.is_fenced() {
            Some(Exclusion::Copied)
        } else {
            self.local.is_diverged().then_some(Exclusion::Diverged)
        }
    }

    pub fn is_diverged(&self) -> bool {
        self.local.is_diverged()
    }

    pub fn is_leader(&self) -> bool {
        leader::current(&self.raft).is_some_and(|leader| leader.id.node_id == self.local.id)
    }

    /// A node that `--peers` names is meant to vote.
    pub fn awaits_promotion(&self) -> bool {
        self.local.peers.get(&self.local.name).is_some()
            && !self.raft.voter_ids().any(|voter| voter == self.local.id)
    }

    /// Whether this node has ever held any of its cluster's state.
    pub fn has_state(&self) -> bool {
        self.local.progress.applied().last.is_some()
    }

    /// The entries in this node's log that it has not applied.
    pub fn apply_backlog(&self) -> u64 {
        let logged = self.raft.metrics().borrow_watched().last_log_index.map_or(0, |last| last + 1);
        logged.saturating_sub(self.local.progress.applied().last.next_index())
    }

    pub fn free_bytes(&self) -> u64 {
        self.local.space.free_bytes()
    }

    pub(super) fn is_member(&self) -> bool {
        self.local.id.is_member(&self.membership(), self.local.removed_at())
    }

    /// The latest in this node's log, committed or not.
    pub(super) fn membership(&self) -> Arc<StoredMembership> {
        self.server_metrics.borrow_watched().membership_config.clone()
    }
}
