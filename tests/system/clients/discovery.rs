//! Service discovery with each SDK, and the calls of programs that are built on them.

use std::sync::Arc;

use anyhow::{Context, Result};
use harness::{Cluster, GROUP, NamingClient, PROVIDER_IP, Reply, SdkProcess, host, with_timeout};
use itertools::Itertools;
use nacos_sdk::api::naming::{NamingChangeEvent, NamingEventListener, NamingServiceBuilder, ServiceInstance};
use nacos_sdk::api::props::ClientProps;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{USER, addresses, clients, cluster_with_user, ensure_eq, login, wait_for_content};
use crate::access::PASSWORD;
use crate::call::{column, with};
use crate::releases::get;
use crate::wait_for_latest_version;

/// Most SDKs ignore an empty list, so each service keeps one instance on this port.
const KEPT: u16 = 9;

async fn cluster() -> Result<Cluster> {
    let cluster = cluster_with_user(&[]).await?;
    wait_for_latest_version(&cluster).await?;
    Ok(cluster)
}

async fn register_kept(cluster: &Cluster, port: u16) -> Result<()> {
    let timeouts = "preserved.heart.beat.timeout=3600000,preserved.ip.delete.timeout=3600000";
    cluster[0].http().register("orders", port, &[("metadata", timeouts)]).await
}

fn about_port_1(action: &str) -> Value {
    json!({"do": action, "service": "orders", "ip": PROVIDER_IP, "port": 1})
}

/// Kills and starts all nodes. If a connection held the instance on port 1, this waits until a new one does.
async fn restart_all(cluster: &mut Cluster) -> Result<()> {
    let holder = async |cluster: &Cluster| {
        anyhow::Ok(
            get(&cluster[0].http(), "/service?key=public/G/orders").await?["instances"][0]["client"]["id"]
                .take(),
        )
    };
    let before = holder(cluster).await?;
    cluster.nodes.iter_mut().for_each(|node| node.kill());
    cluster.start().await?;
    harness::eventually("a new registration", async || {
        anyhow::ensure!(
            before.is_null() || holder(cluster).await? != before,
            "{before} still holds the instance"
        );
        Ok(())
    })
    .await
}

/// The subscriber must hear of a change after all nodes were killed, and the provider must never have left.
async fn registers_and_follows_through_a_restart(mut cluster: Cluster, sdk: &mut SdkProcess) -> Result<()> {
    register_kept(&cluster, KEPT).await?;
    sdk.run(json!({"do": "subscribe", "service": "orders"})).await?;
    sdk.run(about_port_1("register")).await?;
    wait_for_content(sdk, "1,9").await?;
    if !sdk.name.starts_with("node") {
        ensure_eq(sdk.run(json!({"do": "services", "service": ""})).await?, json!(["orders"]), sdk)?;
    }

    restart_all(&mut cluster).await?;
    register_kept(&cluster, 8).await?;
    wait_for_content(sdk, "1,8,9").await?;
    sdk.run(about_port_1("deregister")).await?;
    wait_for_content(sdk, "8,9").await?;
    let events = get(&cluster[0].http(), "/service/events?key=public/G/orders").await?;
    let events = events["events"].as_array().context("no events")?.iter();
    let removals = events.filter(|event| event["event"] == "removed" || event["event"] == "unhealthy");
    ensure_eq(removals.map(|event| &event["cause"]).collect_vec(), ["deregistration"], sdk)
}

#[tokio::test]
async fn java_go_and_node_register_and_follow_through_a_restart() -> Result<()> {
    for client in clients(&["java", "go-v2", "go-v1", "node"]) {
        let cluster = cluster().await?;
        let mut sdk = client.start(&addresses(&cluster), json!({"naming": true})).await?;
        registers_and_follows_through_a_restart(cluster, &mut sdk).await?;
    }
    Ok(())
}

#[tokio::test]
async fn python_registers_and_follows_through_a_restart() -> Result<()> {
    let cluster = cluster().await?;
    let mut sdk = SdkProcess::python_for_naming(&addresses(&cluster), login()).await?;
    registers_and_follows_through_a_restart(cluster, &mut sdk).await
}

struct Forward(mpsc::UnboundedSender<Vec<i32>>);

