//! What the history records about each write.

use serde::{Deserialize, Serialize};

/// Who made a write, from where, when and why.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub author: String,
    pub address: String,
    /// Unix time on the node that received the request. It is never used to order writes.
    pub time_ms: u64,
    pub message: String,
}

impl Origin {
    pub fn time(&self) -> jiff::Timestamp {
        crate::time::timestamp(self.time_ms)
    }
}
