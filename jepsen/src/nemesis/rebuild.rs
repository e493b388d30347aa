//! A node loses its data, or finds it damaged, and comes back as a new member.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use rand::prelude::*;

use super::Turn;
use super::roster::Roster;
use super::stage::within;
use crate::history::Checker;
use crate::operation::{Call, Key, NodeIndex, Value};

const NOTICE_WITHIN: Duration = Duration::from_secs(5);

impl Turn<'_> {
    pub(super) async fn wipe(&mut self) -> Result<bool> {
        let node = self.nodes[self.rng.random_range(0..self.nodes.len())];
        self.detail = node.to_string();
        self.stage.kill(&[node]).await?;
        self.hold(0.0, 2.0).await;
        self.rebuild(node).await
    }

    /// Flips some bytes in each of RocksDB's files with this extension. It has hit if the node stops.
    pub(super) async fn damage(&mut self, extension: &str) -> Result<bool> {
        let node = self.any();
        self.detail = node.to_string();
        let database = self.stage.bed.data_dir(node)?.join("db");
        // It syncs all as it stops, so no flaw can pass for a torn tail.
        self.stage.stop(node).await?;
        if files(&database, extension)?.is_empty() {
            // A start turns the write-ahead log into tables.
            self.stage.start(&[node])?;
            self.stage.await_ready(node).await?;
            self.stage.stop(node).await?;
        }
        for path in files(&database, extension)? {
            flip_bytes(&path, self.rng.random_range(0.0..0.9))?;
        }

        self.stage.start(&[node])?;
        let (mut client, mut bulky) = (self.stage.client(node), (0..Value::BULKY).cycle());
        let stopped = within(NOTICE_WITHIN, async || {
            client.call(Key::Unique(bulky.next().unwrap_or(0)), Call::Read).await;
            self.stage.running(&[node]).is_empty()
        });
        let stopped = stopped.await;
        // A table is checked as it is read, but all of the write-ahead log is at a start.
        self.require(Checker::Durable, stopped || extension != "log", format_args!("{node} carried on"));
        if stopped {
            let words = self.stage.last_words(node)?;
            self.require(
                Checker::Recovery,
                words.contains("damaged"),
                format_args!("{node} said only: {words}"),
            );
        }
        // Damage that no read has met yet would stop the node in some later round.
        self.stage.kill(&self.stage.running(&[node])).await?;
        self.rebuild(node).await?;
        Ok(stopped)
    }

    /// Starts a node that is down on an empty directory. It must replace itself, and no one else.
    async fn rebuild(&self, node: NodeIndex) -> Result<bool> {
        fs::remove_dir_all(self.stage.bed.data_dir(node)?)?;
        self.stage.start(&[node])?;
        let new_id = Roster::settled(self.stage).await?.ids.swap_remove(node.0);
        let old_id = std::mem::replace(&mut self.nemesis.roster.borrow_mut().ids[node.0], new_id.clone());
        self.require(Checker::Durable, new_id != old_id, format_args!("{node} came back under its old id"));
        Ok(true)
    }
}

fn files(dir: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(dir)?.map_ok(|entry| entry.path());
    Ok(paths.filter_ok(|path| path.extension().is_some_and(|found| found == extension)).try_collect()?)
}

/// More than the six that may be padding in the write-ahead log.
fn flip_bytes(path: &Path, share_of_length: f64) -> Result<()> {
    let file = File::options().read(true).write(true).open(path)?;
    let (offset, mut bytes) = ((file.metadata()?.len() as f64 * share_of_length) as u64, [0; 7]);
    let length = file.read_at(&mut bytes, offset)?;
    Ok(file.write_all_at(&bytes.map(|byte| !byte)[..length], offset)?)
}
