//! A node loses its data, or finds it damaged or old, and comes back as a new member.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use harness::{checksums, copy_dir};
use itertools::{Itertools, chain, iproduct};
use promises::history::Checker;
use promises::operation::{Call, Key, NodeIndex, Value};
use rand::prelude::*;

use super::active_fault::ActiveFault;
use super::context::poll_until;
use super::membership::Membership;

const EXIT_TIMEOUT: Duration = Duration::from_secs(15);
/// Each is a folder and an extension.
const LOG: (&str, &str) = ("wal", "wal");
const TABLES: (&str, &str) = ("db", "sst");
const SYNCED_FILES: [&str; 6] = ["CURRENT", "MANIFEST", ".sst", ".wal", "db/SYNCED", "wal/SYNCED"];

pub async fn wipe(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let node = fault.nodes[fault.rng.random_range(0..fault.nodes.len())];
    fault.detail = node.to_string();
    fault.ctx.kill(&[node]).await?;
    fault.hold(0.0, 2.0).await;
    rebuild(fault, node).await
}

/// Hides each kind of file in turn, and finally deletes the last kind.
pub async fn lost_file(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let (node, mut kinds) = (fault.pick_one(), SYNCED_FILES);
    kinds.shuffle(&mut fault.rng);
    let dir = fault.ctx.env.data_dir(node)?;
    fault.ctx.stop(node).await?;
    let (mut lost, mut stopped, mut fired) = (Vec::new(), true, true);
    let hidden = |path: &PathBuf| dir.with_file_name(path.file_name().unwrap_or_default());
    for kind in kinds {
        lost.iter().try_for_each(|path| fs::rename(hidden(path), path))?;
        let is_lost = |path: &PathBuf| path.to_string_lossy().contains(kind);
        let files = chain(checksums(&dir.join("db"))?, checksums(&dir.join("wal"))?);
        lost = files.map(|(path, _)| path).filter(is_lost).collect();
        lost.iter().try_for_each(|path| fs::rename(path, hidden(path)))?;
        fired &= !lost.is_empty();
        stopped = fails_to_start_twice(fault, node, kind).await?;
        if !stopped {
            break;
        }
    }
    lost.iter().map(hidden).try_for_each(fs::remove_file)?;
    Ok(rebuild_damaged(fault, node, stopped).await? && fired)
}

/// The node must refuse to start, and must leave its directory unchanged.
async fn fails_to_start_twice(fault: &ActiveFault<'_>, node: NodeIndex, kind: &str) -> Result<bool> {
    let dir = fault.ctx.env.data_dir(node)?;
    let before = checksums(&dir)?;
    for _ in 0..2 {
        fault.ctx.start(&[node])?;
        if !fault.ctx.ends_within(EXIT_TIMEOUT, node).await {
            fault.require(Checker::Durable, false, format_args!("{node} started without {kind}"));
            return Ok(false);
        }
    }
    let is_untouched = checksums(&dir)? == before;
    fault.require(Checker::Durable, is_untouched, format_args!("{node} changed a directory without {kind}"));
    Ok(true)
}

/// Restarts a follower on a copy of its directory from some seconds ago. Half of the time the leader is down
/// then, and the remaining followers lack the last writes.
pub async fn older_copy(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let (node, is_leader_away) = (fault.follower(), fault.rng.random());
    let dir = fault.ctx.env.data_dir(node)?;
    let copy = dir.with_extension("copy");
    fault.ctx.kill(&[node]).await?;
    copy_dir(&dir, &copy)?;
    fault.ctx.start(&[node])?;
    fault.ctx.await_ready(node).await?;

    let lagging = if is_leader_away { fault.nodes[fault.majority()..].to_vec() } else { Vec::new() };
    fault.ctx.kill(&lagging).await?;
    fault.hold(0.5, 1.0).await;
    let away = if is_leader_away { fault.nodes[..fault.majority()].to_vec() } else { vec![node] };
    fault.ctx.kill(&away).await?;
    fs::remove_dir_all(&dir)?;
    fs::rename(copy, &dir)?;
    fault.detail = format!("{node}, with the leader {}", if is_leader_away { "down" } else { "up" });
    fault.ctx.start(&[&[node][..], &lagging].concat())?;
    if is_leader_away {
        fault.hold(2.5, 3.5).await;
        fault.ctx.start(&away.into_iter().filter(|other| *other != node).collect_vec())?;
    }
    // The node may keep its id, if its copy was not found to be old before all members answered.
    let id = Membership::await_stable(fault.ctx).await?.ids.swap_remove(node.0);
    fault.membership.borrow_mut().ids[node.0] = id;
    Ok(true)
}

