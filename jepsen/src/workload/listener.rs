//! Listens as the SDKs do: it acks a push, compares md5s, fetches, and moves on from a bad node.
//!
//! It leaves out their periodic comparison of all keys, which would hide a lost push.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use harness::{Message, md5};
use itertools::Itertools;
use promises::operation::{Call, ClientId, Key, NodeIndex, Value};
use tokio::time::{sleep, timeout};

use super::client::{Client, TIMEOUT};
use super::target::Target;
use super::watched_writer;

const HEALTH_CHECK_AFTER: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
const FAILURES_BEFORE_MOVING: u32 = 3;

pub struct Listener {
    target: Arc<Target>,
    number: usize,
    held: BTreeMap<Key, Option<Value>>,
    /// The `dropped-push` control sets this, to drop the pushes for one key once it has a value.
    drops_pushes: bool,
}

impl Listener {
    pub fn new(target: Arc<Target>, number: usize, drops_pushes: bool) -> Self {
        let held = watched_writer::WRITERS.iter().map(|(key, _)| (*key, None)).collect();
        Self { target, number, held, drops_pushes }
    }

    pub async fn run(mut self) {
        for node in (0..self.target.addresses.len()).cycle().skip(self.number) {
            let mut client = Client::grpc(&self.target, ClientId::Listener(self.number), NodeIndex(node));
            self.listen_on(&mut client).await.ok();
            sleep(RETRY_INTERVAL).await;
        }
    }

    async fn listen_on(&mut self, client: &mut Client) -> Result<Infallible> {
        client.connect().await?;
        let mut dirty: BTreeSet<Key> = self.held.keys().copied().collect();
        let mut failures = 0;
        loop {
            failures = if self.refresh(client, &mut dirty).await.is_ok() { 0 } else { failures + 1 };
            ensure!(failures < FAILURES_BEFORE_MOVING, "the node keeps failing");

            let session = client.session()?;
            let wait = if dirty.is_empty() { HEALTH_CHECK_AFTER } else { RETRY_INTERVAL };
            match timeout(wait, session.stream.receive()).await {
                Ok(push) => dirty.extend(self.take_pushes(session, push?)?),
                Err(_) if dirty.is_empty() => _ = timeout(TIMEOUT, session.health()).await??.ok()?,
                Err(_) => {}
            }
        }
    }

    /// Takes all pending pushes at once, because a slow machine could not keep up one push at a time.
    fn take_pushes(&self, session: &mut harness::Client, first: Message) -> Result<Vec<Key>> {
        let (mut next, mut keys) = (Some(first), Vec::new());
        while let Some(push) = next {
            if let Some(key) = self.key_of(&push) {
                session.ack(&push)?;
                keys.push(key);
            }
            next = session.stream.receive().now_or_never().transpose()?;
        }
        Ok(keys)
    }

    async fn refresh(&mut self, client: &mut Client, dirty: &mut BTreeSet<Key>) -> Result<()> {
        if dirty.is_empty() {
            return Ok(());
        }
        let md5_of = |key| self.held[key].map(|value| md5(&value.content())).unwrap_or_default();
        let listens = dirty.iter().map(|key| (key.to_string(), md5_of(key))).collect_vec();
        let reply = timeout(TIMEOUT, client.session()?.listen(&listens)).await??.ok()?;
        dirty.retain(|key| reply.changed().contains(&key.to_string().as_str()));
        while let Some(&key) = dirty.first() {
            self.held.insert(key, client.call(key, Call::Read).await.seen().context("the fetch failed")?);
            dirty.remove(&key);
        }
        Ok(())
    }

    fn key_of(&self, push: &Message) -> Option<Key> {
        let (&key, held) = self.held.iter().find(|(key, _)| key.to_string() == push.text("dataId"))?;
        let lost = self.drops_pushes && key == watched_writer::SEQUENTIAL_KEY && held.is_some();
        (!lost).then_some(key)
    }
}
