//! Runs each scenario of `tests/browser` in Chromium, against three nodes.

use anyhow::{Context, Result, ensure};
use harness::Cluster;
use serde_json::json;
use tokio::process::Command;

use crate::access::{ADMIN_PASSWORD, started_with_auth};
use crate::programs::nginx;

async fn run(module: &str, scenario: &str) -> Result<()> {
    run_on(&started_with_auth(3, &[]).await?, module, scenario, &[]).await
}

/// `proxy_urls` are the base URLs of reverse proxies in front of the cluster.
async fn run_on(cluster: &Cluster, module: &str, scenario: &str, proxy_urls: &[String]) -> Result<()> {
    let mut nodes = Vec::new();
    for node in cluster.roles().await?.map(|index| &cluster[index]) {
        nodes.push(json!({"name": node.name, "address": node.listen, "pid": node.pid()?}));
    }
    let mut python = Command::new(
        std::env::var_os("SDK_PYTHON").context("SDK_PYTHON names no Python; the scripts set it")?,
    );
    python.args(["-B", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/browser/run.py"), module, scenario]);
    python.env(
        "CLUSTER",
        json!({"nodes": nodes, "password": ADMIN_PASSWORD, "entrances": proxy_urls}).to_string(),
    );
    let output =
        python.env("no_proxy", "*").env("TMPDIR", cluster.dir.path()).kill_on_drop(true).output().await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

#[tokio::test]
async fn working_behind_nginx() -> Result<()> {
    let cluster = started_with_auth(3, &[]).await?;
    let (node, mut running, mut proxy_urls) = (cluster[0].listen, Vec::new(), Vec::new());
    for (host, (path, directives)) in (9..).zip([
        ("/", format!("location / {{ proxy_pass http://{node}; proxy_set_header Host $host; }}")),
        ("/", format!("location / {{ proxy_pass http://{node}; }}")),
        ("/nacos/", format!("location /nacos/ {{ proxy_pass http://{node}; proxy_set_header Host $host; }}")),
        ("/tools/configs/", format!("location /tools/configs/ {{ proxy_pass http://{node}/; }}")),
    ]) {
        running.push(nginx(&cluster, cluster.subnet.http(host), &directives).await?);
        proxy_urls.push(format!("http://{}{path}", cluster.subnet.http(host)));
    }
    run_on(&cluster, "proxies", "working_behind_nginx", &proxy_urls).await
}

macro_rules! scenarios {
    ($($module:ident: $($name:ident),+;)+) => {$($(
        #[tokio::test]
        async fn $name() -> Result<()> {
            run(stringify!($module), stringify!($name)).await
        }
    )+)+};
}

scenarios! {
    access: logging_in, managing_access;
    conflicts: meeting_a_conflict, undoing_nothing_unseen, coming_back_to_an_edit, loading_an_editor_again,
        reloading_in_the_middle_of_typing;
    editing: editing_on_a_follower, keeping_every_byte;
    pages: watching_nodes_die, reading_hostile_text_in_a_narrow_window;
    services: taking_an_instance_out_of_rotation, reading_a_hostile_service_in_a_narrow_window;
    transfer: importing_and_exporting, importing_without_the_script;
    versions: reading_long_histories_and_diffs, rolling_back, running_a_canary;
}
