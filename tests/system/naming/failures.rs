//! What users have reported of Nacos when its nodes fail. The numbers are those of issues in alibaba/nacos.

use std::time::Duration;

use anyhow::Result;
use harness::{Cluster, NamingCalls, NamingClient, Signal};
use itertools::Itertools;
use serde_json::json;

use super::clients::{Provider, Subscriber};
use super::{KEY, PERSISTENT, SERVICE, SHORT_GRACE, all_list, started_for_naming};
use crate::call::column;
use crate::clocks::set_clock;
use crate::releases::{get, ok};
use crate::scaled;

const CONTROL: u16 = 60_000;

/// Registers a provider that will not reconnect.
pub async fn control_on(cluster: &Cluster, node: usize) -> Result<NamingClient> {
    let client = NamingClient::connect(cluster[node].listen).await?;
    client.calls().register(SERVICE, CONTROL).await?.ok()?;
    Ok(client)
}

async fn register_beating(cluster: &Cluster, ports: &[u16], timeout_ms: u64) -> Result<()> {
    let timeout = timeout_ms.to_string();
    let metadata = json!({
        "preserved.heart.beat.interval": "200",
        "preserved.heart.beat.timeout": timeout,
        "preserved.ip.delete.timeout": timeout,
    });
    let http = cluster[0].http();
    for &port in ports {
        http.register(SERVICE, port, &[("metadata", &metadata.to_string())]).await?;
    }
    Ok(())
}

async fn keeps_a_live_provider(size: u8, restarted: &[usize], is_killed: bool) -> Result<()> {
    let mut cluster = started_for_naming(size, SHORT_GRACE).await?;
    let _providers = (Provider::start(&cluster, 0, 1).await?, control_on(&cluster, 0).await?);
    let mut subscriber = Subscriber::start(&cluster, 1).await?;
    for &node in restarted {
        if is_killed { cluster[node].kill() } else { cluster[node].stop().await? }
    }
    cluster.start().await?;
    subscriber.holds(&[1]).await?;
    all_list(&cluster, &[1]).await?;
    subscriber.has_always_held(&[1])
}

/// #10209
#[tokio::test]
async fn a_restart_of_one_node_removes_no_live_provider() -> Result<()> {
    tokio::try_join!(keeps_a_live_provider(3, &[0], true), keeps_a_live_provider(3, &[0], false)).map(drop)
}

/// #15857
#[tokio::test]
async fn a_restart_of_all_nodes_removes_no_live_provider() -> Result<()> {
    keeps_a_live_provider(3, &[0, 1, 2], true).await
}

/// #4470
#[tokio::test]
async fn a_restart_of_a_lone_node_removes_no_live_provider() -> Result<()> {
    keeps_a_live_provider(1, &[0], false).await
}

/// #1665
#[tokio::test]
async fn a_node_that_was_cut_off_agrees_again_and_follows_later_changes() -> Result<()> {
    let cluster = started_for_naming(3, &[]).await?;
    let [leader, follower, _] = cluster.roles().await?;
    let old = Provider::start(&cluster, follower, 1).await?;
    let mut subscriber = Subscriber::start(&cluster, leader).await?;
    cluster[leader].signal(Signal::STOP)?;
    let _new = Provider::start(&cluster, follower, 2).await?;
    NamingClient::connect(cluster[follower].listen).await?.calls().deregister(SERVICE, 1).await?.ok()?;
    drop(old);
    cluster[leader].signal(Signal::CONT)?;
    all_list(&cluster, &[2]).await?;
    let _later = Provider::start(&cluster, leader, 3).await?;
    subscriber.holds(&[2, 3]).await
}

