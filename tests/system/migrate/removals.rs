//! When a config is removed from the target, and when it must not be.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use harness::{Cluster, with_timeout};
use serde_json::{Value, json};

use super::proxy::{Action, Proxy};
use super::{Migration, migrated_state, populated_source};
use crate::call::publish;
use crate::started;

fn drop_last_item(page: &mut Value) {
    page["pageItems"].as_array_mut().map(Vec::pop);
}

fn empty(page: &mut Value) {
    *page = json!({"totalCount": 0, "pageItems": []});
}

#[tokio::test]
async fn a_failed_partial_or_false_listing_removes_nothing() -> Result<()> {
    let (source, target) = (populated_source().await?, started(1, &[]).await?);
    let (proxy, target_http) = (Proxy::in_front_of(source[0].http()).await?, &target[0].http());
    let migrate = || Migration::start(&[proxy.address], &[target[0].listen], &["--prune"]);
    migrate()?.ends(0, &["3 equal"]).await?;
    let (copy, revision) =
        (migrated_state(target_http).await?, target_http.cluster().await?["revision"].take());

    type Fault = fn(&str) -> Option<Action>;
    fn lists_dev(uri: &str) -> bool {
        uri.contains("search=") && !uri.contains("tenant=&")
    }
    fn absent() -> Action {
        Action::Respond(404, "config data not exist".into())
    }
    let faults: [(Fault, i32, &str); 7] = [
        // If the listing fails, nothing is removed even when a read reports the config as absent.
        (
            |uri| {
                if lists_dev(uri) {
                    Some(Action::Respond(500, "\u{1b}[2J".into()))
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
                    Some(Action::Edit(drop_last_item))
                } else {
                    uri.contains("tenant=dev").then(absent)
                }
            },
            1,
            "page 1 of the source has 0 of its 1",
        ),
        (|uri| lists_dev(uri).then(|| Action::Respond(200, "<html>".into())), 1, "not what Nacos sends"),
        (|uri| lists_dev(uri).then_some(Action::Edit(empty)), 0, "0 removed"),
        (
            |uri| {
                if lists_dev(uri) {
                    Some(Action::Edit(empty))
                } else {
                    uri.contains("show=").then(|| Action::Respond(404, "Not Found".into()))
                }
            },
            1,
            "HTTP 404",
        ),
        (
            |uri| {
                if uri.contains("search=") {
                    Some(Action::Edit(empty))
                } else {
                    uri.contains("show=").then(absent)
                }
            },
            1,
            "the source has lost 3 configs at once",
        ),
        (
            |uri| uri.ends_with("/namespaces").then_some(Action::Edit(|list| list["data"] = json!([]))),
            0,
            "3 equal",
        ),
    ];
    for (fault, code, words) in faults {
        proxy.set_handler(move |request, _| fault(&request.uri.to_string()).unwrap_or(Action::Pass));
        migrate()?.ends(code, &[words]).await?;
        assert_eq!(
            (&migrated_state(target_http).await?, &target_http.cluster().await?["revision"]),
            (&copy, &revision),
            "{words}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn follow_survives_an_outage_and_removes_only_its_own_copies() -> Result<()> {
    let (mut source, target) = (populated_source().await?, started(1, &[]).await?);
    let (source_http, target_http, from) = (&source[0].http(), &target[0].http(), [source[0].listen]);
    let migrate = |flags| Migration::start(&from, &[target[0].listen], flags);
    target_http.write("own", "x").await?;
    source_http.write("second", "x").await?;
    migrate(&[])?.ends(0, &["only on the target: public/G/own"]).await?;
    source_http.remove("plain.json").await?;
    migrate(&[])?.ends(0, &["only on the target: public/G/plain.json"]).await?;

    let mut migration = migrate(&["--follow"])?;
    migration.wait_for_line("remove public/G/plain.json").await?;
    migration.wait_for_line("Following").await?;
    source[0].kill();
    migration.wait_for_line("This pass failed").await?;
    assert_eq!(target_http.read("second").await?.as_deref(), Some("x"));
    source.start().await?;
    source_http.remove("second").await?;
    migration.wait_for_line("remove public/G/second").await?;
    migration.interrupt()?.ends(0, &["only on the target: public/G/own"]).await?;
    assert_eq!(target_http.read("own").await?.as_deref(), Some("x"));
    Ok(())
}

#[tokio::test]
async fn copies_from_another_source_are_kept_and_a_dry_run_shows_what_follow_removes() -> Result<()> {
    let (first, second, target) =
        (populated_source().await?, populated_source().await?, started(1, &[]).await?);
    let migrate = |from: &Cluster, flags| Migration::start(&[from[0].listen], &[target[0].listen], flags);
    migrate(&first, &[])?.ends(0, &["3 new"]).await?;
    for source in [&first, &second] {
        source[0].http().remove("plain.json").await?;
    }
    migrate(&first, &["--dry-run", "--follow"])?.ends(0, &["would remove public/G/plain.json"]).await?;
    let mut migration = migrate(&second, &["--follow"])?;
    migration.wait_for_line("Following").await?;
    migration.interrupt()?.ends(0, &["only on the target: public/G/plain.json"]).await.map(drop)
}

#[tokio::test]
async fn follow_removes_nothing_when_the_source_loses_its_database() -> Result<()> {
    let (mut source, target) = (populated_source().await?, started(1, &[]).await?);
    let (source_http, target_http, from) = (&source[0].http(), &target[0].http(), [source[0].listen]);
    let mut migration = Migration::start(&from, &[target[0].listen], &["--follow"])?;
    migration.wait_for_line("Following").await?;
    let copy = migrated_state(target_http).await?;
    source[0].wipe()?;
    source.start().await?;
    migration.wait_for_line("the source has lost 3 configs at once").await?;
    assert_eq!(migrated_state(target_http).await?, copy);

    source_http.write("new", "x").await?;
    migration.wait_for_line("create public/G/new").await?;
    migration.interrupt()?.ends(1, &["lost 3 configs", "1 equal, 3 not"]).await?;
    target_http.remove("new").await?;
    assert_eq!(migrated_state(target_http).await?, copy);

    let words = ["3 removed", "2 removed", "1 stopped"];
    Migration::start(&from, &[target[0].listen], &["--prune"])?.ends(0, &words).await.map(drop)
}

#[tokio::test]
async fn prune_removes_nothing_when_the_source_loses_its_database_between_any_two_requests() -> Result<()> {
    let (source, emptied, target) =
        (populated_source().await?, started(1, &[]).await?, started(1, &[]).await?);
    let (proxy, target_http) = (Proxy::in_front_of(source[0].http()).await?, &target[0].http());
    let migrate = || Migration::start(&[proxy.address], &[target[0].listen], &["--prune"]);
    migrate()?.ends(0, &["3 equal"]).await?;
    let revision = target_http.cluster().await?["revision"].take();

    for answered in 1.. {
        let (requests, emptied) = (Arc::new(AtomicUsize::new(0)), emptied[0].http());
        let count = requests.clone();
        proxy.set_handler(move |_, _| {
            if count.fetch_add(1, Ordering::SeqCst) < answered {
                Action::Pass
            } else {
                Action::ForwardTo(emptied.clone())
            }
        });
        let status = with_timeout("the migration to end", migrate()?.process.wait()).await??;
        assert_eq!(target_http.cluster().await?["revision"], revision, "lost after {answered} requests");
        if requests.load(Ordering::SeqCst) <= answered {
            assert!(status.success());
            break;
        }
    }
    Ok(())
}

#[tokio::test]
async fn an_orphaned_beta_on_the_target_is_stopped() -> Result<()> {
    let (source, target) = (populated_source().await?, started(1, &[]).await?);
    publish(&target[0].http(), "group=G&dataId=plain.json&betaIps=10.0.0.1", "old").await?;
    let migration = Migration::start(&[source[0].listen], &[target[0].listen], &[])?;
    migration.ends(0, &["1 stopped"]).await?;
    assert_eq!(migrated_state(&target[0].http()).await?, migrated_state(&source[0].http()).await?);
    Ok(())
}
