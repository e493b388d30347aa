//! Sets the switches of `shim/` and the failpoints of one node. Both are files in one directory, and a file
//! with the extension `used` shows that one has had an effect.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Result;
use base::failpoint::{Failpoint, FailpointAction};
use rustix::io::Errno;

#[derive(Debug, Clone, Copy)]
pub enum Switch {
    SyncDelayMs(u32),
    FailOneSync(Errno),
    SkipSyncs,
    Failpoint(Failpoint, FailpointAction),
    ClockAheadSeconds(u32),
}

/// The switch stays set until `reset` is called. Dropping the guard does not reset it.
pub struct SwitchGuard(PathBuf);

impl Switch {
    pub(super) fn set_in(self, dir: &Path) -> Result<SwitchGuard> {
        let (name, value) = match self {
            Self::SyncDelayMs(ms) => ("sync-delay-ms", ms.to_string()),
            Self::FailOneSync(errno) => ("fail-one-sync", errno.raw_os_error().to_string()),
            Self::SkipSyncs => ("skip-syncs", String::new()),
            Self::Failpoint(failpoint, action) => (&*failpoint.to_string(), action.to_string()),
            Self::ClockAheadSeconds(seconds) => ("clock-ahead-s", seconds.to_string()),
        };
        let (path, temporary) = (dir.join(name), dir.join("temporary"));
        remove(&path.with_extension("used"))?;
        fs::write(&temporary, value)?;
        fs::rename(temporary, &path)?;
        Ok(SwitchGuard(path))
    }
}

impl SwitchGuard {
    pub fn was_used(&self) -> bool {
        self.0.with_extension("used").exists()
    }

    /// Returns whether it was used.
    pub fn reset(self) -> Result<bool> {
        remove(&self.0)?;
        Ok(self.was_used())
    }
}

fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}