/// #10693
#[tokio::test]
async fn an_earlier_registration_of_the_same_address_takes_nothing_with_it() -> Result<()> {
    let mut cluster = started_for_naming(3, SHORT_GRACE).await?;
    let (_control, earlier) =
        (control_on(&cluster, 0).await?, NamingClient::connect(cluster[0].listen).await?);
    let later = NamingClient::connect(cluster[1].listen).await?;
    for client in [&earlier, &later, &later] {
        client.calls().register(SERVICE, 1).await?.ok()?;
    }
    let mut subscriber = Subscriber::start(&cluster, 2).await?;
    cluster[0].kill();
    subscriber.holds(&[1]).await?;
    subscriber.has_always_held(&[1])
}

/// #10773
#[tokio::test]
async fn a_provider_that_falls_silent_without_closing_its_connection_is_removed() -> Result<()> {
    let cluster = started_for_naming(1, &[]).await?;
    let silent = NamingClient::connect_without_acks(cluster[0].listen).await?;
    NamingCalls(&silent).register(SERVICE, 2).await?.ok()?;
    let _idle = Provider::start(&cluster, 0, 1).await?;
    all_list(&cluster, &[1]).await?;
    let events = get(&cluster[0].http(), &format!("/service/events?key={KEY}")).await?;
    assert_eq!(
        column(&events["events"], "cause"),
        json!(["connection_silent", "registration", "registration"])
    );
    Ok(())
}

/// #4626
#[tokio::test]
async fn a_provider_that_dies_after_its_node_goes_while_the_node_is_still_down() -> Result<()> {
    let mut cluster = started_for_naming(3, SHORT_GRACE).await?;
    let control = control_on(&cluster, 0).await?;
    cluster[0].kill();
    drop(control);
    all_list(&cluster, &[]).await?;
    let events = get(&cluster[1].http(), &format!("/service/events?key={KEY}&count=1")).await?;
    assert_eq!(column(&events["events"], "cause"), json!(["lease_expired"]));
    Ok(())
}

/// No member would hear the beat, so the client must not be held up before it tries another node.
#[tokio::test]
async fn a_node_that_is_yet_to_join_refuses_a_beat_without_waiting_for_a_quorum() -> Result<()> {
    let mut cluster = Cluster::new(crate::BINARY, 3, &[])?;
    cluster[0].start()?;
    cluster[0].runs().await?;
    let reply = cluster[0].http().beat(SERVICE, 1).await?;
    // After 5 s the node counts as partitioned, and says that instead.
    let cause = cluster[0].http().get("/readyz").await?.body;
    assert!(
        reply.status == 503 && (reply.body.contains("still joining") || !cause.contains("still joining")),
        "{reply:?}"
    );
    Ok(())
}

/// #11455. Each beat to the frozen node holds the client up for longer than its timeout.
#[tokio::test]
async fn a_frozen_node_makes_no_beating_instance_flap() -> Result<()> {
    let cluster = started_for_naming(3, &["--instance-grace", "20s"]).await?;
    let [leader, frozen, _] = cluster.roles().await?;
    let _beats = Provider::beat(&cluster, vec![1], Duration::from_secs(7));
    register_beating(&cluster, &[1, CONTROL], 5000).await?;
    let mut subscriber = Subscriber::start(&cluster, leader).await?;
    cluster[frozen].signal(Signal::STOP)?;
    subscriber.holds(&[1]).await?;
    subscriber.has_always_held(&[1])
}

/// #7697
#[tokio::test]
async fn no_beating_instance_expires_by_a_time_from_before_a_restart() -> Result<()> {
    let mut cluster = started_for_naming(3, SHORT_GRACE).await?;
    let ports = (1..=scaled(100, 5000)).collect_vec();
    let _beats = Provider::beat(&cluster, ports.clone(), Duration::from_secs(3));
    register_beating(&cluster, &ports, scaled(10_000, 30_000)).await?;
    let mut subscriber = Subscriber::start(&cluster, 0).await?;
    for adds_a_leader in [false, true] {
        let leader = cluster.leader().await?;
        register_beating(&cluster, &[CONTROL], scaled(10_000, 30_000)).await?;
        if adds_a_leader {
            let new = crate::operations::grow(&mut cluster, true).await?;
            crate::cli::cli(&cluster.nodes, &format!("cluster transfer {}", cluster[new].name))
                .says("")
                .await?;
        } else {
            cluster[leader].kill();
            cluster.start().await?;
        }
        all_list(&cluster, &ports).await?;
    }
    subscriber.holds(&ports).await?;
    subscriber.has_always_held(&ports)
}

