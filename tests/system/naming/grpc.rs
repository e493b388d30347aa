//! The gRPC requests and pushes of service discovery.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use harness::{Client, NamingCalls, NamingClient, host, with_timeout};
use serde_json::json;

use super::{SERVICE, all_list, started_for_naming};
use crate::call::{column, with};

#[tokio::test]
async fn a_change_is_in_the_next_list_on_every_node_and_is_pushed() -> Result<()> {
    let cluster = started_for_naming(3, &[]).await?;
    let (provider, mut subscriber) =
        (NamingClient::connect(cluster[0].listen).await?, NamingClient::connect(cluster[1].listen).await?);
    let mut stamp = subscriber.calls().subscribe(SERVICE).await?.instance_list()?.last_ref_time;
    assert!(subscriber.next_list().await?.hosts.is_empty());

    let calls = provider.calls();
    for (step, ports) in [&[1][..], &[2], &[3, 4], &[]].into_iter().enumerate() {
        let reply = match step {
            0 | 1 => calls.register(SERVICE, ports[0]).await?,
            2 => calls.register_batch(SERVICE, vec![host(3), host(4)]).await?,
            _ => calls.deregister(SERVICE, 9).await?,
        };
        reply.ok()?;
        for node in &cluster.nodes {
            assert_eq!(node.http().instances(SERVICE).await?.healthy_ports(), ports);
        }
        let pushed = subscriber.await_ports(ports).await?;
        assert!(pushed.last_ref_time > std::mem::replace(&mut stamp, pushed.last_ref_time));
    }
    assert!(stamp.abs_diff(SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis() as u64) < 3_600_000);

    calls.register(SERVICE, 5).await?.ok()?;
    drop(provider);
    all_list(&cluster, &[]).await
}

#[tokio::test]
async fn a_push_has_every_field_that_an_sdk_needs_and_is_repeated_until_it_is_acked() -> Result<()> {
    let cluster = started_for_naming(1, &[]).await?;
    let mut client = NamingClient::connect_without_acks(cluster[0].listen).await?;
    let instance = with(host(1), json!({"clusterName": "a", "metadata": {"IPv6": null, "zone": "z"}}));
    let calls = NamingCalls(&client);
    calls.register_batch(SERVICE, vec![instance, host(2)]).await?.ok()?;
    calls
        .call("SubscribeServiceRequest", SERVICE, json!({"subscribe": true, "clusters": "b,a"}))
        .await?
        .ok()?;

    let first = client.stream.expect("NotifySubscriberRequest").await?;
    assert_eq!(client.stream.expect("NotifySubscriberRequest").await?, first);
    let info = &first.body["serviceInfo"];
    let expected = json!({
        "name": SERVICE, "groupName": "G", "clusters": "b,a", "checksum": "", "allIPs": false,
        "reachProtectionThreshold": false, "valid": true, "cacheMillis": 10_000,
    });
    assert_eq!(&with(info.clone(), expected), info);
    let expected = json!({
        "instanceId": "192.0.2.1#1#a#G@@orders", "serviceName": "G@@orders", "clusterName": "a", "weight": 1.0,
        "healthy": true, "enabled": true, "ephemeral": true, "metadata": {"zone": "z"},
    });
    assert_eq!(json!([with(info["hosts"][0].clone(), expected)]), info["hosts"]);
    Ok(())
}

#[tokio::test]
async fn a_persistent_instance_outlives_its_connection_and_fixes_the_kind_of_its_service() -> Result<()> {
    let cluster = started_for_naming(1, &[]).await?;
    let change = |action| json!({"type": action, "instance": host(1)});
    let client = NamingClient::connect(cluster[0].listen).await?;
    let reply =
        client.calls().call("PersistentInstanceRequest", SERVICE, change("registerInstance")).await?.ok()?;
    assert_eq!(reply.kind, "InstanceResponse");
    client.calls().register("control", 1).await?.ok()?;
    drop(client);
    cluster[0].http().await_ports("control", &[]).await?;
    all_list(&cluster, &[1]).await?;

    let client = NamingClient::connect(cluster[0].listen).await?;
    assert!(client.calls().register(SERVICE, 2).await?.text("message").contains("ephemeral=false"));
    // Spring Cloud Alibaba always deregisters as ephemeral.
    client.calls().deregister(SERVICE, 1).await?.ok()?;
    client.calls().call("PersistentInstanceRequest", SERVICE, change("deregisterInstance")).await?.ok()?;
    all_list(&cluster, &[]).await
}

#[tokio::test]
async fn service_lists_take_page_0_and_the_largest_size_and_end_in_an_empty_page() -> Result<()> {
    let cluster = started_for_naming(1, &[]).await?;
    let client = NamingClient::connect(cluster[0].listen).await?;
    for name in ["c", "providers:a.B::", "b"] {
        client.calls().register(name, 1).await?.ok()?;
    }
    let all = json!(["b", "c", "providers:a.B::"]);
    for (number, size, names) in [
        (0, i32::MAX, all.clone()),
        (1, i32::MAX, all),
        (2, 2, json!(["providers:a.B::"])),
        (3, 2, json!([])),
    ] {
        let reply = client
            .calls()
            .call("ServiceListRequest", "", json!({"pageNo": number, "pageSize": size}))
            .await?
            .ok()?;
        assert_eq!((&reply.body["count"], &reply.body["serviceNames"]), (&json!(3), &names));
    }
    Ok(())
}

