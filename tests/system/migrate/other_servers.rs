//! Migration from and to other servers. A proxy imitates the behaviour that their source code shows.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use axum::body::Bytes;
use axum::http::request::Parts;
use harness::{Authority, Cluster};
use serde_json::json;

use super::proxy::{Action, Proxy};
use super::{Migration, migrated_state, populated_source};
use crate::call::{call, publish};
use crate::cli::cli;
use crate::{BINARY, started};

/// Imitates Nacos 3, which has only the v3 routes. Each token expires after ten calls.
fn like_nacos_3() -> impl FnMut(&Parts, &Bytes) -> Action {
    let (mut token, mut calls_left) = (0, 0);
    move |request, body| {
        let has = |token| {
            request.headers.get("authorization").is_some_and(|value| *value == *format!("Bearer t{token}"))
        };
        match request.uri.path() {
            "/nacos/v3/auth/user/login" if body == "username=me&password=-p%26ss" => {
                token += u32::from(calls_left == 0);
                calls_left = 10;
                Action::Respond(200, json!({"accessToken": format!("t{token}")}).to_string())
            }
            "/nacos/v3/auth/user/login" => Action::Respond(403, "user not found!".into()),
            path if path.starts_with("/nacos/v1") => Action::Respond(410, String::new()),
            _ if has(token) && calls_left > 0 => {
                calls_left -= 1;
                Action::Pass
            }
            _ => Action::Respond(403, "token expired!".into()),
        }
    }
}

#[tokio::test]
async fn nacos_3_with_auth_works_as_source_and_as_target() -> Result<()> {
    let (source, target) = (populated_source().await?, started(1, &[]).await?);
    let proxies = [Proxy::in_front_of(source[0].http()).await?, Proxy::in_front_of(target[0].http()).await?];
    proxies.iter().for_each(|proxy| proxy.set_handler(like_nacos_3()));
    let migrate = |flags: &[&str]| Migration::start(&[proxies[0].address], &[proxies[1].address], flags);

    migrate(&[])?.ends(1, &["the source answers HTTP 403", "give a user"]).await?;
    let output = migrate(&["--from-user", "me", "--from-password", "wrong-one"])?
        .ends(1, &["login as me failed"])
        .await?;
    assert!(!output.contains("wrong-one"));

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
    assert_eq!(migrated_state(&target[0].http()).await?, migrated_state(&source[0].http()).await?);
    for line in ["config/beta?namespaceId=dev&groupName=G&dataId=app", "config?groupName=G&dataId=plain.json"]
    {
        call(&source[0].http(), format!("DELETE /v3/admin/cs/{line}")).done().await?;
    }
    call(&source[0].http(), "DELETE /v3/admin/core/namespace?namespaceId=empty").done().await?;
    migrate(&users)?.ends(0, &["2 equal"]).await?;
    assert_eq!(migrated_state(&target[0].http()).await?, migrated_state(&source[0].http()).await?);
    Ok(())
}

