//! Validates an operator's membership change, and describes its effect on the quorum.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::membership::status::{ClusterStatus, MemberStatus};
use crate::types::{Member, NodeId};

/// A member that lags by at most this many entries can vote without delaying commits.
pub const CAUGHT_UP_ENTRIES: u64 = 1000;

/// A change that an operator asks for. Members are identified by name.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum MemberChange {
    Add(Member),
    Promote(String),
    Remove(String),
    /// `None` leaves the choice to the leader.
    Transfer(Option<String>),
}

/// What a change does, in words for the operator.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ChangePlan {
    /// Empty if there is nothing to change.
    pub steps: Vec<String>,
    pub notes: Vec<String>,
}

/// Why a change was not made.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum MembershipError {
    #[error("no member is named {name:?}; the members are {members}")]
    NoSuchMember { name: String, members: String },
    #[error("{0}")]
    Refused(String),
    /// The request is safe to retry.
    #[error("the cluster has no leader with a quorum, or is changing its members; try again")]
    Unavailable,
    #[error("no majority confirmed the change in time, and it may still take effect; look at the status")]
    Unknown,
}

/// What the leader does first.
#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    Change(MembershipChange),
    /// Transfers leadership to one of these nodes.
    TransferLeadership(Vec<NodeId>),
}

pub type MembershipChange = openraft::ChangeMembers<NodeId, Member>;

pub type Planned = Result<(Option<Action>, ChangePlan), MembershipError>;

fn refuse<T>(cause: String) -> Result<T, MembershipError> {
    Err(MembershipError::Refused(cause))
}

fn nothing_to_do(note: String) -> Planned {
    Ok((None, ChangePlan { steps: Vec::new(), notes: vec![note] }))
}

/// Plans changes from a round of probes that the leader has just made.
pub struct Planner<'a> {
    pub status: &'a ClusterStatus,
    pub leader: NodeId,
}

impl Planner<'_> {
    /// `id` is the id of the node that answered the probe of `new`.
    pub fn add(&self, id: NodeId, new: &Member) -> Planned {
        let Member { name, address } = new;
        if self.status.members.iter().any(|member| member.id == id) {
            return nothing_to_do(format!("{name} is a member already"));
        } else if let Ok(member) = self.named(name) {
            return refuse(format!(
                "a member at {} is named {name} already; remove it first, or choose another name",
                member.address
            ));
        }
        let steps = vec![format!("add {name} at {address} as a learner, and copy the data to it")];
        Ok((
            Some(Action::Change(MembershipChange::AddNodes([(id, new.clone())].into()))),
            ChangePlan { steps, notes: Vec::new() },
        ))
    }

    pub fn promote(&self, name: &str) -> Planned {
        let member = self.named(name)?;
        if member.voter {
            return nothing_to_do(format!("{name} votes already"));
        }
        self.check_fit(member, "vote")?;
        let notes = Quorum::of(self.voters().chain([member]), self).notes();
        Ok((
            Some(Action::Change(MembershipChange::AddVoterIds([member.id].into()))),
            ChangePlan { steps: vec![format!("give {name} a vote")], notes },
        ))
    }

    pub fn remove(&self, name: &str) -> Planned {
        let member = self.named(name)?;
        // A voter that is being replaced shares its name with the learner that replaces it.
        let (voters, others): (Vec<_>, Vec<_>) =
            self.status.members.iter().filter(|one| one.name == name).partition(|one| one.voter);
        let ids = |members: Vec<&MemberStatus>| members.iter().map(|member| member.id).collect();
        let removal = Action::Change(MembershipChange::Batch(vec![
            MembershipChange::RemoveVoters(ids(voters)),
            MembershipChange::RemoveNodes(ids(others)),
        ]));
        let mut plan =
            ChangePlan { steps: vec![format!("remove {name}, which then serves no one")], notes: Vec::new() };
        if !member.voter {
            return Ok((Some(removal), plan));
        }

        let left = Quorum::of(self.voters().filter(|voter| voter.name != name), self);
        if left.voters == 0 {
            return refuse(format!("{name} is the only voter; add and promote another first"));
        } else if left.spare().is_none()
            || (left.spare() == Some(0) && !left.down.is_empty() && self.is_reliable(member))
        {
            return refuse(format!(
                "with {} down or unfit, removing {name} would endanger the quorum; look at the status, and repair or remove that first",
                left.down.join(" and ")
            ));
        }
        plan.notes = left.notes();
        if member.id != self.leader {
            return Ok((Some(removal), plan));
        }
        plan.steps.insert(0, format!("hand leadership from {name} to another voter"));
        Ok((Some(self.transfer_to_any()?), plan))
    }

    pub fn transfer(&self, to: Option<&str>) -> Planned {
        let first = match to.map(|name| self.named(name)).transpose()? {
            Some(member) if member.id == self.leader => {
                return nothing_to_do(format!("{} leads already", member.name));
            }
            Some(member) if !member.voter => {
                return refuse(format!("{} has no vote; promote it first", member.name));
            }
            Some(member) => {
                self.check_fit(member, "lead").map(|()| Action::TransferLeadership(vec![member.id]))?
            }
            None => self.transfer_to_any()?,
        };
        let steps =
            vec![format!("hand leadership from {} to {}", self.status.node, to.unwrap_or("another voter"))];
        Ok((Some(first), ChangePlan { steps, notes: Vec::new() }))
    }

    fn transfer_to_any(&self) -> Result<Action, MembershipError> {
        let fit =
            self.voters().filter(|voter| voter.id != self.leader && self.check_fit(voter, "lead").is_ok());
        match fit.map(|voter| voter.id).collect_vec() {
            none if none.is_empty() => refuse("no other voter is fit to lead; look at the status".into()),
            some => Ok(Action::TransferLeadership(some)),
        }
    }

    fn check_fit(&self, member: &MemberStatus, task: &str) -> Result<(), MembershipError> {
        let (problem, remedy) = match member.live() {
            None => ("does not answer", "start it"),
            Some(_) if member.is_diverged => ("differs from the others", "rebuild it"),
            Some(reported) if reported.is_short_of_space => ("is short of disk space", "free some"),
            Some(reported) if !reported.serves_fresh || !self.is_reliable(member) => {
                ("has not caught up", "wait for that")
            }
            Some(_) => return Ok(()),
        };
        refuse(format!("{} cannot {task}, as it {problem}; {remedy} first", member.name))
    }

    /// Whether the member counts towards a working quorum. A diverged member still votes, but is about to be
    /// wiped.
    fn is_reliable(&self, member: &MemberStatus) -> bool {
        let keeps_up =
            member.id == self.leader || self.status.lag(member).is_some_and(|lag| lag <= CAUGHT_UP_ENTRIES);
        keeps_up && member.is_fit()
    }

    fn voters(&self) -> impl Iterator<Item = &MemberStatus> {
        self.status.members.iter().filter(|member| member.voter)
    }

    fn named(&self, name: &str) -> Result<&MemberStatus, MembershipError> {
        let members = || self.status.members.iter();
        members().find(|member| member.name == name).ok_or_else(|| MembershipError::NoSuchMember {
            name: format!("{name:.100}"),
            members: members().map(|member| &member.name).dedup().join(", "),
        })
    }
}