/// A node reads the whole write-ahead log at startup, so it must detect any corruption.
pub async fn damaged_log(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let node = fault.pick_one();
    let position = fault.rng.random_range(0.0..0.9);
    let stopped = stops_on_damage(fault, node, LOG, &[position]).await?;
    rebuild_damaged(fault, node, stopped).await
}

/// A single corruption may hit a filter block, which is harmless. The tables are then corrupted throughout.
pub async fn damaged_table(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let node = fault.pick_one();
    let position = fault.rng.random_range(0.0..0.9);
    let all_over = (0..1000).map(|step| f64::from(step) / 1000.0).collect_vec();
    let stopped = stops_on_damage(fault, node, TABLES, &[position]).await?
        || stops_on_damage(fault, node, TABLES, &all_over).await?;
    rebuild_damaged(fault, node, stopped).await
}

/// Corrupts each file of a kind at `positions`, which are fractions of the length that is in use.
async fn stops_on_damage(
    fault: &ActiveFault<'_>,
    node: NodeIndex,
    (folder, extension): (&str, &str),
    positions: &[f64],
) -> Result<bool> {
    // A graceful stop syncs everything, so the corruption cannot be mistaken for a torn tail.
    fault.ctx.stop(node).await?;
    for (path, &position) in
        iproduct!(&files(&fault.ctx.env.data_dir(node)?.join(folder), extension)?, positions)
    {
        flip_bytes(path, position)?;
    }

    fault.ctx.start(&[node])?;
    let (mut client, mut unread) = (fault.ctx.client(node), (0..Value::LARGE_VALUES).collect_vec());
    poll_until(EXIT_TIMEOUT, async || {
        if let Some(&next) = unread.last()
            && !client.call(Key::Unique(next), Call::Read).await.is_failure()
        {
            unread.pop();
        }
        unread.is_empty() || fault.ctx.running(&[node]).is_empty()
    })
    .await;
    Ok(fault.ctx.running(&[node]).is_empty())
}

async fn rebuild_damaged(fault: &mut ActiveFault<'_>, node: NodeIndex, stopped: bool) -> Result<bool> {
    fault.detail = node.to_string();
    let line = fault.ctx.last_log_line(node)?;
    fault.require(Checker::Durable, stopped, format_args!("{node} kept running"));
    let problem = format_args!("{node} did not report the damage: {line}");
    fault.require(Checker::Recovery, !stopped || line.contains("damaged"), problem);
    fault.ctx.kill(&fault.ctx.running(&[node])).await?;
    rebuild(fault, node).await
}

/// Starts a stopped node on an empty directory. It must replace its own member, and no other.
async fn rebuild(fault: &ActiveFault<'_>, node: NodeIndex) -> Result<bool> {
    fs::remove_dir_all(fault.ctx.env.data_dir(node)?)?;
    fault.ctx.start(&[node])?;
    expect_new_id(fault, node).await
}

pub async fn expect_new_id(fault: &ActiveFault<'_>, node: NodeIndex) -> Result<bool> {
    let new_id = Membership::await_stable(fault.ctx).await?.ids.swap_remove(node.0);
    let old_id = std::mem::replace(&mut fault.membership.borrow_mut().ids[node.0], new_id.clone());
    fault.require(Checker::Durable, new_id != old_id, format_args!("{node} came back under its old id"));
    Ok(true)
}

fn files(dir: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(dir)?.map_ok(|entry| entry.path());
    Ok(paths.filter_ok(|path| path.extension().is_some_and(|found| found == extension)).try_collect()?)
}

/// Flips seven bytes, because up to six in a row may be padding in a table.
fn flip_bytes(path: &Path, share_of_length: f64) -> Result<()> {
    let file = File::options().read(true).write(true).open(path)?;
    let length = match path.extension().is_some_and(|extension| extension == LOG.1) {
        true => frames_end(&fs::read(path)?) as u64,
        false => file.metadata()?.len(),
    };
    let (offset, mut bytes) = ((length as f64 * share_of_length) as u64, [0; 7]);
    let length = file.read_at(&mut bytes, offset)?;
    Ok(file.write_all_at(&bytes.map(|byte| !byte)[..length], offset)?)
}

/// Returns where a segment's own frames end. Zeros or stale frames may follow, which name another predecessor.
fn frames_end(segment: &[u8]) -> usize {
    let (mut end, mut previous) = (0, None);
    while let Some(header) = segment.get(end..).and_then(<[u8]>::first_chunk::<25>)
        && previous.is_none_or(|checksum| checksum == &header[4..8])
    {
        previous = Some(&header[..4]);
        end += header.len() + u32::from_be_bytes([header[20], header[21], header[22], header[23]]) as usize;
    }
    end
}
