//! An SDK retries a publish whose response was lost, after another client has published.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use harness::eventually;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::{clients, cluster_with_user};
use crate::wait_for_latest_version;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Responses {
    Pass,
    Drop,
}

/// A TCP proxy that can drop responses. When dropping stops, it closes each connection that lost some.
async fn relay(listener: TcpListener, node: SocketAddr, responses: watch::Receiver<Responses>) -> Result<()> {
    let mut connections = JoinSet::new();
    loop {
        let ((mut client, _), mut responses) = (listener.accept().await?, responses.clone());
        connections.spawn(async move {
            let mut server = TcpStream::connect(node).await?;
            let ((mut calls, mut to_client), (mut replies, mut to_server)) = (client.split(), server.split());
            let back = async {
                let mut buffer = [0; 4096];
                while let read @ 1.. = replies.read(&mut buffer).await? {
                    if *responses.borrow() == Responses::Drop {
                        responses.wait_for(|now| *now == Responses::Pass).await?;
                        break;
                    }
                    to_client.write_all(&buffer[..read]).await?;
                }
                anyhow::Ok(())
            };
            tokio::select! {
                _ = tokio::io::copy(&mut calls, &mut to_server) => Ok(()),
                ended = back => ended,
            }
        });
    }
}

#[tokio::test]
async fn a_retried_publish_does_not_overwrite_a_later_one() -> Result<()> {
    let cluster = cluster_with_user(&[]).await?;
    wait_for_latest_version(&cluster).await?;
    let (front, http) = (cluster.subnet.http(9), cluster[1].http());
    let (responses, mut relays) = (watch::Sender::new(Responses::Pass), JoinSet::new());
    for port in [front.port(), front.port() + 1000] {
        let listener = TcpListener::bind((front.ip(), port)).await?;
        relays.spawn(relay(listener, (cluster[0].listen.ip(), port).into(), responses.subscribe()));
    }

    for client in clients(&["java", "go-v2"]) {
        if client.program == "java" && !client.is_at_least("java", &[2, 1, 2]) {
            continue;
        }
        let (mut sdk, mut round) = (client.start(&[front.to_string()], json!({})).await?, 0);
        // An SDK that reconnects too slowly fails without a retry, so repeat until it does retry.
        let what = format!("{} to retry", client.name());
        let data_id = eventually(&what, async || {
            round += 1;
            let data_id = format!("{}.{round}", client.name());
            ensure!(sdk.publish(&data_id, "connected").await?, "it is not connected");
            responses.send_replace(Responses::Drop);
            let publish_later = async {
                let landed = eventually("the first try", async || {
                    http.read(&data_id)
                        .await?
                        .filter(|content| content == "first")
                        .context("it has not landed")
                });
                let published = landed.await.and(http.write(&data_id, "later").await);
                responses.send_replace(Responses::Pass);
                published
            };
            let (is_done, ()) =
                tokio::join!(sdk.publish(&data_id, "first"), async { publish_later.await.unwrap() });
            is_done?.then_some(data_id).context("it has given up")
        });
        assert_eq!(http.read(&data_id.await?).await?.as_deref(), Some("later"), "{}", client.name());
    }
    Ok(())
}
