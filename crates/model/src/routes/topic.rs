//! What one group of brokers has of a topic.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::routes::broker::Name;
use crate::validation::{ValidationError, check_length};

/// Brokers allow 255, and add prefixes for their own topics.
const NAME_CHARS_MAX: usize = 512;

/// The bits are 4 for reading, 2 for writing, and 1 for a topic from which brokers may create others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Perm(pub i32);

impl Perm {
    pub const READ_WRITE: Self = Self(Self::READ | Self::WRITE);
    const READ: i32 = 4;
    const WRITE: i32 = 2;

    pub fn is_writable(self) -> bool {
        self.0 & Self::WRITE != 0
    }

    pub fn without_write(self) -> Self {
        Self(self.0 & !Self::WRITE)
    }
}

/// It is written as `mqadmin` does, such as `RW-`.
impl fmt::Display for Perm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letters = [(Self::READ, 'R'), (Self::WRITE, 'W'), (1, 'X')];
        letters
            .iter()
            .try_for_each(|&(bit, letter)| write!(f, "{}", if self.0 & bit == 0 { '-' } else { letter }))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Queues {
    pub read: i32,
    pub write: i32,
    pub perm: Perm,
    /// The bits are 1 for a unit topic, and 2 for one that has unit subscribers.
    pub sys_flag: i32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topic {
    pub registered: Queues,
    /// It differs from the registered one after an operator has wiped or added the write permission.
    pub perm: Perm,
}

impl Topic {
    pub fn new(registered: Queues) -> Self {
        Self { registered, perm: registered.perm }
    }

    pub fn check_name(name: &str) -> Result<(), ValidationError> {
        let field = "the topic's name";
        if name.is_empty() {
            Err(ValidationError::Missing { field })
        } else {
            check_length(field, name, NAME_CHARS_MAX)
        }
    }
}

/// Which of a static topic's logical queues a group has.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mapping {
    pub scope: Name,
    pub total_queues: i32,
    pub epoch: i64,
    pub is_dirty: bool,
    /// The physical queue of each logical one.
    pub queue_ids: BTreeMap<i32, i32>,
}

impl Mapping {
    /// How many topics it counts as in the limits.
    pub(crate) fn weight(&self) -> usize {
        1 + self.queue_ids.len()
    }

    pub(crate) fn check(&self) -> Result<(), ValidationError> {
        check_length("the scope of a static topic", &self.scope, NAME_CHARS_MAX)
    }
}
