//! Faults that users have reported in apache/rocketmq, by the numbers of their issues, and the traps of its clients.

use anyhow::Result;
use harness::rocketmq::{Call, MockBroker};
use harness::{Cluster, Failpoint};

use super::{Channels, NO_ROUTE, TOPICS, all_come_to_give, all_give, connect, route, started, wipe};

async fn restart_all(cluster: &mut Cluster) -> Result<()> {
    cluster.nodes.iter_mut().for_each(|node| node.kill());
    cluster.start().await
}

/// #5322, #9411 and #4522.
#[tokio::test]
async fn routes_outlive_a_restart_and_a_new_topic_adds_to_them() -> Result<()> {
    let (mut cluster, mut broker) = (started(3, &[]).await?, MockBroker::new("a", 0));
    let _before = Channels::opened_with(&cluster, &broker.register(TOPICS)).await?;
    restart_all(&mut cluster).await?;
    all_give(&cluster, "T", "a 6 0").await?;
    broker.counter += 1;
    let _after = Channels::opened_with(&cluster, &broker.register(["New"])).await?;
    all_give(&cluster, "New", "a 6 0").await?;
    all_give(&cluster, "U", "a 6 0").await
}

/// #4807 and #841. The second broker shows that the leader has since looked for dead ones.
#[tokio::test]
async fn a_broker_that_is_cut_off_from_one_node_is_routed_by_all() -> Result<()> {
    let cluster = started(3, &[]).await?;
    let mut cut_off = Channels::opened_with(&cluster, &MockBroker::new("a", 0).register(TOPICS)).await?;
    let dying = Channels::opened_with(&cluster, &MockBroker::new("b", 0).register(TOPICS)).await?;
    drop((cut_off.0.remove(cluster.leader().await?), dying));
    all_come_to_give(&cluster, "T", "a 6 0").await
}

/// #11043. The leader is held between its judgement and its proposal.
#[tokio::test]
async fn a_broker_that_registers_while_its_expiry_is_under_way_stays() -> Result<()> {
    let (cluster, registration) = (started(3, &[]).await?, MockBroker::new("a", 0).register(TOPICS));
    let [leader, follower, _] = cluster.roles().await?;
    let channels = Channels::opened_with(&cluster, &registration).await?;
    cluster[leader].hold_at(Failpoint::BrokerJudgedDead)?;
    drop(channels);
    cluster[leader].reaches(Failpoint::BrokerJudgedDead).await?;

    let mut channel = connect(&cluster, follower).await?;
    channel.ok(&registration).await?;
    let http = cluster[follower].http();
    let entries = http.metric("log_entries_total").await?;
    cluster[leader].release(Failpoint::BrokerJudgedDead)?;
    http.wait_for_metric("log_entries_total", |now| now > entries).await?;
    all_give(&cluster, "T", "a 6 0").await
}

/// #5374.
#[tokio::test]
async fn a_new_master_stays_when_the_old_one_unregisters() -> Result<()> {
    let (cluster, old) = (started(1, &[]).await?, MockBroker::new("a", 0));
    let (mut channel, new) = (connect(&cluster, 0).await?, MockBroker { id: 0, ..MockBroker::new("a", 1) });
    for call in [old.register(TOPICS), new.register(TOPICS), old.call(104)] {
        channel.ok(&call).await?;
    }
    assert_eq!(
        channel.ok(&Call::route("T")).await?.json()?["brokerDatas"][0]["brokerAddrs"]["0"],
        new.address
    );
    Ok(())
}

/// #7052 and #288.
#[tokio::test]
async fn a_topic_that_is_deleted_on_its_broker_alone_goes_if_registrations_are_known_to_be_whole()
-> Result<()> {
    for (flags, expected) in [(&[][..], "a 6 0"), (&["--namesrv-delete-unlisted-topics"], NO_ROUTE)] {
        let (cluster, mut broker) = (started(1, flags).await?, MockBroker::new("a", 0));
        let mut channels = Channels::opened_with(&cluster, &broker.register(["T", "U", "Deleted"])).await?;
        broker.counter += 1;
        channels.ok(&broker.register(TOPICS)).await?;
        all_give(&cluster, "Deleted", expected).await?;
    }
    Ok(())
}

/// #313.
#[tokio::test]
async fn after_a_wipe_a_change_of_one_topic_leaves_the_others_read_only() -> Result<()> {
    let (cluster, mut broker) = (started(3, &[]).await?, MockBroker::new("a", 0));
    let mut channels = Channels::opened_with(&cluster, &broker.register(TOPICS)).await?;
    for channel in &mut channels.0 {
        assert_eq!(channel.ok(&wipe("a")).await?.fields["wipeTopicCount"], "2");
    }
    broker.counter += 1;
    channels.ok(&broker.register(["T"])).await?;
    channels.ok(&broker.register(TOPICS)).await?;
    all_give(&cluster, "T", "a 6 0").await?;
    all_give(&cluster, "U", "a 4 0").await
}

/// #5296.
#[tokio::test]
async fn a_registration_of_100_000_topics_and_over_16_mib_is_stored_whole() -> Result<()> {
    let (cluster, names) =
        (started(1, &[]).await?, (0..100_000).map(|number| format!("topic-of-a-shop-{number}")));
    let (mut channel, registration) =
        (connect(&cluster, 0).await?, MockBroker::new("a", 0).register(names.clone()));
    assert!(registration.body.len() > 16 << 20);
    channel.ok(&registration).await?;
    let listed = channel.ok(&Call::new(206, &[])).await?.json()?;
    assert!(listed["topicList"] == serde_json::json!(std::collections::BTreeSet::from_iter(names)));
    assert_eq!(route(&mut channel, "topic-of-a-shop-99999").await?, "a 6 0");
    Ok(())
}

#[tokio::test]
async fn an_old_go_client_gets_bare_broker_ids_and_no_spaces() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let mut channel = connect(&cluster, 0).await?;
    for id in [0, 1] {
        channel.ok(&MockBroker::new("a", id).register(TOPICS)).await?;
    }
    let body = channel.ok(&Call { version: 317, ..Call::route("T") }).await?.body;
    assert!(body.contains(r#""brokerAddrs":{0:"a.invalid:10911",1:"a.invalid:10921"}"#), "{body}");
    Ok(())
}
