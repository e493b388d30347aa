//! The authorization matrix for the Nacos routes and the gRPC requests of service discovery.

use anyhow::{Context, Result};
use harness::{Http, NamingClient, Reply, host};
use itertools::{Itertools, iproduct};
use serde_json::json;

use super::auth_matrix::Privilege::{self, Anonymous, Reader, User, Writer};
use super::auth_matrix::{HIDDEN, callers};
use super::{started_with_auth, user};
use crate::wait_for_latest_version;

/// Each rule is the lowest privilege that is allowed, methods, and the ends of paths in any version.
const RULES: &[(Privilege, &str, &str)] = &[
    (Anonymous, "GET", "/operator/metrics /ops/metrics /health/checkers /service/selector/types"),
    (User, "GET PUT", "/operator/switches /ops/switches /operator/log /ops/log"),
    (Reader, "GET", "/instance /instance/list /service /service/list /service/subscribers"),
    (Reader, "GET", "/catalog/services /catalog/service /catalog/instances"),
    (Reader, "GET", "/client /client/list /client/publish/list /client/subscribe/list"),
    (Reader, "GET", "/client/service/publisher/list /client/service/subscriber/list"),
    (Reader, "GET", "/prometheus /prometheus/namespaceId/dev /prometheus/namespaceId/dev/service/app"),
    (Writer, "POST PUT PATCH DELETE", "/instance /service /instance/metadata/batch"),
    (Writer, "PUT", "/instance/beat /instance/partial /health/instance /cluster"),
];

pub const GRPC_RULES: [(Privilege, &str); 7] = [
    (Reader, "ServiceQueryRequest"),
    (Reader, "SubscribeServiceRequest"),
    (Reader, "ServiceListRequest"),
    (Reader, "NamingFuzzyWatchRequest"),
    (Writer, "InstanceRequest"),
    (Writer, "BatchInstanceRequest"),
    (Writer, "PersistentInstanceRequest"),
];

const PARAMETERS: &str = "namespaceId=dev&groupName=G&serviceName=app&ip=192.0.2.1&port=1&clusterName=DEFAULT\
    &healthy=true&metadata=a=b&healthChecker=%7B%22type%22:%22TCP%22%7D&clientId=none";

/// An axum router cannot list its routes, so each path in the source is tried under each prefix.
async fn served_routes(anonymous: &Http) -> Result<Vec<(&'static str, String, String)>> {
    let source = include_str!("../../../crates/nacos/src/http/naming/mod.rs");
    let paths = source.split(".route(").skip(1).filter_map(|route| route.split('"').nth(1)).unique();
    let paths =
        paths.map(|path| path.replace("{namespace}", "dev").replace("{service}", "app")).collect_vec();
    let (mut served, methods) = (Vec::new(), ["GET", "POST", "PUT", "PATCH", "DELETE"]);
    let versions = ["", "/v1/ns", "/v2/ns", "/v3/client/ns", "/v3/admin/ns"];
    for (version, part, path, method) in
        iproduct!(versions, ["", "/client", "/operator", "/ops"], &paths, methods)
    {
        let end = format!("{part}{}", path.trim_end_matches('/'));
        if version.is_empty() && !end.starts_with("/prometheus") {
            continue;
        }
        let target = format!("/nacos{version}{end}");
        let Reply { status, body, .. } = Reply::to(anonymous.request(method, &target)).await?;
        if !end.is_empty() && status != 405 && !body.contains("route is not served") {
            served.push((method, target, end));
        }
    }
    Ok(served)
}

