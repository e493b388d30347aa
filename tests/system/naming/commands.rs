//! `raftconf service` and `raftconf instance`, and services in a backup.

use anyhow::Result;
use serde_json::json;

use super::clients::{Provider, Subscriber};
use super::{KEY, SERVICE, all_list, started_for_naming};
use crate::call::column;
use crate::cli::cli;

#[tokio::test]
async fn an_operator_sees_who_provides_and_subscribes_and_takes_an_instance_out_of_rotation() -> Result<()> {
    let cluster = started_for_naming(3, &[]).await?;
    let run = |line: &str| cli([&cluster[0]], &line.replace("KEY", KEY));
    let _providers = (Provider::start(&cluster, 1, 1).await?, Provider::start(&cluster, 1, 2).await?);
    let mut subscriber = Subscriber::start(&cluster, 2).await?;
    assert_eq!(
        column(&run("service ls public/*/ord*").json().await?["services"], "instance_count"),
        json!([2])
    );
    run("instance ls KEY").says("a connection to n2").await?;
    run("service subscribers KEY").says("harness").await?;

    assert!(!run("instance disable KEY 192.0.2.1:1").says("Disabled").await?.contains("Note"));
    subscriber.holds(&[2]).await?;
    run("instance set KEY 192.0.2.1:2 --weight 0.5 --metadata zone=a=b").says("Changed").await?;
    let host = cluster[2].http().instances(SERVICE).await?.hosts.remove(0);
    assert_eq!((host.weight, host.metadata["zone"].as_str()), (0.5, "a=b"));
    run("instance reset KEY 192.0.2.1:1").says("Reset").await?;
    subscriber.holds(&[1, 2]).await?;
    let events = run("service events KEY").json().await?;
    assert_eq!(
        column(&events["events"], "event"),
        json!(["enabled", "changed", "disabled", "added", "added"])
    );
    run("instance set KEY 192.0.2.1:1 --weight 0").says("Changed").await?;
    run("instance disable KEY 192.0.2.1:2").says("no instance is in rotation").await.map(drop)
}

#[tokio::test]
async fn a_mistake_fails_with_its_cause_and_changes_nothing() -> Result<()> {
    let cluster = started_for_naming(1, &[]).await?;
    let _provider = Provider::start(&cluster, 0, 1).await?;
    for (line, code, words) in [
        ("service show order", 3, "no service public/DEFAULT_GROUP/order"),
        ("service events order", 3, "no service"),
        ("service subscribers order", 3, "no service"),
        ("service set order --protect-threshold 0.5", 3, "no service"),
        ("service show G/orders", 2, "namespace/group/name"),
        ("service set KEY --protect-threshold 50", 2, "from 0 to 1"),
        ("service set KEY --protect-threshold NaN", 2, "from 0 to 1"),
        ("service set KEY --check http", 2, "a path such as /health"),
        ("service add KEY", 4, "exists already"),
        ("service rm KEY", 4, "has instances"),
        ("instance disable KEY 192.0.2.1:2", 3, "no instance 192.0.2.1:2"),
        ("instance disable KEY 192.0.2.1", 5, "host:port"),
        ("instance set KEY 192.0.2.1:1 --weight NaN", 2, "from 0 to 10000"),
        ("instance rm KEY 192.0.2.1:1", 4, "disable the instance"),
        ("instance add KEY 192.0.2.1:2", 4, "has ephemeral instances"),
    ] {
        cli(&cluster.nodes, &line.replace("KEY", KEY)).ends(code, words).await?;
    }
    let dry_run = cli(&cluster.nodes, "instance disable G@@orders 192.0.2.1:1").env("RAFTCONF_DRY_RUN", "1");
    dry_run.ends(2, "no dry run").await?;
    all_list(&cluster, &[1]).await
}

#[tokio::test]
async fn a_backup_carries_persistent_instances_and_settings_and_a_restore_keeps_live_providers() -> Result<()>
{
    let (source, target) = (started_for_naming(1, &[]).await?, started_for_naming(3, &[]).await?);
    for line in [
        "service add db --protect-threshold 0.3 --metadata team=a --check /ping --check-port 81 --cluster east",
        "instance add db [2001:db8::1]:5432 --cluster east --weight 2",
        "instance add db 192.0.2.2:5432",
        "instance mark unhealthy db 192.0.2.2:5432",
        "instance disable db [2001:db8::1]:5432",
    ] {
        cli(&source.nodes, line).says("").await?;
    }
    let _providers = (Provider::start(&source, 0, 1).await?, Provider::start(&target, 0, 2).await?);
    let file = source.dir.path().join("backup");
    cli(&source.nodes, "backup").arg(&file).says("").await?;
    cli(&target.nodes, "restore").arg(&file).says("").await?;

    assert_eq!(
        cli(&target.nodes, "service show db").json().await?,
        cli(&source.nodes, "service show db").json().await?
    );
    all_list(&target, &[2]).await?;
    cli(&target.nodes, "cluster verify").says("").await?;
    for line in ["instance rm db [2001:db8::1]:5432", "instance rm db 192.0.2.2:5432", "service rm db"] {
        cli(&target.nodes, line).says("Removed").await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_new_path_for_a_check_keeps_its_headers() -> Result<()> {
    let cluster = started_for_naming(1, &[]).await?;
    let check = |path| json!({"type": "http", "path": path, "headers": {"X-Key": "k"}});
    let service = json!({"key": KEY, "clusters": {"DEFAULT": {"check": check("/old")}}});
    crate::releases::ok(&cluster[0].http(), "POST /service", service).await?;
    cli(&cluster.nodes, &format!("service set {KEY} --check /new")).says("Changed").await?;
    let shown = cli(&cluster.nodes, &format!("service show {KEY}")).json().await?;
    assert_eq!(shown["clusters"]["DEFAULT"]["check"], check("/new"));
    Ok(())
}
