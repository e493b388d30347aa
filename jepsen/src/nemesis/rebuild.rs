//! A node loses its data, or finds it damaged, and comes back as a new member.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use itertools::{Itertools, iproduct};
use rand::prelude::*;

use super::Turn;
use super::roster::Roster;
use super::stage::within;
use crate::history::Checker;
use crate::operation::{Call, Key, NodeIndex, Value};

const PATIENCE: Duration = Duration::from_secs(15);

impl Turn<'_> {
    pub(super) async fn wipe(&mut self) -> Result<bool> {
        let node = self.nodes[self.rng.random_range(0..self.nodes.len())];
        self.detail = node.to_string();
        self.stage.kill(&[node]).await?;
        self.hold(0.0, 2.0).await;
        self.rebuild(node).await
    }

    /// A start reads all of the write-ahead log, so it must find any flaw.
    pub(super) async fn damaged_log(&mut self) -> Result<bool> {
        let node = self.any();
        let spot = self.rng.random_range(0.0..0.9);
        let stopped = self.stops_on_damage(node, "log", &[spot]).await?;
        self.rebuild_damaged(node, stopped).await
    }

    /// One flaw may lie in a block that nothing reads. Then each table gets them all over.
    pub(super) async fn damaged_table(&mut self) -> Result<bool> {
        let node = self.any();
        let spot = self.rng.random_range(0.0..0.9);
        let all_over = (0..1000).map(|step| f64::from(step) / 1000.0).collect_vec();
        let stopped = self.stops_on_damage(node, "sst", &[spot]).await?
            || self.stops_on_damage(node, "sst", &all_over).await?;
        self.rebuild_damaged(node, stopped).await
    }

    /// Spoils each of RocksDB's files with this extension, at these shares of its length.
    async fn stops_on_damage(&self, node: NodeIndex, extension: &str, spots: &[f64]) -> Result<bool> {
        let database = self.stage.bed.data_dir(node)?.join("db");
        // It syncs all as it stops, so no flaw can pass for a torn tail.
        self.stage.stop(node).await?;
        if files(&database, extension)?.is_empty() {
            // A start turns the write-ahead log into tables.
            self.stage.start(&[node])?;
            self.stage.await_ready(node).await?;
            self.stage.stop(node).await?;
        }
        for (path, &spot) in iproduct!(&files(&database, extension)?, spots) {
            flip_bytes(path, spot)?;
        }

        self.stage.start(&[node])?;
        let (mut client, mut unread) = (self.stage.client(node), (0..Value::BULKY).collect_vec());
        within(PATIENCE, async || {
            if let Some(&next) = unread.last()
                && !client.call(Key::Unique(next), Call::Read).await.is_failure()
            {
                unread.pop();
            }
            unread.is_empty() || self.stage.running(&[node]).is_empty()
        })
        .await;
        Ok(self.stage.running(&[node]).is_empty())
    }

    async fn rebuild_damaged(&mut self, node: NodeIndex, stopped: bool) -> Result<bool> {
        self.detail = node.to_string();
        let words = self.stage.last_words(node)?;
        self.require(Checker::Durable, stopped, format_args!("{node} carried on"));
        self.require(
            Checker::Recovery,
            !stopped || words.contains("damaged"),
            format_args!("{node} said only: {words}"),
        );
        self.stage.kill(&self.stage.running(&[node])).await?;
        self.rebuild(node).await
    }

    /// Starts a node that is down on an empty directory. It must replace itself, and no one else.
    async fn rebuild(&self, node: NodeIndex) -> Result<bool> {
        fs::remove_dir_all(self.stage.bed.data_dir(node)?)?;
        self.stage.start(&[node])?;
        self.expect_new_id(node).await
    }

    pub(super) async fn expect_new_id(&self, node: NodeIndex) -> Result<bool> {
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
