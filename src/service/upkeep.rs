//! The leader drops old history and abandoned stages, through the log so that all nodes do.

use std::io;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{MemberStatus, Service, ServiceError};
use crate::domain::{Command, CommandVersion, ConfigKey, Expiry, Version};
use crate::storage::View;

const PAUSE_MIN: Duration = Duration::from_secs(1);
const PAUSE_MAX: Duration = Duration::from_secs(600);
/// The longest pause while a member is short of disk space.
const PAUSE_WHILE_SHORT: Duration = Duration::from_secs(10);

/// Far longer than the pause between two parts of a stage.
const STAGE_LIFE: Duration = Duration::from_secs(3600);

/// A batch ends with the event that takes it to this.
const BATCH_EVENTS_MAX: usize = 1000;

/// Which history is dropped.
#[derive(Clone, Copy)]
struct Retention {
    keep_from_ms: u64,
    /// Whether a config that was removed before that time loses its last versions too. Otherwise no
    /// removal would ever free space.
    drops_removed: bool,
}

impl Service {
    /// Runs for as long as the node does.
    pub async fn keep_up(&self) {
        let (pause, mut last_pass) = (self.history_life.min(PAUSE_MAX), Instant::now());
        loop {
            sleep(PAUSE_MIN).await;
            let status = self.consensus.status();
            let is_short =
                status.members.iter().filter_map(MemberStatus::live).any(|one| one.is_short_of_space);
            if last_pass.elapsed() < if is_short { pause.min(PAUSE_WHILE_SHORT) } else { pause } {
                continue;
            }
            if self.consensus.is_leader()
                && let Err(cause) = self.drop_expired(is_short).await
            {
                tracing::debug!("upkeep is put off: {cause}");
            }
            last_pass = Instant::now();
        }
    }

    async fn drop_expired(&self, is_short_of_space: bool) -> Result<(), ServiceError> {
        let Some(now_ms) = self.consensus.roll_call().await.majority_time_ms() else {
            tracing::debug!("nothing expires, as no majority of the voters agrees on the time");
            return Ok(());
        };
        let ago = |span: Duration| now_ms.saturating_sub(span.as_millis().try_into().unwrap_or(u64::MAX));
        let drops_removed = is_short_of_space && self.consensus.commands() >= CommandVersion::SAFE_DEFAULTS;
        let retention = Retention { keep_from_ms: ago(self.history_life), drops_removed };
        self.drop_stages(ago(STAGE_LIFE)).await.and(self.drop_history(retention).await)
    }

    async fn drop_stages(&self, idle_since_ms: u64) -> Result<(), ServiceError> {
        self.availability.barrier().await?;
        for stage in self.scan(move |view| Ok(view.stages_idle_since(idle_since_ms)?)).await? {
            self.carry_out(Command::Unstage(stage)).await?;
        }
        Ok(())
    }

    async fn drop_history(&self, retention: Retention) -> Result<(), ServiceError> {
        let mut resume_at = None;
        loop {
            self.availability.barrier().await?;
            let (expired, unfinished) =
                self.scan(move |view| Ok(next_batch(view, resume_at, retention)?)).await?;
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
    Retention { keep_from_ms, drops_removed }: Retention,
) -> io::Result<(Vec<Version>, Option<ConfigKey>)> {
    let (mut expiry, mut expired) = (Expiry::new(keep_from_ms), Vec::new());
    let (mut last_key, mut drops_all) = (None, false);
    for found in view.marks(first.as_ref()) {
        let (key, version, mark) = found?;
        if drops_removed && last_key.as_ref() != Some(&key) {
            drops_all = was_removed_before(view, &key, keep_from_ms)?;
            last_key = Some(key.clone());
        }
        if drops_all {
            expired.push(version);
        } else {
            expired.extend(expiry.see(&key, version, mark));
        }
        if expired.len() >= BATCH_EVENTS_MAX {
            return Ok((expired, Some(key)));
        }
    }
    Ok((expired, None))
}

fn was_removed_before(view: &View, key: &ConfigKey, time_ms: u64) -> io::Result<bool> {
    if !view.editions(key)?.is_empty() {
        return Ok(false);
    }
    let last = view.history(key).next().transpose()?.map(|version| view.marked_event(version)).transpose()?;
    Ok(last.is_some_and(|event| event.origin.time_ms < time_ms))
}
