//! The furthest position that each member is known to have synced.

use std::collections::BTreeMap;
use std::io;

use base::env::Env;
use parking_lot::Mutex;

use crate::log::hard_state::LogEdit;
use crate::log::position::ProcessPosition;
use crate::log::storage::LocalStorage;
use crate::types::NodeId;

pub struct PeerPositions {
    known: Mutex<BTreeMap<NodeId, ProcessPosition>>,
    saved: Mutex<BTreeMap<NodeId, ProcessPosition>>,
}

impl PeerPositions {
    pub fn new(saved: BTreeMap<NodeId, ProcessPosition>) -> Self {
        Self { known: saved.clone().into(), saved: saved.into() }
    }

    pub fn get(&self, node: NodeId) -> Option<ProcessPosition> {
        self.known.lock().get(&node).copied()
    }

    /// Whether a process of `node` that began at `start` lacks what an earlier one had synced.
    pub fn shows_rollback(&self, node: NodeId, start: &ProcessPosition) -> bool {
        self.get(node).is_some_and(|known| known.is_lost_by(start))
    }

    /// Records a peer's position. A process that was rolled back cannot overwrite the evidence of its
    /// rollback.
    pub fn note(&self, node: NodeId, start: &ProcessPosition, now: ProcessPosition) {
        let mut all = self.known.lock();
        let known = all.entry(node).or_insert(now);
        if !known.is_lost_by(start) && now.position > known.position {
            *known = now;
        }
    }

    /// Stores the positions of the members if they have changed, and drops those of other nodes.
    pub async fn save(
        &self,
        env: &Env,
        storage: &LocalStorage,
        is_member: impl Fn(NodeId) -> bool,
    ) -> io::Result<()> {
        let known = {
            let mut known = self.known.lock();
            known.retain(|node, _| is_member(*node));
            known.clone()
        };
        if std::mem::replace(&mut *self.saved.lock(), known.clone()) == known {
            return Ok(());
        }
        // The next sync makes them durable.
        let storage = storage.clone();
        env.blocking(move || storage.write(&[&LogEdit::SavePeerPositions(known)]).map(drop)).await
    }
}
