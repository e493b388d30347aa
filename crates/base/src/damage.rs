//! The error for synced data that is missing or wrong, whichever file it was in.

use std::io;

#[derive(Debug, Clone, thiserror::Error)]
#[error(
    "the database is damaged ({cause}); if a majority of the cluster is healthy, move the data directory \
     away and start the node again, which then copies their data; if not, restore a backup, \
     or run: raftconf cluster recover{}",
    if *.has_intact_prefix { "" } else { " --from-dump" }
)]
pub struct Damage {
    pub cause: String,
    /// Whether only the last writes may be lost, and all earlier ones are intact.
    pub has_intact_prefix: bool,
}

impl Damage {
    pub fn of(error: &io::Error) -> Option<&Self> {
        error.get_ref()?.downcast_ref()
    }

    pub fn at_the_end(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), has_intact_prefix: true }
    }

    pub fn throughout(cause: impl ToString) -> io::Error {
        io::Error::other(Self { cause: cause.to_string(), has_intact_prefix: false })
    }
}
