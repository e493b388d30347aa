//! Passwords and tokens.

use std::time::{Duration, Instant};

use anyhow::Result;
use harness::{Failpoint, Http, eventually};
use serde_json::json;

use super::{ADMIN_PASSWORD, PASSWORD, grpc_as, http_as, started_with_auth, user};
use crate::call::{JSON, call, parse};
use crate::{SHORT_LOG, force_snapshot, kill_all_but_first};

const GET_APP: &str = "GET /v1/cs/configs?dataId=app&group=G";

#[tokio::test]
async fn each_login_route_returns_a_token_that_works_in_a_header_or_a_parameter() -> Result<()> {
    let cluster = started_with_auth(1, &[]).await?;
    let anonymous = &Http::new(cluster[0].listen);
    cluster[0].http().write("app", "a").await?;
    user(&cluster[0].http(), "ann", &[("r", ":*:*")]).await?;
    for path in ["/v1/auth/login", "/v1/auth/users/login", "/v3/auth/user/login"] {
        let reply = call(anonymous, format!("POST {path}?username=ann"))
            .form(&[("password", PASSWORD)])
            .reply(200, Some(JSON))
            .await?;
        let token = reply.header("authorization").unwrap().strip_prefix("Bearer ").unwrap();
        assert_eq!(
            parse(&reply)?,
            json!({"accessToken": token, "tokenTtl": 18_000, "globalAdmin": false, "username": "ann"})
        );
        assert_eq!(call(anonymous, format!("{GET_APP}&ACCESSTOKEN={token}")).text().await?, "a");
        assert_eq!(call(anonymous, GET_APP).header("accessToken", token).text().await?, "a");
    }
    call(anonymous, format!("{GET_APP}&username=ann&password={PASSWORD}")).text().await?;
    call(anonymous, GET_APP).header("username", "ann").header("password", PASSWORD).text().await?;
    assert_eq!(anonymous.config("GET", "app").basic_auth("ann", Some(PASSWORD)).send().await?.status(), 200);

    call(anonymous, format!("{GET_APP}&username=ann&password=wrong")).forbidden("user not found!").await?;
    call(anonymous, format!("{GET_APP}&accessToken=auth-is-off")).forbidden("token invalid!").await?;
    let [wrong, unknown] =
        [cluster[0].http().try_login("ann", "wrong").await?, anonymous.try_login("bo", PASSWORD).await?];
    assert_eq!((wrong.status, wrong.body), (403, unknown.body));

    let other_cluster = started_with_auth(1, &[]).await?;
    call(&http_as(&other_cluster, 0, &cluster[0].http()), GET_APP).forbidden("token invalid!").await
}

#[tokio::test]
async fn a_listen_continues_after_its_token_expires() -> Result<()> {
    let cluster = started_with_auth(1, &["--token-life", "3s"]).await?;
    let (http, mut client) = (cluster[0].http(), cluster[0].client().await?);
    client.listen(&[("app", "")]).await?.ok()?;
    eventually("the token to expire", async || call(&http, GET_APP).forbidden("token expired!").await)
        .await?;
    // The Terraform provider matches this exact text.
    assert!(http.query("app").await?.body.contains(r#""message":"token expired!""#));
    assert_eq!(client.query("app").await?.error_code(), 403);

    http.logged_in("nacos", ADMIN_PASSWORD).await?.write("app", "a").await?;
    assert_eq!(client.next_notification().await?, "app");
    Ok(())
}

#[tokio::test]
async fn a_token_works_on_each_node_after_a_snapshot_a_restart_and_the_loss_of_the_quorum() -> Result<()> {
    let mut cluster = started_with_auth(3, SHORT_LOG).await?;
    cluster[0].kill();
    let admin = cluster[cluster.leader().await?].http();
    let ann = user(&admin, "ann", &[("r", ":G:config/app")]).await?;
    admin.write("app", "a").await?;
    force_snapshot(&cluster, 0).await?;
    cluster.start().await?;
    assert!(cluster[0].http().metric("snapshots_installed_total").await? >= 1.0);
    assert_eq!(http_as(&cluster, 0, &ann).read("app").await?.as_deref(), Some("a"));

    // Auth stays on when the node restarts without `--admin-password`.
    kill_all_but_first(&mut cluster);
    cluster[0].stop().await?;
    cluster[0].flags = vec!["--read-mode=degrade".into()];
    cluster[0].start()?;
    let (ann, anonymous) = (http_as(&cluster, 0, &ann), Http::new(cluster[0].listen));
    eventually("a stale copy", async || ann.query("app").await?.ok()).await?;
    assert!(anonymous.logged_in("ann", PASSWORD).await?.query("app").await?.is_stale());
    assert_eq!([ann.query("filler").await?.status, anonymous.query("app").await?.status], [403; 2]);
    assert_eq!(grpc_as(&cluster, 0, &anonymous).await?.listen(&[("app", "")]).await?.error_code(), 403);
    Ok(())
}

#[tokio::test]
async fn password_guessing_is_throttled_without_locking_out_the_user() -> Result<()> {
    let cluster = started_with_auth(1, &[]).await?;
    let guesser = &Http::new(cluster[0].listen);
    let began = Instant::now();
    let guesses =
        (0..40).map(async |guess| anyhow::Ok(guesser.try_login("nacos", &guess.to_string()).await?.status));
    let elsewhere = guesser.calling_from(cluster.subnet.http(7).ip())?;
    let (statuses, _) = tokio::try_join!(
        futures::future::try_join_all(guesses),
        elsewhere.logged_in("nacos", ADMIN_PASSWORD)
    )?;

    let [denied, throttled] =
        [403, 429].map(|wanted| statuses.iter().filter(|status| **status == wanted).count());
    assert!(
        denied + throttled == 40 && denied < 15 && began.elapsed() > Duration::from_secs(2),
        "{statuses:?}"
    );
    guesser.logged_in("nacos", ADMIN_PASSWORD).await.map(drop)
}

#[tokio::test]
async fn repeating_an_old_password_is_not_throttled_and_blocks_no_login() -> Result<()> {
    let cluster = started_with_auth(1, &[]).await?;
    let http = &cluster[0].http();
    let repeats = futures::future::try_join_all((0..40).map(|_| http.try_login("nacos", "old")));
    let (refusals, _) = tokio::try_join!(repeats, http.logged_in("nacos", ADMIN_PASSWORD))?;
    assert!(refusals.iter().all(|reply| reply.status == 403), "{refusals:?}");
    Ok(())
}

#[tokio::test]
async fn a_different_admin_password_logs_a_warning_unless_a_reset_is_requested() -> Result<()> {
    let mut cluster = started_with_auth(1, &[]).await?;
    let http = cluster[0].http();
    cluster[0].stop().await?;
    cluster[0].flags = vec!["--admin-password=another".into()];
    cluster[0].arm(Failpoint::AdminPasswordKept)?;
    cluster.start().await?;
    cluster[0].reaches(Failpoint::AdminPasswordKept).await?;
    assert!(cluster[0].log_text()?.contains("exists with another password"));
    assert_eq!(
        [http.try_login("nacos", "another").await?.status, http.query("app").await?.status],
        [403, 404]
    );

    cluster[0].stop().await?;
    cluster[0].flags.push("--reset-admin-password".into());
    cluster.start().await?;
    eventually("the old token to be rejected", async || {
        call(&http, GET_APP).forbidden("token invalid!").await
    })
    .await?;
    assert_eq!(
        [http.try_login("nacos", "another").await?.status, http.query("app").await?.status],
        [200, 403]
    );
    cluster[0].logs(r#""action":"set the password of nacos""#).await
}
