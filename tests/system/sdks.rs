//! The official SDKs, unmodified.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use harness::{Cluster, GROUP, SdkProcess, eventually, md5, with_timeout};
use itertools::Itertools;
use nacos_sdk::api::config::{ConfigChangeListener, ConfigResponse, ConfigService, ConfigServiceBuilder};
use nacos_sdk::api::error::Error;
use nacos_sdk::api::props::ClientProps;
use serde_json::json;
use tempfile::TempDir;
use tokio::sync::mpsc;

use crate::{scaled, seeded, started};

/// One SDK client, which knows some nodes and listens to `app`.
pub trait Sdk: Sized {
    async fn listening_at(nodes: &[SocketAddr]) -> Result<Self>;
    async fn set(&mut self, content: &str) -> Result<bool>;
    async fn fetch(&mut self) -> Result<String>;
    async fn next_callback(&mut self) -> Result<String>;

    async fn receives(&mut self, content: &str) -> Result<()> {
        while self.next_callback().await? != content {}
        Ok(())
    }
}

impl Sdk for SdkProcess {
    async fn listening_at(nodes: &[SocketAddr]) -> Result<Self> {
        let mut sdk = Self::python(nodes).await?;
        sdk.listen("app").await?;
        Ok(sdk)
    }

    async fn set(&mut self, content: &str) -> Result<bool> {
        self.publish("app", content).await
    }

    async fn fetch(&mut self) -> Result<String> {
        self.get("app").await
    }

    async fn next_callback(&mut self) -> Result<String> {
        self.next_content().await
    }
}

pub struct RustSdk {
    service: ConfigService,
    callbacks: mpsc::UnboundedReceiver<String>,
    _cache: TempDir,
}

struct Forward(mpsc::UnboundedSender<String>);

impl ConfigChangeListener for Forward {
    fn notify(&self, config: ConfigResponse) {
        self.0.send(config.content().clone()).ok();
    }
}

impl RustSdk {
    pub async fn listening_as(
        nodes: &[SocketAddr],
        props: ClientProps,
        group: &str,
        data_id: &str,
    ) -> Result<Self> {
        let cache = tempfile::tempdir()?;
        let props = props.server_addr(nodes.iter().join(",")).cache_dir(cache.path()).env_first(false);
        let service = ConfigServiceBuilder::new(props).build().await?;
        let (forward, callbacks) = mpsc::unbounded_channel();
        service.add_listener(data_id.into(), group.into(), Arc::new(Forward(forward))).await?;
        Ok(Self { service, callbacks, _cache: cache })
    }
}

impl Sdk for RustSdk {
    async fn listening_at(nodes: &[SocketAddr]) -> Result<Self> {
        Self::listening_as(nodes, ClientProps::new(), GROUP, "app").await
    }

    async fn set(&mut self, content: &str) -> Result<bool> {
        Ok(self.service.publish_config("app".into(), GROUP.into(), content.into(), None).await?)
    }

    async fn fetch(&mut self) -> Result<String> {
        Ok(self.service.get_config("app".into(), GROUP.into()).await?.content().clone())
    }

    async fn next_callback(&mut self) -> Result<String> {
        with_timeout("the Rust SDK's listener", self.callbacks.recv()).await?.context("the listener is gone")
    }
}

/// Each SDK client publishes in turn, and all are notified. The Python SDK polls until a key first changes,
/// so only the later changes and the raw streams show that pushes arrive.
async fn each_publishes_and_all_are_notified(
    cluster: &Cluster,
    sdks: &mut [impl Sdk],
    round: &str,
) -> Result<()> {
    for writer in 0..sdks.len() {
        let held = md5(&cluster.running().next().context("no node runs")?.http().query("app").await?.ok()?);
        let mut raw_streams = Vec::new();
        for node in cluster.running() {
            let client = node.client().await?;
            assert!(client.listen(&[("app", &held)]).await?.ok()?.changed().is_empty());
            raw_streams.push(client);
        }

        let content = format!("{round}={writer}");
        assert!(sdks[writer].set(&content).await?);
        for (sdk, raw) in sdks.iter_mut().zip(&mut raw_streams) {
            assert_eq!(raw.next_notification().await?, "app");
            sdk.receives(&content).await?;
            assert_eq!(sdk.fetch().await?, content);
        }
    }
    Ok(())
}

async fn survives_a_leader_kill<S: Sdk>() -> Result<()> {
    let mut cluster = seeded(&[]).await?;
    let mut sdks = Vec::new();
    for node in &cluster.nodes {
        sdks.push(S::listening_at(&[node.listen]).await?);
        node.http().wait_for_metric("listens", |listens| listens == 1.0).await?;
    }
    each_publishes_and_all_are_notified(&cluster, &mut sdks, "before").await?;

    let leader = cluster.leader().await?;
    cluster[leader].kill();
    sdks.remove(leader);
    cluster.leader().await?;
    each_publishes_and_all_are_notified(&cluster, &mut sdks, "after").await?;

    cluster.start().await?;
    sdks.insert(leader, S::listening_at(&[cluster[leader].listen]).await?);
    cluster[leader].http().wait_for_metric("listens", |listens| listens >= 1.0).await?;
    each_publishes_and_all_are_notified(&cluster, &mut sdks, "back").await
}

