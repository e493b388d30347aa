//! A request over a limit gets a clear error, and the node keeps serving other requests.

use anyhow::{Result, ensure};
use futures::StreamExt;
use futures::future::try_join_all;
use futures::stream::FuturesUnordered;
use harness::{Authority, Cluster, Connection, Http, Node, eventually, with_timeout};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::call::call;
use crate::content::CONTENT_BYTES_MAX;
use crate::long_poll::poll;
use crate::{BINARY, started};

async fn send(node: &Node, bytes: impl AsRef<[u8]>) -> Result<TcpStream> {
    let mut socket = TcpStream::connect(node.listen).await?;
    socket.write_all(bytes.as_ref()).await?;
    Ok(socket)
}

fn head_of_a_publish(length: usize) -> String {
    format!("POST /nacos/v1/cs/configs HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n")
}

/// Reads until the node closes the connection.
async fn read_until_closed(mut socket: TcpStream) -> Result<String> {
    let mut bytes = Vec::new();
    with_timeout("the node to hang up", socket.read_to_end(&mut bytes)).await?.ok();
    Ok(String::from_utf8_lossy(&bytes).into())
}

#[tokio::test]
async fn a_connection_over_the_limit_is_rejected_and_probes_still_pass() -> Result<()> {
    let cluster = started(1, &["--max-connections", "2"]).await?;
    let node = &cluster[0];
    let held =
        eventually("two connections", async || Ok([node.client().await?, node.client().await?])).await?;
    let reply = node.http().query("app").await?;
    assert!(reply.status == 503 && reply.body.contains("--max-connections"), "{reply:?}");
    assert!(node.client().await.is_err_and(|error| error.to_string().contains("--max-connections")));
    node.ready().await?;
    held[0].publish("app", "a").await?.ok()?;
    drop(held);
    eventually("a free connection slot", async || node.http().write("app", "b").await).await
}

#[tokio::test]
async fn a_handshake_head_or_body_that_stalls_times_out() -> Result<()> {
    let (mut cluster, authority) =
        (Cluster::new(BINARY, 1, &["--request-timeout=1s", "--tls=permissive"])?, Authority::new()?);
    cluster[0].flags.extend(authority.certify("node", [])?.flags("tls"));
    cluster.start().await?;
    let beginnings = ["", "\x16\x03", "GET /healthz HTTP/1.1\r\nHo", &(head_of_a_publish(10) + "dataId")];
    let words = try_join_all(
        beginnings.map(async |beginning| read_until_closed(send(&cluster[0], beginning).await?).await),
    )
    .await?;
    assert!(words[3].starts_with("HTTP/1.1 408") && words[3].contains("--request-timeout"), "{words:?}");
    Ok(())
}

#[tokio::test]
async fn a_body_that_is_announced_too_large_is_refused_before_it_is_sent() -> Result<()> {
    let cluster = started(1, &[]).await?;
    assert!(
        read_until_closed(send(&cluster[0], head_of_a_publish(32 << 20)).await?)
            .await?
            .starts_with("HTTP/1.1 413")
    );
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn unfinished_uploads_take_bounded_memory_and_leave_room_for_small_calls() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let (node, most) = (&cluster[0], [head_of_a_publish(31 << 20).into(), vec![b'a'; 30 << 20]].concat());
    let (mut stalled, before_mib) = (Vec::new(), node.reset_peak_mib()?);
    for _ in 0..20 {
        stalled.push(send(node, &most).await?);
    }
    // The admitted uploads leave less of the memory budget than one of them takes.
    let reply = node.http().publish("large", &"%".repeat(CONTENT_BYTES_MAX)).await?;
    assert!(reply.status == 503 && reply.body.contains("--memory-budget-mib"), "{reply:?}");
    node.http().write("small", "a").await?;
    // Of the 600 MiB that were sent, the node may hold 240. The allocator returns a freed buffer of 32 MiB
    // only after a delay.
    let grown_mib = node.peak_mib()? - before_mib;
    assert!(grown_mib < 240 + 5 * 32, "it took {grown_mib} MiB");
    drop(stalled);
    eventually("free capacity", async || node.http().write("large", &"a".repeat(CONTENT_BYTES_MAX)).await)
        .await
}

#[tokio::test(flavor = "multi_thread")]
async fn clients_that_do_not_read_take_bounded_memory() -> Result<()> {
    let cluster = started(1, &["--memory-budget-mib=128"]).await?;
    let (node, http) = (&cluster[0], cluster[0].http());
    http.write("large", &"a".repeat(CONTENT_BYTES_MAX)).await?;
    http.write("small", "a").await?;
    let (mut stalled, mut statuses) = (Vec::new(), Vec::new());
    while statuses.last().is_none_or(|status| status == "200") {
        let mut socket =
            send(node, "GET /nacos/v1/cs/configs?dataId=large&group=G HTTP/1.1\r\nHost: localhost\r\n\r\n")
                .await?;
        let mut start = [0; 12];
        socket.read_exact(&mut start).await?;
        statuses.push(String::from_utf8(start[9..].into())?);
        stalled.push(socket);
        assert!(statuses.len() <= 12, "{statuses:?}");
    }
    assert!(statuses.len() > 1 && statuses.ends_with(&["503".into()]), "{statuses:?}");
    assert_eq!(http.read("small").await?.as_deref(), Some("a"));
    drop(stalled);
    eventually("free capacity", async || http.read("large").await.map(drop)).await
}

