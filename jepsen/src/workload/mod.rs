//! The clients that use the cluster during the faults. They record every call that may have reached a node,
//! and record an unknown outcome as unknown. `Workload::start` spawns them all.

mod api;
mod batch_reader;
mod client;
mod event_stream;
mod feed_reader;
mod hot_key_reader;
mod listener;
mod naming;
mod protocol;
mod release_writer;
mod replica_check;
mod target;
mod watched_writer;
mod worker;

use std::sync::Arc;

use anyhow::{Result, ensure};
use harness::{Http, eventually};
use promises::feed::FEED_READERS;
use promises::generator::Keys;
use promises::naming::clients::NamingClients;
use promises::operation::{Answer, Call, ClientId, Key, NodeIndex, Value};
use rand::prelude::*;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::api::Api;
pub use self::client::Client;
use self::feed_reader::FeedReader;
use self::listener::Listener;
use self::naming::NamingTransport;
use self::release_writer::ReleaseWriter;
pub use self::replica_check::{check_dumps, check_replicas};
pub use self::target::Target;
use self::worker::Worker;
use crate::plan::{NegativeControl, Plan};

/// This number divides evenly among three or five nodes.
const WORKERS: usize = 15;
const PROVIDERS: usize = 10;

pub struct Workload {
    stop_writing: CancellationToken,
    writers: JoinSet<()>,
    /// The listeners and feed readers run until the workload is dropped.
    _listeners: JoinSet<()>,
    pub naming: NamingClients<NamingTransport>,
}

impl Workload {
    pub async fn start(target: &Arc<Target>, plan: &Plan) -> Result<Self> {
        // A new cluster does not deduplicate retries until its members have agreed on the cluster version.
        for &address in &target.addresses {
            Http::new(address).wait_for_metric("command_version", |version| version > 1.0).await?;
        }
        publish_first_configs(target).await?;
        let mut rng = StdRng::seed_from_u64(plan.seed);
        let (stop_writing, mut writers, mut listeners) =
            (CancellationToken::new(), JoinSet::new(), JoinSet::new());

        let keys = Arc::new(Keys::default());
        for number in 0..WORKERS {
            let (who, node) = (ClientId::Worker(number), NodeIndex(number % plan.nodes));
            // Each node gets one HTTP worker, because its requests queue in the socket of a paused node.
            let client = if number < plan.nodes {
                Client::http(target, who, node)
            } else {
                Client::grpc(target, who, node)
            };
            let worker = Worker { target: target.clone(), client, keys: keys.clone(), rng: rng.fork() };
            writers.spawn(worker.run(stop_writing.clone()));
        }
        for (number, (key, mode)) in (WORKERS..).zip(watched_writer::WRITERS) {
            let (who, stop) = (ClientId::Worker(number), stop_writing.clone());
            writers.spawn(watched_writer::run(target.clone(), who, key, mode, rng.fork(), stop));
        }
        for number in 0..plan.nodes {
            let client = Client::http(target, ClientId::HotKeyReader(number), NodeIndex(number));
            writers.spawn(hot_key_reader::run(client, stop_writing.clone()));
            let drops_pushes = number == 0 && plan.control() == Some(NegativeControl::DroppedPush);
            listeners.spawn(Listener::new(target.clone(), number, drops_pushes).run());

            let api = |who| Api::new(target, who, NodeIndex(number));
            let splits = plan.control() == Some(NegativeControl::SplitRelease);
            let release_writer =
                ReleaseWriter { api: api(ClientId::ReleaseWriter(number)), rng: rng.fork(), splits };
            writers.spawn(release_writer.run(stop_writing.clone()));
            writers.spawn(batch_reader::run(api(ClientId::BatchReader(number)), stop_writing.clone()));
        }
        for number in 0..FEED_READERS {
            listeners.spawn(FeedReader::new(number, rng.fork(), plan.control()).run(target.clone()));
        }
        let naming = NamingClients::start(NamingTransport::new(target).into(), PROVIDERS);
        Ok(Self { stop_writing, writers, _listeners: listeners, naming })
    }

    /// Waits for the calls in flight to finish. The listeners keep running.
    pub async fn stop_writing(&mut self) {
        self.stop_writing.cancel();
        std::mem::take(&mut self.writers).join_all().await;
    }
}

/// Publishes the large configs and the hot key.
async fn publish_first_configs(target: &Arc<Target>) -> Result<()> {
    let mut client = Client::grpc(target, ClientId::Nemesis, NodeIndex(0));
    for key in (0..Value::LARGE_VALUES).map(Key::Unique).chain([Key::Hot]) {
        let value = target.recorder.new_value();
        eventually("the first writes", async || {
            let answer = client.call(key, Call::Publish(value)).await;
            ensure!(answer == Answer::Done, "{answer}");
            Ok(())
        })
        .await?;
    }
    Ok(())
}
