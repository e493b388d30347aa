//! `raftconf rocketmq`, the console's pages, and backups.

use std::fs;

use anyhow::Result;
use harness::rocketmq::{Call, MockBroker};
use serde_json::{Value, json};

use super::{Channels, NO_ROUTE, TOPICS, all_give, connect, get_kv, put_kv, started};
use crate::cli::cli;

#[tokio::test]
async fn brokers_and_topics_are_listed_with_their_names_as_text() -> Result<()> {
    let (cluster, hostile) = (started(1, &[]).await?, "<b>%RETRY%\u{1b}[2J");
    let mut channels =
        Channels::opened_with(&cluster, &MockBroker::new("a", 0).register(["T", hostile])).await?;
    channels.ok(&MockBroker::new("a", 1).register(TOPICS)).await?;
    let words = |text: String| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let brokers = words(cli(cluster.running(), "rocketmq brokers").stdout().await?);
    assert!(brokers.contains("C a master a.invalid:10911 - 2") && brokers.contains("a slave 1"), "{brokers}");
    let topics = words(cli(cluster.running(), "rocketmq topics").stdout().await?);
    assert!(
        topics.ends_with("T a 4 4 RW-") && topics.contains("%RETRY%") && !topics.contains('\u{1b}'),
        "{topics}"
    );
    assert_eq!(cli(cluster.running(), "rocketmq topics *RETRY*").json().await?["topics"][0]["name"], hostile);
    cli(cluster.running(), "rocketmq topics Absent").ends(3, "no broker has the topic").await?;

    let http = cluster[0].http();
    assert!(http.get("/console/brokers").await?.ok()?.contains("a.invalid:10921"));
    let page = http.get("/console/topics?name=RETRY").await?.ok()?;
    assert!(page.contains("&lt;b&gt;%RETRY%") && !page.contains("<b>%"));
    Ok(())
}

#[tokio::test]
async fn files_are_imported_if_they_agree_and_an_export_gives_them_back() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let file = |name: &str, text: String| {
        let path = cluster.dir.path().join(name);
        fs::write(&path, text).map(|()| path)
    };
    let all = json!({"configTable": {"Empty": {}, "N": {"%k|": "", "differs": "配 1", "only": "o"}}});
    let first = file("first.json", all.to_string())?;
    let resaved = file("resaved.json", format!("\u{feff}{all:#}\n").replace('\n', "\r\n"))?;
    let second = file("second.json", json!({"configTable": {"N": {"%k|": "", "differs": "2"}}}).to_string())?;
    let import = |flags: &str| cli(cluster.running(), format!("rocketmq import {flags}").trim());
    let export = async || {
        anyhow::Ok(serde_json::from_str::<Value>(&cli(cluster.running(), "rocketmq export").stdout().await?)?)
    };

    let said = import("").arg(&first).arg(&second).ends(4, "disagree on 2 keys").await?;
    assert!(said.contains(r#"N/differs is "配 1" in"#) && said.contains("missing from"), "{said}");
    import("").arg(file("torn.json", all.to_string()[..20].into())?).ends(5, "kvConfig.json.bak").await?;
    import("--dry-run").arg(&first).arg(&resaved).says("Would import 3 of 3").await?;
    assert_eq!(export().await?, json!({"configTable": {}}));

    import("--merge").arg(&first).arg(&second).says("Imported 3 of 3").await?;
    import("").arg(&second).ends(4, "N/differs has another value").await?;
    assert_eq!(export().await?, all);
    import("--overwrite").arg(&second).says("Imported 1 of 2").await?;
    assert_eq!(connect(&cluster, 0).await?.ok(&get_kv("N", "differs")).await?.fields["value"], "2");
    Ok(())
}

#[tokio::test]
async fn the_nodes_verify_and_a_backup_has_the_kv_settings_and_no_brokers() -> Result<()> {
    let (source, target) = tokio::try_join!(started(3, &[]), started(1, &[]))?;
    let mut channels = Channels::opened_with(&source, &MockBroker::new("a", 0).register(TOPICS)).await?;
    channels.ok(&put_kv("N", "k", "v")).await?;
    cli(source.running(), "cluster verify").stdout().await?;
    let backup = source.dir.path().join("backup");
    cli(source.running(), "backup").arg(&backup).stdout().await?;
    cli(target.running(), "restore").arg(&backup).stdout().await?;
    let table = connect(&target, 0).await?.ok(&Call::new(219, &[("namespace", "N")])).await?;
    assert_eq!(table.json()?, json!({"table": {"k": "v"}}));
    all_give(&target, "T", NO_ROUTE).await?;
    cli(target.running(), "restore").arg(&backup).fails("KV settings").await.map(drop)
}

#[tokio::test]
async fn the_flags_for_acting_masters_and_ordered_topics_change_the_route() -> Result<()> {
    let flags = ["--namesrv-acting-master", "--namesrv-order-messages"];
    for (flags, ids, order) in [(&[][..], "a 4 1", Value::Null), (&flags, "a 4 0", json!("a:4"))] {
        let cluster = started(1, flags).await?;
        let mut channel = connect(&cluster, 0).await?;
        channel.ok(&MockBroker::new("a", 1).register(TOPICS).with("enableActingMaster", true)).await?;
        channel.ok(&put_kv("ORDER_TOPIC_CONFIG", "T", "a:4")).await?;
        all_give(&cluster, "T", ids).await?;
        assert_eq!(channel.ok(&Call::route("T")).await?.json()?["orderTopicConf"], order);
    }
    Ok(())
}
