//! Copying from a running server, once and with `--follow`.

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use harness::{Cluster, Subnet, eventually};

use super::{Migration, migrated_state, populated_source};
use crate::archives::{import, inventory, zipped};
use crate::call::{call, create_namespace, publish};
use crate::{scaled, started};

#[tokio::test]
async fn a_run_copies_everything_and_a_dry_run_or_second_run_writes_nothing() -> Result<()> {
    let (source, target) = (populated_source().await?, started(1, &[]).await?);
    let (source_http, target_http) = (&source[0].http(), &target[0].http());
    let migrate = |flags| Migration::start(&[source[0].listen], &[target[0].listen], flags);
    let totals =
        "Configs: 3 new, 0 changed, 0 removed. Namespaces: 2 new, 0 changed, 0 removed. Betas: 1 published";

    migrate(&["--dry-run"])?
        .ends(0, &[totals, "would create never-created/G/名", "would publish the beta of dev/G/app"])
        .await?;
    assert_eq!(target_http.cluster().await?["revision"], 0);
    migrate(&["--namespace", "public"])?.ends(0, &["1 new", "1 equal, 0 not"]).await?;
    target_http.remove("plain.json").await?;
    migrate(&[])?.ends(0, &[totals, "Compared by md5: 3 equal, 0 not.", "Never carried: history"]).await?;
    assert_eq!(migrated_state(target_http).await?, migrated_state(source_http).await?);

    let revision = target_http.cluster().await?["revision"].take();
    migrate(&[])?.ends(0, &["Configs: 0 new, 0 changed", "3 equal"]).await?;
    assert_eq!(target_http.cluster().await?["revision"], revision);
    Ok(())
}

#[tokio::test]
async fn follow_copies_each_kind_of_change_and_the_migration_can_be_reversed() -> Result<()> {
    let (source, target) = (populated_source().await?, started(1, &[]).await?);
    let (source_http, target_http) = (&source[0].http(), &target[0].http());
    let mut migration = Migration::start(&[source[0].listen], &[target[0].listen], &["--follow"])?;
    migration.wait_for_line("Following").await?;
    for (edit, step) in [
        ("POST /v2/cs/config?namespaceId=dev&group=G&dataId=app&content=new", "change dev/G/app"),
        (
            "POST /v2/cs/config?namespaceId=dev&group=G&dataId=app&content=new&desc=d&appName=&configTags=",
            "change dev/G/app",
        ),
        (
            "POST /v2/cs/config?namespaceId=dev&group=G&dataId=app&content=beta&betaIps=10.0.0.3",
            "publish the beta of dev/G/app",
        ),
        ("DELETE /v3/admin/cs/config/beta?namespaceId=dev&group=G&dataId=app", "stop the beta of dev/G/app"),
        (
            "POST /v2/cs/config?group=G&dataId=plain.json&content=b&betaIps=10.0.0.4",
            "publish the beta of public/G/plain.json",
        ),
        ("DELETE /v2/cs/config?namespaceId=never-created&group=G&dataId=名", "remove never-created/G/名"),
        ("PUT /v2/console/namespace?namespaceId=dev&namespaceName=New", "change namespace dev"),
        ("DELETE /v2/console/namespace?namespaceId=empty", "remove namespace empty"),
    ] {
        call(source_http, edit).done().await?;
        migration.wait_for_line(step).await?;
        assert_eq!(migrated_state(target_http).await?, migrated_state(source_http).await?, "{edit}");
    }
    migration.interrupt()?.ends(0, &["2 equal, 0 not"]).await?;

    target_http.write("later", "x").await?;
    call(target_http, "DELETE /v2/cs/config?namespaceId=dev&group=G&dataId=app").done().await?;
    let back = |flags| Migration::start(&[target[0].listen], &[source[0].listen], flags);
    back(&[])?.ends(0, &["1 new", "only on the target: dev/G/app"]).await?;
    back(&["--prune"])?.ends(0, &["remove dev/G/app"]).await?;
    assert_eq!(migrated_state(source_http).await?, migrated_state(target_http).await?);
    Ok(())
}

