//! Listens as the SDKs do: it acks a push, compares md5s, fetches, and moves on from a bad node.
//!
//! It leaves out their periodic comparison of all keys, which would hide a lost push.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use model::config::RawKey;
use promises::operation::{Key, Value};
use service::{ClientKind, Listen, Listener};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use crate::workload::client::Client;
use crate::workload::connection::Connection;
use crate::workload::target::{Target, md5_of};

pub const WATCHED: [Key; 3] = [Key::Watched(0), Key::Watched(1), Key::Watched(2)];

const HEALTH_CHECK_AFTER: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_millis(200);
const FAILURES_BEFORE_MOVING: u32 = 3;
const PUSHES_QUEUED_MAX: usize = 8;

type Held = BTreeMap<Key, Option<Value>>;

pub async fn run(client: Client) {
    let mut held = Held::from(WATCHED.map(|key| (key, None)));
    loop {
        if let Some(connection) = Connection::open(&client.target.cluster, client.target.any_node()) {
            listen_on(&client, &connection, &mut held).await;
        }
        sleep(RETRY_INTERVAL).await;
    }
}

/// Returns when the client must move to another node.
async fn listen_on(client: &Client, connection: &Connection, held: &mut Held) -> Option<()> {
    let listener = open_stream(connection).await?;
    let (outbound, mut pushes) = mpsc::channel(PUSHES_QUEUED_MAX);
    let (services, pushing) = (connection.port.services.clone(), listener.clone());
    let _stream = connection.spawn(async move {
        let push = async { while outbound.send(pushing.next_pushes().await).await.is_ok() {} };
        tokio::select! {
            _ = services.availability.disconnect(ClientKind::Stream) => {}
            () = push => {}
        }
    });

    let (mut dirty, mut failures) = (BTreeSet::from(WATCHED), 0);
    while failures < FAILURES_BEFORE_MOVING {
        let is_refreshed = refresh(client, connection, &listener, held, &mut dirty).await.is_some();
        failures = if is_refreshed { 0 } else { failures + 1 };
        match timeout(if is_refreshed { HEALTH_CHECK_AFTER } else { RETRY_INTERVAL }, pushes.recv()).await {
            Ok(batch) => {
                for push in batch.filter(|_| connection.port.process.is_alive())?.notifications {
                    listener.acked(push.id);
                    dirty.extend(WATCHED.iter().find(|key| key.to_string() == push.key.key().data_id()));
                }
            }
            Err(_) if is_refreshed => {
                connection.call(async |services, _| services.availability.check_serving()).await.ok()?.ok()?
            }
            Err(_) => {}
        }
    }
    None
}

async fn refresh(
    client: &Client,
    connection: &Connection,
    listener: &Arc<Listener>,
    held: &mut Held,
    dirty: &mut BTreeSet<Key>,
) -> Option<()> {
    if !dirty.is_empty() {
        let listens = dirty.iter().map(|key| (*key, held[key])).collect();
        *dirty = compare(&client.target, connection, listener.clone(), listens).await?;
    }
    while let Some(&key) = dirty.first() {
        held.insert(key, client.read(connection, key, Some(listener.clone())).await.seen()?);
        dirty.remove(&key);
    }
    Some(())
}

pub async fn open_stream(connection: &Connection) -> Option<Arc<Listener>> {
    let opened = connection.call(async |services, _| {
        services.availability.check_serving().map(|()| services.listens.new_listener(ClientKind::Stream))
    });
    Some(opened.await.ok()?.ok()?.into())
}

/// Listens to the keys, and returns those that the node reports as changed.
pub async fn compare(
    target: &Target,
    connection: &Connection,
    listener: Arc<Listener>,
    held: Held,
) -> Option<BTreeSet<Key>> {
    let listen = |(key, value): (&Key, &Option<Value>)| {
        Some(Listen { key: RawKey::new("", target.group, &key.to_string()).ok()?, held: value.map(md5_of) })
    };
    let listens = held.iter().map(listen).collect::<Option<_>>()?;
    let result = connection
        .call(async move |services, caller| services.listens.listen(&caller, &listener, listens).await);
    let changed = result.await.ok()?.ok()?.changed;
    let is_changed = |key: &Key| changed.iter().any(|raw| raw.key().data_id() == key.to_string());
    Some(held.into_keys().filter(is_changed).collect())
}
