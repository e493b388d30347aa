//! Dubbo 3, with grants on only the groups that it uses.

use anyhow::{Context, Result};
use harness::{Reply, eventually};
use serde_json::{Value, json};

use super::{addresses, clients, cluster_with_user, ensure_eq, wait_for_content};
use crate::call::call;

pub fn named(application: &str) -> Value {
    json!({"properties": {"name": application}})
}

#[tokio::test]
async fn a_provider_reads_its_settings_and_publishes_its_metadata() -> Result<()> {
    for client in clients(&["dubbo"]) {
        let cluster = cluster_with_user(&[]).await?;
        let http = &cluster[0].http();
        // Dubbo also reads the group that is named after the application, and keeps its mappings in another.
        for grant in ["r&resource=:first:*", "r&resource=:second:*", "rw&resource=:mapping:*"] {
            call(http, format!("POST /v3/auth/permission?role=shop&action={grant}")).bare().await?;
        }
        http.write("dubbo.properties", "dubbo.provider.timeout=4321").await?;
        for name in ["first", "second"] {
            let mut provider = client.start(&addresses(&cluster), named(name)).await?;
            ensure_eq(provider.run(json!({"do": "parameter", "name": "timeout"})).await?, "4321", &provider)?;
            ensure_eq(provider.run(json!({"do": "map"})).await?, true, &provider)?;
            provider.listen(name).await?;
            http.write(name, "a rule").await?;
            wait_for_content(&mut provider, "a rule").await?;
            let definition = format!("shop.Greeter:::provider:{name}");
            eventually(&definition, async || {
                http.read(&definition).await?.filter(|json| json.contains("greet")).context("it is absent")
            })
            .await?;
        }

        let mapping =
            Reply::to(http.request("GET", "/nacos/v1/cs/configs?group=mapping&dataId=shop.Greeter")).await?;
        assert_eq!(mapping.ok()?, "first,second");
    }
    Ok(())
}
