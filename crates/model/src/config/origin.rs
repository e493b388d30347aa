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
        let time = i64::try_from(self.time_ms).ok().and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok());
        time.unwrap_or(jiff::Timestamp::MAX)
    }
}