#[tokio::test]
async fn configs_that_the_target_refuses_are_reported_and_the_rest_are_copied() -> Result<()> {
    let (source, target) = (populated_source().await?, started(1, &[]).await?);
    call(&target[0].http(), "POST /v1/cs/capacity?tenant=dev&maxSize=1").wrapped(None).await?;
    let words = [
        "not carried: dev/G/app: the target answers HTTP 429",
        "differs: dev/G/app",
        "2 equal, 1 not",
        "no full copy",
    ];
    Migration::start(&[source[0].listen], &[target[0].listen], &[])?.ends(1, &words).await.map(drop)
}

#[tokio::test]
async fn a_wrong_address_is_reported() -> Result<()> {
    let (cluster, unused) = (started(1, &[]).await?, Subnet::claim()?);
    let (node, unreachable) = ([cluster[0].listen], [unused.http(1)]);
    Migration::start(&node, &node, &[])?.ends(1, &["the same server"]).await?;
    Migration::start(&unreachable, &node, &[])?
        .ends(1, &[&format!("cannot use the source at http://{}", unreachable[0])])
        .await?;
    Migration::start(&node, &[], &[])?.ends(1, &["RAFTCONF_SERVER"]).await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn thousands_of_configs_converge_under_edits_and_a_failover() -> Result<()> {
    const NAMESPACES: [&str; 2] = ["public", "dev"];
    let each = scaled(600, 5000);
    let (source, mut target) = (started(3, &[]).await?, started(3, &[]).await?);
    let source_http = &source[0].http();
    create_namespace(source_http, "dev").await?;
    for namespace in NAMESPACES {
        let files = (0..each).map(|count| (format!("G/{count}"), format!("{namespace}={count}")));
        import(source_http, &format!("namespace={namespace}"), zipped(files)?).await?;
    }
    let [leader, follower, other] = target.roles().await?;
    let addresses = |cluster: &Cluster, order: [usize; 3]| order.map(|node| cluster[node].listen);
    let mut migration = Migration::start(
        &addresses(&source, [0, 1, 2]),
        &addresses(&target, [leader, follower, other]),
        &["--follow"],
    )?;

    // Creations and removals shift the pages under the listings.
    let (editor, stop) = (source[1].http(), tokio_util::sync::CancellationToken::new());
    let edits = async {
        let mut count = 0;
        while !stop.is_cancelled() {
            count += 1;
            let key = |offset| {
                format!("tenant={}&group=G&dataId={}", NAMESPACES[count % 2], (count * 7919 + offset) % each)
            };
            publish(&editor, &key(0), &format!("edit {count}")).await?;
            publish(&editor, &format!("{}-new", key(1)), "new").await?;
            call(&editor, format!("DELETE /v1/cs/configs?{}", key(2))).done().await?;
            // This sleep only limits the rate of the edits.
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
        anyhow::Ok(count)
    };
    let copying = async {
        let _stops_the_edits = stop.drop_guard_ref();
        eventually("the first copies", async || {
            ensure!(target[follower].http().cluster().await?["revision"].as_u64() > Some(100));
            Ok(())
        })
        .await?;
        target[leader].kill();
        migration.wait_for_line("Following").await?;
        migration.wait_for_line("remove ").await
    };
    let (rounds, ()) = tokio::try_join!(edits, copying)?;
    assert!(rounds > 1);
    migration.interrupt()?.ends(0, &["equal, 0 not"]).await?;

    let target_http = &target[follower].http();
    for namespace in NAMESPACES {
        let both = try_join_all([source_http, target_http].map(|http| inventory(http, namespace))).await?;
        assert!(both[0] == both[1] && both[0][0].as_array().unwrap().len() > each / 2);
    }
    Ok(())
}