#[tokio::test]
async fn a_client_that_does_not_read_its_reply_is_disconnected() -> Result<()> {
    let cluster = started(1, &["--request-timeout=1s", "--max-connections=1"]).await?;
    let node = &cluster[0];
    eventually("a connection slot", async || node.http().write("large", &"a".repeat(100_000)).await).await?;
    // The replies to these requests exceed the socket buffers.
    let requests =
        "GET /nacos/v1/cs/configs?dataId=large&group=G HTTP/1.1\r\nHost: localhost\r\n\r\n".repeat(300);
    let _stalled = eventually("a connection slot", async || {
        let (mut socket, mut start) = (send(node, &requests).await?, [0; 12]);
        socket.read_exact(&mut start).await?;
        ensure!(start.ends_with(b"200"));
        Ok(socket)
    })
    .await?;
    eventually("its connection slot", async || node.http().write("small", "a").await).await
}

#[tokio::test]
async fn input_that_would_expand_when_parsed_is_rejected_by_size_or_count() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let (http, mut client) = (&cluster[0].http(), cluster[0].client().await?);
    for (items, words) in [(1001, "1001 tags"), (1_000_000, "config_tags has over")] {
        let search =
            call(http, "GET /v1/cs/configs?search=blur").form(&[("config_tags", "a,".repeat(items))]);
        search.refused(400, 0, words).await?;
    }
    let many: serde_json::Value = (0..1000).map(|count| (count.to_string(), "")).collect();
    let reply = client.call("ConfigPublishRequest", json!({"additionMap": many})).await?;
    assert!(reply.text("message").contains("over 256 entries"), "{reply:?}");
    let reply = client.call("ConfigBatchListenRequest", json!({"listen": "x".repeat(60_000)})).await?;
    assert!(reply.error_code() == 502 && reply.text("message").len() < 400);
    client.connection.token = Some("x".repeat(40_000));
    assert!(client.health().await.is_err_and(|error| error.to_string().contains("the headers have over")));
    Ok(())
}

#[tokio::test]
async fn a_grpc_client_that_reads_none_of_many_small_replies_is_disconnected() -> Result<()> {
    let cluster = started(1, &["--request-timeout=1s"]).await?;
    let stalled = Connection::dial_with_zero_window(cluster[0].listen).await?;
    let mut calls: FuturesUnordered<_> =
        (0..100).map(|_| stalled.call("ServerCheckRequest", json!({}))).collect();
    assert!(calls.next().await.unwrap().is_err());
    // The metric shows that the client was shed, and not closed much later for being idle.
    assert!(cluster[0].http().metric("shed_total").await? >= 1.0);
    Ok(())
}

#[tokio::test]
async fn listens_and_streams_are_bounded() -> Result<()> {
    let cluster = started(1, &["--max-listens", "2"]).await?;
    let client = cluster[0].client().await?;
    client.listen(&[("a", ""), ("b", "")]).await?.ok()?;
    client.listen(&[("a", "")]).await?.ok()?;
    let reply = client.listen(&[("c", "")]).await?;
    assert!(reply.kind == "ErrorResponse" && reply.text("message").contains("--max-listens"), "{reply:?}");
    poll(&cluster[0].http(), "c,G,;").refused(503, 0, "--max-listens").await?;

    let watch = client.call("ConfigFuzzyWatchRequest", json!({"groupKeyPattern": "public>>*>>*"})).await?;
    assert!(watch.text("message").contains("--max-listens"), "{watch:?}");

    let streams = try_join_all((0..7).map(|_| client.open_stream())).await?;
    assert!(client.open_stream().await.is_err_and(|error| error.to_string().contains("too many streams")));
    drop((streams, client));
    eventually("free capacity", async || {
        cluster[0].client().await?.listen(&[("c", ""), ("d", "")]).await?.ok().map(drop)
    })
    .await
}

#[tokio::test]
async fn a_client_over_its_rate_is_slowed_and_others_are_not() -> Result<()> {
    let cluster = started(1, &["--client-read-rate=1", "--client-write-rate=1"]).await?;
    let (http, client) = (cluster[0].http(), cluster[0].client().await?);
    let writes = try_join_all((0..20).map(|_| http.publish("app", "a"))).await?;
    assert!(writes.iter().any(|reply| reply.status == 429 && reply.body.contains("1 writes a second")));
    let reads = try_join_all((0..20).map(|_| client.query("app"))).await?;
    assert!(reads.iter().any(|reply| reply.kind == "ErrorResponse" && reply.error_code() == 429));
    assert!(reads.iter().any(|reply| reply.text("content") == "a"));

    let other: Http = http.calling_from([127, 0, 0, 9].into())?;
    other.write("app", "b").await?;
    eventually("its rate to return", async || http.read("app").await.map(drop)).await
}

/// The Java SDK retries a rejected get without a delay, and then returns null, as for an absent config.
#[tokio::test]
async fn a_burst_of_reads_over_the_rate_waits_and_is_served() -> Result<()> {
    let cluster = started(1, &["--client-read-rate=5"]).await?;
    cluster[0].http().write("app", "a").await?;
    let client = cluster[0].client().await?;
    for reply in try_join_all((0..12).map(|_| client.query("app"))).await? {
        assert_eq!(reply.text("content"), "a", "{reply:?}");
    }
    Ok(())
}
