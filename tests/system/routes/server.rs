//! The routes for health, server state, login and the member list.

use anyhow::{Result, ensure};
use harness::{Node, eventually};
use serde_json::{Value, json};

use crate::call::{call, column, with};
use crate::{kill_all_but_first, started};

const READINESS: [&str; 3] =
    ["/v1/console/health/readiness", "/v2/console/health/readiness", "/v3/admin/core/state/readiness"];

#[tokio::test]
async fn health_follows_the_quorum() -> Result<()> {
    let mut cluster = started(3, &[]).await?;
    let http = &cluster[0].http();
    let get = |path: &str| call(http, format!("GET {path}"));
    let own_health = ["/v1/core/cluster/health", "/v2/core/cluster/node/self/health"];
    assert_eq!(get(READINESS[0]).text().await?, "OK");
    assert_eq!([get(READINESS[1]).bare().await?, get(READINESS[2]).bare().await?], ["ok"; 2]);
    assert_eq!(get("/v1/cs/health").text().await?, "UP");
    assert_eq!([get(own_health[0]).wrapped(None).await?, get(own_health[1]).bare().await?], ["UP"; 2]);

    kill_all_but_first(&mut cluster);
    for path in READINESS {
        eventually(path, async || get(path).refused(503, 30000, "majority").await).await?;
    }
    assert!(get("/v1/cs/health").text().await?.starts_with("DOWN:"));
    assert_eq!([get(own_health[0]).wrapped(None).await?, get(own_health[1]).bare().await?], ["DOWN"; 2]);
    assert_eq!(get("/v1/console/health/liveness").text().await?, "OK");
    assert_eq!(get("/v2/console/health/liveness").bare().await?, "ok");
    assert_eq!(get("/v3/admin/core/state/liveness").bare().await?, "ok");

    // Lists and exports are never served from a stale copy, which could be incomplete.
    for path in ["/v1/cs/configs?search=blur", "/v1/cs/configs?export=true", "/v1/console/namespaces"] {
        get(path).refused(503, 0, "majority").await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_server_state_reports_a_version_whose_routes_are_served() -> Result<()> {
    let cluster = started(1, &["--history-keep", "7d"]).await?;
    let http = &cluster[0].http();
    let state = json!({
        "version": "2.5.1", "raftconf_version": env!("CARGO_PKG_VERSION"), "function_mode": null,
        "startup_mode": "standalone", "standalone_mode": "standalone", "server_port": cluster[0].listen.port().to_string(),
        "auth_enabled": "false", "auth_system_type": "nacos", "auth_admin_request": "false",
        "login_page_enabled": "false", "console_ui_enabled": "false", "config_retention_days": "7",
    });
    assert_eq!(call(http, "GET /v1/console/server/state").bare().await?, state);
    assert_eq!(
        call(http, "GET /v3/admin/core/state").bare().await?,
        with(state, json!({"version": "3.0.3"}))
    );
    for path in ["/v3/console/server/state", "/nacos/v3/console/server/state"] {
        assert_eq!(http.get(path).await?.status, 404);
    }
    Ok(())
}

#[tokio::test]
async fn with_auth_off_any_user_may_log_in() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let http = &cluster[0].http();
    for path in ["/v1/auth/login", "/v1/auth/users/login", "/v3/auth/user/login"] {
        let login = || call(http, format!("POST {path}?username=me"));
        let token =
            json!({"accessToken": "auth-is-off", "tokenTtl": 300, "globalAdmin": true, "username": "me"});
        assert_eq!(login().form(&[("password", "x")]).json().await?, token);
        login().refused(400, 10000, "password").await?;
    }
    Ok(())
}

fn member(node: &Node, leader: &Node) -> Value {
    json!({
        "ip": node.listen.ip(), "port": node.listen.port(), "address": node.listen, "state": "UP",
        "extendInfo": {"name": node.name, "leader": node.name == leader.name},
        "abilities": {}, "grpcReportEnabled": false, "failAccessCnt": 0,
    })
}

#[tokio::test]
async fn a_follower_lists_all_members_and_keeps_one_that_is_down() -> Result<()> {
    let mut cluster = started(3, &[]).await?;
    let [leader, follower, other] = cluster.roles().await?;
    let http = &cluster[follower].http();
    let get = |path: &str| call(http, format!("GET {path}"));
    let addresses: Vec<_> = cluster.nodes.iter().map(|node| node.listen.to_string()).collect();
    let members = Value::from_iter(cluster.nodes.iter().map(|node| member(node, &cluster[leader])));
    for path in ["/v1/core/cluster/nodes", "/v2/core/cluster/node/list", "/v3/admin/core/cluster/node/list"] {
        eventually(path, async || {
            let found = get(path).wrapped(None).await?;
            ensure!(found == members, "{found}");
            Ok(())
        })
        .await?;
    }
    for path in ["/v1/core/cluster/self", "/v2/core/cluster/node/self", "/v3/admin/core/cluster/node/self"] {
        assert_eq!(get(path).wrapped(None).await?, members[follower]);
    }
    let chosen = get(&format!("/v1/core/cluster/nodes?keyword={}", addresses[1])).wrapped(None).await?;
    assert_eq!(chosen, json!([members[1]]));

    cluster[other].kill();
    eventually("the member to be down", async || {
        let down = column(&get("/v2/core/cluster/node/list?state=DOWN").bare().await?, "address");
        ensure!(down == json!([addresses[other]]), "{down}");
        Ok(())
    })
    .await?;
    assert_eq!(get("/v1/core/cluster/simple/nodes").wrapped(None).await?, json!(addresses));
    assert_eq!(get("/serverlist?namespace=dev").text().await?, addresses.join("\n") + "\n");
    Ok(())
}

#[tokio::test]
async fn the_server_list_has_the_advertised_address() -> Result<()> {
    let cluster = started(1, &["--advertise", "config.example:80"]).await?;
    assert_eq!(call(&cluster[0].http(), "GET /serverlist").text().await?, "config.example:80\n");
    Ok(())
}
