//! What providers and consumers get from a node that has no quorum.

use anyhow::Result;
use harness::{Cluster, InstanceList, NamingClient, Reply, eventually};
use serde_json::json;

use super::clients::{Provider, Subscriber};
use super::{PERSISTENT, SERVICE, SHORT_GRACE, all_list, started_for_naming};
use crate::clocks::set_clock;
use crate::{NO_QUORUM, kill_all_but_first};

async fn partitioned(mode: &str) -> Result<(Cluster, Provider, Subscriber)> {
    let mut cluster = started_for_naming(3, &[SHORT_GRACE, &["--read-mode", mode]].concat()).await?;
    let (provider, subscriber) =
        (Provider::start(&cluster, 1, 1).await?, Subscriber::start(&cluster, 0).await?);
    kill_all_but_first(&mut cluster);
    cluster[0].unready(&[NO_QUORUM]).await?;
    Ok((cluster, provider, subscriber))
}

#[tokio::test]
async fn strict_refuses_lists_and_registrations_and_removes_nothing() -> Result<()> {
    let (mut cluster, _provider, subscriber) = partitioned("strict").await?;
    let http = cluster[0].http();
    assert_eq!(http.query_instances(SERVICE).await?.status, 503);
    assert!(http.register(SERVICE, 2, &[]).await.is_err_and(|error| error.to_string().contains("503")));
    cluster.start().await?;
    all_list(&cluster, &[1]).await?;
    subscriber.has_always_held(&[1])
}

#[tokio::test]
async fn degrade_lets_applications_start_and_commits_their_instances_later() -> Result<()> {
    let (mut cluster, _provider, mut subscriber) = partitioned("degrade").await?;
    let http = cluster[0].http();
    assert!(http.query_instances(SERVICE).await?.is_stale());
    assert_eq!(http.query_instances("absent").await?.status, 503);
    assert!(http.get("/nacos/v1/ns/service/list?groupName=G").await?.is_stale());
    assert_eq!(http.get("/nacos/prometheus").await?.status, 503);
    assert!(http.get("/nacos/v1/ns/operator/metrics").await?.ok()?.contains("UP"));

    let client = eventually("a connection", async || NamingClient::connect(cluster[0].listen).await).await?;
    assert!(client.calls().query("Dubbo-Nacos-Test").await?.ok()?.instance_list()?.hosts.is_empty());
    let _new = Provider::start(&cluster, 0, 2).await?;
    subscriber.holds(&[1, 2]).await?;
    assert_eq!(http.metric("naming_provisional").await?, 1.0);

    cluster.start().await?;
    all_list(&cluster, &[1, 2]).await?;
    let _later = Provider::start(&cluster, 2, 3).await?;
    subscriber.holds(&[1, 2, 3]).await?;
    subscriber.has_always_held(&[1])
}

/// A subscriber ignores each list whose stamp is below that of the last one.
#[tokio::test]
async fn in_degrade_a_clock_that_no_majority_has_confirmed_stamps_no_list() -> Result<()> {
    let mut cluster = started_for_naming(3, &["--read-mode", "degrade"]).await?;
    cluster[0].http().register(SERVICE, 1, &[]).await?;
    let committed = cluster[0].http().instances(SERVICE).await?;
    cluster[0].stop().await?;
    kill_all_but_first(&mut cluster);
    set_clock(&mut cluster[0], 40);
    cluster[0].start()?;
    cluster[0].unready(&[NO_QUORUM]).await?;

    let _provider = Provider::start(&cluster, 0, 2).await?;
    let reply = cluster[0].http().query_instances(SERVICE).await?;
    let provisional: InstanceList = serde_json::from_str(&reply.ok()?)?;
    assert_eq!(provisional.healthy_ports(), [1, 2]);
    assert_eq!(provisional.last_ref_time, committed.last_ref_time + 1);
    Ok(())
}

/// The node has not yet noticed the outage here, so the connection is still open.
#[tokio::test]
async fn without_a_quorum_each_read_gets_an_error_response() -> Result<()> {
    let mut cluster = started_for_naming(3, &[]).await?;
    let client = NamingClient::connect(cluster[0].listen).await?;
    kill_all_but_first(&mut cluster);
    let calls = client.calls();
    let list = calls.call("ServiceListRequest", "", json!({"pageNo": 1, "pageSize": 9}));
    for reply in <[_; 3]>::from(tokio::try_join!(calls.query(SERVICE), calls.subscribe(SERVICE), list)?) {
        assert_eq!((&*reply.kind, reply.error_code()), ("ErrorResponse", 503), "{reply:?}");
    }
    Ok(())
}

#[tokio::test]
async fn in_degrade_a_provider_that_keeps_reconnecting_leaves_nothing_behind() -> Result<()> {
    let (mut cluster, _provider, _subscriber) = partitioned("degrade").await?;
    let http = cluster[0].http();
    for _ in 0..100 {
        eventually("a registration", async || {
            NamingClient::connect(cluster[0].listen).await?.calls().register(SERVICE, 2).await?.ok()
        })
        .await?;
        http.wait_for_metric("naming_sessions_in_grace", |count| count < 20.0).await?;
    }
    let _last = Provider::start(&cluster, 0, 2).await?;
    http.wait_for_metric("naming_queued_changes", |count| count < 10.0).await?;
    cluster.start().await?;
    all_list(&cluster, &[1, 2]).await
}

#[tokio::test]
async fn a_deregistration_that_has_failed_does_not_take_effect_when_the_quorum_returns() -> Result<()> {
    let mut cluster = started_for_naming(3, &[]).await?;
    let [leader, follower, other] = cluster.roles().await?;
    let http = cluster[follower].http();
    http.register(SERVICE, 1, PERSISTENT).await?;
    for node in [leader, other] {
        cluster[node].kill();
    }
    let removal = http.instance("DELETE", "", SERVICE, 1).query(PERSISTENT);
    assert!(Reply::to(removal).await?.status >= 500);
    cluster[follower].unready(&[NO_QUORUM]).await?;
    cluster.start().await?;
    // A node commits its changes in order.
    eventually("a registration", async || http.register(SERVICE, 2, PERSISTENT).await).await?;
    all_list(&cluster, &[1, 2]).await
}
