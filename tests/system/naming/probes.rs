//! Probes of persistent instances, which here are servers on loopback.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use anyhow::Result;
use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use harness::{Http, eventually};
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::{KEY, SERVICE};
use crate::cli::cli;
use crate::releases::ok;

#[derive(Default)]
struct Health {
    is_failing: AtomicBool,
    probes: AtomicUsize,
}

async fn backend(address: SocketAddr) -> Result<(Arc<Health>, AbortOnDropHandle<std::io::Result<()>>)> {
    let (health, listener) = (Arc::<Health>::default(), TcpListener::bind(address).await?);
    let state = health.clone();
    let answer = async move || {
        state.probes.fetch_add(1, Ordering::Relaxed);
        if state.is_failing.load(Ordering::Relaxed) {
            StatusCode::SERVICE_UNAVAILABLE
        } else {
            StatusCode::OK
        }
    };
    let served = axum::serve(listener, Router::new().route("/health", get(answer)));
    Ok((health, AbortOnDropHandle::new(tokio::spawn(served.into_future()))))
}

async fn has_healthy(http: &Http, wanted: &[SocketAddr]) -> Result<()> {
    eventually("probes", async || {
        let hosts = http.instances(SERVICE).await?.hosts.into_iter().filter(|host| host.healthy);
        let healthy: Vec<_> = hosts.map(|host| format!("{}:{}", host.ip, host.port)).collect();
        anyhow::ensure!(
            healthy.iter().map(|one| one.parse()).eq(wanted.iter().copied().map(Ok)),
            "{healthy:?}"
        );
        Ok(())
    })
    .await
}

#[tokio::test]
async fn only_the_listed_networks_are_probed_by_tcp_or_by_http() -> Result<()> {
    let mut cluster = harness::Cluster::new(crate::BINARY, 1, &[])?;
    let [listed, unlisted] = [7, 8].map(|host| cluster.subnet.http(host));
    cluster[0].flags.push(format!("--probe-networks={}/32", listed.ip()));
    cluster.start().await?;
    crate::wait_for_latest_version(&cluster).await?;
    let http = &cluster[0].http();
    for address in [listed, unlisted] {
        ok(http, "POST /instance", json!({"service": KEY, "address": address})).await?;
    }
    has_healthy(http, &[unlisted]).await?;
    let ((health, _first), (bystander, _second)) = (backend(listed).await?, backend(unlisted).await?);
    has_healthy(http, &[listed, unlisted]).await?;
    cli(&cluster.nodes, &format!("instance mark unhealthy {KEY} {listed}")).ends(4, "is probed").await?;

    cli(&cluster.nodes, &format!("service set {KEY} --check /health")).says("Changed").await?;
    for (is_failing, healthy) in [(true, &[unlisted][..]), (false, &[listed, unlisted])] {
        health.is_failing.store(is_failing, Ordering::Relaxed);
        has_healthy(http, healthy).await?;
    }
    // This name leads outside the listed network, so its health is the operator's to set.
    let named = format!("localhost:{}", unlisted.port());
    cli(&cluster.nodes, &format!("instance add {KEY} {named}")).says("").await?;
    cli(&cluster.nodes, &format!("instance mark unhealthy {KEY} {named}")).says("").await?;
    assert_eq!(bystander.probes.load(Ordering::Relaxed), 0);
    Ok(())
}
