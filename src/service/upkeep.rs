//! The leader drops old history and abandoned stages, through the log so that all nodes do.

use std::io;
use std::time::Duration;

use super::writes::now_ms;
use super::{Service, ServiceError};
use crate::domain::{Command, ConfigKey, Expiry, Version};
use crate::storage::View;

const PAUSE_MIN: Duration = Duration::from_secs(1);
const PAUSE_MAX: Duration = Duration::from_secs(600);

/// Far longer than the pause between two parts of a stage.
const STAGE_LIFE: Duration = Duration::from_secs(3600);

/// A batch ends with the event that takes it to this.
const BATCH_EVENTS_MAX: usize = 1000;

impl Service {
    /// Runs for as long as the node does.
    pub async fn keep_up(&self) {
        loop {
            tokio::time::sleep(self.history_life.clamp(PAUSE_MIN, PAUSE_MAX)).await;
            if self.consensus.is_leader()
                && let Err(cause) = self.drop_stages().await.and(self.drop_history().await)
            {
                tracing::debug!("upkeep is put off: {cause}");
            }
        }
    }

    async fn drop_stages(&self) -> Result<(), ServiceError> {
        self.availability.barrier().await?;
        for stage in self.scan(|view| Ok(view.stages_idle_since(ago(STAGE_LIFE))?)).await? {
            self.carry_out(Command::Unstage(stage)).await?;
        }
        Ok(())
    }

    async fn drop_history(&self) -> Result<(), ServiceError> {
        let (keep_from_ms, mut resume_at) = (ago(self.history_life), None);
        loop {
            self.availability.barrier().await?;
            let (expired, unfinished) =
                self.scan(move |view| Ok(next_batch(view, resume_at, keep_from_ms)?)).await?;
            if !expired.is_empty() {
                self.carry_out(Command::DropHistory(expired)).await?;
            }
            if unfinished.is_none() {
                return Ok(());
            }
            resume_at = unfinished;
        }
    }
}

/// Returns expired events and, if there may be more, the key to go on from.
fn next_batch(
    view: &View,
    first: Option<ConfigKey>,
    keep_from_ms: u64,
) -> io::Result<(Vec<Version>, Option<ConfigKey>)> {
    let (mut expiry, mut expired) = (Expiry::new(keep_from_ms), Vec::new());
    for found in view.marks(first.as_ref()) {
        let (key, version, mark) = found?;
        expired.extend(expiry.see(&key, version, mark));
        if expired.len() >= BATCH_EVENTS_MAX {
            return Ok((expired, Some(key)));
        }
    }
    Ok((expired, None))
}

fn ago(span: Duration) -> u64 {
    now_ms().saturating_sub(span.as_millis().try_into().unwrap_or(u64::MAX))
}
