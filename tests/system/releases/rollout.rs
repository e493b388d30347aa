//! The report of which listeners have fetched a change.

use anyhow::Result;
use harness::{Client, md5};
use serde_json::json;

use super::{get, put, release};
use crate::call::column;
use crate::cli::cli;
use crate::long_poll::poll;
use crate::seeded;

const APP_ROLLOUT: &str = "/rollout?key=public/G/app";

#[tokio::test]
async fn a_rollout_lists_outdated_listeners_and_unreachable_nodes() -> Result<()> {
    let mut cluster = seeded(&[]).await?;
    let mut clients = Vec::new();
    for (node, app) in [(1, "cart"), (2, "till")] {
        let client =
            Client::connect_as(cluster[node].listen, &format!("10.0.0.{node}"), json!({"AppName": app}))
                .await?;
        client.listen(&[("app", md5("a=1"))]).await?.ok()?;
        clients.push(client);
    }
    let http = &cluster[0].http();
    cli(cluster.running(), "put public/G/app --wait --timeout 1s")
        .stdin("a=2")
        .ends(9, "Fetched by 0 of 2 listeners\n  cart at 10.0.0.1 has revision 1 of public/G/app")
        .await?;
    let dir = cluster.dir.path().join("configs");
    cli(cluster.running(), "pull").arg(&dir).says("1 written").await?;
    cli(cluster.running(), "apply --wait --timeout 1s").arg(&dir).ends(9, "Nothing to publish").await?;
    clients[0].query("app").await?.ok()?;
    let listener = |app, node: u8, revision, content| {
        json!({
            "key": "public/G/app", "app": app, "address": format!("10.0.0.{node}"), "sdk": "harness",
            "node": format!("n{}", node + 1), "current": revision == 2, "fetched_md5": md5(content),
            "fetched_revision": revision, "fetched_variant": null, "denied": null,
        })
    };
    let listeners = [listener("till", 2, 1, "a=1"), listener("cart", 1, 2, "a=2")];
    let expected = json!({"complete": false, "revision": 2, "listens": 2, "current": 1, "silent_nodes": [], "listeners": listeners});
    assert_eq!(get(http, "/rollout?release=2").await?, expected);

    let (waited, fetched) = tokio::join!(get(http, "/rollout?release=2&wait=50"), clients[1].query("app"));
    assert_eq!((&waited?["complete"], fetched?.text("content")), (&json!(true), "a=2"));

    cluster[2].kill();
    cluster.leader().await?;
    cli(&cluster.nodes, "rollout public/G/app --wait --timeout 1s")
        .ends(9, "1 of 1 listener. No answer from n3")
        .await?;
    Ok(())
}

#[tokio::test]
async fn a_long_poll_client_counts_as_outdated_until_it_polls_again_on_any_node() -> Result<()> {
    let cluster = seeded(&[]).await?;
    let (first, second) = (&cluster[0].http(), &cluster[1].http());
    let hold = |http, content| {
        tokio::spawn(
            poll(http, &format!("app,G,{};other,G,;", md5(content))).header("Client-AppName", "old").text(),
        )
    };
    let held = hold(first, "a=1");
    first.wait_for_metric("listens", |listens| listens == 2.0).await?;
    release(second, [put("app", "a=2")]).await?;
    held.await??;
    let between_polls = get(second, APP_ROLLOUT).await?;
    assert_eq!(
        (&between_polls["complete"], column(&between_polls["listeners"], "app")),
        (&json!(false), json!(["old"]))
    );

    release(second, [put("other", "x")]).await?;
    assert_eq!(get(second, "/rollout?key=public/G/other").await?["complete"], false);
    second.remove("other").await?;

    let _held = hold(second, "a=2");
    second.wait_for_metric("listens", |listens| listens == 2.0).await?;
    let back = get(first, APP_ROLLOUT).await?;
    assert_eq!((&back["complete"], column(&back["listeners"], "node")), (&json!(true), json!(["n2"])));
    Ok(())
}