#[tokio::test]
async fn a_fuzzy_watch_follows_the_first_and_the_last_instance_of_each_service() -> Result<()> {
    let cluster = started_for_naming(1, &[]).await?;
    let (provider, mut watcher) =
        (NamingClient::connect(cluster[0].listen).await?, NamingClient::connect(cluster[0].listen).await?);
    provider.calls().register("order-a", 1).await?.ok()?;
    let watch = json!({"groupKeyPattern": "public>>G>>order*", "watchType": "WATCH", "initializing": true, "receivedGroupKeys": []});
    watcher.calls().call("NamingFuzzyWatchRequest", "", watch).await?.ok()?;
    let mut next = async || with_timeout("a push", watcher.receive()).await.map(Option::unwrap);
    assert_eq!(column(&next().await?.body["contexts"], "serviceKey"), json!(["public@@G@@order-a"]));
    assert_eq!(next().await?.text("syncType"), "FINISH_FUZZY_WATCH_INIT_NOTIFY");

    provider.calls().register("other", 1).await?.ok()?;
    provider.calls().register("order-b", 1).await?.ok()?;
    let added = next().await?;
    provider.calls().deregister("order-a", 1).await?.ok()?;
    let changes = [added, next().await?]
        .map(|push| format!("{} {}", push.text("changedType"), push.text("serviceKey")));
    assert_eq!(changes, ["ADD_SERVICE public@@G@@order-b", "DELETE_SERVICE public@@G@@order-a"]);
    Ok(())
}

/// The Go SDK takes a typed failure for an empty result, and registers again only after a reconnection.
#[tokio::test]
async fn the_go_sdk_gets_no_typed_failure_of_a_read_and_reconnects_after_a_refused_registration() -> Result<()>
{
    let cluster = started_for_naming(1, &["--client-write-rate", "1"]).await?;
    let connect =
        |sdk| Client::connect_as_sdk(cluster[0].listen, sdk, "192.0.2.1", json!({"module": "naming"}));
    let (java, mut go) = (connect("Nacos-Java-Client:v3").await?, connect("Nacos-Go-Client:v2").await?);
    for (client, kind) in [(&java, "SubscribeServiceResponse"), (&go, "ErrorResponse")] {
        let reply = NamingCalls(client).subscribe("a b").await?;
        assert_eq!((&*reply.kind, reply.error_code()), (kind, 400));
        let refusal = async || {
            let reply = NamingCalls(client).register(SERVICE, 1).await?;
            anyhow::ensure!((&*reply.kind, reply.error_code()) == ("ErrorResponse", 429), "{reply:?}");
            Ok(())
        };
        harness::eventually("a refusal", refusal).await?;
    }
    let end = go.stream.receive().await.unwrap_err();
    assert!(format!("{end:#}").contains("connect again"), "{end:#}");
    NamingCalls(&java).query(SERVICE).await?.ok().map(drop)
}

#[tokio::test]
async fn the_pages_of_a_group_follow_the_services_that_come_and_go() -> Result<()> {
    let cluster = started_for_naming(1, &[]).await?;
    let client = NamingClient::connect(cluster[0].listen).await?;
    let names = async || {
        let page = client.calls().call("ServiceListRequest", "", json!({"pageNo": 1, "pageSize": 9}));
        anyhow::Ok(page.await?.ok()?.body["serviceNames"].take())
    };
    for (line, expected) in [
        ("add public/G/b", json!(["b"])),
        ("add public/G/a", json!(["a", "b"])),
        ("rm public/G/b", json!(["a"])),
    ] {
        crate::cli::cli(&cluster.nodes, &format!("service {line}")).says("").await?;
        assert_eq!([names().await?, names().await?], [expected.clone(), expected]);
    }
    Ok(())
}

#[tokio::test]
async fn the_metrics_of_nacos_count_publishers_subscribers_and_pushes() -> Result<()> {
    let cluster = started_for_naming(1, &[]).await?;
    let (http, mut client) = (cluster[0].http(), NamingClient::connect(cluster[0].listen).await?);
    client.calls().subscribe(SERVICE).await?.ok()?;
    client.await_ports(&[]).await?;
    client.calls().register_batch(SERVICE, vec![host(1), host(2)]).await?.ok()?;
    client.await_ports(&[1, 2]).await?;
    http.register("other", 3, super::PERSISTENT).await?;
    let monitor = |name| format!(r#"nacos_monitor{{module="naming",name="{name}"}}"#);
    for (series, expected) in [
        (monitor("totalPush"), 2.0),
        (monitor("emptyPush"), 1.0),
        (monitor("failedPush"), 0.0),
        (r#"nacos_naming_publisher{version="v1"}"#.into(), 1.0),
        (r#"nacos_naming_publisher{version="v2"}"#.into(), 2.0),
        (r#"nacos_naming_subscriber{version="v2"}"#.into(), 1.0),
        (r#"service_change_count{service="public##G@@orders"}"#.into(), 1.0),
    ] {
        harness::eventually(&series, async || {
            let value = http.any_metric(&series).await?;
            anyhow::ensure!(value == expected, "it is {value}");
            Ok(())
        })
        .await?;
    }
    Ok(())
}
