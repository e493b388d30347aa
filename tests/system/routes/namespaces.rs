//! The routes for namespaces and their quotas.

use anyhow::Result;
use serde_json::{Value, json};

use super::V1_KEY;
use crate::call::{call, column, publish};
use crate::started;

fn namespace(id: &str, name: &str, description: Option<&str>, configs: u32, kind: u8) -> Value {
    json!({
        "namespace": id, "namespaceShowName": name, "namespaceDesc": description,
        "quota": 200, "configCount": configs, "type": kind,
    })
}

#[tokio::test]
async fn v1_creates_renames_lists_and_removes_namespaces() -> Result<()> {
    let cluster = started(3, &[]).await?;
    let request = |node: usize, method, query: &str| {
        call(&cluster[node].http(), format!("{method} /v1/console/namespaces?{query}"))
    };
    let (create, check) = (
        "customNamespaceId=dev&namespaceName=Dev&namespaceDesc=d",
        "checkNamespaceIdExist=true&customNamespaceId=dev",
    );
    assert_eq!(request(0, "GET", check).bare().await?, false);
    request(0, "POST", create).done().await?;
    assert_eq!(request(1, "POST", create).bare().await?, false);
    assert_eq!(request(2, "GET", check).bare().await?, true);
    publish(&cluster[0].http(), V1_KEY, "a").await?;
    assert_eq!(
        request(1, "GET", "show=all&namespaceId=dev").bare().await?,
        namespace("dev", "Dev", Some("d"), 1, 2)
    );

    request(1, "PUT", "").form(&[("namespace", "dev"), ("namespaceShowName", "开发")]).done().await?;
    let all = json!([
        namespace("", "public", Some("Default Namespace"), 0, 0),
        namespace("dev", "开发", None, 1, 2)
    ]);
    assert_eq!(request(2, "GET", "").wrapped(None).await?, all);

    request(2, "DELETE", "namespaceId=dev").done().await?;
    request(0, "GET", "show=all&namespaceId=dev").refused(404, 0, "dev").await?;
    assert_eq!(request(0, "PUT", "namespace=dev&namespaceShowName=x").bare().await?, false);
    assert_eq!(call(&cluster[0].http(), format!("GET /v1/cs/configs?{V1_KEY}")).text().await?, "a");

    request(0, "POST", "customNamespaceId=&namespaceName=Random").done().await?;
    assert_eq!(
        column(&request(1, "GET", "").wrapped(None).await?, "namespace")[1].as_str().map(str::len),
        Some(36)
    );
    Ok(())
}

#[tokio::test]
async fn v2_and_v3_create_rename_list_and_remove_namespaces() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let http = &cluster[0].http();
    http.write("app", "a").await?;
    for (path, default_id, kind, duplicate) in
        [("/v2/console/namespace", "", 2, 22000), ("/v3/admin/core/namespace", "public", 1, 22002)]
    {
        let request = |method, query: &str| call(http, format!("{method} {path}?{query}"));
        request("POST", "namespaceId=dev&namespaceName=Dev").done().await?;
        assert_eq!(call(http, "GET /v3/admin/core/namespace/check?namespaceId=dev").bare().await?, 1);
        request("PUT", "namespaceId=dev&namespaceName=New&namespaceDesc=d").done().await?;
        let dev = namespace("dev", "New", Some("d"), 0, kind);
        assert_eq!(request("GET", "namespaceId=dev").bare().await?, dev);
        let all = json!([namespace(default_id, "public", Some("Default Namespace"), 1, 0), dev]);
        assert_eq!(call(http, format!("GET {path}/list")).bare().await?, all);

        request("POST", "namespaceId=dev&namespaceName=Dev").refused(400, duplicate, "dev").await?;
        request("POST", "namespaceId=a.b&namespaceName=Dev").refused(400, 22000, "'.'").await?;
        request("POST", "namespaceId=ok&namespaceName=a@b").refused(400, 22000, "'@'").await?;
        request("DELETE", "namespaceId=public").refused(400, 22000, "default").await?;

        request("DELETE", "namespaceId=dev").done().await?;
        request("GET", "namespaceId=dev").refused(404, 22001, "dev").await?;
        request("PUT", "namespaceId=dev&namespaceName=New").refused(404, 22001, "dev").await?;
        assert_eq!(call(http, "GET /v3/admin/core/namespace/check?namespaceId=dev").bare().await?, 0);
    }
    Ok(())
}

#[tokio::test]
async fn a_quota_bounds_one_namespace_until_it_is_lifted() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let http = &cluster[0].http();
    publish(http, V1_KEY, "a").await?;
    for (route, field) in [("/v1/cs/capacity", "tenant"), ("/v3/admin/cs/capacity", "namespaceId")] {
        let path = format!("{route}?{field}=dev");
        assert_eq!(call(http, format!("POST {path}&quota=1&maxSize=3")).wrapped(None).await?, true);
        let shown =
            json!({field: "dev", "quota": 1, "usage": 1, "maxSize": 3, "maxAggrCount": 0, "maxAggrSize": 0});
        assert_eq!(call(http, format!("GET {path}")).wrapped(None).await?, shown);

        let post = |rest: &str| call(http, format!("POST /v2/cs/config?namespaceId=dev&group=G&{rest}"));
        post("dataId=second&content=a").refused(429, 5033, "dev").await?;
        post("dataId=app&content=four").refused(429, 5034, "3").await?;
        post("dataId=app&content=abc").done().await?;
        http.write("elsewhere", "as long as it likes").await?;

        assert_eq!(call(http, format!("POST {path}&quota=0&maxSize=0")).wrapped(None).await?, true);
        post("dataId=app&content=four").done().await?;
        call(http, format!("POST {path}")).refused(400, 10000, "quota").await?;
    }
    call(http, "GET /v1/cs/capacity?group=G").refused(501, 0, "name a namespace").await
}

#[tokio::test]
async fn concurrent_publishes_do_not_exceed_a_quota() -> Result<()> {
    let cluster = started(3, &[]).await?;
    call(&cluster[0].http(), "POST /v1/cs/capacity?tenant=&quota=5").wrapped(None).await?;
    let racers = (0..30).map(async |count| cluster[count % 3].http().publish(&count.to_string(), "a").await);
    let replies = futures::future::try_join_all(racers).await?;
    assert_eq!(
        [200, 429].map(|status| replies.iter().filter(|reply| reply.status == status).count()),
        [5, 25]
    );
    Ok(())
}