#[tokio::test]
async fn python_publishes_and_is_notified_on_each_node_across_a_leader_kill() -> Result<()> {
    survives_a_leader_kill::<SdkProcess>().await
}

#[tokio::test(flavor = "multi_thread")]
async fn rust_publishes_and_is_notified_on_each_node_across_a_leader_kill() -> Result<()> {
    survives_a_leader_kill::<RustSdk>().await
}

/// Gives the SDK all addresses, kills the node that it chose, and then changes the config to `a=3`.
async fn loses_its_node<S: Sdk>() -> Result<(Cluster, S)> {
    let mut cluster = seeded(&[]).await?;
    let mut sdk = S::listening_at(&cluster.nodes.iter().map(|node| node.listen).collect_vec()).await?;
    let chosen = eventually("the listen", async || {
        let listens =
            try_join_all(cluster.nodes.iter().map(async |node| node.http().metric("listens").await));
        listens.await?.into_iter().position(|listens| listens > 0.0).context("no node has it")
    });
    let chosen = chosen.await?;
    assert!(sdk.set("a=2").await?);
    sdk.receives("a=2").await?;

    cluster[chosen].kill();
    cluster[cluster.leader().await?].http().write("app", "a=3").await?;
    Ok((cluster, sdk))
}

#[tokio::test]
async fn python_fails_over_and_gets_the_change_that_it_missed() -> Result<()> {
    let (_cluster, mut sdk) = loses_its_node::<SdkProcess>().await?;
    sdk.receives("a=3").await?;
    assert!(sdk.set("a=4").await?);
    sdk.receives("a=4").await
}

#[tokio::test(flavor = "multi_thread")]
async fn rust_fails_over_and_gets_the_missed_change_at_its_next_listen() -> Result<()> {
    let (cluster, mut sdk) = loses_its_node::<RustSdk>().await?;
    assert!(eventually("the SDK to move", async || sdk.set("a=4").await).await?);
    assert_eq!(cluster[cluster.leader().await?].http().read("app").await?.as_deref(), Some("a=4"));
    // The Rust SDK listens again only once a minute, and until then it reads from its cache.
    if scaled(false, true) {
        eventually("the callback", async || sdk.receives("a=4").await).await?;
    }
    Ok(())
}

#[tokio::test]
async fn python_is_notified_of_creation_and_removal() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let mut sdk = SdkProcess::listening_at(&[cluster[0].listen]).await?;
    assert_eq!(sdk.fetch().await?, "");
    assert!(sdk.set("名=值\r\n").await?);
    assert_eq!(sdk.next_content().await?, "名=值\r\n");
    assert!(sdk.remove("app").await?);
    assert_eq!(sdk.next_content().await?, "");
    assert_eq!(cluster[0].http().read("app").await?, None);
    Ok(())
}

#[tokio::test]
async fn python_1x_publishes_reads_and_long_polls_on_a_follower() -> Result<()> {
    let cluster = seeded(&[]).await?;
    let [leader, follower, other] = cluster.roles().await?;
    let mut sdk = SdkProcess::python_1x(&[cluster[follower].listen.to_string()], json!({})).await?;
    assert_eq!(sdk.fetch().await?, "a=1");
    sdk.listen("app").await?;
    assert!(sdk.set("名=值 +&%\r\n").await?);
    assert_eq!(sdk.next_content().await?, "名=值 +&%\r\n");
    assert_eq!(cluster[leader].http().read("app").await?.as_deref(), Some("名=值 +&%\r\n"));

    cluster[follower].http().wait_for_metric("polls", |held| held == 1.0).await?;
    cluster[other].http().write("app", "a=3").await?;
    assert_eq!(sdk.next_content().await?, "a=3");
    assert!(sdk.remove("app").await?);
    assert_eq!(sdk.next_content().await?, "");
    assert_eq!(sdk.fetch().await?, "");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn rust_compares_and_sets_and_removes() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let RustSdk { service, .. } = &RustSdk::listening_at(&[cluster[0].listen]).await?;
    let (key, group) = (|| "other".to_owned(), || GROUP.to_owned());
    let swap = |from, to: &str| {
        service.publish_config_cas(key(), group(), to.into(), Some("yaml".into()), md5(from))
    };

    assert!(service.publish_config(key(), group(), "a: 1".into(), None).await?);
    assert!(swap("a: 0", "a: 2").await.is_err_and(|error| error.to_string().contains("Cas publish fail")));
    assert!(swap("a: 1", "a: 3").await?);
    let config = service.get_config(key(), group()).await?;
    assert_eq!([config.content(), config.content_type(), config.md5()], ["a: 3", "yaml", &md5("a: 3")]);

    assert!(service.remove_config(key(), group()).await?);
    assert_eq!(cluster[0].http().read("other").await?, None);
    let absent = service.get_config("never".into(), group()).await;
    assert!(matches!(absent, Err(Error::ConfigNotFound(_))), "{absent:?}");
    Ok(())
}
