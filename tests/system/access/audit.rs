//! The audit log, audit-only mode, and the absence of secrets from all logs.

use std::fs;

use anyhow::Result;
use harness::{Http, flag};
use serde_json::{Value, json};

use super::{ADMIN_PASSWORD, PASSWORD, grpc_as, started_with_auth, user};
use crate::call::{call, column, create_namespace};
use crate::cli::cli;

/// Returns the event, user and action of each line, and whether the action failed.
fn entries(log: &str) -> Result<Vec<Value>> {
    let entries = log.lines().map(|line| {
        let entry: Value = serde_json::from_str(line)?;
        assert!(entry["node"] == "n1" && entry["time"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
        assert_eq!(entry["address"].is_string(), entry["action"] != "create the user nacos");
        Ok(json!([entry["event"], entry["user"], entry["action"], entry["failure"].is_string()]))
    });
    entries.collect()
}

#[tokio::test]
async fn logins_refusals_writes_exports_and_admin_actions_are_logged() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    let mut cluster = started_with_auth(1, &[&flag("audit-log", file.path())]).await?;
    let admin = &cluster[0].http();
    let ann = user(admin, "ann", &[("r", "dev:*:*")]).await?;
    ann.try_login("ann", "wrong").await?;
    ann.try_login("typed\nin the wrong place", "ann").await?;
    ann.publish("app", "x").await?;
    create_namespace(admin, "dev").await?;
    call(admin, "DELETE /v1/auth/users?username=nacos").refused(400, 0, "admin").await?;
    for data_id in 1..=6 {
        cli(cluster.running(), &format!("put dev/G/{data_id}"))
            .stdin("a")
            .with_password(ADMIN_PASSWORD)
            .says("")
            .await?;
    }
    ann.request("GET", "/api/v1/export?namespace=dev").send().await?.error_for_status()?;
    ann.get("/api/v1/configs?data_id=2&content=true").await?.ok()?;
    ann.get("/api/v1/configs").await?.ok()?;
    for _ in 0..2 {
        ann.get("/api/v1/config?key=dev/G/3").await?.ok()?;
    }
    ann.get("/api/v1/feed?after=3&content=true&follow=false").await?.ok()?;
    admin.remove("app").await?;
    cluster[0].stop().await?;

    let expected = json!([
        ["admin", null, "create the user nacos", false],
        ["login", "nacos", "log in", false],
        ["admin", "nacos", "create the user ann", false],
        ["admin", "nacos", "give the role ann to ann", false],
        ["admin", "nacos", "grant r on dev:*:* to ann", false],
        ["login", "ann", "log in", false],
        ["login", "ann", "log in", true],
        ["login", null, "log in", true],
        ["refusal", "ann", "write public/G/app", true],
        ["admin", "nacos", "create the namespace dev", false],
        ["admin", "nacos", "remove the user nacos", true],
        ["login", "nacos", "call with a password", false],
        ["write", "nacos", "publish dev/G/1", false],
        ["write", "nacos", "publish dev/G/2", false],
        ["write", "nacos", "publish dev/G/3", false],
        ["write", "nacos", "publish dev/G/4", false],
        ["write", "nacos", "publish dev/G/5", false],
        ["write", "nacos", "publish dev/G/6", false],
        ["export", "ann", "read 6 configs in dev", false],
        ["export", "ann", "read dev/G/2", false],
        ["export", "ann", "read dev/G/3", false],
        ["export", "ann", "read the content of the changes after revision 3", false],
        ["write", "nacos", "remove public/G/app", false],
    ]);
    assert_eq!(json!(entries(&fs::read_to_string(&file)?)?), expected);
    Ok(())
}

#[tokio::test]
async fn audit_only_mode_allows_all_but_account_changes_and_logs_each_violation_once() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    let mut cluster = started_with_auth(1, &["--audit-only", &flag("audit-log", file.path())]).await?;
    let (ann, anonymous) =
        (user(&cluster[0].http(), "ann", &[("r", ":H:*")]).await?, Http::new(cluster[0].listen));
    let mut listener = grpc_as(&cluster, 0, &anonymous).await?;
    listener.listen(&[("app", "")]).await?.ok()?;
    for _ in 0..3 {
        anonymous.write("app", "a").await?;
    }
    assert_eq!(listener.next_notification().await?, "app");
    assert_eq!(column(&call(&ann, "GET /v3/admin/cs/config/list").bare().await?, "dataId"), json!(["app"]));
    let wrong_password = anonymous.logged_in("nacos", "wrong").await?;
    call(&wrong_password, "PUT /v1/auth/users?username=nacos&newPassword=mine")
        .forbidden("token invalid!")
        .await?;
    drop(listener);
    cluster[0].stop().await?;

    let expected = json!([
        ["would_refuse", null, "use this route", true],
        ["would_refuse", null, "read public/G/app", true],
        ["would_refuse", null, "write public/G/app", true],
        ["write", null, "publish public/G/app", false],
        ["write", null, "publish public/G/app", false],
        ["write", null, "publish public/G/app", false],
        ["would_refuse", "ann", "read public/G/app", true],
        ["login", "nacos", "log in", true],
        ["refusal", null, "change the accounts", true],
    ]);
    assert_eq!(json!(entries(&fs::read_to_string(&file)?)?[6..]), expected);
    Ok(())
}

#[tokio::test]
async fn two_rolling_restarts_enable_audit_only_mode_without_refusing_clients() -> Result<()> {
    let mut cluster = crate::seeded(&[]).await?;
    for flag in ["--audit-only".into(), format!("--admin-password={ADMIN_PASSWORD}")] {
        for node in 0..3 {
            cluster[node].stop().await?;
            cluster[node].flags.push(flag.clone());
            cluster.start().await?;
            for node in &cluster.nodes {
                assert_eq!(node.http().read("app").await?.as_deref(), Some("a=1"));
            }
        }
    }
    cluster[2].logs("would_refuse").await
}

#[tokio::test]
async fn logs_contain_no_content_or_credentials_at_trace_level() -> Result<()> {
    const SECRET: &str = "the-secret-of-this-cluster";
    const CONTENT: &str = "content-with-a-password";
    let mut cluster =
        started_with_auth(3, &["--verbosity", "trace,openraft=trace", "--cluster-secret", SECRET]).await?;
    let ann = user(&cluster[1].http(), "ann", &[("rw", ":G:config/app")]).await?;
    let (token, client) = (ann.token.clone().unwrap(), grpc_as(&cluster, 2, &ann).await?);
    client.listen(&[("app", "")]).await?.ok()?;
    for data_id in ["app", "refused"] {
        client.publish(data_id, CONTENT).await?;
        client.query(data_id).await?;
        let query =
            [("accessToken", &*token), ("content", CONTENT), ("username", "ann"), ("password", PASSWORD)];
        Http::new(cluster[0].listen).config("POST", data_id).query(&query).send().await?;
    }
    client.stream.send("ConnectionSetupRequest", json!(CONTENT))?;
    client.call("ConfigPublishRequest", json!({"additionMap": CONTENT})).await?;
    ann.try_login(PASSWORD, "ann").await?;
    drop(client);

    for node in &mut cluster.nodes {
        node.stop().await?;
        let log = node.log_text()?;
        assert!(log.contains("TRACE") && log.contains(r#""event":"refusal""#) == (node.name != "n2"));
        for secret in [SECRET, CONTENT, PASSWORD, ADMIN_PASSWORD, token.rsplit('.').next().unwrap(), "argon2"]
        {
            assert!(!log.contains(secret), "{} has logged {secret}", node.name);
        }
    }
    Ok(())
}