#[tokio::test]
async fn each_route_and_request_type_allows_exactly_the_privileges_of_its_rule() -> Result<()> {
    let cluster = started_with_auth(1, &[]).await?;
    wait_for_latest_version(&cluster).await?;
    let (admin, callers) = (cluster[0].http(), callers(&cluster).await?);
    let mut hidden = NamingClient::connect(cluster[0].listen).await?;
    hidden.connection.token.clone_from(&admin.token);
    let in_hidden_group =
        |fields| crate::call::with(fields, json!({"namespace": "dev", "groupName": HIDDEN}));
    let registration = in_hidden_group(json!({"type": "registerInstance", "instance": host(1)}));
    hidden.calls().call("InstanceRequest", HIDDEN, registration).await?.ok()?;
    hidden
        .calls()
        .call("SubscribeServiceRequest", HIDDEN, in_hidden_group(json!({"subscribe": true})))
        .await?
        .ok()?;

    let routes = served_routes(&callers[0].1).await?;
    assert!(routes.len() > 80, "only {} routes were found", routes.len());
    for (method, target, end) in routes {
        let has = |list: &str, item: &str| list.split(' ').any(|one| one == item);
        let rule = RULES.iter().find(|(_, methods, ends)| has(methods, method) && has(ends, &end));
        let required = rule.with_context(|| format!("{method} {target} has no rule"))?.0;
        for (privilege, http) in &callers {
            Reply::to(admin.request("POST", &format!("/nacos/v1/ns/instance?{PARAMETERS}"))).await?.ok()?;
            let Reply { status, body, .. } =
                Reply::to(http.request(method, &format!("{target}?{PARAMETERS}"))).await?;
            let context = format!("{privilege:?}, {method} {target}: {body}");
            assert_eq!(status == 403, *privilege < required, "{context}");
            assert!(*privilege == Privilege::Admin || !body.contains(HIDDEN), "{context}");
        }
    }

    for ((required, kind), (privilege, http)) in iproduct!(GRPC_RULES, &callers) {
        let mut client = NamingClient::connect(cluster[0].listen).await?;
        client.connection.token.clone_from(&http.token);
        let action = if kind.starts_with("Batch") { "batchRegisterInstance" } else { "deregisterInstance" };
        let fields = json!({
            "namespace": "dev", "type": action, "instance": host(1), "instances": [], "subscribe": true,
            "pageNo": 1, "pageSize": 10, "groupKeyPattern": "dev>>*>>*", "watchType": "WATCH",
        });
        let reply = client.calls().call(kind, "app", fields).await?;
        assert_eq!(
            reply.error_code(),
            if *privilege >= required { 0 } else { 403 },
            "{privilege:?}, {kind}: {reply:?}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_grant_on_configs_gives_no_service_and_one_on_services_gives_no_config() -> Result<()> {
    let cluster = started_with_auth(1, &[]).await?;
    wait_for_latest_version(&cluster).await?;
    let admin = &cluster[0].http();
    for (name, resource, may) in
        [("a", ":G:config/*", [true, false]), ("b", ":G:naming/app", [false, true]), ("c", ":G:*", [true; 2])]
    {
        let http = user(admin, name, &[("rw", resource)]).await?;
        assert_eq!(
            [http.write("app", "x").await.is_ok(), http.register("app", 1, &[]).await.is_ok()],
            may,
            "{resource}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn each_user_gets_its_own_list_of_a_group_and_a_new_grant_shows_at_once() -> Result<()> {
    let cluster = started_with_auth(1, &[]).await?;
    wait_for_latest_version(&cluster).await?;
    let admin = &cluster[0].http();
    let limited = &user(admin, "ann", &[("r", ":G:naming/a")]).await?;
    for name in ["a", "b"] {
        admin.register(name, 1, &[]).await?;
    }
    let names = async |http| {
        anyhow::Ok(
            crate::call::call(http, "GET /v1/ns/service/list?groupName=G").json().await?["doms"].take(),
        )
    };
    assert_eq!([names(admin).await?, names(limited).await?], [json!(["a", "b"]), json!(["a"])]);
    let grant = [("role", "ann"), ("resource", ":G:naming/b"), ("action", "r")];
    Reply::to(admin.request("POST", "/nacos/v1/auth/permissions").form(&grant)).await?.ok()?;
    assert_eq!(names(limited).await?, json!(["a", "b"]));
    Ok(())
}
