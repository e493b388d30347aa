//! What earlier releases have stored, and clusters of mixed releases.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use harness::{Cluster, Node};
use serde_json::Value;

use super::{cli, contents};
use crate::access::{ADMIN_PASSWORD, guarded};
use crate::{BINARY, started};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
const FOR_EVER: &[&str] = &["--history-keep", "100years"];
const OLD_COMMANDS: &[&str] = &["--max-command-version", "1"];

async fn holds_all(node: &Node, fixture: &Path) -> Result<()> {
    let expected: Value = serde_json::from_slice(&fs::read(fixture.join("answers.json"))?)?;
    let admin = node.http().logged_in("nacos", ADMIN_PASSWORD).await?;
    assert_eq!(contents::all_of(&admin).await?, expected);
    node.dumps("app", Some("a=1")).await?;
    admin.write("app", "a=2").await
}

async fn opens_whole(fixture: &Path) -> Result<()> {
    let mut opened = Cluster::new(BINARY, 1, FOR_EVER)?;
    zip::ZipArchive::new(File::open(fixture.join("data.zip"))?)?.extract(&opened[0].data_dir)?;
    opened.start().await?;
    holds_all(&opened[0], fixture).await?;

    let restored = started(1, FOR_EVER).await?;
    cli(restored.running(), "restore").arg(fixture.join("backup")).says("Done").await?;
    holds_all(&restored[0], fixture).await
}

#[tokio::test]
async fn each_fixture_opens_whole() -> Result<()> {
    let fixtures: Vec<_> =
        fs::read_dir(FIXTURES)?.flatten().map(|entry| entry.path()).filter(|path| path.is_dir()).collect();
    assert!(!fixtures.is_empty());
    for fixture in fixtures {
        opens_whole(&fixture).await?;
    }
    Ok(())
}

/// `NEW_FIXTURE` names a folder to keep it in.
#[tokio::test]
async fn a_fixture_that_is_made_now_opens_whole() -> Result<()> {
    let mut source = guarded(1, &[]).await?;
    let fixture = std::env::var_os("NEW_FIXTURE").map_or(source.dir.path().join("fixture"), PathBuf::from);
    fs::create_dir(&fixture)?;
    // So that there are both tables and a write-ahead log.
    source[0].stop().await?;
    source.start().await?;
    contents::fill(&source[0].http()).await?;
    cli(source.running(), "cluster verify").with_password(ADMIN_PASSWORD).says("All agree").await?;
    cli(source.running(), "backup")
        .arg(fixture.join("backup"))
        .with_password(ADMIN_PASSWORD)
        .says("Saved")
        .await?;
    fs::write(fixture.join("answers.json"), format!("{:#}\n", contents::all_of(&source[0].http()).await?))?;
    source[0].kill();

    let mut zip = Command::new("zip");
    zip.current_dir(&source[0].data_dir).arg("-qrX").arg(std::path::absolute(fixture.join("data.zip"))?);
    ensure!(zip.args(["FORMAT", "db", "-x", "db/LOG*", "db/OPTIONS*"]).status()?.success());
    opens_whole(&fixture).await
}

#[tokio::test]
async fn a_directory_of_a_newer_format_is_refused_untouched() -> Result<()> {
    let mut cluster = started(1, &[]).await?;
    cluster[0].kill();
    let dir = cluster[0].data_dir.clone();
    fs::write(dir.join("FORMAT"), "2\n")?;
    let files = || {
        let all = walkdir::WalkDir::new(&dir).sort_by_file_name().into_iter().flatten();
        Vec::from_iter(all.map(|entry| {
            (fs::read(entry.path()).ok(), entry.metadata().unwrap().modified().unwrap(), entry.into_path())
        }))
    };
    let before = files();
    assert!(cluster[0].start_and_fail().await?.contains("run the release that wrote it"));
    cli([], "cluster recover --accept-loss --data-dir")
        .arg(&dir)
        .fails("run the release that wrote it")
        .await?;
    assert!(files() == before);
    Ok(())
}

#[tokio::test]
async fn a_new_kind_of_command_waits_until_all_members_know_it() -> Result<()> {
    let mut cluster = started(3, OLD_COMMANDS).await?;
    for node in 0..3 {
        cli(cluster.running(), "cluster verify").fails("not all members know").await?;
        cluster[node].http().write("app", "a=1").await?;
        cluster[node].stop().await?;
        cluster[node].flags.clear();
        cluster.start().await?;
    }
    cluster[0].http().metric_becomes("command_version", |version| version == 4.0).await?;
    cli(cluster.running(), "cluster verify").says("All agree").await?;

    cluster[0].flags = OLD_COMMANDS.iter().map(ToString::to_string).collect();
    let old = cluster.start_another(true)?;
    cluster[old].logs("waiting to be taken in").await?;
    cli(cluster.running(), &format!("cluster add {}", cluster.entry(old)))
        .fails("does not know command version 4")
        .await
        .map(drop)
}
