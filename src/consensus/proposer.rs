//! Gets a command into the log from any node, at most once.
//!
//! Each try is addressed to one spell of leadership. The next begins only when the last is certain
//! to have failed: see [`Progress`].

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use super::courier::{Courier, LeaderReply};
use super::leader::{self, Leader};
use super::links::Links;
use super::progress::{Fate, Progress};
use super::window::Window;
use super::{Contact, Exclusion, Raft};
use crate::domain::{Command, Invalid, Outcome};
use crate::storage::{Proposal, Ticket};

/// Long enough to hide an election. With the time to answer, it stays within the 3 s of the SDKs.
pub const SEND_TIMEOUT: Duration = Duration::from_millis(2000);
const ANSWER_TIMEOUT: Duration = Duration::from_millis(700);
/// Added to the time to answer, for each MiB of the write.
const ANSWER_TIMEOUT_PER_MIB: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_millis(20);

/// Why a write has no outcome. All but `Unknown` mean that it never takes effect.
#[derive(Debug)]
pub enum WriteFailure {
    Invalid(Invalid),
    Overloaded,
    DiskLow,
    Excluded(Exclusion),
    /// Not all members know the command.
    Upgrading,
    NoQuorum,
    Unknown,
}

pub struct Proposer {
    raft: Raft,
    pub courier: Courier,
    progress: Arc<Progress>,
    contact: watch::Receiver<Contact>,
    window: Window,
    pub process: u64,
    sequence: AtomicU64,
}

impl Proposer {
    pub fn new(raft: Raft, links: Links, progress: Arc<Progress>, contact: watch::Receiver<Contact>) -> Self {
        Self {
            courier: Courier::spawn(raft.clone(), links),
            raft,
            progress,
            contact,
            window: Window::new(),
            process: rand::random(),
            sequence: AtomicU64::new(0),
        }
    }

    pub async fn propose(
        &self,
        command: Command,
        staged_bytes: usize,
        since: Instant,
    ) -> Result<Outcome, WriteFailure> {
        let ticket =
            Ticket { process: self.process, sequence: self.sequence.fetch_add(1, Ordering::Relaxed) };
        let proposal = Proposal::new(ticket, &command).map_err(WriteFailure::Invalid)?;
        drop(command);
        let bytes = proposal.bytes().len();
        let send_by = since + SEND_TIMEOUT;
        let answer_by =
            send_by + ANSWER_TIMEOUT + ANSWER_TIMEOUT_PER_MIB * ((bytes + staged_bytes) >> 20) as u32;

        while Instant::now() < send_by
            && let Ok(leader) = timeout_at(send_by, self.reachable_leader()).await
        {
            let place = timeout_at(send_by, self.window.enter(bytes)).await;
            let place = place.ok().flatten().ok_or(WriteFailure::Overloaded)?;
            let fate = timeout_at(answer_by, self.try_once(&leader, ticket, &proposal)).await;
            drop(place);
            match fate {
                Ok(Fate::Applied(outcome)) => return Ok(outcome),
                Ok(Fate::Dropped) => {
                    timeout(RETRY_PAUSE, leader::after(&self.raft, Some(leader.id))).await.ok()
                }
                Err(_) => return Err(WriteFailure::Unknown),
            };
        }
        Err(WriteFailure::NoQuorum)
    }

    /// A write sent into a partition ends as unknown. One held back can be honestly refused.
    async fn reachable_leader(&self) -> Leader {
        self.contact.clone().wait_for(|contact| *contact == Contact::Held).await.ok();
        leader::after(&self.raft, None).await
    }

    /// The leader's reply and this node's own apply can each settle it, whichever comes first.
    async fn try_once(&self, leader: &Leader, ticket: Ticket, proposal: &Proposal) -> Fate {
        let mut tracked = self.progress.track(ticket, leader.id);
        tokio::select! {
            biased;
            LeaderReply(Some(fate)) = self.courier.deliver(leader.clone(), proposal.clone()) => fate,
            fate = tracked.fate() => fate,
        }
    }
}
