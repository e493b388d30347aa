//! When a config is removed from the target, and when it must not be.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use harness::{Cluster, in_time};
use serde_json::{Value, json};

use super::proxy::{Proxy, Verdict};
use super::{Migration, carried, rich_source};
use crate::call::publish;
use crate::started;

fn short(page: &mut Value) {
    page["pageItems"].as_array_mut().map(Vec::pop);
}

fn empty(page: &mut Value) {
    *page = json!({"totalCount": 0, "pageItems": []});
}

#[tokio::test]
async fn a_failed_partial_or_false_listing_removes_nothing() -> Result<()> {
    let (source, target) = (rich_source().await?, started(1, &[]).await?);
    let (proxy, here) = (Proxy::before(source[0].http()).await?, &target[0].http());
    let migrate = || Migration::start(&[proxy.address], &[target[0].listen], &["--prune"]);
    migrate()?.ends(0, &["3 equal"]).await?;
    let (copy, revision) = (carried(here).await?, here.cluster().await?["revision"].take());

    type Fault = fn(&str) -> Option<Verdict>;
    fn lists_dev(uri: &str) -> bool {
        uri.contains("search=") && !uri.contains("tenant=&")
    }
    fn absent() -> Verdict {
        Verdict::Answer(404, "config data not exist".into())
    }
    let faults: [(Fault, i32, &str); 7] = [
        // Where the listing fails, not even a read that says "absent" counts.
        (
            |uri| {
                if lists_dev(uri) {
                    Some(Verdict::Answer(500, "\u{1b}[2J".into()))
                } else {
                    uri.contains("tenant=dev").then(absent)
                }
            },
            1,
            "the configs in dev: the source answers HTTP 500 Internal Server Error: \\u{1b}[2J",
        ),
        (
            |uri| {
                if lists_dev(uri) {
                    Some(Verdict::Edit(short))
                } else {
                    uri.contains("tenant=dev").then(absent)
                }
            },
            1,
            "page 1 of the source has 0 of its 1",
        ),
        (|uri| lists_dev(uri).then(|| Verdict::Answer(200, "<html>".into())), 1, "not what Nacos sends"),
        (|uri| lists_dev(uri).then_some(Verdict::Edit(empty)), 0, "0 removed"),
        (
            |uri| {
                if lists_dev(uri) {
                    Some(Verdict::Edit(empty))
                } else {
                    uri.contains("show=").then(|| Verdict::Answer(404, "Not Found".into()))
                }
            },
            1,
            "HTTP 404",
        ),
        (
            |uri| {
                if uri.contains("search=") {
                    Some(Verdict::Edit(empty))
                } else {
                    uri.contains("show=").then(absent)
                }
            },
            1,
            "the source has lost 3 configs at once",
        ),
        (
            |uri| uri.ends_with("/namespaces").then_some(Verdict::Edit(|list| list["data"] = json!([]))),
            0,
            "3 equal",
        ),
    ];
    for (fault, code, words) in faults {
        proxy.judge_by(move |request, _| fault(&request.uri.to_string()).unwrap_or(Verdict::Pass));
        migrate()?.ends(code, &[words]).await?;
        assert_eq!(
            (&carried(here).await?, &here.cluster().await?["revision"]),
            (&copy, &revision),
            "{words}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn following_outlasts_an_outage_and_removes_only_its_own_copies() -> Result<()> {
    let (mut source, target) = (rich_source().await?, started(1, &[]).await?);
    let (there, here, from) = (&source[0].http(), &target[0].http(), [source[0].listen]);
    let migrate = |flags| Migration::start(&from, &[target[0].listen], flags);
    here.write("own", "x").await?;
    there.write("second", "x").await?;
    migrate(&[])?.ends(0, &["only on the target: public/G/own"]).await?;
    there.remove("plain.json").await?;
    migrate(&[])?.ends(0, &["only on the target: public/G/plain.json"]).await?;

    let mut migration = migrate(&["--follow"])?;
    migration.says("remove public/G/plain.json").await?;
    migration.says("Following").await?;
    source[0].kill();
    migration.says("This pass failed").await?;
    assert_eq!(here.read("second").await?.as_deref(), Some("x"));
    source.start().await?;
    there.remove("second").await?;
    migration.says("remove public/G/second").await?;
    migration.interrupt()?.ends(0, &["only on the target: public/G/own"]).await?;
    assert_eq!(here.read("own").await?.as_deref(), Some("x"));
    Ok(())
}

#[tokio::test]
async fn the_copies_of_another_source_stay_and_a_dry_run_shows_what_following_removes() -> Result<()> {
    let (first, second, target) = (rich_source().await?, rich_source().await?, started(1, &[]).await?);
    let migrate = |from: &Cluster, flags| Migration::start(&[from[0].listen], &[target[0].listen], flags);
    migrate(&first, &[])?.ends(0, &["3 new"]).await?;
    for source in [&first, &second] {
        source[0].http().remove("plain.json").await?;
    }
    migrate(&first, &["--dry-run", "--follow"])?.ends(0, &["would remove public/G/plain.json"]).await?;
    let mut migration = migrate(&second, &["--follow"])?;
    migration.says("Following").await?;
    migration.interrupt()?.ends(0, &["only on the target: public/G/plain.json"]).await.map(drop)
}

#[tokio::test]
async fn a_source_that_has_lost_its_database_takes_nothing_with_it() -> Result<()> {
    let (mut source, target) = (rich_source().await?, started(1, &[]).await?);
    let (there, here, from) = (&source[0].http(), &target[0].http(), [source[0].listen]);
    let mut migration = Migration::start(&from, &[target[0].listen], &["--follow"])?;
    migration.says("Following").await?;
    let copy = carried(here).await?;
    source[0].wipe()?;
    source.start().await?;
    migration.says("the source has lost 3 configs at once").await?;
    assert_eq!(carried(here).await?, copy);

    there.write("new", "x").await?;
    migration.says("create public/G/new").await?;
    migration.interrupt()?.ends(1, &["lost 3 configs", "1 equal, 3 not"]).await?;
    here.remove("new").await?;
    assert_eq!(carried(here).await?, copy);

    let words = ["3 removed", "2 removed", "1 stopped"];
    Migration::start(&from, &[target[0].listen], &["--prune"])?.ends(0, &words).await.map(drop)
}

#[tokio::test]
async fn a_source_may_lose_its_database_between_any_two_requests() -> Result<()> {
    let (source, emptied, target) = (rich_source().await?, started(1, &[]).await?, started(1, &[]).await?);
    let (proxy, here) = (Proxy::before(source[0].http()).await?, &target[0].http());
    let migrate = || Migration::start(&[proxy.address], &[target[0].listen], &["--prune"]);
    migrate()?.ends(0, &["3 equal"]).await?;
    let revision = here.cluster().await?["revision"].take();

    for answered in 1.. {
        let (asked, emptied) = (Arc::new(AtomicUsize::new(0)), emptied[0].http());
        let count = asked.clone();
        proxy.judge_by(move |_, _| {
            if count.fetch_add(1, Ordering::SeqCst) < answered {
                Verdict::Pass
            } else {
                Verdict::Elsewhere(emptied.clone())
            }
        });
        let status = in_time("the migration to end", migrate()?.process.wait()).await??;
        assert_eq!(here.cluster().await?["revision"], revision, "lost after {answered} requests");
        if asked.load(Ordering::SeqCst) <= answered {
            assert!(status.success());
            break;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_beta_that_has_outlived_its_config_on_the_target_is_stopped() -> Result<()> {
    let (source, target) = (rich_source().await?, started(1, &[]).await?);
    publish(&target[0].http(), "group=G&dataId=plain.json&betaIps=10.0.0.1", "old").await?;
    let migration = Migration::start(&[source[0].listen], &[target[0].listen], &[])?;
    migration.ends(0, &["1 stopped"]).await?;
    assert_eq!(carried(&target[0].http()).await?, carried(&source[0].http()).await?);
    Ok(())
}
