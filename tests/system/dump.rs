//! The dump files, in which each node keeps a plain copy of its configs.

use std::fs;
use std::os::unix::fs::MetadataExt;

use anyhow::{Result, ensure};
use harness::{eventually, md5};

use crate::started;

#[tokio::test]
async fn a_restart_keeps_correct_files_and_repairs_the_rest() -> Result<()> {
    let mut cluster = started(1, &[]).await?;
    let node = &mut cluster[0];
    for data_id in ["right", "wrong", "missing", "a-directory"] {
        node.http().write(data_id, "a=1").await?;
    }
    node.stop().await?;
    let right = fs::metadata(node.dump_file("right"))?;
    assert_eq!(right.mode() & 0o777, 0o600);
    fs::write(node.dump_file("wrong"), "a=2")?;
    fs::remove_file(node.dump_file("missing"))?;
    fs::remove_file(node.dump_file("a-directory"))?;
    fs::create_dir(node.dump_file("a-directory"))?;
    fs::write(node.dump_file("a-directory").join("inner"), "x")?;
    fs::write(node.dump_file("stray"), "x")?;

    node.start()?;
    for data_id in ["wrong", "missing", "a-directory"] {
        node.dumps(data_id, Some("a=1")).await?;
    }
    node.dumps("stray", None).await?;
    node.http().wait_for_metric("dump_writes_total", |writes| writes == 3.0).await?;
    let kept = fs::metadata(node.dump_file("right"))?;
    assert_eq!((kept.ino(), kept.modified()?), (right.ino(), right.modified()?));
    Ok(())
}

#[tokio::test]
async fn a_failing_dump_blocks_nothing_and_catches_up_later() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let (node, http) = (&cluster[0], cluster[0].http());
    http.write("app", "a=1").await?;
    node.dumps("app", Some("a=1")).await?;
    let mut client = node.client().await?;
    client.listen(&[("app", md5("a=1"))]).await?.ok()?;

    let obstacle = node.data_dir.join("dump/public");
    fs::remove_dir_all(&obstacle)?;
    fs::write(&obstacle, "a file, where a directory belongs")?;
    http.write("app", "a=2").await?;
    assert_eq!(client.next_notification().await?, "app");
    http.wait_for_metric("dump_failures_total", |failures| failures > 0.0).await?;
    http.write("app", "a=3").await?;
    assert_eq!(http.read("app").await?.as_deref(), Some("a=3"));

    fs::remove_file(&obstacle)?;
    node.dumps("app", Some("a=3")).await
}

#[tokio::test]
async fn names_that_are_invalid_as_file_names_are_encoded() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let (node, long) = (&cluster[0], "a".repeat(256));
    for (data_id, file_name) in
        [("..", "%2E%2E".into()), (&*long, format!("{}%{}", &long[..200], md5(&long)))]
    {
        node.http().write(data_id, "a=1").await?;
        node.dumps(&file_name, Some("a=1")).await?;
        node.http().remove(data_id).await?;
    }
    eventually("empty directories to go", async || {
        ensure!(fs::read_dir(node.data_dir.join("dump"))?.next().is_none(), "one is left");
        Ok(())
    })
    .await
}
