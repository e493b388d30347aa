//! Starting, widening, promoting and aborting a canary.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use harness::{Client, GROUP, SdkProcess, eventually, md5};
use itertools::Itertools;
use nacos_sdk::api::props::ClientProps;
use serde_json::{Value, json};

use super::{contents, get, key, ok, put, refused, release};
use crate::call::{call, with};
use crate::cli::cli;
use crate::sdks::{RustSdk, Sdk};
use crate::{seeded, started};

const SDK_COUNT: usize = 40;

/// Returns the bucket of a client, from 0 to 99, by the rule that the docs give.
fn bucket(address: &str, app: &str) -> u128 {
    u128::from_str_radix(&md5(&format!("{address} {app}")), 16).unwrap() % 100
}

#[tokio::test(flavor = "multi_thread")]
async fn sdks_follow_a_canary_through_widening_promotion_and_rollback() -> Result<()> {
    let cluster = seeded(&[]).await?;
    let (nodes, http) = (cluster.nodes.iter().map(|node| node.listen).collect_vec(), &cluster[0].http());
    let run = |line: &str| cli(cluster.running(), &format!("{line} --wait"));
    let mut labelled =
        SdkProcess::python_with(&[nodes[1].to_string()], json!({"labels": {"zone": "a"}})).await?;
    labelled.listen("app").await?;
    let mut polling = SdkProcess::python_1x(&[nodes[2].to_string()], json!({})).await?;
    polling.listen("app").await?;

    // All clients have the same address, so their names are chosen to cover the buckets evenly.
    let listeners = async || anyhow::Ok(get(http, "/rollout?key=public/G/app").await?["listeners"].take());
    let probe = RustSdk::listening_as(&nodes, ClientProps::new().app_name("scout"), GROUP, "scout").await?;
    let address = eventually("the SDK's address", async || {
        let found = get(http, "/rollout?key=public/G/scout").await?["listeners"][0]["address"].clone();
        Ok(serde_json::from_value::<String>(found)?)
    })
    .await?;
    drop(probe);
    let mut sdks = Vec::new();
    for position in (0..SDK_COUNT).map(|number| (number * 100 / SDK_COUNT) as u128) {
        let app = (0..).map(|n| format!("app-{n}")).find(|app| bucket(&address, app) == position).unwrap();
        let props = ClientProps::new().app_name(&app);
        sdks.push((app, RustSdk::listening_as(&[nodes[sdks.len() % 3]], props, GROUP, "app").await?));
    }
    eventually("all to listen", async || {
        ensure!(listeners().await?.as_array().unwrap().len() == SDK_COUNT + 2);
        Ok(())
    })
    .await?;

    let mut inside = 0;
    for (step, share) in [
        ("start public/G/app --label zone=a", 0),
        ("widen public/G/app --percent 10", 10),
        ("widen public/G/app --percent 50", 50),
    ] {
        run(&format!("canary {step}")).stdin("a=2").says("Fetched by").await?;
        let entering = inside..SDK_COUNT * share / 100;
        inside = entering.end;
        for (_, sdk) in &mut sdks[entering] {
            sdk.receives("a=2").await?;
        }
        for (position, (_, sdk)) in sdks.iter_mut().enumerate() {
            assert_eq!(sdk.fetch().await?, if position < inside { "a=2" } else { "a=1" }, "{step}");
        }
        assert_eq!(labelled.fetch().await?, "a=2");
        let listeners = listeners().await?;
        let in_canary = listeners.as_array().unwrap().iter().filter(|one| one["fetched_variant"] == "canary");
        let apps: BTreeSet<_> =
            in_canary.filter_map(|one| one["app"].as_str()).filter(|app| app.starts_with("app-")).collect();
        assert_eq!(apps, sdks[..inside].iter().map(|(app, _)| app.as_str()).collect());
    }
    labelled.receives("a=2").await?;

    let promoted = run("canary promote public/G/app").json().await?;
    assert_eq!(promoted["rollout"]["complete"], true);
    polling.receives("a=2").await?;
    for (_, sdk) in &mut sdks[inside..] {
        sdk.receives("a=2").await?;
    }
    run(&format!("rollback --release {}", promoted["revision"])).says("Fetched by").await?;
    for (_, sdk) in &mut sdks {
        // The rollback is the next notification, so no client left and re-entered the canary meanwhile.
        assert_eq!(sdk.next_callback().await?, "a=1");
    }
    labelled.receives("a=1").await?;
    polling.receives("a=1").await
}

