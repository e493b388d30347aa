//! Grants are checked for each config that a call touches, and a revocation takes effect at once.

use anyhow::Result;
use harness::{Signal, md5};
use serde_json::json;

use super::{grpc_as, http_as, started_with_auth, user};
use crate::archives::{unzipped, zipped};
use crate::call::{call, column, publish};
use crate::long_poll::poll;

const REFUSED: &str = "authorization failed!";

#[tokio::test]
async fn bulk_calls_reach_only_granted_configs() -> Result<()> {
    let cluster = started_with_auth(1, &[]).await?;
    let admin = &cluster[0].http();
    for data_id in ["app.a", "app.b", "db", "drop"] {
        admin.write(data_id, "x").await?;
    }
    let ann = &user(admin, "ann", &[("rw", ":G:config/app.*"), ("w", ":G:config/drop")]).await?;

    let page = call(ann, "GET /v1/cs/configs?search=blur&config_detail=x&pageSize=1").bare().await?;
    assert_eq!([&page["totalCount"], &page["pagesAvailable"]], [2, 2]);
    assert_eq!(
        column(&call(ann, "GET /v1/console/namespaces").wrapped(None).await?, "configCount"),
        json!([2])
    );
    assert_eq!(unzipped(&call(ann, "GET /v1/cs/configs?export=true").zip().await?)?.len(), 2);
    for line in [
        "GET /v1/cs/configs?export=true&ids=1,3",
        "GET /v1/cs/configs?export=true&tenant=dev",
        "GET /v1/cs/configs?dataId=drop&group=G",
        "GET /v1/cs/configs?dataId=absent&group=G",
        "GET /v1/cs/configs?dataId=app.a&group=G&tenant=dev&namespaceId=public",
        "GET /v1/cs/history?dataId=db&group=G&nid=4000000",
        "DELETE /v1/cs/configs?delType=ids&ids=1,3",
    ] {
        call(ann, line).forbidden(REFUSED).await?;
    }
    assert!(!ann.get("/nacos/v1/cs/configs?export=true&ids=3").await?.body.contains("G/db"));
    call(ann, "GET /v1/cs/history?dataId=app.a&group=G&nid=4000000")
        .refused(403, 0, "another config")
        .await?;
    for chosen in [json!([{"cfgId": 3, "dataId": "app.stolen"}]), json!([{"cfgId": 1, "dataId": "db"}])] {
        call(ann, "POST /v1/cs/configs?clone=true&tenant=&policy=SKIP")
            .body(chosen)
            .forbidden(REFUSED)
            .await?;
    }
    let zip = zipped([("G/app.c", "x"), ("G/db", "mine")])?;
    call(ann, "POST /v1/cs/configs?import=true&policy=SKIP").upload(zip).forbidden(REFUSED).await?;
    let all = call(admin, "GET /v3/admin/cs/config/list").bare().await?;
    assert_eq!(column(&all, "md5"), json!(vec![md5("x"); 4]));

    call(ann, "DELETE /v3/admin/cs/config/batch?ids=4").done().await?;
    publish(ann, "dataId=app.a&group=G&src_user=nacos", "y").await?;
    let history = call(admin, "GET /v2/cs/history/list?dataId=app.a&group=G").bare().await?;
    assert_eq!(column(&history, "srcUser"), json!(["ann (nacos)", "nacos"]));
    Ok(())
}

