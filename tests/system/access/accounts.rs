//! The routes for users, roles and permissions.

use anyhow::Result;
use serde_json::{Value, json};

use super::{PASSWORD, guarded, user};
use crate::call::{call, column};
use crate::started;

#[tokio::test]
async fn both_versions_manage_users_roles_and_permissions() -> Result<()> {
    let cluster = guarded(1, &[]).await?;
    let admin = &cluster[0].http();
    for (version, plural, list) in [("v1", "s", "?search=blur&"), ("v3", "", "/list?search=blur&")] {
        let on =
            |method, kind, rest: &str| call(admin, format!("{method} /{version}/auth/{kind}{plural}{rest}"));
        let all = async |kind, filter| {
            anyhow::Ok(on("GET", kind, &format!("{list}{filter}")).bare().await?["pageItems"].take())
        };
        let grant = "?role=devs&resource=:*:*&action=rw";

        on("POST", "role", "?role=devs&username=ann").refused(400, 20002, "no user ann").await?;
        assert_eq!(on("POST", "user", "?username=ann&password=1").wrapped(None).await?, "create user ok!");
        assert_eq!(on("PUT", "user", "?username=ann&newPassword=2").wrapped(None).await?, "update user ok!");
        on("POST", "permission", grant).refused(400, 20002, "no role devs").await?;
        assert_eq!(on("POST", "role", "?role=devs&username=ann").wrapped(None).await?, "add role ok!");
        assert_eq!(on("POST", "permission", grant).wrapped(None).await?, "add permission ok!");

        assert_eq!(all("user", "username=a*").await?, json!([{"username": "ann", "password": null}]));
        assert_eq!(
            all("role", "").await?,
            json!([{"role": "ROLE_ADMIN", "username": "nacos"}, {"role": "devs", "username": "ann"}])
        );
        assert_eq!(
            all("permission", "role=devs").await?,
            json!([{"role": "devs", "resource": ":*:*", "action": "rw"}])
        );
        assert_eq!(on("GET", "user", "/search?username=n").bare().await?, json!(["ann", "nacos"]));
        assert_eq!(on("GET", "role", "/search?role=dev").bare().await?, json!(["devs"]));
        assert_eq!(
            on("GET", "permission", grant).json().await?,
            json!({"code": 0, "message": "success", "data": true})
        );
        assert_eq!(on("POST", "user", "/admin?password=mine").json().await?["code"], 409);

        for (method, kind, query, words) in [
            ("POST", "user", "?username=ann&password=1", "exists already"),
            ("POST", "user", "?username=a+b&password=1", "' '"),
            ("PUT", "user", "?username=bo&newPassword=1", "no user bo"),
            ("DELETE", "user", "?username=nacos", "the one admin"),
            ("POST", "role", "?role=ROLE_ADMIN&username=ann", "the one admin"),
            ("DELETE", "role", "?role=ROLE_ADMIN", "the one admin"),
            ("POST", "permission", "?role=devs&resource=dev:G:app&action=r", "config/dataId"),
            ("DELETE", "permission", "?role=devs&resource=:*:*&action=w", "the action rw"),
        ] {
            on(method, kind, query).refused(400, 20002, words).await?;
        }

        let respelled = "?role=devs&resource=public:*:config/*&action=rw";
        assert_eq!(on("DELETE", "permission", respelled).wrapped(None).await?, "delete permission ok!");
        assert_eq!(all("permission", "").await?, json!([]));
        on("POST", "permission", grant).wrapped(None).await?;
        assert_eq!(
            on("DELETE", "role", "?role=devs&username=ann").wrapped(None).await?,
            "delete role of user ann ok!"
        );
        assert_eq!(column(&all("permission", "").await?, "role"), json!(["devs"]));
        on("DELETE", "role", "?role=devs").wrapped(None).await?;
        assert_eq!(on("DELETE", "user", "?username=ann").wrapped(None).await?, "delete user ok!");
        assert_eq!(
            [all("permission", "").await?, column(&all("user", "").await?, "username")],
            [json!([]), json!(["nacos"])]
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_user_changes_its_own_password_and_no_other() -> Result<()> {
    let cluster = guarded(1, &[]).await?;
    let ann = user(&cluster[0].http(), "ann", &[]).await?;
    call(&ann, "PUT /v1/auth/users?username=nacos&newPassword=mine")
        .forbidden("authorization failed!")
        .await?;
    call(&ann, "PUT /v1/auth/users?username=ann&newPassword=new").wrapped(None).await?;
    call(&ann, "GET /v1/console/namespaces").forbidden("token invalid!").await?;
    assert_eq!(ann.try_login("ann", PASSWORD).await?.status, 403);
    assert_eq!(
        call(&ann.logged_in("ann", "new").await?, "GET /v1/console/namespaces").wrapped(None).await?,
        Value::Array(vec![])
    );
    Ok(())
}

#[tokio::test]
async fn with_auth_off_no_one_can_plant_an_account() -> Result<()> {
    let cluster = started(1, &[]).await?;
    for line in [
        "POST /v1/auth/users/admin?password=x",
        "POST /v3/auth/user?username=nacos&password=x",
        "GET /v1/auth/users",
    ] {
        call(&cluster[0].http(), line).forbidden("user not found!").await?;
    }
    Ok(())
}
