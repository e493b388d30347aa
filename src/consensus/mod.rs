//! openraft, and what a cluster needs around it: transport, forming, proposing and the barrier.

mod barrier;
mod directory;
mod forming;
mod handover;
mod inquiry;
mod leader;
mod links;
mod local;
mod network;
mod peers;
mod pipeline;
mod progress;
mod proposer;
mod rejoin;
mod retention;
mod seal;
mod server;
mod snapshot_transfer;
mod space;
mod status;
mod survey;
mod window;
mod wire;

use std::sync::Arc;

use anyhow::{Context, bail};
use openraft::async_runtime::WatchReceiver;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::Instant;

pub use self::barrier::Contact;
pub use self::inquiry::ClusterListens;
pub use self::local::LocalNode;
pub use self::peers::{HostPort, Peers, parse_node_name};
use self::progress::{Applied, Progress};
pub use self::proposer::WriteFailure;
pub use self::retention::LogRetention;
pub use self::seal::Seal;
pub use self::status::{ClusterStatus, MemberStatus};
use self::{
    barrier::Barrier, forming::Former, links::Links, network::Network, proposer::Proposer, retention::Pins,
};
use crate::blocking;
use crate::domain::{ChangeSink, Command, ListenerSource, Outcome};
use crate::storage::{Database, LogStore, StateMachine, Types};

type Raft = openraft::Raft<Types, StateMachine>;

const HEARTBEAT_MS: u64 = 100;
/// A follower campaigns after the longer of these, plus a random time between them.
const ELECTION_TIMEOUT_MIN_MS: u64 = 400;
const ELECTION_TIMEOUT_MAX_MS: u64 = 800;

pub struct Setup {
    pub local: LocalNode,
    pub database: Database,
    /// `None` for a node with no peers.
    pub listener: Option<std::net::TcpListener>,
    /// `None` leaves the peer port open, and its traffic plain.
    pub seal: Option<Seal>,
    pub sinks: Vec<Arc<dyn ChangeSink>>,
    pub listeners: Arc<dyn ListenerSource>,
    pub retention: LogRetention,
}

pub struct Consensus {
    raft: Raft,
    local: Arc<LocalNode>,
    progress: Arc<Progress>,
    barrier: Arc<Barrier>,
    proposer: Proposer,
    links: Links,
    listeners: Arc<dyn ListenerSource>,
}

impl Consensus {
    /// When any of the `tasks` that it adds ends, the node must stop.
    pub async fn start(setup: Setup, tasks: &mut JoinSet<anyhow::Result<()>>) -> anyhow::Result<Self> {
        let Setup { local, database, listener, seal, sinks, listeners, retention } = setup;
        let local = Arc::new(local);
        let links = Links::new(local.clone(), seal.clone());
        let (progress, log, state_machine) = open_storage(database.clone(), sinks).await?;
        let (pins, stored_bytes) = (Pins::default(), log.bytes_when_opened());
        let network = Network { links: links.clone(), pins: pins.clone() };
        let raft = Raft::new(local.id, raft_config()?, network, log, state_machine).await?;

        forming::check_size(&raft, &local).await?;
        if let Some(listener) = listener.map(TcpListener::from_std).transpose()? {
            let server =
                server::serve(listener, seal, raft.clone(), local.clone(), database, listeners.clone());
            tasks.spawn(async { server.await.context("the peer port failed") });
        }
        let mut former = Former::new(raft.clone(), local.clone(), links.clone());
        former.step().await?;
        tasks.spawn(former.run());

        let barrier = Arc::new(Barrier::new());
        let rounds = barrier.clone().run(raft.clone(), links.clone(), progress.clone());
        tasks.spawn(async {
            rounds.await;
            Ok(())
        });
        tasks.spawn(retention.enforce(raft.clone(), progress.clone(), pins, stored_bytes));
        let measured = local.clone();
        tasks.spawn(async move { measured.space.keep_measuring().await });
        tasks.spawn(watch_raft(raft.clone()));

        let proposer = Proposer::new(raft.clone(), links.clone(), progress.clone(), barrier.contact());
        Ok(Self { raft, local, progress, barrier, proposer, links, listeners })
    }

    /// An outcome means that a majority has synced the command. The wait for it grows with the
    /// size of the command, and with the `staged_bytes` that it commits. It counts from `since`.
    pub async fn propose(
        &self,
        command: Command,
        staged_bytes: usize,
        since: Instant,
    ) -> Result<Outcome, WriteFailure> {
        if !self.local.space.takes_writes() {
            return Err(WriteFailure::DiskLow);
        }
        self.proposer.propose(command, staged_bytes, since).await
    }

    /// See [`Barrier::pass`].
    pub async fn barrier(&self) {
        self.barrier.pass().await;
    }

    pub fn contact(&self) -> watch::Receiver<Contact> {
        self.barrier.contact()
    }

    /// See [`Barrier::quorum_heard`].
    pub fn quorum_heard(&self) -> Option<Instant> {
        self.barrier.quorum_heard()
    }

    /// Stops leading, and never leads again. The node goes on following.
    pub async fn hand_over(&self) {
        self.raft.runtime_config().elect(false);
        handover::hand_over(&self.raft, |_| true).await;
    }

    pub async fn shut_down(&self) -> anyhow::Result<()> {
        Ok(self.raft.shutdown().await?)
    }
}

async fn open_storage(
    database: Database,
    sinks: Vec<Arc<dyn ChangeSink>>,
) -> std::io::Result<(Arc<Progress>, LogStore, StateMachine)> {
    blocking::disk(move || {
        let view = database.view()?;
        let applied = Applied { last: view.applied()?, revision: view.counters()?.revision, bytes: 0 };
        let progress = Arc::new(Progress::new(applied));
        let state_machine = StateMachine::open(database.clone(), sinks, progress.clone())?;
        Ok((progress, LogStore::open(database)?, state_machine))
    })
    .await
}

fn raft_config() -> anyhow::Result<Arc<openraft::Config>> {
    let mut config = openraft::Config {
        heartbeat_interval: HEARTBEAT_MS,
        election_timeout_min: ELECTION_TIMEOUT_MIN_MS,
        election_timeout_max: ELECTION_TIMEOUT_MAX_MS,
        enable_pre_vote: Some(true),
        // A leader without a quorum falls silent for this long, so that whoever still hears it can vote.
        quorum_loss_probe_interval: Some(2 * ELECTION_TIMEOUT_MAX_MS),
        // A leader sends entries before it has synced them, and stores no commit index. Resuming
        // its term after a crash, it could reuse a log id or vouch for an old read.
        enable_leader_restore: Some(false),
        ..Default::default()
    };
    LogRetention::turn_off_in(&mut config);
    Ok(Arc::new(config.validate()?))
}

/// Logs each new leader. Ends if Raft does, so that a dead node cannot go on passing health checks.
async fn watch_raft(raft: Raft) -> anyhow::Result<()> {
    let mut known = None;
    let mut metrics = raft.server_metrics();
    while metrics.changed().await.is_ok() {
        if let Some(leader) = leader::current(&raft).filter(|leader| Some(leader.id) != known) {
            tracing::info!(term = leader.id.term, "the leader is {}", leader.member.name);
            known = Some(leader.id);
        }
    }
    // Any call reports why it stopped.
    raft.is_initialized().await.context("Raft has stopped")?;
    bail!("Raft has stopped")
}

fn stopped(error: impl std::error::Error) -> tonic::Status {
    tonic::Status::unavailable(format!("Raft has stopped: {error}"))
}
