//! Content comes back byte for byte.

use anyhow::Result;
use harness::{Cluster, md5};

use crate::started;

pub const CONTENT_BYTES_MAX: usize = 10 << 20;

async fn is_everywhere(cluster: &Cluster, data_id: &str, content: &str) -> Result<()> {
    let digest = md5(content);
    for node in &cluster.nodes {
        // Not `assert_eq`, which would print megabytes.
        assert!(node.http().read(data_id).await?.is_some_and(|read| read == content), "{data_id} over HTTP");
        let reply = node.client().await?.query(data_id).await?.ok()?;
        assert!(reply.text("content") == content && reply.text("md5") == digest, "{data_id} over gRPC");
        node.dumps(data_id, Some(content)).await?;
    }
    Ok(())
}

#[tokio::test]
async fn awkward_text_is_unaltered_on_every_route_and_node() -> Result<()> {
    let cluster = started(3, &[]).await?;
    let (http, client) = (cluster[0].http(), cluster[1].client().await?);
    let texts = [
        "\u{feff}a=1\r\nb=2\r\n",
        "  leading and trailing \t\n\n",
        "a+b=c&d=%20%zz;\"quoted\" \\n \\u0041",
        "配置 😀 e\u{301} \u{2028}\u{fffd}",
        "\0\u{1}\u{2}\u{7f}\r",
        "<script>alert(1)</script>",
    ];
    for text in texts {
        http.write("by-http", text).await?;
        is_everywhere(&cluster, "by-http", text).await?;
        client.publish("by-grpc", text).await?.ok()?;
        is_everywhere(&cluster, "by-grpc", text).await?;
    }
    Ok(())
}

#[tokio::test]
async fn ten_mib_pass_through_followers_with_worst_case_escaping() -> Result<()> {
    let cluster = started(3, &[]).await?;
    let [_, first, second] = cluster.roles().await?;
    // This byte takes three bytes in a form, and six in JSON.
    let content = "\u{1}".repeat(CONTENT_BYTES_MAX);
    cluster[first].http().write("by-http", &content).await?;
    is_everywhere(&cluster, "by-http", &content).await?;
    cluster[second].client().await?.publish("by-grpc", &content).await?.ok()?;
    assert!(cluster[first].http().read("by-grpc").await? == Some(content));
    Ok(())
}
