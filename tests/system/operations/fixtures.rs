//! The data directories and the backups that earlier releases have written.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use harness::{Cluster, Node};
use itertools::Itertools;

use super::{cli, contents};
use crate::access::{ADMIN_PASSWORD, started_with_auth};
use crate::{BINARY, started, wait_for_latest_version};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
const KEEP_ALL_HISTORY: &[&str] = &["--history-keep", "100years"];

/// Saves a filled cluster as a fixture, and leaves its nodes killed. If `NEW_FIXTURE` is set, it names the
/// folder for the fixture.
pub async fn save(cluster: &mut Cluster) -> Result<PathBuf> {
    let fixture = std::env::var_os("NEW_FIXTURE").map_or(cluster.dir.path().join("fixture"), PathBuf::from);
    fs::create_dir(&fixture)?;
    all_agree(cluster).await?;
    let admin = cluster[0].http();
    let backup = admin.request("GET", "/api/v1/backup").send().await?.error_for_status()?.bytes().await?;
    fs::write(fixture.join("backup"), backup)?;
    let answers = serde_json::to_string_pretty(&contents::query_all(&admin).await?)?;
    fs::write(fixture.join("answers.json"), answers + "\n")?;

    cluster.nodes.iter_mut().for_each(Node::kill);
    for node in &cluster.nodes {
        let archive = std::path::absolute(fixture.join(&node.name).with_extension("zip"))?;
        let mut zip = Command::new("zip");
        zip.current_dir(&node.data_dir).arg("-qrX").arg(archive);
        ensure!(zip.args([".", "-x", "db/LOG*", "db/OPTIONS*"]).status()?.success());
    }
    Ok(fixture)
}

pub async fn check_fixture(fixture: &Path) -> Result<()> {
    let archives =
        entries(fixture)?.into_iter().filter(|path| path.extension() == Some("zip".as_ref())).collect_vec();
    let mut opened = Cluster::new(BINARY, archives.len().try_into()?, KEEP_ALL_HISTORY)?;
    for (node, archive) in opened.nodes.iter().zip(archives) {
        zip::ZipArchive::new(File::open(archive)?)?.extract(&node.data_dir)?;
    }
    opened.start().await?;
    holds_all(&opened, fixture).await?;

    let restored = started(1, KEEP_ALL_HISTORY).await?;
    cli(restored.running(), "restore").arg(fixture.join("backup")).says("Done").await?;
    holds_all(&restored, fixture).await
}

pub async fn all_agree(cluster: &Cluster) -> Result<()> {
    cli(cluster.running(), "cluster verify").with_password(ADMIN_PASSWORD).says("All agree").await.map(drop)
}

async fn holds_all(cluster: &Cluster, fixture: &Path) -> Result<()> {
    let expected = serde_json::from_slice(&fs::read(fixture.join("answers.json"))?)?;
    for node in &cluster.nodes {
        contents::assert_unchanged(&node.http().logged_in("nacos", ADMIN_PASSWORD).await?, &expected).await?;
        node.dumps("app", Some("a=1")).await?;
    }
    cluster[0].http().logged_in("nacos", ADMIN_PASSWORD).await?.write("app", "a=2").await?;
    wait_for_latest_version(cluster).await?;
    all_agree(cluster).await
}

fn entries(dir: &Path) -> Result<Vec<PathBuf>> {
    Ok(fs::read_dir(dir)?.flatten().map(|entry| entry.path()).sorted().collect())
}

#[tokio::test]
async fn each_fixture_opens_with_all_its_data() -> Result<()> {
    let is_of_a_release =
        |path: &PathBuf| path.is_dir() && !path.ends_with("nacos") && !path.ends_with("rocketmq");
    let fixtures = entries(FIXTURES.as_ref())?.into_iter().filter(is_of_a_release).collect_vec();
    assert!(!fixtures.is_empty());
    for fixture in fixtures {
        check_fixture(&fixture).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_fixture_that_is_made_now_opens_with_all_its_data() -> Result<()> {
    let mut source = started_with_auth(1, &[]).await?;
    wait_for_latest_version(&source).await?;
    // After a restart, the fixture has both tables and entries that are yet to be applied again.
    source[0].stop().await?;
    source.start().await?;
    contents::fill(&source[0].http()).await?;
    check_fixture(&save(&mut source).await?).await
}
