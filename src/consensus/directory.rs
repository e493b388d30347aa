use std::collections::HashMap;

use parking_lot::Mutex;

use super::Vitals;
use crate::storage::NodeId;

/// What this process has heard from other nodes.
#[derive(Default)]
pub struct Directory(Mutex<HashMap<NodeId, Heard>>);

#[derive(Debug, Clone)]
pub struct Heard {
    /// Where it last answered.
    pub address: String,
    /// What it said then.
    pub vitals: Vitals,
    /// Whether that was when it was last asked.
    pub answers: bool,
}

impl Directory {
    pub fn get(&self, id: NodeId) -> Option<Heard> {
        self.0.lock().get(&id).cloned()
    }

    pub fn address(&self, id: NodeId) -> Option<String> {
        Some(self.0.lock().get(&id)?.address.clone())
    }

    /// Takes the answers of one round. Of those who gave none, it remembers only the members.
    pub fn update(&self, answers: impl Iterator<Item = (NodeId, Heard)>, is_member: impl Fn(NodeId) -> bool) {
        let mut all = self.0.lock();
        all.retain(|id, _| is_member(*id));
        all.values_mut().for_each(|heard| heard.answers = false);
        all.extend(answers);
    }
}
