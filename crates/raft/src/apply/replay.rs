//! Brings the state of a starting node up to its log.

use std::io;

use openraft::LogIdOptionExt;

use crate::log::stored::LogInspection;
use crate::state_machine::StateMachine;

/// Applies the committed entries whose effects a crash has taken from the state. This needs no quorum, so a node
/// comes back with what it had. It blocks on the disk.
pub fn replay(found: &LogInspection, state: &dyn StateMachine) -> io::Result<()> {
    state.check_supported()?;
    let applied = state.snapshot()?.meta()?.last_log_id;
    found.check_continues(applied)?;
    // A damaged log may have lost the truncation of entries that the state has replaced.
    if applied.is_some_and(|id| found.log.index().get(id.index).is_some_and(|(logged, _)| logged != id)) {
        return Ok(());
    }
    let mut missing = applied.next_index()..found.committed().next_index();
    while let entries = found.log.read_some(missing.clone())?
        && let Some(last) = entries.last()
    {
        state.apply(&entries)?;
        missing.start = last.log_id.index + 1;
    }
    state.check_supported()
}