#[tokio::test]
async fn canary_start_promotion_and_abort_survive_failovers() -> Result<()> {
    let mut cluster = seeded(&[]).await?;
    let start = |content| Some(with(put("app", content), json!({"audience": {"labels": ["zone=a"]}})));
    for (path, body, expected) in [
        ("", start("a=2"), ["a=2", "a=1"]),
        ("/abort", None, ["a=1", "a=1"]),
        ("", start("a=3"), ["a=3", "a=1"]),
        ("/promote", None, ["a=3", "a=3"]),
    ] {
        let [leader, other, _] = cluster.roles().await?;
        let body = body.unwrap_or(json!({"key": key("app")}));
        ok(&cluster[leader].http(), &format!("POST /canary{path}"), body).await?;
        cluster[leader].kill();
        cluster.leader().await?;
        cluster.start().await?;
        for (node, (zone, content)) in
            [leader, other].into_iter().cartesian_product(["a", "b"].into_iter().zip(expected))
        {
            let client =
                Client::connect_as(cluster[node].listen, "10.0.0.1", json!({"app_zone": zone})).await?;
            assert_eq!(client.query("app").await?.ok()?.text("content"), content, "{path} {zone}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn canary_steps_that_would_drop_clients_or_changes_are_refused() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let (http, subject) = (&cluster[0].http(), || json!({"key": key("app")}));
    let audience = |audience| with(subject(), json!({"audience": audience}));
    let start = with(audience(json!({"percent": 50})), json!({"content": "a: 2"}));
    release(http, [with(put("app", "a: 1"), json!({"type": "yaml"}))]).await?;
    refused(http, "POST /canary/promote", subject(), (404, "has no canary")).await?;
    refused(http, "POST /canary", with(start.clone(), json!({"content": "a: ["})), (422, "yaml")).await?;
    refused(
        http,
        "POST /canary",
        with(start.clone(), json!({"audience": {}})),
        (400, "a label or a percentage"),
    )
    .await?;

    refused(http, "POST /canary", with(start.clone(), json!({"type": "text"})), (409, "plain text")).await?;
    ok(http, "PUT /namespaces/quota?id=public&max_bytes=9", Value::Null).await?;
    refused(
        http,
        "POST /canary",
        with(start.clone(), json!({"content": "a: too large"})),
        (409, "larger than"),
    )
    .await?;

    let started = ok(http, "POST /canary", start.clone()).await?["revision"].take();
    refused(http, "POST /canary", start, (409, "has a canary already")).await?;
    refused(http, "POST /canary/widen", audience(json!({"percent": 10})), (409, "at 50% already")).await?;
    let widened = ok(http, "POST /canary/widen", audience(json!({"labels": ["AppName=shop"]}))).await?;
    assert_eq!(widened["audience"], json!({"labels": ["AppName=shop"], "percent": 50}));
    let served = |more| {
        call(http, format!("GET /v1/cs/configs?group=G&dataId=app{more}")).header("Client-AppName", "shop")
    };
    assert_eq!(served("").text().await?, "a: 2");
    served("&tag=none").reply(404, Some(crate::call::TEXT)).await?;

    call(http, "DELETE /v1/cs/configs?group=G&dataId=app&tag=canary").done().await?;
    refused(http, "POST /rollback", subject(), (409, "has a canary")).await?;
    refused(http, "POST /rollback", json!({"release": started}), (409, "only a canary")).await?;
    refused(
        http,
        "POST /canary/promote",
        with(subject(), json!({"if_revision": started})),
        (409, "exists at"),
    )
    .await?;
    refused(http, "POST /canary/promote", audience(json!({"percent": 60})), (400, "takes no audience"))
        .await?;
    cli(cluster.running(), "put public/G/app")
        .stdin("a: hotfix")
        .says("the canary of public/G/app runs on")
        .await?;
    refused(http, "POST /canary/promote", subject(), (409, "has changed since its canary began")).await?;
    ok(http, "POST /canary/promote", with(subject(), json!({"force": true}))).await?;
    assert_eq!(contents(http, ["app"]).await?, json!(["a: 2"]));
    assert_eq!(get(http, "/configs").await?["configs"][0]["variants"], Value::Null);
    Ok(())
}

#[tokio::test]
async fn a_canary_is_refused_until_all_members_support_its_commands() -> Result<()> {
    let cluster = started(1, &["--max-command-version", "2"]).await?;
    let http = &cluster[0].http();
    release(http, [put("app", "1")]).await?;
    let start = with(put("app", "2"), json!({"audience": {"percent": 5}}));
    refused(http, "POST /canary", start, (503, "not all members know")).await?;
    let conditional = json!({"changes": [with(put("app", "2"), json!({"if_revision": 1}))]});
    refused(http, "POST /releases", conditional, (503, "not all members know")).await.map(drop)
}
