//! A consumer that calls its providers without a pause and without retries, in Spring Cloud Alibaba and in Dubbo.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use harness::{SdkProcess, Subnet, eventually};
use serde_json::json;

use super::{Client, USER, addresses, clients};
use crate::access::{started_with_auth, user};
use crate::call::with;
use crate::wait_for_latest_version;

pub const PROGRAMS: [&str; 2] = ["spring-pair", "dubbo-pair"];
/// Each of two providers is all but certain to get one of this many calls.
const CALLS_MIN: u64 = 60;

/// The applications of one framework. All providers listen on one address of loopback.
pub struct Applications {
    client: Client,
    address: SocketAddr,
    started: u16,
    login: serde_json::Value,
}

pub struct Consumer(SdkProcess);

impl Applications {
    pub fn new(client: Client, subnet: &Subnet, login: serde_json::Value) -> Self {
        Self { client, address: subnet.http(9), started: 0, login }
    }

    pub async fn provider(&mut self, servers: &[String], name: &str) -> Result<SdkProcess> {
        self.started += 1;
        let own = json!({"name": name, "ip": self.address.ip(), "port": (self.address.port() + self.started).to_string()});
        self.client.start(servers, with(own, self.login.clone())).await
    }

    pub async fn consumer(&self, servers: &[String]) -> Result<Consumer> {
        Ok(Consumer(
            self.client.start(servers, with(json!({"ip": self.address.ip()}), self.login.clone())).await?,
        ))
    }
}

/// Stops a provider as a deployment does: it deregisters, and serves a while longer.
pub async fn stop(mut provider: SdkProcess) -> Result<()> {
    provider.run(json!({"do": "stop"})).await.map(drop)
}

impl Consumer {
    /// Waits until exactly these providers answer a run of calls. Fails if any call has ever failed.
    pub async fn reaches(&mut self, providers: &[&str]) -> Result<()> {
        let (mut answered, mut calls) = (std::collections::BTreeSet::new(), 0);
        self.0.run(json!({"do": "calls"})).await?;
        let failures = eventually("calls", async || {
            let mut report = self.0.run(json!({"do": "calls"})).await?;
            for (name, count) in report["answers"].as_object().context("no answers")? {
                (_, calls) = (answered.insert(name.clone()), calls + count.as_u64().unwrap_or_default());
            }
            if answered.iter().any(|name| !providers.contains(&name.as_str())) {
                (answered, calls) = Default::default();
            }
            let is_reached = calls >= CALLS_MIN && answered.len() == providers.len();
            ensure!(is_reached || report["failures"] != json!([]), "only {answered:?} have answered");
            Ok(report["failures"].take())
        });
        let failures = failures.await?;
        ensure!(failures == json!([]), "calls of {} have failed: {failures:#}", self.0.name);
        Ok(())
    }
}

#[tokio::test]
async fn no_call_fails_through_a_rolling_restart_a_killed_leader_and_a_deployment() -> Result<()> {
    for client in clients(&PROGRAMS) {
        let mut cluster = started_with_auth(3, &["--instance-grace", "30s"]).await?;
        wait_for_latest_version(&cluster).await?;
        user(&cluster[0].http(), USER, &[("rw", ":*:*")]).await?;
        let (servers, mut applications) =
            (addresses(&cluster), Applications::new(client, &cluster.subnet, json!({})));
        let old = applications.provider(&servers, "old").await?;
        let mut consumer = applications.consumer(&servers).await?;
        consumer.reaches(&["old"]).await?;

        // Whatever is not registered again has expired by the time that this control has.
        let mut control = harness::NamingClient::connect(cluster[2].listen).await?;
        control.connection.token.clone_from(&cluster[2].token);
        control.calls().register("control", 1).await?.ok()?;
        for node in 0..3 {
            cluster[node].stop().await?;
            cluster.start().await?;
            consumer.reaches(&["old"]).await?;
        }
        cluster[0].http().await_ports("control", &[]).await?;
        let leader = cluster.leader().await?;
        cluster[leader].kill();
        consumer.reaches(&["old"]).await?;

        let _new = applications.provider(&servers, "new").await?;
        consumer.reaches(&["new", "old"]).await?;
        stop(old).await?;
        consumer.reaches(&["new"]).await?;
    }
    Ok(())
}
