//! The official SDKs, with a login and TLS.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use harness::{Authority, Cluster, GROUP, Http, IssuedCert, SdkProcess, eventually, flag};
use itertools::Itertools;
use serde_json::json;
use tokio::sync::watch;

use super::{ADMIN_PASSWORD, PASSWORD, started_with_auth, user};
use crate::BINARY;
use crate::call::call;

const AUTHORITY_VARIABLE: &str = "NACOS_CLIENT_TLS_CA_CERT";

/// Three nodes that require TLS and a login. The user `ann` may read and write `app`.
struct TlsCluster {
    cluster: Cluster,
    files: IssuedCert,
}

impl TlsCluster {
    async fn start(authority: &Authority, token_ttl: &str, mutual_tls: bool) -> Result<Self> {
        let flags = [
            "--admin-password",
            ADMIN_PASSWORD,
            "--token-life",
            token_ttl,
            "--cluster-secret",
            ADMIN_PASSWORD,
        ];
        let mut cluster = Cluster::new(BINARY, 3, &flags)?;
        let files = authority.certify("all", cluster.nodes.iter().map(|node| node.listen.ip()))?;
        for node in &mut cluster.nodes {
            node.flags.extend(
                files
                    .flags("tls")
                    .into_iter()
                    .chain(mutual_tls.then(|| flag("tls-client-ca", &files.authority))),
            );
        }
        cluster.start().await?;
        let tls = Self { cluster, files };
        user(&tls.admin().await?, "ann", &[("rw", ":G:config/app")]).await?;
        Ok(tls)
    }

    async fn admin(&self) -> Result<Http> {
        Http::over_tls(self.cluster[0].listen, &self.files.authority, Some(&self.files))?
            .logged_in("nacos", ADMIN_PASSWORD)
            .await
    }

    /// Restarts each node in turn, and waits until all tokens from before have expired.
    async fn restart_all_and_wait_for_token_expiry(&mut self) -> Result<()> {
        let old = self.admin().await?;
        for node in 0..3 {
            self.cluster[node].stop().await?;
            self.cluster.start().await?;
        }
        eventually("the tokens to expire", async || {
            call(&old, "GET /v1/console/namespaces").forbidden("token expired!").await
        })
        .await
    }
}

#[tokio::test]
async fn python_sdk_listens_over_mutual_tls_across_token_renewal_and_a_rolling_restart() -> Result<()> {
    let authority = Authority::new()?;
    // The Python SDK renews a token 10 s before it expires.
    let mut tls = TlsCluster::start(&authority, "12s", true).await?;
    let IssuedCert { certificate, key, authority } = &tls.files;
    let settings = json!({"username": "ann", "password": PASSWORD, "tls": {"ca_file": authority, "cert_file": certificate, "key_file": key}});
    let servers = tls.cluster.nodes.iter().map(|node| format!("https://{}", node.listen)).collect_vec();
    let mut sdk = SdkProcess::python_with(&servers, settings).await?;
    sdk.listen("app").await?;
    assert!(sdk.publish("app", "a=1").await?);
    assert_eq!(sdk.next_content().await?, "a=1");
    assert!(!sdk.publish("other", "x").await.unwrap_or(false));

    tls.restart_all_and_wait_for_token_expiry().await?;
    tls.admin().await?.write("app", "a=2").await?;
    assert_eq!(sdk.next_content().await?, "a=2");
    Ok(())
}

struct Forward(watch::Sender<String>);

impl nacos_sdk_tls::api::config::ConfigChangeListener for Forward {
    fn notify(&self, config: nacos_sdk_tls::api::config::ConfigResponse) {
        self.0.send_replace(config.content().clone());
    }
}

/// The SDK reads the path of its CA certificate from the environment, so the test runs itself again in a
/// child process with that variable set.
#[tokio::test(flavor = "multi_thread")]
async fn rust_sdk_listens_over_tls_across_token_renewal_and_a_rolling_restart() -> Result<()> {
    let Some(trusted) = std::env::var_os(AUTHORITY_VARIABLE) else {
        let (home, name) =
            (tempfile::tempdir()?, std::thread::current().name().context("no name")?.to_owned());
        let mut child = tokio::process::Command::new(std::env::current_exe()?);
        child.args(["--exact", &name]).env("HOME", home.path()).env("no_proxy", "*");
        let output = child
            .envs([AUTHORITY_VARIABLE, "SSL_CERT_FILE"].map(|name| (name, home.path().join("ca.pem"))))
            .output()
            .await?;
        let stdout = String::from_utf8(output.stdout)?;
        ensure!(output.status.success() && stdout.contains(" 1 passed"), "{stdout}");
        return Ok(());
    };
    let authority = Authority::new()?;
    std::fs::copy(authority.file(), trusted)?;
    // The Rust SDK checks its token every 30 s.
    let mut tls = TlsCluster::start(&authority, "40s", false).await?;
    let servers = tls.cluster.nodes.iter().map(|node| node.listen).join(",");
    let props = nacos_sdk_tls::api::props::ClientProps::new()
        .server_addr(servers)
        .auth_username("ann")
        .auth_password(PASSWORD);
    let sdk = nacos_sdk_tls::api::config::ConfigServiceBuilder::new(props)
        .enable_auth_plugin_http()
        .build()
        .await?;
    let (forward, received) = watch::channel(String::new());
    let receives = async |content: &str| {
        eventually(content, async || {
            (*received.borrow() == content).then_some(()).context("the listener was not notified")
        })
        .await
    };
    // The SDK does not notify listeners of the first content that it sees.
    tls.admin().await?.write("app", "a=0").await?;
    sdk.add_listener("app".into(), GROUP.into(), Arc::new(Forward(forward))).await?;
    assert!(sdk.publish_config("app".into(), GROUP.into(), "a=1".into(), None).await?);
    receives("a=1").await?;

    tls.restart_all_and_wait_for_token_expiry().await?;
    tls.admin().await?.write("app", "a=2").await?;
    receives("a=2").await
}

#[tokio::test(flavor = "multi_thread")]
async fn the_latest_rust_sdk_python_1x_and_migrate_can_log_in() -> Result<()> {
    let (cluster, cache) = (started_with_auth(1, &[]).await?, tempfile::tempdir()?);
    let address = cluster[0].listen;
    user(&cluster[0].http(), "ann", &[("rw", ":G:config/app")]).await?;
    let mut python =
        SdkProcess::python_1x(&[address.to_string()], json!({"username": "ann", "password": PASSWORD}))
            .await?;
    python.listen("app").await?;

    let props = nacos_sdk::api::props::ClientProps::new()
        .server_addr(address.to_string())
        .cache_dir(cache.path())
        .env_first(false);
    let rust =
        nacos_sdk::api::config::ConfigServiceBuilder::new(props.auth_username("ann").auth_password(PASSWORD));
    let rust = rust.enable_auth_plugin_http().build().await?;
    assert!(rust.publish_config("app".into(), GROUP.into(), "a=1".into(), None).await?);
    assert!(rust.publish_config("other".into(), GROUP.into(), "x".into(), None).await.is_err());
    assert_eq!(python.next_content().await?, "a=1");

    let target = started_with_auth(1, &[]).await?;
    let users = [
        "--from-user",
        "ann",
        "--from-password",
        PASSWORD,
        "--to-user",
        "nacos",
        "--to-password",
        ADMIN_PASSWORD,
    ];
    crate::migrate::Migration::start(&[address], &[target[0].listen], &users)?
        .ends(0, &["1 equal", "No services were copied"])
        .await
        .map(drop)
}
