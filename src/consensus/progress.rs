//! How far this node has applied, and what that means for the writes that it waits on.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use super::checkpoints::Checkpoints;
use crate::domain::{CheckpointId, CommandVersion, Outcome, Revision, Standing};
use crate::storage::{AppliedBatch, ApplyObserver, LeaderId, LogId, Ticket, View};

#[derive(Debug, Clone, Copy, Default)]
pub struct Applied {
    pub last: Option<LogId>,
    pub revision: Revision,
    /// Of the entries that this process has applied.
    pub bytes: u64,
}

/// What is certain about a proposal that was sent to one leader.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fate {
    Applied(Outcome),
    /// It is in no log that can commit, so sending it again is safe.
    Dropped,
}

pub struct Progress {
    pub checkpoints: Checkpoints,
    applied: watch::Sender<Applied>,
    standing: watch::Sender<Standing>,
    waiters: Mutex<HashMap<Ticket, Waiter>>,
}

struct Waiter {
    /// Who was asked to append it. `None` after a snapshot, which may hide the entry.
    leader: Option<LeaderId>,
    fate: oneshot::Sender<Fate>,
}

impl Progress {
    pub fn new(applied: Applied, standing: Standing) -> Self {
        Self {
            checkpoints: Checkpoints::default(),
            applied: watch::Sender::new(applied),
            standing: watch::Sender::new(standing),
            waiters: Mutex::default(),
        }
    }

    pub fn standing(&self) -> watch::Ref<'_, Standing> {
        self.standing.borrow()
    }

    pub async fn wait_for_commands(&self, version: CommandVersion) {
        self.standing.subscribe().wait_for(|standing| standing.commands >= version).await.ok();
    }

    pub fn applied(&self) -> Applied {
        *self.applied.borrow()
    }

    pub async fn wait_until(&self, reached: impl FnMut(&Applied) -> bool) -> Applied {
        *self.applied.subscribe().wait_for(reached).await.expect("`self` holds the sender")
    }

    /// Call this before the proposal is sent to `leader`.
    pub fn track(&self, ticket: Ticket, leader: LeaderId) -> Tracked<'_> {
        let (sender, fate) = oneshot::channel();
        self.waiters.lock().insert(ticket, Waiter { leader: Some(leader), fate: sender });
        Tracked { progress: self, ticket, fate }
    }
}

impl ApplyObserver for Progress {
    fn batch_applied(&self, batch: &AppliedBatch) {
        let mut leader_changed = false;
        self.applied.send_modify(|applied| {
            leader_changed = applied.last.map(|last| last.leader_id) != Some(batch.last.leader_id);
            applied.last = Some(batch.last);
            applied.revision = batch.revision;
            applied.bytes += batch.bytes as u64;
        });

        let mut waiters = self.waiters.lock();
        for (ticket, outcome) in &batch.outcomes {
            if let Some(waiter) = waiters.remove(ticket) {
                waiter.fate.send(Fate::Applied(outcome.clone())).ok();
            }
        }
        // No entry of an earlier leader can commit after one of a later leader.
        if leader_changed {
            let passed_over =
                |waiter: &Waiter| waiter.leader.is_some_and(|leader| leader < batch.last.leader_id);
            for (_, waiter) in waiters.extract_if(|_, waiter| passed_over(waiter)) {
                waiter.fate.send(Fate::Dropped).ok();
            }
        }
    }

    fn snapshot_installed(&self, last: Option<LogId>, revision: Revision) {
        self.waiters.lock().values_mut().for_each(|waiter| waiter.leader = None);
        self.applied.send_modify(|applied| *applied = Applied { last, revision, ..*applied });
    }

    fn standing_changed(&self, standing: Standing) {
        self.standing.send_replace(standing);
    }

    fn checkpoint_reached(&self, id: CheckpointId, state: View) {
        self.checkpoints.keep(id, state);
    }
}

pub struct Tracked<'a> {
    progress: &'a Progress,
    ticket: Ticket,
    fate: oneshot::Receiver<Fate>,
}

impl Tracked<'_> {
    pub async fn fate(&mut self) -> Fate {
        (&mut self.fate).await.expect("a waiter leaves the map with its fate, or with `self`")
    }
}

impl Drop for Tracked<'_> {
    fn drop(&mut self) {
        self.progress.waiters.lock().remove(&self.ticket);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::storage::NodeId;

    const TICKET: Ticket = Ticket { process: 7, sequence: 1 };
    const DONE: Outcome = Ok(Revision(5));

    fn leader(term: u64) -> LeaderId {
        LeaderId { term, node_id: NodeId(1) }
    }

    fn batch(term: u64, outcomes: &[(Ticket, Outcome)]) -> AppliedBatch {
        AppliedBatch {
            last: LogId::new(leader(term), 9),
            revision: Revision(5),
            bytes: 0,
            outcomes: outcomes.into(),
        }
    }

    #[test]
    fn a_write_is_dropped_only_once_a_later_leader_has_an_applied_entry() {
        let progress = Progress::new(Applied::default(), Standing::default());
        let mut tracked = progress.track(TICKET, leader(2));
        progress.batch_applied(&batch(2, &[(Ticket { process: 8, ..TICKET }, DONE)]));
        assert_eq!(tracked.fate().now_or_never(), None);
        progress.batch_applied(&batch(3, &[]));
        assert_eq!(tracked.fate().now_or_never(), Some(Fate::Dropped));
    }

    #[test]
    fn a_write_that_the_next_leader_commits_is_applied_not_dropped() {
        let progress = Progress::new(Applied::default(), Standing::default());
        let mut tracked = progress.track(TICKET, leader(2));
        progress.batch_applied(&batch(3, &[(TICKET, DONE)]));
        assert_eq!(tracked.fate().now_or_never(), Some(Fate::Applied(DONE)));
    }

    #[test]
    fn a_snapshot_may_hide_a_write_so_it_is_never_called_dropped() {
        let progress = Progress::new(Applied::default(), Standing::default());
        let mut tracked = progress.track(TICKET, leader(2));
        progress.snapshot_installed(Some(LogId::new(leader(2), 8)), Revision(4));
        progress.batch_applied(&batch(3, &[]));
        assert_eq!(tracked.fate().now_or_never(), None);
    }
}
