//! Access to an outdated node without a quorum, by default and after `cluster serve-stale`.

use anyhow::{Result, ensure};
use harness::{Cluster, Http, SdkProcess, eventually};
use serde_json::json;

use super::{ADMIN_PASSWORD, PASSWORD, http_as, started_with_auth, user};
use crate::call::call;
use crate::cli::cli;
use crate::kill_all_but_first;

const SECRET: &str = "the secret of this cluster";

/// Leaves only the first node running. It has `app` = `old`, and has missed three changes: the write of
/// `new`, the revocation of the grant of `ann`, and the removal of that user.
async fn outdated_node_without_quorum() -> Result<(Cluster, Http)> {
    let mut cluster = started_with_auth(3, &["--cluster-secret", SECRET]).await?;
    let ann = user(&cluster[0].http(), "ann", &[("r", ":*:*")]).await?;
    cluster[0].http().write("app", "old").await?;
    ann.read("app").await?;
    cluster[0].stop().await?;
    let admin = cluster[cluster.leader().await?].http();
    admin.write("app", "new").await?;
    call(&admin, "DELETE /v3/auth/permission?role=ann&resource=:*:*&action=r").bare().await?;
    call(&admin, "DELETE /v3/auth/user?username=ann").bare().await?;
    kill_all_but_first(&mut cluster);
    cluster[0].start()?;
    let http = cluster[0].http();
    eventually("the node to report that it has no quorum", async || {
        let output = http.get("/readyz").await?.body;
        ensure!(output.contains("not in touch"), "{output}");
        Ok(())
    })
    .await?;
    Ok((cluster, ann))
}

#[tokio::test]
async fn by_default_an_outdated_node_serves_no_stale_content_and_accepts_no_stale_grant() -> Result<()> {
    let (cluster, ann) = outdated_node_without_quorum().await?;
    assert_eq!(cluster[0].http().query("app").await?.status, 503);
    assert_eq!([ann.query("app").await?.status, ann.try_login("ann", PASSWORD).await?.status], [503; 2]);
    let sdk = async {
        let login = json!({"username": "nacos", "password": ADMIN_PASSWORD});
        SdkProcess::python_with(&[cluster[0].listen.to_string()], login).await?.get("app").await
    };
    assert!(sdk.await.is_err());
    Ok(())
}

#[tokio::test]
async fn metrics_hide_config_names_from_users_without_a_quorum() -> Result<()> {
    let mut cluster = started_with_auth(3, &[]).await?;
    let ann = user(&cluster[0].http(), "ann", &[("r", ":*:*")]).await?;
    cluster[0].http().write("payroll", "a").await?;
    assert_eq!(ann.read("payroll").await?.as_deref(), Some("a"));
    assert!(ann.get("/metrics").await?.body.contains("payroll"));
    kill_all_but_first(&mut cluster);
    ann.wait_for_metric("ready", |ready| ready == 0.0).await?;
    assert!(!ann.get("/metrics").await?.body.contains("payroll"));
    Ok(())
}

#[tokio::test]
async fn serve_stale_needs_the_admin_or_the_cluster_secret_and_expires_and_is_audited() -> Result<()> {
    let (mut cluster, ann) = outdated_node_without_quorum().await?;
    let (node, admin) = (&cluster[0], cluster[0].http());
    let command = |flags: &str| cli([node], &format!("cluster serve-stale {flags}"));
    command("--for 1h").fails("asks for a login").await?;
    command("--for 1h --user ann").with_password(PASSWORD).fails("ann may not serve stale").await?;
    command("--for 1h")
        .env("RAFTCONF_CLUSTER_SECRET", "the secret of another")
        .fails("not the cluster secret")
        .await?;
    command("--for 2d").with_password(ADMIN_PASSWORD).fails("over 24 hours").await?;
    cli(&cluster.nodes, "cluster serve-stale --for 1h")
        .with_password(ADMIN_PASSWORD)
        .fails("one node")
        .await?;
    assert_eq!([admin.query("app").await?.status, admin.get("/readyz").await?.status], [503; 2]);

    command("--for 1h").with_password(ADMIN_PASSWORD).says("n1 serves its last copy for 1h").await?;
    let reply = admin.logged_in("nacos", ADMIN_PASSWORD).await?.query("app").await?;
    assert!(reply.is_stale() && reply.body == "old", "{reply:?}");
    assert_eq!(admin.get("/readyz").await?.status, 200);
    assert_eq!([admin.query("absent").await?.status, admin.publish("app", "x").await?.status], [503; 2]);
    command("--stop").with_password(ADMIN_PASSWORD).says("follows its read mode").await?;
    assert_eq!(admin.query("app").await?.status, 503);

    command("--for 1s").env("RAFTCONF_CLUSTER_SECRET", SECRET).says("serves its last copy").await?;
    admin.wait_for_metric("ready", |ready| ready == 0.0).await?;
    assert_eq!(admin.query("app").await?.status, 503);

    command("--for 1h").env("RAFTCONF_CLUSTER_SECRET", SECRET).says("serves its last copy").await?;
    cluster.start().await?;
    let fresh = eventually("a fresh answer", async || admin.read("app").await).await?;
    assert_eq!((fresh.as_deref(), http_as(&cluster, 0, &ann).query("app").await?.status), (Some("new"), 403));

    cluster[0].stop().await?;
    let log = cluster[0].log_text()?;
    for entry in [
        r#""event":"admin","user":"nacos","address":"127.0.0.1","action":"serve stale copies for 1h","failure":null"#,
        r#""action":"serve stale copies for 1s, by the cluster secret","failure":null"#,
        r#""action":"stop serving stale copies, as the time is up""#,
        r#""event":"refusal","user":null,"address":"127.0.0.1","action":"serve stale copies for 1h, by the cluster"#,
    ] {
        assert!(log.contains(entry), "{entry}");
    }
    assert!(!log.contains(SECRET));
    Ok(())
}