#[tokio::test]
async fn betas_are_not_sent_to_a_server_without_beta_support() -> Result<()> {
    let (source, target) = (populated_source().await?, started(1, &[]).await?);
    let proxy = Proxy::in_front_of(target[0].http()).await?;
    proxy.set_handler(|request, _| match request.headers.contains_key("betaIps") {
        true => Action::Respond(500, "everyone would get it".into()),
        false => Action::Rewrite(request.uri.to_string().replace("&show=all", "").replace("&beta=true", "")),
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
async fn overlong_metadata_and_decrypted_content_are_not_copied() -> Result<()> {
    let (source, target) = (populated_source().await?, started(1, &[]).await?);
    let proxy = Proxy::in_front_of(source[0].http()).await?;
    proxy.set_handler(|request, _| match request.uri.query().filter(|query| query.contains("show=all")) {
        Some(query) if query.contains("plain.json") => {
            Action::Edit(|config| config["desc"] = "d".repeat(200).into())
        }
        Some(query) if query.contains("tenant=dev") => {
            Action::Edit(|config| config["content"] = "secret".into())
        }
        _ => Action::Pass,
    });
    let words =
        ["public/G/plain.json: only its content and type were taken", "dev/G/app: the source decrypts it"];
    Migration::start(&[proxy.address], &[target[0].listen], &[])?.ends(1, &words).await?;
    assert_eq!(target[0].http().read("plain.json").await?.as_deref(), Some("{}"));
    call(&target[0].http(), "GET /v1/cs/configs?show=all&tenant=dev&group=G&dataId=app").empty().await
}

#[tokio::test]
async fn configs_that_cannot_be_listed_are_reported() -> Result<()> {
    let (source, target) = (populated_source().await?, started(1, &[]).await?);
    let proxy = Proxy::in_front_of(source[0].http()).await?;
    proxy.set_handler(|request, _| match request.uri.query().unwrap_or_default() {
        query if query.contains("tenant=public") => {
            Action::Edit(|page| page["pageItems"][0]["tenant"] = "public".into())
        }
        query if query.contains("search=blur") => Action::Respond(403, String::new()),
        _ => Action::Pass,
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

/// Imitates Nacos 2.2, which accepts an encrypted data key and the type `toml` but stores neither.
fn like_nacos_2_2(publishes: Arc<AtomicUsize>) -> impl FnMut(&Parts, &Bytes) -> Action {
    move |request, _| match (request.method.as_str(), request.uri.path()) {
        (_, "/nacos/v1/console/server/state") => {
            Action::Respond(200, json!({"version": "2.2.3"}).to_string())
        }
        ("GET", _) if request.uri.query().is_some_and(|query| query.contains("show=all")) => {
            Action::Edit(|config| {
                config["encryptedDataKey"] = "".into();
                config["type"] = config["type"].as_str().unwrap().replace("toml", "text").into();
            })
        }
        ("POST", "/nacos/v1/cs/configs") => {
            publishes.fetch_add(1, Ordering::Relaxed);
            Action::Pass
        }
        _ => Action::Pass,
    }
}

#[tokio::test]
async fn fields_that_an_old_nacos_drops_are_reported_and_not_resent() -> Result<()> {
    let (source, target) = (started(1, &[]).await?, started(1, &[]).await?);
    let (http, proxy, publishes) =
        (&source[0].http(), Proxy::in_front_of(target[0].http()).await?, Arc::default());
    proxy.set_handler(like_nacos_2_2(Arc::clone(&publishes)));
    for query in [
        "dataId=secret&encryptedDataKey=k",
        "dataId=a&type=toml",
        "dataId=a&tenant=null",
        "dataId=a&tenant=PUBLIC",
    ] {
        publish(http, &format!("group=G&{query}"), "x").await?;
    }
    let mut migration = Migration::start(&[source[0].listen], &[proxy.address], &["--follow"])?;
    migration.wait_for_line("Following").await?;
    http.write("later", "x").await?;
    migration.wait_for_line("create public/G/later").await?;
    let words = [
        "secret: the target has taken it, and does not keep its encryptedDataKey",
        "does not keep its type",
        "in null: the target takes that id",
        "in PUBLIC: the target",
    ];
    migration.interrupt()?.ends(1, &words).await?;
    assert_eq!(publishes.load(Ordering::Relaxed), 3);
    Ok(())
}

#[tokio::test]
async fn a_server_is_reached_at_the_root_path_and_with_a_private_ca() -> Result<()> {
    let (source, authority, mut target) =
        (populated_source().await?, Authority::new()?, Cluster::new(BINARY, 1, &["--tls=permissive"])?);
    let files = authority.certify("node", [target[0].listen.ip()])?;
    target[0].flags.extend(files.flags("tls"));
    target.start().await?;
    let proxy = Proxy::in_front_of(source[0].http()).await?;
    proxy.set_handler(|request, _| match request.uri.path().starts_with("/nacos") {
        true => Action::Respond(404, String::new()),
        false => Action::Rewrite(format!("/nacos{}", request.uri)),
    });
    let migrate = || cli([], &format!("migrate --from {} --to https://{}", proxy.address, target[0].listen));
    migrate().fails("name its authority with --ca").await?;
    migrate().env("RAFTCONF_CA", authority.file()).says("3 equal").await.map(drop)
}
