//! Servers that differ from ours, as their source code says they do.

use anyhow::Result;
use axum::body::Bytes;
use axum::http::request::Parts;
use serde_json::json;

use super::proxy::{Proxy, Verdict};
use super::{Migration, carried, rich_source};
use crate::call::call;
use crate::started;

/// It has only the v3 routes, and a token lasts ten calls.
fn like_nacos_3() -> impl FnMut(&Parts, &Bytes) -> Verdict {
    let (mut token, mut calls_left) = (0, 0);
    move |request, body| {
        let has = |token| {
            request.headers.get("authorization").is_some_and(|value| *value == *format!("Bearer t{token}"))
        };
        match request.uri.path() {
            "/nacos/v3/auth/user/login" if body == "username=me&password=-p%26ss" => {
                token += u32::from(calls_left == 0);
                calls_left = 10;
                Verdict::Answer(200, json!({"accessToken": format!("t{token}")}).to_string())
            }
            "/nacos/v3/auth/user/login" => Verdict::Answer(403, "user not found!".into()),
            path if path.starts_with("/nacos/v1") => Verdict::Answer(410, String::new()),
            _ if has(token) && calls_left > 0 => {
                calls_left -= 1;
                Verdict::Pass
            }
            _ => Verdict::Answer(403, "token expired!".into()),
        }
    }
}

#[tokio::test]
async fn nacos_3_with_a_login_is_source_and_target() -> Result<()> {
    let (source, target) = (rich_source().await?, started(1, &[]).await?);
    let proxies = [Proxy::before(source[0].http()).await?, Proxy::before(target[0].http()).await?];
    proxies.iter().for_each(|proxy| proxy.judge_by(like_nacos_3()));
    let migrate = |flags: &[&str]| Migration::start(&[proxies[0].address], &[proxies[1].address], flags);

    migrate(&[])?.ends(1, &["the source answers HTTP 403", "give a user"]).await?;
    let said = migrate(&["--from-user", "me", "--from-password", "wrong-one"])?
        .ends(1, &["login as me failed"])
        .await?;
    assert!(!said.contains("wrong-one"));

    let users = [
        "--from-user",
        "me",
        "--from-password",
        "-p&ss",
        "--to-user",
        "me",
        "--to-password",
        "-p&ss",
        "--prune",
    ];
    migrate(&users)?.ends(0, &["3 equal"]).await?;
    assert_eq!(carried(&target[0].http()).await?, carried(&source[0].http()).await?);
    for line in ["config/beta?namespaceId=dev&groupName=G&dataId=app", "config?groupName=G&dataId=plain.json"]
    {
        call(&source[0].http(), format!("DELETE /v3/admin/cs/{line}")).done().await?;
    }
    call(&source[0].http(), "DELETE /v3/admin/core/namespace?namespaceId=empty").done().await?;
    migrate(&users)?.ends(0, &["2 equal"]).await?;
    assert_eq!(carried(&target[0].http()).await?, carried(&source[0].http()).await?);
    Ok(())
}

#[tokio::test]
async fn a_server_that_knows_no_selectors_is_sent_no_beta() -> Result<()> {
    let (source, target) = (rich_source().await?, started(1, &[]).await?);
    let proxy = Proxy::before(target[0].http()).await?;
    proxy.judge_by(|request, _| match request.headers.contains_key("betaIps") {
        true => Verdict::Answer(500, "everyone would get it".into()),
        false => Verdict::Divert(request.uri.to_string().replace("&show=all", "").replace("&beta=true", "")),
    });
    let migration = Migration::start(&[source[0].listen], &[proxy.address], &[])?;
    migration.ends(1, &["3 new", "not carried: dev/G/app: it has a beta, and the target takes none"]).await?;

    let third = started(1, &[]).await?;
    Migration::start(&[proxy.address], &[third[0].listen], &[])?
        .ends(0, &["3 equal", "tells no descriptions"])
        .await?;
    assert_eq!(third[0].http().query("plain.json").await?.header("config-type"), Some("json"));
    Ok(())
}

#[tokio::test]
async fn a_note_that_is_too_long_is_left_behind_and_decrypted_content_is_not_carried() -> Result<()> {
    let (source, target) = (rich_source().await?, started(1, &[]).await?);
    let proxy = Proxy::before(source[0].http()).await?;
    proxy.judge_by(|request, _| match request.uri.query().filter(|query| query.contains("show=all")) {
        Some(query) if query.contains("plain.json") => {
            Verdict::Edit(|config| config["desc"] = "d".repeat(200).into())
        }
        Some(query) if query.contains("tenant=dev") => {
            Verdict::Edit(|config| config["content"] = "secret".into())
        }
        _ => Verdict::Pass,
    });
    let words =
        ["public/G/plain.json: only its content and type were taken", "dev/G/app: the source decrypts it"];
    Migration::start(&[proxy.address], &[target[0].listen], &[])?.ends(1, &words).await?;
    assert_eq!(target[0].http().read("plain.json").await?.as_deref(), Some("{}"));
    call(&target[0].http(), "GET /v1/cs/configs?show=all&tenant=dev&group=G&dataId=app").empty().await
}

#[tokio::test]
async fn configs_that_cannot_be_listed_are_not_passed_over_in_silence() -> Result<()> {
    let (source, target) = (rich_source().await?, started(1, &[]).await?);
    let proxy = Proxy::before(source[0].http()).await?;
    proxy.judge_by(|request, _| match request.uri.query().unwrap_or_default() {
        query if query.contains("tenant=public") => {
            Verdict::Edit(|page| page["pageItems"][0]["tenant"] = "public".into())
        }
        query if query.contains("search=blur") => Verdict::Answer(403, String::new()),
        _ => Verdict::Pass,
    });
    let migrate = |flags| Migration::start(&[proxy.address], &[target[0].listen], flags);
    migrate(&[])?
        .ends(1, &["apart from its default namespace", "never created: the source answers HTTP 403"])
        .await?;
    migrate(&["--namespace", "开发"])?
        .ends(1, &["no namespace with this id; the one of that name is dev"])
        .await?;
    migrate(&["--namespace", "dev,never-created"])?.ends(0, &["2 equal"]).await.map(drop)
}
