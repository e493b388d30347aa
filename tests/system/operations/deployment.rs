//! The files in `cluster/`, on a real Prometheus and a real HAProxy.

use std::fs;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use harness::{Http, NamingClient, Reply, SdkProcess, eventually};
use itertools::Itertools;
use serde_json::Value;

use super::traffic::Traffic;
use crate::programs::{adapted, haproxy, output_of, program, shipped};
use crate::sdks::Sdk;
use crate::{NO_QUORUM, kill_all_but_first, seeded};

#[tokio::test]
async fn promtool_passes_the_settings_and_each_alert_has_a_test_and_a_runbook() -> Result<()> {
    for arguments in [["check", "config", "prometheus.yml"], ["test", "rules", "alerts.test.yml"]] {
        output_of(program("usr/bin/promtool")?.current_dir(shipped("prometheus")).args(arguments)).await?;
    }
    let [alerts, tests, runbooks] =
        ["prometheus/alerts.yml", "prometheus/alerts.test.yml", "../docs/operations.md"]
            .map(|file| fs::read_to_string(shipped(file)).unwrap());
    let names = alerts.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")).collect_vec();
    assert!(!names.is_empty());
    for name in names {
        assert!(
            tests.contains(&format!("alertname=\"{name}\"")) && runbooks.contains(&format!("`{name}`")),
            "{name}"
        );
    }
    Ok(())
}

async fn query(prometheus: &Http, expression: &str) -> Result<Vec<Value>> {
    let reply = Reply::to(prometheus.request("GET", "/api/v1/query").query(&[("query", expression)])).await?;
    Ok(serde_json::from_value(serde_json::from_str::<Value>(&reply.ok()?)?["data"]["result"].take())?)
}

#[tokio::test(flavor = "multi_thread")]
async fn prometheus_scrapes_a_cluster_and_has_data_for_each_panel_and_alert() -> Result<()> {
    let cluster = seeded(&[]).await?;
    let mut changes = cluster
        .nodes
        .iter()
        .map(|node| (format!("{}:8848", node.name), node.listen.to_string()))
        .collect_vec();
    changes.extend([
        ("15s".into(), "1s".into()),
        ("alerts.yml".into(), shipped("prometheus/alerts.yml").display().to_string()),
    ]);
    let (settings, address) =
        (adapted(&cluster, "prometheus/prometheus.yml", &changes)?, cluster.subnet.http(9));
    let mut command = program("usr/bin/prometheus")?;
    command
        .current_dir(cluster.dir.path())
        .arg("--config.file")
        .arg(settings)
        .arg(format!("--web.listen-address={address}"));
    let (_running, prometheus) = (command.spawn()?, Http::new(address));

    let dashboard: Value = serde_json::from_slice(&fs::read(shipped("grafana/dashboards/raftconf.json"))?)?;
    let targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|panel| panel["targets"].as_array())
        .flatten();
    let panels = targets.map(|target| {
        target["expr"].as_str().unwrap().replace("$__rate_interval", "1m").replace("$instance", ".+")
    });
    let alerts = fs::read_to_string(shipped("prometheus/alerts.yml"))?;
    let words = alerts.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let alerted =
        words.filter(|word| word.starts_with("raftconf_") || word.starts_with("process_")).map(String::from);
    let expressions = panels.chain(alerted).collect_vec();
    assert!(expressions.len() > 40);

    let (traffic, mut client) = (Traffic::start(vec![cluster[0].http()]), cluster[1].client().await?);
    client.listen(&[("pushed", "")]).await?.ok()?;
    let (mut provider, mut port) = (NamingClient::connect(cluster[1].listen).await?, 0);
    provider.calls().subscribe("orders").await?.ok()?;
    for (round, expression) in expressions.iter().enumerate() {
        let mut tries = 0;
        eventually(expression, async || {
            tries += 1;
            client.publish("pushed", &format!("{round} {tries}")).await?.ok()?;
            client.next_notification().await?;
            client.query("pushed").await?.ok()?;
            port += 1;
            provider.calls().register("orders", port).await?.ok()?;
            provider.await_ports(&[port]).await?;
            let series = query(&prometheus, expression).await?;
            ensure!(series.iter().any(|one| one["value"][1] != "NaN"), "it gives {series:?}");
            Ok(())
        })
        .await?;
    }
    eventually("all nodes to be scraped", async || {
        (query(&prometheus, "up == 1").await?.len() == 3).then_some(()).context("some are not")
    })
    .await?;
    traffic.end(&cluster[0].http()).await
}

#[tokio::test]
async fn an_sdk_works_through_the_proxy_when_its_node_dies_and_a_read_when_the_quorum_does() -> Result<()> {
    let mut cluster = seeded(&["--read-mode=degrade"]).await?;
    let (_running, front) = haproxy(&cluster).await?;

    let mut sdk = SdkProcess::listening_at(&[front]).await?;
    assert!(sdk.set("a=2").await?);
    sdk.receives("a=2").await?;
    let chosen = try_join_all(cluster.running().map(async |node| node.http().metric("listens").await))
        .await?
        .into_iter()
        .position(|listens| listens > 0.0)
        .context("no node has the listen")?;
    cluster[chosen].kill();
    cluster[cluster.leader().await?].http().write("app", "a=3").await?;
    sdk.receives("a=3").await?;

    cluster.start().await?;
    kill_all_but_first(&mut cluster);
    cluster[0].unready(&[NO_QUORUM]).await?;
    // After so many, the proxy counts no node as ready.
    let stale = cluster[0].http();
    let series = r#"http_server_requests_seconds_count{exception="None",method="GET",outcome="SERVER_ERROR",status="503",uri="/readyz"}"#;
    let failed_before = stale.any_metric(series).await.unwrap_or(0.0);
    eventually("failed checks", async || {
        (stale.any_metric(series).await? >= failed_before + 6.0).then_some(()).context("too few")
    })
    .await?;
    let reply = Http::new(front).query("app").await?;
    assert!(reply.is_stale() && reply.body == "a=3");
    Ok(())
}
