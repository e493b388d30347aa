//! Migration between a real Nacos and raftconf, by the steps of `docs/migration.md` and by ZIP files.

use std::fs;

use anyhow::{Context, Result, ensure};
use harness::{Http, Nacos, Reply, eventually};
use reqwest::multipart::{Form, Part};
use serde_json::{Value, json};

use super::{ADMINS, real_nacos};
use crate::access::{ADMIN_PASSWORD, PASSWORD, started_with_auth};
use crate::call::{call, create_namespace, publish};
use crate::cli::cli;
use crate::clients::{addresses, clients, spring, wait_for_content};
use crate::migrate::Migration;

const CONTENT: &str = "\u{feff}名: +%&\r\n\\n";

/// An admin client for Nacos, and the major version that selects its routes. Each call sends the parameter
/// names of both versions.
struct Admin(Http, u8);

impl Admin {
    fn request(&self, method: &str, [v1, v3]: [&str; 2]) -> reqwest::RequestBuilder {
        self.0.request(method, &format!("/nacos{}", if self.1 == 2 { v1 } else { v3 }))
    }

    async fn post(&self, paths: [&str; 2], form: Value) -> Result<()> {
        Reply::to(self.request("POST", paths).form(&form)).await?.ok().map(drop)
    }

    async fn create_namespace(&self, id: &str) -> Result<()> {
        let form =
            json!({"customNamespaceId": id, "namespaceId": id, "namespaceName": id, "namespaceDesc": "说明"});
        self.post(["/v1/console/namespaces", "/v3/admin/core/namespace"], form).await
    }

    fn config(&self, method: &str, namespace: &str, data_id: &str) -> reqwest::RequestBuilder {
        let key = json!({"tenant": namespace, "namespaceId": namespace, "group": "G", "groupName": "G", "dataId": data_id});
        self.request(method, ["/v1/cs/configs", "/v3/admin/cs/config"]).query(&key)
    }

    async fn publish(&self, namespace: &str, data_id: &str, form: Value) -> Result<()> {
        Reply::to(self.config("POST", namespace, data_id).form(&form)).await?.ok().map(drop)
    }

    async fn show(&self, namespace: &str, data_id: &str) -> Result<Value> {
        let body = Reply::to(self.config("GET", namespace, data_id).query(&[("show", "all")])).await?.ok()?;
        let answer: Value = serde_json::from_str(&body)?;
        Ok(answer.get("data").unwrap_or(&answer).clone())
    }
}

async fn nacos_with_admin() -> Result<(Nacos, Admin, harness::Subnet)> {
    let (nacos, http, subnet) = real_nacos().await?;
    let admin = Admin(http, nacos.major);
    admin.create_namespace("dev").await?;
    Ok((nacos, admin, subnet))
}

async fn show(http: &Http, namespace: &str, data_id: &str) -> Result<Value> {
    call(http, format!("GET /v1/cs/configs?show=all&tenant={namespace}&group=G&dataId={data_id}"))
        .json()
        .await
}

fn content_and_metadata(config: &Value) -> Value {
    ["content", "type", "desc", "appName", "configTags"]
        .map(|field| config[field].clone())
        .into_iter()
        .collect()
}

