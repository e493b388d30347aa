//! Clients that write and read all the time, and try one other node when a call fails.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use harness::{Http, with_timeout};
use itertools::Itertools;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub struct Traffic {
    clients: JoinSet<Result<Vec<String>>>,
    writes: Arc<watch::Sender<usize>>,
    stop: CancellationToken,
}

impl Traffic {
    /// Each node is the first choice of two clients.
    pub fn start(nodes: Vec<Http>) -> Self {
        let mut traffic =
            Self { clients: JoinSet::new(), writes: Arc::default(), stop: CancellationToken::new() };
        for client in 0..2 * nodes.len() {
            let [first, second] = [client, client + 1].map(|node| nodes[node % nodes.len()].clone());
            let (writes, stop) = (traffic.writes.clone(), traffic.stop.clone());
            traffic.clients.spawn(async move {
                let mut written = Vec::new();
                while !stop.is_cancelled() {
                    let name = format!("{client}-{}", written.len());
                    on_either(&first, &second, |http| http.write(&name, &name))
                        .await
                        .context("a write failed twice")?;
                    let read = on_either(&first, &second, |http| http.read(&name))
                        .await
                        .context("a read failed twice")?;
                    ensure!(read.as_ref() == Some(&name), "{name} is {read:?}");
                    written.push(name);
                    writes.send_modify(|count| *count += 1);
                }
                Ok(written)
            });
        }
        traffic
    }

    /// Waits for some more writes.
    pub async fn wait_for_writes(&mut self) -> Result<()> {
        let wanted = *self.writes.borrow() + 50;
        let mut writes = self.writes.subscribe();
        tokio::select! {
            Some(ended) = self.clients.join_next() => ended?.map(drop),
            reached = with_timeout("writes", writes.wait_for(|count| *count >= wanted)) => reached.map(drop),
        }
    }

    /// Stops the clients, and checks that `node` has each acknowledged write.
    pub async fn end(self, node: &Http) -> Result<()> {
        for name in self.stop().await? {
            ensure!(node.read(&name).await?.as_ref() == Some(&name), "{name} is lost");
        }
        Ok(())
    }

    /// Stops the clients, and returns the data ids that they wrote. Each is also the content of its config.
    pub async fn stop(mut self) -> Result<Vec<String>> {
        self.wait_for_writes().await?;
        self.stop.cancel();
        self.clients.join_all().await.into_iter().flatten_ok().collect()
    }
}

async fn on_either<'a, T, F: Future<Output = Result<T>>>(
    first: &'a Http,
    second: &'a Http,
    call: impl Fn(&'a Http) -> F,
) -> Result<T> {
    match call(first).await {
        Err(error) => call(second).await.with_context(|| format!("after {error:#}")),
        done => done,
    }
}
