//! Spring Boot with Spring Cloud Alibaba.

use anyhow::Result;
use harness::SdkProcess;
use serde_json::{Value, json};

use super::{addresses, clients, cluster_with_user, ensure_eq, wait_for_content};
use crate::access::ADMIN_PASSWORD;
use crate::call::with;
use crate::cli::cli;
use crate::kill_all_but_first;

/// The config that has the property `price`, which the application reports after each refresh.
pub const MAIN: &str = "shop.properties";

pub fn importing() -> Value {
    json!({"properties": {"spring.config.import": format!("nacos:{MAIN},optional:nacos:shared.yaml")}})
}

fn bootstrapping() -> Value {
    let nacos = |name| format!("spring.cloud.nacos.config.{name}");
    let mut properties = json!({"spring.cloud.bootstrap.enabled": "true", "spring.application.name": "shop"});
    for (list, data_id) in [("shared-configs", "shared.yaml"), ("extension-configs", "extension.json")] {
        for (field, value) in [("data-id", data_id), ("group", "G"), ("refresh", "true")] {
            properties = with(properties, json!({nacos(format!("{list}[0].{field}")): value}));
        }
    }
    json!({"properties": properties})
}

pub async fn property(application: &mut SdkProcess, name: &str) -> Result<Value> {
    application.run(json!({"do": "property", "name": name})).await
}

#[tokio::test]
async fn an_application_loads_configs_by_import_or_bootstrap_and_refreshes_its_beans() -> Result<()> {
    let cluster = cluster_with_user(&[]).await?;
    let http = cluster[0].http();
    for client in clients(&["spring"]) {
        // Spring Cloud Alibaba 2025.1 has no bootstrap context, and so no shared or extension configs.
        let has_bootstrap = !client.is_at_least("spring", &[2025, 1]);
        for (settings, extension) in
            [Some((importing(), Value::Null)), has_bootstrap.then(|| (bootstrapping(), json!("3")))]
                .into_iter()
                .flatten()
        {
            http.write(MAIN, "price=1").await?;
            http.write("shared.yaml", "shared:\n  name: 商店\n").await?;
            http.write("extension.json", "{\"extension\": 3 // a comment\n}").await?;
            let mut application = client.start(&addresses(&cluster), settings).await?;
            for (name, value) in
                [("price", json!("1")), ("shared.name", json!("商店")), ("extension", extension)]
            {
                ensure_eq(property(&mut application, name).await?, value, &application)?;
            }
            http.write(MAIN, "price=2").await?;
            wait_for_content(&mut application, "2").await?;
            http.write("shared.yaml", "shared:\n  name: other\n").await?;
            wait_for_content(&mut application, "2").await?;
            ensure_eq(property(&mut application, "shared.name").await?, "other", &application)?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn without_a_quorum_a_new_application_gets_no_config_until_serve_stale() -> Result<()> {
    for client in clients(&["spring"]) {
        let mut cluster = cluster_with_user(&[]).await?;
        cluster[0].http().write(MAIN, "price=1").await?;
        cluster[0].http().write("shared.yaml", "a: 1").await?;
        cluster[0].dumps("shared.yaml", Some("a: 1")).await?;
        kill_all_but_first(&mut cluster);
        cluster[0].http().wait_for_metric("ready", |ready| ready == 0.0).await?;

        let mut early = client.start(&addresses(&cluster), importing()).await?;
        ensure_eq(property(&mut early, "price").await?, Value::Null, &early)?;

        cli([&cluster[0]], "cluster serve-stale --for 1h").with_password(ADMIN_PASSWORD).says("").await?;
        let mut late = client.start(&addresses(&cluster), importing()).await?;
        ensure_eq(property(&mut late, "price").await?, "1", &late)?;
        wait_for_content(&mut early, "1").await?;
    }
    Ok(())
}
