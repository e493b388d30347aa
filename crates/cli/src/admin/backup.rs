//! `backup` and `restore`. Both validate the whole file as a node would, so a damaged backup is found early.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use client::types::Restored;
use client::{CALL_TIMEOUT, Client, RetryPolicy, describe};
use futures::{StreamExt, TryStreamExt, stream};
use model::backup::{BackupHeader, BackupReader, BackupSource};
use reqwest::{Body, Method};
use serde::Serialize;
use tempfile::NamedTempFile;
use tokio::task::block_in_place;
use tokio::time::timeout;
use tokio_util::io::ReaderStream;

use crate::output::Output;
use crate::terminal::{bytes_bar, counted, print_line};

const CHUNK_BYTES: usize = 256 << 10;

#[derive(Serialize)]
struct Saved {
    backup: BackupHeader,
    bytes: u64,
}

/// Replaces `path` only once the whole backup is received, validated and synced.
pub async fn backup(client: &Client, output: Output, path: &Path, stale: bool) -> Result<()> {
    let cannot_write = || format!("cannot write {}", path.display());
    let (mut temp_file, target, dir) =
        block_in_place(|| temp_file_beside(path)).with_context(cannot_write)?;
    let started = timeout(
        4 * CALL_TIMEOUT,
        client.send(Method::GET, "/backup", RetryPolicy::Safe, |request| request.query(&[("stale", stale)])),
    );
    let mut response = started.await.context("the node gives no answer; try another")??;

    let (bar, mut reader) = (bytes_bar("Saving", None), BackupReader::default());
    let broke_off = "the backup broke off, and nothing was saved; try again";
    while let Some(chunk) = timeout(CALL_TIMEOUT, response.chunk())
        .await
        .context(broke_off)?
        .map_err(describe)
        .context(broke_off)?
    {
        block_in_place(|| {
            reader.feed(&chunk).context("the node sent an invalid backup")?;
            temp_file.write_all(&chunk).with_context(cannot_write)
        })?;
        bar.inc(chunk.len() as u64);
    }
    let saved = Saved { backup: reader.finish().context(broke_off)?, bytes: bar.position() };
    block_in_place(|| {
        temp_file.as_file().sync_all()?;
        temp_file.persist(target)?;
        dir.sync_all()
    })
    .with_context(cannot_write)?;
    drop(bar);
    output.end(&saved, |saved| {
        print_line(format_args!(
            "Saved {} to {}: {}",
            indicatif::HumanBytes(saved.bytes),
            path.display(),
            summary(&saved.backup)
        ))
    })
}

/// Returns a temporary file that only its owner can read, the path that it will replace, and their directory.
fn temp_file_beside(path: &Path) -> Result<(NamedTempFile, PathBuf, File)> {
    // The rename would replace a device, a pipe or a link.
    ensure!(path != Path::new("-") && (!path.exists() || path.is_file()), "it is no file; name one");
    let target = if path.is_symlink() { path.canonicalize() } else { std::path::absolute(path) }?;
    let dir = target.with_file_name("");
    let opened = File::open(&dir)?;
    Ok((tempfile::Builder::new().prefix(".raftconf-backup-").tempfile_in(dir)?, target, opened))
}

pub async fn restore(client: &Client, output: Output, path: &Path, dry_run: bool) -> Result<()> {
    let (header, bytes) =
        block_in_place(|| check(path)).with_context(|| format!("cannot restore {}", path.display()))?;
    client
        .json::<Restored>(Method::POST, "/restore?dry_run=true", RetryPolicy::Safe, |request| {
            request.query(&[("bytes", bytes)]).timeout(CALL_TIMEOUT)
        })
        .await?;
    let verb = if dry_run { "Would" } else { "Will" };
    output.info(format_args!("{verb} restore {}", summary(&header)));
    output.info("Note: its namespaces and quotas replace the cluster's");
    output.info(match header.users {
        0 => "Note: it has no accounts, so the cluster keeps its own",
        _ => "Note: its accounts replace the cluster's, so afterwards its passwords count",
    });
    if dry_run {
        return output.end(&Restored { dry_run, backup: Some(header), revision: None }, |_| {
            print_line("Nothing was changed")
        });
    }

    let bar = bytes_bar("Sending", Some(bytes));
    let with_file = |request: reqwest::RequestBuilder| {
        let bar = bar.clone();
        bar.reset();
        let chunks = stream::once(tokio::fs::File::open(path.to_owned()))
            .map_ok(|file| ReaderStream::with_capacity(file, CHUNK_BYTES));
        request.body(Body::wrap_stream(
            chunks.try_flatten().inspect_ok(move |chunk| bar.inc(chunk.len() as u64)).boxed(),
        ))
    };
    let restored: Restored = client.json(Method::POST, "/restore", RetryPolicy::Never, with_file).await?;
    bar.finish_and_clear();
    output.end(&restored, |_| print_line("Done"))
}

/// Validates the whole file. Returns its header and its length.
fn check(path: &Path) -> Result<(BackupHeader, u64)> {
    let mut file = File::open(path)?;
    let metadata = file.metadata()?;
    ensure!(metadata.is_file(), "it is no file; name one");
    let (bar, mut reader, mut chunk) =
        (bytes_bar("Checking", Some(metadata.len())), BackupReader::default(), vec![0; CHUNK_BYTES]);
    while let length @ 1.. = file.read(&mut chunk)? {
        reader.feed(&chunk[..length])?;
        bar.inc(length as u64);
    }
    Ok((reader.finish()?, metadata.len()))
}

fn summary(
    BackupHeader { source, revision, configs, users, persistent_instances, .. }: &BackupHeader,
) -> String {
    let caveat = match source {
        BackupSource { diverged: true, node, .. } => {
            format!(", from {node}, which DIFFERED from the majority")
        }
        BackupSource { stale: true, .. } => ", perhaps not its latest".into(),
        _ => String::new(),
    };
    let (configs, users) = (counted(*configs, "config"), counted(*users, "user"));
    let instances = match *persistent_instances {
        0 => String::new(),
        count => format!(", {}", counted(count, "persistent instance")),
    };
    format!(
        "{configs} with history{instances} and {users}, as cluster {} held them at revision {revision} on {}{caveat}",
        source.cluster, source.time
    )
}
