//! The copy of services, and the mirror of instances.

use anyhow::Result;
use harness::{Cluster, NamingClient};
use serde_json::{Value, json};

use super::Migration;
use crate::call::column;
use crate::cli::cli;
use crate::naming::clients::{Provider, Subscriber};
use crate::naming::started_for_naming;
use crate::releases::get;

async fn two_clusters() -> Result<(Cluster, Cluster)> {
    tokio::try_join!(started_for_naming(1, &[]), started_for_naming(1, &[]))
}

fn migrate(source: &Cluster, target: &Cluster, flags: &[&str]) -> Result<Migration> {
    Migration::start(&[source[0].listen], &[target[0].listen], flags)
}

async fn database(cluster: &Cluster) -> Result<Value> {
    let mut service = cli(&cluster.nodes, "service show db").json().await?;
    for instance in service["instances"].as_array_mut().into_iter().flatten() {
        for field in ["registered", "overridden"] {
            instance[field].take();
        }
    }
    Ok(service)
}

#[tokio::test]
async fn settings_and_persistent_instances_are_copied_and_followed_and_the_source_is_only_read() -> Result<()>
{
    let (source, target) = two_clusters().await?;
    for line in [
        "service add db --protect-threshold 0.3 --metadata team=a --check /ping --check-port 81 --cluster east",
        "instance add db 192.0.2.1:1 --cluster east --weight 2 --metadata a=b,c",
        "instance add db 192.0.2.1:2",
        "instance mark unhealthy db 192.0.2.1:2",
        "instance disable db 192.0.2.1:1",
    ] {
        cli(&source.nodes, line).says("").await?;
    }
    let _providers = (Provider::start(&source, 0, 1).await?, Provider::start(&target, 0, 2).await?);
    migrate(&source, &target, &["--dry-run"])?.ends(0, &["would create the instance 192.0.2.1:2"]).await?;
    migrate(&source, &target, &["--no-services"])?.ends(0, &[]).await?;
    cli(&target.nodes, "service show db").ends(3, "no service").await?;
    migrate(&source, &target, &[])?.ends(0, &["Persistent instances: 2 new"]).await?;
    assert_eq!(database(&target).await?, database(&source).await?);
    assert!(!migrate(&source, &target, &[])?.ends(0, &[]).await?.contains("Persistent instances"));

    cli(&target.nodes, "instance add db 192.0.2.1:3").says("").await?;
    let mut following = migrate(&source, &target, &["--follow"])?;
    following.wait_for_line("Following").await?;
    cli(&source.nodes, "instance rm db 192.0.2.1:2").says("").await?;
    following.wait_for_line("remove the instance 192.0.2.1:2").await?;
    following.interrupt()?.ends(0, &[]).await?;
    assert_eq!(
        column(&database(&target).await?["instances"], "address"),
        json!(["192.0.2.1:1", "192.0.2.1:3"])
    );
    source[0].http().await_ports("orders", &[1]).await?;
    target[0].http().await_ports("orders", &[2]).await
}

#[tokio::test]
async fn two_mirrors_show_each_side_on_the_other_and_leave_no_ghosts() -> Result<()> {
    let (source, target) = two_clusters().await?;
    let (_stays, leaves) = (Provider::start(&source, 0, 1).await?, Provider::start(&source, 0, 2).await?);
    let _moved = Provider::start(&target, 0, 3).await?;
    let flags = ["--follow", "--instances"];
    let [mut first, mut second] = [migrate(&source, &target, &flags)?, migrate(&source, &target, &flags)?];
    for mirror in [&mut first, &mut second] {
        mirror.wait_for_line("mirror 192.0.2.1:3 of public/G/orders to the source").await?;
    }
    for side in [&source, &target] {
        side[0].http().await_ports("orders", &[1, 2, 3]).await?;
    }
    let mut subscribers = [Subscriber::start(&source, 0).await?, Subscriber::start(&target, 0).await?];

    drop((first, leaves));
    for subscriber in &mut subscribers {
        subscriber.holds(&[1, 3]).await?;
    }
    // An instance that never beats lasts as long as the copies would if the second mirror did not keep them.
    target[0].http().register("control", 1, &[]).await?;
    source[0].http().await_ports("control", &[1]).await?;
    source[0].http().await_ports("control", &[]).await?;
    subscribers.iter().try_for_each(|subscriber| subscriber.has_always_held(&[1, 3]))?;

    second.interrupt()?.ends(0, &["expire within 35 s"]).await?;
    source[0].http().await_ports("orders", &[1]).await?;
    target[0].http().await_ports("orders", &[3]).await
}

#[tokio::test]
async fn a_provider_that_moves_with_its_address_ends_up_copied_the_other_way() -> Result<()> {
    let (source, target) = two_clusters().await?;
    let mut mirror = migrate(&source, &target, &["--follow", "--instances"])?;
    let old = NamingClient::connect(source[0].listen).await?;
    old.calls().register("orders", 1).await?.ok()?;
    mirror.wait_for_line("mirror 192.0.2.1:1 of public/G/orders to the target").await?;
    let subscriber = Subscriber::start(&target, 0).await?;

    let new = Provider::start(&target, 0, 1).await?;
    drop(old);
    mirror.wait_for_line("mirror 192.0.2.1:1 of public/G/orders to the source").await?;
    let on_target = get(&target[0].http(), "/service?key=public/G/orders").await?;
    assert_eq!(column(&on_target["instances"], "held_by"), json!(["connection"]));
    subscriber.has_always_held(&[1])?;

    drop(new);
    mirror.wait_for_line("withdraw 192.0.2.1:1 of public/G/orders from the source").await?;
    for side in [&source, &target] {
        side[0].http().await_ports("orders", &[]).await?;
    }
    Ok(())
}

/// A Nacos that restarts has lost its ephemeral instances, as a wiped node has here.
#[tokio::test]
async fn a_source_that_comes_back_empty_takes_no_copy_with_it_while_its_providers_return() -> Result<()> {
    let (mut source, target) = two_clusters().await?;
    let mut mirror = migrate(&source, &target, &["--follow", "--instances"])?;
    let providers = (Provider::start(&source, 0, 1).await?, Provider::start(&source, 0, 2).await?);
    target[0].http().await_ports("orders", &[1, 2]).await?;
    let mut subscriber = Subscriber::start(&target, 0).await?;

    source[0].wipe()?;
    drop(providers);
    mirror.wait_for_line("stay as they are").await?;
    source.start().await?;
    let _new = Provider::start(&source, 0, 3).await?;
    subscriber.holds(&[1, 2, 3]).await?;
    let _back = Provider::start(&source, 0, 1).await?;
    subscriber.holds(&[1, 3]).await?;
    subscriber.has_always_held(&[1])
}

#[tokio::test]
async fn prune_removes_no_service_on_the_word_of_a_source_that_lists_none() -> Result<()> {
    let (source, target) =
        tokio::try_join!(crate::started(1, &["--max-command-version", "4"]), started_for_naming(1, &[]))?;
    source[0].http().write("app", "x").await?;
    cli(&target.nodes, "instance add db 192.0.2.1:1").says("").await?;
    migrate(&source, &target, &["--prune"])?.ends(0, &[]).await?;
    cli(&target.nodes, "instance ls db").says("192.0.2.1:1").await.map(drop)
}
