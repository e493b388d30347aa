//! The connection settings that the docs give for each SDK.

use anyhow::{Context, Result};
use harness::{Authority, Cluster, Http, SdkProcess};
use itertools::Itertools;
use serde_json::json;

use super::{USER, addresses, clients, cluster_with_user, ensure_eq, login, wait_for_content};
use crate::BINARY;
use crate::access::{ADMIN_PASSWORD, user};
use crate::call::with;

async fn check_publish_and_listen(sdk: &mut SdkProcess, admin: &Http) -> Result<()> {
    let data_id = format!("app-{}", rand::random::<u32>());
    ensure_eq(sdk.publish(&data_id, "1").await?, true, sdk)?;
    sdk.listen(&data_id).await?;
    admin.write(&data_id, "2").await?;
    wait_for_content(sdk, "2").await
}

#[tokio::test]
async fn each_sdk_with_tls_support_works_when_tls_is_enforced() -> Result<()> {
    let (authority, mut cluster) =
        (Authority::new()?, Cluster::new(BINARY, 3, &["--admin-password", ADMIN_PASSWORD])?);
    let files = authority.certify("all", cluster.nodes.iter().map(|node| node.listen.ip()))?;
    cluster.nodes.iter_mut().for_each(|node| node.flags.extend(files.flags("tls")));
    cluster.start().await?;
    let admin =
        Http::over_tls(cluster[0].listen, &files.authority, None)?.logged_in("nacos", ADMIN_PASSWORD).await?;
    user(&admin, USER, &[("rw", ":G:*")]).await?;

    let servers = cluster.nodes.iter().map(|node| format!("https://{}", node.listen)).collect_vec();
    for client in clients(&["java", "go-v2", "go-v1", "node"]) {
        if client.is_at_least("java", &[2]) && !client.is_at_least("java", &[2, 2, 1]) {
            continue;
        }
        let mut sdk = client.start(&servers, json!({"tls": {"ca_file": files.authority}})).await?;
        check_publish_and_listen(&mut sdk, &admin).await.with_context(|| client.name())?;
    }
    Ok(())
}

#[tokio::test]
async fn each_sdk_works_with_a_custom_context_path() -> Result<()> {
    for path in ["/", "/config"] {
        let cluster = cluster_with_user(&["--context-path", path]).await?;
        let (servers, settings) = (addresses(&cluster), json!({"context_path": path}));
        let mut python = SdkProcess::python_with(&servers, with(login(), settings.clone())).await?;
        check_publish_and_listen(&mut python, &cluster[0].http()).await?;
        for client in clients(&["java", "go-v2", "go-v1", "node"]) {
            let mut sdk = client.start(&servers, settings.clone()).await?;
            check_publish_and_listen(&mut sdk, &cluster[0].http())
                .await
                .with_context(|| format!("{} at {path}", client.name()))?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn the_java_sdk_discovers_the_nodes_with_one_node_as_its_endpoint() -> Result<()> {
    let cluster = cluster_with_user(&[]).await?;
    let properties =
        json!({"endpoint": cluster[0].listen.ip(), "endpointPort": cluster[0].listen.port().to_string()});
    for client in clients(&["java"]) {
        let mut sdk = client.start(&addresses(&cluster), json!({"properties": properties})).await?;
        check_publish_and_listen(&mut sdk, &cluster[0].http()).await.with_context(|| client.name())?;
    }
    Ok(())
}