struct Quorum {
    voters: usize,
    down: Vec<String>,
}

impl Quorum {
    fn of<'a>(voters: impl Iterator<Item = &'a MemberStatus>, planner: &Planner) -> Self {
        let voters = voters.collect_vec();
        let down = voters.iter().filter(|voter| !planner.is_reliable(voter)).map(|voter| voter.name.clone());
        Self { voters: voters.len(), down: down.collect() }
    }

    /// Returns how many more voters may fail, or `None` if there is no majority.
    fn spare(&self) -> Option<usize> {
        (self.voters - self.down.len()).checked_sub(self.voters / 2 + 1)
    }

    fn notes(&self) -> Vec<String> {
        let Self { voters, down } = self;
        let (up, spare) = (voters - down.len(), self.spare().unwrap_or(0));
        let mut notes =
            vec![format!("afterwards {up} of {voters} voters are up, and {spare} of them may fail")];
        if voters.is_multiple_of(2) {
            notes.push(format!(
                "{voters} voters survive no more failures than {}, so go on to an odd number",
                voters - 1
            ));
        }
        notes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::membership::status::NodeStatus;

    /// One letter a member: a voter that is `u`p, `d`own, `b`ehind, `s`hort of space, `w`rong or a `c`opy
    /// that is catching up, or in capitals a learner.
    fn cluster(letters: &str) -> ClusterStatus {
        let members = (1..).zip(letters.chars()).map(|(id, letter)| {
            let entries_applied = if letter.eq_ignore_ascii_case(&'b') { 1 } else { 5000 };
            MemberStatus {
                id: NodeId(id),
                name: format!("n{id}"),
                voter: letter.is_lowercase(),
                is_diverged: letter == 'w',
                reported: Some(NodeStatus {
                    entries_applied,
                    serves_fresh: true,
                    is_short_of_space: letter == 's',
                    is_copy: letter == 'c',
                    ..NodeStatus::default()
                }),
                answers: !letter.eq_ignore_ascii_case(&'d'),
                ..MemberStatus::default()
            }
        });

        ClusterStatus {
            cluster: None,
            node: "n1".into(),
            leader: None,
            is_member: true,
            members: members.collect(),
            revision: 0,
            version: 0,
            undecided_at: None,
        }
    }

    #[test]
    fn a_removal_never_costs_the_quorum_or_its_last_spare_while_a_voter_is_down() {
        for (letters, name, is_allowed) in [
            ("u", "n1", false),
            ("uU", "n1", false),
            ("uu", "n2", true),
            ("uuu", "n1", true),
            ("uud", "n3", true),
            ("uud", "n2", false),
            ("uub", "n1", false),
            ("uus", "n2", false),
            ("uus", "n3", true),
            ("uuw", "n2", false),
            ("uuc", "n2", false),
            ("uuc", "n3", true),
            ("wuu", "n1", true),
            ("uuuud", "n2", false),
            ("uuudd", "n2", false),
            ("uuudd", "n5", true),
            ("uuuuuud", "n2", true),
            ("uudU", "n4", true),
            ("uuu", "n4", false),
        ] {
            let planned = Planner { status: &cluster(letters), leader: NodeId(1) }.remove(name);
            assert_eq!(planned.is_ok(), is_allowed, "{name} of {letters}: {planned:?}");
        }
    }

    #[test]
    fn only_a_member_that_has_caught_up_is_promoted_or_made_leader() {
        let status = cluster("ubdUBD");
        let planner = Planner { status: &status, leader: NodeId(1) };
        assert_eq!(["n4", "n5", "n6"].map(|name| planner.promote(name).is_ok()), [true, false, false]);
        assert!(
            [None, Some("n2"), Some("n3"), Some("n4")].into_iter().all(|to| planner.transfer(to).is_err())
        );
    }
}