/// #14042
#[tokio::test]
async fn a_subscriber_that_moves_to_a_node_with_a_slower_clock_sees_each_change() -> Result<()> {
    let mut cluster = Cluster::new(crate::BINARY, 3, &[])?;
    for (node, days) in cluster.nodes.iter_mut().zip([2, 0, -2]) {
        set_clock(node, days);
    }
    cluster.start().await?;
    let (mut subscriber, mut ports) = (Subscriber::start(&cluster, 0).await?, Vec::new());
    for (node, port) in (0..3).zip(1..) {
        harness::eventually("a registration", async || {
            cluster[node].http().register(SERVICE, port, PERSISTENT).await
        })
        .await?;
        ports.push(port);
        subscriber.holds(&ports).await?;
        cluster[node].stop().await?;
        cluster.start().await?;
    }
    subscriber.has_always_held(&[])
}

/// #10975 and #3934
#[tokio::test]
async fn an_operators_choice_outlasts_a_reconnection_and_a_restart() -> Result<()> {
    let mut cluster = started_for_naming(1, SHORT_GRACE).await?;
    let _providers = (Provider::start(&cluster, 0, 1).await?, Provider::start(&cluster, 0, 2).await?);
    for (enabled, expected) in [(false, &[2][..]), (true, &[1, 2])] {
        let change = json!({"service": KEY, "address": "192.0.2.1:1", "enabled": enabled});
        ok(&cluster[0].http(), "PUT /instance", change).await?;
        let _control = control_on(&cluster, 0).await?;
        cluster[0].stop().await?;
        cluster.start().await?;
        all_list(&cluster, expected).await?;
        assert_eq!(get(&cluster[0].http(), &format!("/service?key={KEY}")).await?["instance_count"], 2);
    }
    Ok(())
}

/// #10975 and #3934. To the node, a proxy that restarts closes all its connections.
#[tokio::test]
async fn a_restart_of_a_proxy_removes_no_live_provider_and_undoes_no_operators_choice() -> Result<()> {
    let cluster = started_for_naming(1, &[SHORT_GRACE, crate::BEHIND_A_PROXY].concat()).await?;
    let start =
        || futures::future::try_join(Provider::start(&cluster, 0, 1), Provider::start(&cluster, 0, 2));
    let (providers, control) = (start().await?, control_on(&cluster, 0).await?);
    ok(
        &cluster[0].http(),
        "PUT /instance",
        json!({"service": KEY, "address": "192.0.2.1:2", "enabled": false}),
    )
    .await?;
    let mut subscriber = Subscriber::start(&cluster, 0).await?;
    drop((providers, control));
    cluster[0].http().wait_for_metric("naming_sessions_in_grace", |count| count == 3.0).await?;
    let _providers = start().await?;
    subscriber.holds(&[1]).await?;
    subscriber.has_always_held(&[1])
}

/// #11178
#[tokio::test]
async fn persistent_instances_are_listed_as_soon_as_a_restarted_node_is_ready() -> Result<()> {
    let mut cluster = started_for_naming(3, crate::SHORT_LOG).await?;
    cluster[2].kill();
    let ports = (1..=20).collect_vec();
    for &port in &ports {
        harness::eventually("a registration", async || {
            cluster[0].http().register(SERVICE, port, PERSISTENT).await
        })
        .await?;
    }
    crate::force_snapshot(&cluster, 2).await?;
    cluster.nodes.iter_mut().take(2).for_each(|node| node.kill());
    cluster.start().await?;
    for node in &cluster.nodes {
        assert_eq!(node.http().instances(SERVICE).await?.healthy_ports(), ports);
    }
    Ok(())
}