#[tokio::test]
#[ignore = "needs NACOS_HOME: scripts/test-nacos"]
async fn a_spring_application_migrates_by_changing_its_address_and_configs_migrate_back() -> Result<()> {
    let ((nacos, admin, _subnet), cluster) = (nacos_with_admin().await?, started_with_auth(3, &[]).await?);
    let (http, ours) = (&cluster[0].http(), Vec::from_iter(cluster.nodes.iter().map(|node| node.listen)));
    admin
        .post(["/v1/auth/users", "/v3/auth/user"], json!({"username": "shop", "password": PASSWORD}))
        .await?;
    admin.post(["/v1/auth/roles", "/v3/auth/role"], json!({"role": "shop", "username": "shop"})).await?;
    let grant = json!({"role": "shop", "resource": ":*:*", "action": "r"});
    admin.post(["/v1/auth/permissions", "/v3/auth/permission"], grant).await?;
    admin.publish("", spring::MAIN, json!({"content": "price=1"})).await?;
    let metadata = json!({"content": CONTENT, "type": "yaml", "desc": "d", "appName": "shop", "config_tags": "a", "configTags": "a"});
    admin.publish("dev", "app", metadata).await?;
    Reply::to(admin.config("POST", "dev", "app").header("betaIps", "192.0.2.1").form(&[("content", "beta")]))
        .await?
        .ok()?;
    for number in 0..600 {
        admin.publish("dev", &format!("many-{number}"), json!({"content": "0"})).await?;
    }
    let client = clients(&["spring"])[0];
    let mut application = client.start(&[nacos.listen.to_string()], spring::importing()).await?;
    assert_eq!(spring::property(&mut application, "price").await?, "1");

    let migrate = |flags: &[&str]| Migration::start(&[nacos.listen], &ours, &[&ADMINS, flags].concat());
    migrate(&["--accounts", "--follow", "--dry-run"])?
        .ends(0, &["would create dev/G/app", "would create the user shop"])
        .await?;
    let mut following = migrate(&["--accounts", "--follow"])?;
    let edit = async {
        for number in 0..200 {
            admin.publish("dev", &format!("many-{number}"), json!({"content": "1"})).await?;
            if number % 20 == 0 {
                Reply::to(admin.config("DELETE", "dev", &format!("many-{}", 599 - number))).await?.ok()?;
            }
        }
        anyhow::Ok(())
    };
    tokio::try_join!(following.wait_for_line("Following the source"), edit)?;

    application = client.start(&addresses(&cluster), spring::importing()).await?;
    assert_eq!(spring::property(&mut application, "price").await?, "1");
    admin.publish("", spring::MAIN, json!({"content": "price=2"})).await?;
    wait_for_content(&mut application, "2").await?;
    following.interrupt()?.ends(0, &["592 equal, 0 not"]).await?;
    assert_eq!(
        content_and_metadata(&show(http, "dev", "app").await?),
        json!([CONTENT, "yaml", "d", "shop", "a"])
    );
    let beta = call(http, "GET /v1/cs/configs?beta=true&tenant=dev&group=G&dataId=app").json().await?;
    assert_eq!([&beta["data"]["content"], &beta["data"]["betaIps"]], ["beta", "192.0.2.1"]);
    http.write(spring::MAIN, "price=3").await?;
    wait_for_content(&mut application, "3").await?;

    create_namespace(http, "new").await?;
    let metadata = "type=toml&desc=d&appName=shop&config_tags=a&encryptedDataKey=key";
    publish(http, &format!("tenant=new&group=G&dataId=a:b&{metadata}"), CONTENT).await?;
    publish(http, "tenant=new&group=G&dataId=a:b&betaIps=192.0.2.2", "beta").await?;
    Migration::start(&ours, &[nacos.listen], &ADMINS)?.ends(0, &["1 published", "593 equal, 0 not"]).await?;
    let back = admin.show("new", "a:b").await?;
    assert_eq!(
        (content_and_metadata(&back), &back["encryptedDataKey"]),
        (json!([CONTENT, "toml", "d", "shop", "a"]), &json!("key"))
    );

    publish(http, &format!("tenant=PUBLIC&group=G&dataId={}", spring::MAIN), "price=0").await?;
    Migration::start(&ours, &[nacos.listen], &ADMINS)?
        .ends(1, &["takes that id for its default namespace"])
        .await?;
    assert_eq!(admin.show("", spring::MAIN).await?["content"], "price=3");
    Ok(())
}

#[tokio::test]
#[ignore = "needs NACOS_HOME: scripts/test-nacos"]
async fn nacos_and_raftconf_import_each_others_exports() -> Result<()> {
    let ((_nacos, admin, _subnet), cluster) = (nacos_with_admin().await?, started_with_auth(1, &[]).await?);
    let (http, file) = (&cluster[0].http(), cluster.dir.path().join("export.zip"));
    let run = |line: &str| cli(cluster.running(), line).with_password(ADMIN_PASSWORD).arg(&file);
    let descriptions = [
        "plain",
        "\u{85}next line",
        "\u{feff}marked",
        "no",
        "1.10",
        "two\nlines ",
        "\u{2028}a\u{85}b",
        "a\u{1}",
    ];
    let data_id = |number| format!("a:{number}");
    for (number, description) in descriptions.iter().enumerate() {
        let form = json!({"content": CONTENT, "type": "text", "desc": description, "appName": "shop"});
        admin.publish("dev", &data_id(number), form).await?;
    }
    let export = admin.request(
        "GET",
        ["/v1/cs/configs?exportV2=true&tenant=dev&ids=", "/v3/admin/cs/config/export?namespaceId=dev&ids="],
    );
    fs::write(&file, export.send().await?.error_for_status()?.bytes().await?)?;

    create_namespace(http, "dev").await?;
    run("import dev").says("Imported").await?;

    publish(http, "tenant=dev&group=G&dataId=secret&encryptedDataKey=key", "x").await?;
    run("export dev").says("dev/G/secret: an import into Nacos drops its encrypted data key").await?;
    admin.create_namespace("back").await?;
    let import = admin.request(
        "POST",
        ["/v1/cs/configs?import=true&namespace=back", "/v3/admin/cs/config/import?namespaceId=back"],
    );
    let form = Form::new().part("file", Part::bytes(fs::read(&file)?).file_name("export.zip"));
    let report = Reply::to(import.multipart(form)).await?.ok()?;
    ensure!(report.contains("not-all-configs-import-into-Nacos"), "{report}");
    for (number, description) in descriptions.iter().enumerate() {
        // YAML 1.1 treats these characters as line breaks.
        let expected =
            json!([CONTENT, "text", description.replace(['\u{85}', '\u{2028}'], "\n"), "shop", null]);
        assert_eq!(content_and_metadata(&show(http, "dev", &data_id(number)).await?), expected);
        let back = eventually("the import", async || {
            admin.show("back", &data_id(number)).await.context("it is absent")
        });
        assert_eq!(content_and_metadata(&back.await?), expected);
    }
    Ok(())
}
