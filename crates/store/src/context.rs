//! What all appliers of one batch share.

use model::{Counters, Outcome};

use crate::batch::StateBatch;
use crate::view::StateView;

pub struct ApplyContext<'a> {
    /// The state as it was before the batch. An applier must itself remember what it has written since.
    pub view: &'a StateView,
    pub batch: StateBatch<'a>,
    pub counters: Counters,
}

impl ApplyContext<'_> {
    /// Ends a command that has changed configs, namespaces or accounts, and so takes a revision.
    pub fn next_revision(&mut self) -> Outcome {
        Ok(self.counters.next_revision())
    }

    /// Ends any other command.
    pub fn same_revision(&self) -> Outcome {
        Ok(self.counters.revision)
    }
}
