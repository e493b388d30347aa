//! The CPU cost of a search is bounded, and a search stops when its client disconnects.

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use harness::{Node, eventually};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::access::{started_with_auth, user};
use crate::call::call;
use crate::releases::{get, ok, release};
use crate::started;

/// Returns the CPU time that the node has used, in ticks. Unlike wall time, other tests do not affect it.
fn ticks(node: &Node) -> Result<u64> {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", node.pid()?))?;
    Ok(stat.split(' ').skip(13).take(2).flat_map(str::parse::<u64>).sum())
}

async fn ticks_for<T>(node: &Node, work: impl Future<Output = Result<T>>) -> Result<u64> {
    let before = ticks(node)?;
    work.await?;
    Ok(ticks(node)? - before)
}

async fn fill(node: &Node, count: usize, content: &str) -> Result<u64> {
    release(
        &node.http(),
        (0..count).map(|number| json!({"key": format!("public/G/app-{number}"), "content": content})),
    )
    .await
}

async fn wait_for_dump(node: &Node) -> Result<()> {
    node.http().wait_for_metric("dump_backlog", |backlog| backlog == 0.0).await
}

#[tokio::test]
async fn many_wildcards_or_grants_do_not_make_a_search_expensive() -> Result<()> {
    let cluster = started_with_auth(1, &[]).await?;
    let (node, admin) = (&cluster[0], &cluster[0].http());
    fill(node, 5000, "a").await?;
    let reader = &user(admin, "reader", &[("r", "public:G:config/app-7")]).await?;
    for role in 0..2 {
        ok(admin, &format!("POST /users/roles?role=r{role}&user=reader"), json!(null)).await?;
        for batch in 0..20 {
            let line = |number| {
                format!("POST /grants?role=r{role}&resource=*:*:config/*x{role}-{batch}-{number}*&action=r")
            };
            try_join_all((0..50).map(async |number| ok(admin, &line(number), json!(null)).await)).await?;
        }
    }
    wait_for_dump(node).await?;
    let search = async |http, data_id: &str, total| {
        ensure!(get(http, &format!("/configs?data_id={data_id}")).await?["total"] == total);
        Ok(())
    };
    // The first search of a user indexes its grants.
    search(reader, "*", 1).await?;
    let plain = ticks_for(node, search(admin, "*z*", 0)).await?;
    let with_stars = ticks_for(node, search(admin, &format!("{}z*", "*".repeat(60_000)), 0)).await?;
    let with_grants = ticks_for(node, search(reader, "*", 1)).await?;
    assert!(with_stars.max(with_grants) < 10 * (plain + 3), "{plain}, {with_stars} and {with_grants} ticks");
    Ok(())
}

#[tokio::test]
async fn a_search_stops_when_its_client_disconnects() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let (node, http) = (&cluster[0], &cluster[0].http());
    fill(node, 400, &"a".repeat(20_000)).await?;
    wait_for_dump(node).await?;
    let target = format!("/v1/cs/configs?search=blur&group=&dataId=&config_detail={}z*", "*a".repeat(20_000));
    let whole = ticks_for(node, call(http, format!("GET {target}")).bare()).await?;

    let abandoned = async {
        let (mut sockets, began) = (Vec::new(), ticks(node)?);
        for _ in 0..4 {
            let mut socket = TcpStream::connect(node.listen).await?;
            socket
                .write_all(format!("GET /nacos{target} HTTP/1.1\r\nHost: localhost\r\n\r\n").as_bytes())
                .await?;
            sockets.push(socket);
        }
        eventually("the searches to run", async || {
            ensure!(ticks(node)? - began > whole / 4);
            Ok(())
        })
        .await?;
        drop(sockets);
        // A node runs at most four scans at a time, so this one starts only after an abandoned one has
        // stopped.
        get(http, "/configs?page_size=1").await
    };
    let abandoned = ticks_for(node, abandoned).await?;
    assert!(
        abandoned < 2 * whole,
        "four abandoned searches took {abandoned} ticks, and one whole search {whole}"
    );
    Ok(())
}
