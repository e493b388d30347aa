//! The commands with which a recovered cluster begins.

use model::{Alarms, Command, CommandVersion};

/// The commands clear the alarms, which were about other members, and begin an epoch, as changes may be lost.
pub fn recovery_commands(time_ms: u64) -> impl Iterator<Item = Command> {
    let version = Command::RaiseVersion(CommandVersion::OPERATIONS);
    [version, Command::SetAlarms(Alarms::default()), Command::BeginEpoch { time_ms }].into_iter()
}
