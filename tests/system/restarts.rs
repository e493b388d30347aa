//! A restart never shows a client an empty store, whatever its timing.

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use harness::{Cluster, SdkProcess, eventually, md5};

use crate::{BINARY, scaled, seeded, started};

#[tokio::test]
async fn listeners_get_no_empty_config_during_repeated_restarts() -> Result<()> {
    let mut cluster = seeded(&[]).await?;
    let mut sdk = SdkProcess::python(&[cluster[0].listen]).await?;
    sdk.listen("app").await?;
    let mut held = "a=1".to_owned();
    for round in 0..3 * scaled(2, 20) {
        let node = &mut cluster[round % 3];
        if round % 2 == 0 {
            node.kill()
        } else {
            node.stop().await?
        }
        node.start()?;
        let first_answer = eventually("an answer to a listen", async || {
            node.client().await?.listen(&[("app", md5(&held))]).await?.ok()
        });
        assert!(first_answer.await?.changed().is_empty());
        assert_eq!(node.http().read("app").await?.as_ref(), Some(&held));

        let before = std::mem::replace(&mut held, format!("round={round}"));
        node.http().write("app", &held).await?;
        let mut received = sdk.next_content().await?;
        while received == before {
            received = sdk.next_content().await?;
        }
        assert_eq!(received, held);
    }
    Ok(())
}

#[tokio::test]
async fn a_node_starts_after_a_kill_at_any_stage_of_its_first_start() -> Result<()> {
    for (size, file) in
        itertools::iproduct!([1, 3], ["", "FORMAT", "db/LOCK", "db/CURRENT", "db/SYNCED", "wal/SYNCED"])
    {
        let mut cluster = Cluster::new(BINARY, size, &[])?;
        cluster.nodes.iter_mut().try_for_each(|node| node.start())?;
        let stage = cluster[0].data_dir.join(file);
        harness::with_timeout(file, async {
            while !stage.exists() {
                tokio::task::yield_now().await;
            }
        })
        .await?;
        cluster[0].kill();
        cluster.start().await.with_context(|| format!("after a kill at {file:?}"))?;
        cluster[0].http().write("app", "a=1").await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_node_with_many_configs_is_not_ready_before_it_serves_them() -> Result<()> {
    const WRITERS: usize = 50;
    let (configs, content) = (scaled(1000, 100_000), "x".repeat(5000));
    let mut cluster = started(1, &[]).await?;
    let client = cluster[0].client().await?;
    try_join_all((0..WRITERS).map(async |writer| {
        for count in (writer..configs).step_by(WRITERS) {
            client.publish(&count.to_string(), &content).await?.ok()?;
        }
        anyhow::Ok(())
    }))
    .await?;

    cluster[0].kill();
    let killed = std::time::Instant::now();
    cluster.start().await?;
    println!("ready with {configs} configs after {:?}", killed.elapsed());
    for count in (0..configs).rev().step_by(configs / 100) {
        ensure!(
            cluster[0].http().read(&count.to_string()).await? == Some(content.clone()),
            "{count} is wrong"
        );
    }
    Ok(())
}