#[tokio::test]
async fn each_key_of_a_listen_a_poll_and_a_watch_is_checked() -> Result<()> {
    let cluster = started_with_auth(1, &[]).await?;
    let admin = &cluster[0].http();
    admin.write("app", "1").await?;
    admin.write("db", "1").await?;
    let ann = &user(admin, "ann", &[("r", ":G:config/app*")]).await?;

    assert_eq!(poll(ann, "app,G,;db,G,;").text().await?, "app%02G%01\n");
    poll(ann, "db,G,;").forbidden(REFUSED).await?;
    let mut client = grpc_as(&cluster, 0, ann).await?;
    let reply = client.listen(&[("app", md5("1")), ("db", String::new())]).await?.ok()?;
    assert!(
        reply.changed().is_empty() && reply.text("message").contains("may not read public/G/db"),
        "{reply:?}"
    );
    admin.write("db", "2").await?;
    admin.write("app", "2").await?;
    assert_eq!(client.next_notification().await?, "app");

    let mut watcher = grpc_as(&cluster, 0, ann).await?;
    watcher.call("ConfigFuzzyWatchRequest", json!({"groupKeyPattern": "public>>*>>*"})).await?.ok()?;
    let known = watcher.stream.expect("ConfigFuzzyWatchSyncRequest").await?;
    assert_eq!(column(&known.body["contexts"], "groupKey"), json!(["app+G+public"]));
    admin.write("db2", "1").await?;
    admin.write("app2", "1").await?;
    assert_eq!(
        watcher.stream.expect("ConfigFuzzyWatchChangeNotifyRequest").await?.text("groupKey"),
        "app2+G+public"
    );
    Ok(())
}

#[tokio::test]
async fn a_write_through_a_lagging_node_follows_the_latest_grant_and_logout() -> Result<()> {
    let cluster = started_with_auth(3, &[]).await?;
    let [leader, lagging, _] = cluster.roles().await?;
    let admin = &cluster[leader].http();
    let caller = http_as(&cluster, lagging, &user(admin, "ann", &[("r", ":*:*")]).await?);
    let publish_on_resuming = async |content| {
        let resume = async { cluster[lagging].signal(Signal::CONT) };
        let (reply, resumed) = tokio::join!(caller.publish("app", content), resume);
        resumed.and(reply).map(|reply| reply.status)
    };

    cluster[lagging].signal(Signal::STOP)?;
    call(admin, "POST /v3/auth/permission?role=ann&resource=:*:*&action=w").bare().await?;
    assert_eq!(publish_on_resuming("granted").await?, 200);

    cluster[lagging].signal(Signal::STOP)?;
    crate::releases::ok(admin, "POST /logout", serde_json::json!({"token": caller.token})).await?;
    assert_eq!(publish_on_resuming("logged out").await?, 403);
    assert_eq!(admin.read("app").await?.as_deref(), Some("granted"));
    assert_eq!(cluster[lagging].http().metric("refusals_total").await?, 1.0);
    Ok(())
}

#[tokio::test]
async fn revocations_apply_at_once_on_a_lagging_node_and_to_open_listens() -> Result<()> {
    let cluster = started_with_auth(3, &[]).await?;
    let [leader, lagging, _] = cluster.roles().await?;
    let admin = &cluster[leader].http();
    for (name, revocation) in [
        ("ann", "DELETE /v3/auth/permission?role=ann&resource=:*:*&action=rw"),
        ("bo", "DELETE /v3/auth/role?role=bo&username=bo"),
        ("cy", "PUT /v3/auth/user?username=cy&newPassword=new"),
        ("di", "DELETE /v3/auth/user?username=di"),
    ] {
        let caller = http_as(&cluster, lagging, &user(admin, name, &[("rw", ":*:*")]).await?);
        let (mut client, marker) = (grpc_as(&cluster, lagging, &caller).await?, format!("after-{name}"));
        client.listen(&[(name, "")]).await?.ok()?;
        client.connection.token.clone_from(&admin.token);
        client.listen(&[(&marker, "")]).await?.ok()?;

        cluster[lagging].signal(Signal::STOP)?;
        call(admin, revocation).bare().await?;
        let (read, write, resumed) = tokio::join!(caller.query(name), caller.publish(name, "x"), async {
            cluster[lagging].signal(Signal::CONT)
        });
        resumed?;
        assert_eq!([read?.status, write?.status], [403; 2], "{revocation}");

        admin.write(name, "secret").await?;
        admin.write(&marker, "x").await?;
        assert_eq!(client.next_notification().await?, marker);
    }
    let deleted_user = user(admin, "ed", &[("r", ":*:*")]).await?;
    call(admin, "DELETE /v3/auth/user?username=ed").bare().await?;
    user(admin, "ed", &[]).await?;
    call(&deleted_user, "GET /v1/console/namespaces").forbidden("token invalid!").await
}