impl NamingEventListener for Forward {
    fn event(&self, event: Arc<NamingChangeEvent>) {
        self.0.send(event.instances.iter().flatten().map(|instance| instance.port).sorted().collect()).ok();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn rust_registers_and_follows_through_a_restart() -> Result<()> {
    let mut cluster = cluster().await?;
    register_kept(&cluster, KEPT).await?;
    let props = ClientProps::new().server_addr(addresses(&cluster).join(",")).cache_dir(cluster.dir.path());
    let props = props.env_first(false).auth_username(USER).auth_password(PASSWORD);
    let naming = NamingServiceBuilder::new(props).enable_auth_plugin_http().build().await?;
    let ((forward, mut lists), group) = (mpsc::unbounded_channel(), || Some(GROUP.into()));
    let mut hears = async |ports: &[i32]| {
        while with_timeout("a list", lists.recv()).await?.context("the listener is gone")? != ports {}
        anyhow::Ok(())
    };
    naming.subscribe("orders".into(), group(), Vec::new(), Arc::new(Forward(forward))).await?;
    let instance = || ServiceInstance { ip: PROVIDER_IP.into(), port: 1, ..ServiceInstance::default() };
    naming.register_instance("orders".into(), group(), instance()).await?;
    hears(&[1, 9]).await?;

    restart_all(&mut cluster).await?;
    register_kept(&cluster, 8).await?;
    hears(&[1, 8, 9]).await?;
    naming.deregister_instance("orders".into(), group(), instance()).await?;
    hears(&[8, 9]).await
}

/// APISIX logs in for each round, and asks for the healthy instances of each service.
#[tokio::test]
async fn the_calls_of_apisix_get_its_upstream_nodes() -> Result<()> {
    let cluster = cluster().await?;
    let (admin, anonymous) = (cluster[0].http(), harness::Http::new(cluster[1].listen));
    admin.register("orders", 1, &[("weight", "3"), ("metadata", "zone=a")]).await?;
    admin.register("orders", 2, &[("healthy", "false")]).await?;
    let login =
        anonymous.request("POST", &format!("/nacos/v1/auth/login?username={USER}&password={PASSWORD}"));
    let token: Value = serde_json::from_str(&Reply::to(login).await?.ok()?)?;
    let token = token["accessToken"].as_str().context("no token")?;
    let path = format!(
        "/nacos/v1/ns/instance/list?healthyOnly=true&serviceName=orders&accessToken={token}&namespaceId=public&groupName=G"
    );
    let list: Value = serde_json::from_str(&anonymous.get(&path).await?.ok()?)?;
    let fields = ["ip", "port", "weight", "metadata"].map(|field| column(&list["hosts"], field));
    assert_eq!(fields, [json!([PROVIDER_IP]), json!([1]), json!([3.0]), json!([{"zone": "a"}])]);
    Ok(())
}

/// Higress reads pages of 50 until one is short, and drops each service that it has not found.
#[tokio::test]
async fn the_calls_of_higress_find_each_service_once() -> Result<()> {
    let cluster = cluster().await?;
    let mut client = NamingClient::connect(cluster[0].listen).await?;
    client.connection.token.clone_from(&cluster[0].token);
    let names = (0..100).map(|number| format!("service-{number:02}")).collect_vec();
    for name in &names {
        client.calls().register(name, 1).await?.ok()?;
    }
    let mut found = Vec::new();
    for (number, length) in [(1, 50), (2, 50), (3, 0)] {
        let mut page = client
            .calls()
            .call("ServiceListRequest", "", json!({"pageNo": number, "pageSize": 50}))
            .await?
            .ok()?;
        let page: Vec<String> = serde_json::from_value(page.body["serviceNames"].take())?;
        assert_eq!(page.len(), length);
        found.extend(page);
    }
    assert_eq!(found, names);
    Ok(())
}

/// Seata uses the Java SDK 1.4, and names its cluster in lower case.
#[tokio::test]
async fn the_calls_of_seata_find_its_server_in_its_own_cluster() -> Result<()> {
    let cluster = cluster().await?;
    let http = cluster[0].http();
    let fields = [("clusterName", "default"), ("enable", "true"), ("ephemeral", "true"), ("metadata", "{}")];
    http.register("seata-server", 8091, &fields).await?;
    http.register("seata-server", 8092, &[]).await?;
    let beat = with(host(8091), json!({"cluster": "default", "serviceName": "G@@seata-server"})).to_string();
    Reply::to(http.instance("PUT", "/beat", "seata-server", 8091).form(&[("beat", beat)])).await?.ok()?;
    let list = http
        .service("GET", "/instance/list", "seata-server")
        .query(&[("clusters", "default"), ("udpPort", "1")]);
    let list: Value = serde_json::from_str(&Reply::to(list).await?.ok()?)?;
    assert_eq!((&list["name"], &list["clusters"]), (&json!("G@@seata-server"), &json!("default")));
    assert_eq!(column(&list["hosts"], "port"), json!([8091]));
    Ok(())
}
