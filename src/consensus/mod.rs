//! openraft, and what a cluster needs around it: transport, forming, proposing and the barrier.

mod barrier;
mod checkpoints;
mod clock;
mod copy_guard;
mod copy_review;
mod courier;
mod directory;
mod forming;
mod greetings;
mod handover;
mod inquiry;
mod introduction;
mod leader;
mod links;
mod local;
mod members;
mod network;
mod peer_positions;
mod peers;
mod pipeline;
mod plan;
mod progress;
mod proposer;
mod read_index;
mod reclaim;
mod rejoin;
mod retention;
mod seal;
mod server;
mod snapshot_transfer;
mod space;
mod status;
mod steward;
mod survey;
mod verify;
mod vigil;
mod window;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use futures::FutureExt;
use openraft::async_runtime::WatchReceiver;
use openraft::metrics::RaftServerMetrics;
use openraft::type_config::alias::WatchReceiverOf;
use tokio::net::TcpListener;
use tokio::sync::{Mutex, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

use self::barrier::Barrier;
pub use self::barrier::Contact;

pub use self::copy_review::MustRebuild;
use self::greetings::Greetings;
pub use self::inquiry::ClusterListens;
pub use self::introduction::{RELEASE, Vitals};
use self::links::Links;
pub use self::local::{LocalNode, NodeSettings};
pub use self::members::MemberRequest;
use self::network::Network;
pub use self::peers::{HostPort, Peers, parse_node_name};
pub use self::plan::{MemberChange, Objection, Plan};
use self::proposer::Proposer;
pub use self::proposer::WriteFailure;
pub use self::retention::LogRetention;
use self::retention::Pins;
pub use self::seal::Seal;
use self::snapshot_transfer::SnapshotReceiver;
pub use self::status::{ClusterStatus, Exclusion, Health, MemberStatus};
use self::steward::Steward;
pub use self::verify::{Finding, Verdict, Verification};
use self::vigil::Vigil;
use crate::blocking;
use crate::clock::MajorityClock;
use crate::domain::{
    ChangeSink, Command, CommandVersion, DumpMender, ListenerSource, NamespaceId, Outcome, Revision,
};
use crate::metrics::METRICS;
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
    pub dump: Arc<dyn DumpMender>,
    pub clock: Arc<MajorityClock>,
    pub retention: LogRetention,
    pub verify_every: Duration,
}

pub struct Consensus {
    raft: Raft,
    server_metrics: WatchReceiverOf<Types, RaftServerMetrics<Types>>,
    local: Arc<LocalNode>,
    barrier: Arc<Barrier>,
    proposer: Proposer,
    links: Links,
    greetings: Greetings,
    vigil: Vigil,
    clock: Arc<MajorityClock>,
    snapshots: SnapshotReceiver,
    listeners: Arc<dyn ListenerSource>,
    dump: Arc<dyn DumpMender>,
    /// Held on the leader from looking at the members until what follows from that is done.
    changing_members: Mutex<()>,
}

impl Consensus {
    /// When any of the `tasks` that it adds ends, the node must stop.
    pub async fn start(setup: Setup, tasks: &mut JoinSet<anyhow::Result<()>>) -> anyhow::Result<Arc<Self>> {
        let Setup { local, database, listener, seal, sinks, listeners, dump, clock, retention, verify_every } =
            setup;
        let (progress, local) = (local.progress.clone(), Arc::new(local));
        let links = Links::new(local.clone(), seal.clone());
        let (log, state_machine) = open_storage(database.clone(), sinks, &local).await?;
        let (pins, stored_bytes) = (Pins::default(), log.bytes_when_opened());
        let network = Network { links: links.clone(), pins: pins.clone() };
        let config = raft_config(!local.copy_guard.is_fenced())?;
        let raft = Raft::new(local.id, config, network, log, state_machine).await?;
        // A call returns only after Raft has published its first metrics, which peers are told of.
        raft.is_initialized().await?;

        let barrier = Arc::new(Barrier::new());
        let consensus = Arc::new(Self {
            raft: raft.clone(),
            server_metrics: raft.server_metrics(),
            local: local.clone(),
            barrier: barrier.clone(),
            proposer: Proposer::new(raft.clone(), links.clone(), progress.clone(), barrier.contact()),
            links: links.clone(),
            greetings: Greetings::new(),
            vigil: Vigil::new(),
            clock,
            snapshots: SnapshotReceiver::new(raft.clone(), local.clone(), database),
            listeners,
            dump,
            changing_members: Mutex::default(),
        });
        consensus.check_size().await?;
        if let Some(listener) = listener.map(TcpListener::from_std).transpose()? {
            tasks.spawn(
                server::serve(listener, seal, consensus.clone())
                    .map(|ended| ended.context("the peer port failed")),
            );
        }
        let mut steward = Steward::new(consensus.clone());
        steward.look_around().await?;

        tasks.spawn(steward.run());
        let watcher = consensus.clone();
        tasks.spawn(async move { watcher.vigil.keep(&watcher.raft, &watcher.links).await });
        tasks.spawn(barrier.run(raft.clone(), links, progress.clone()).map(Ok));
        tasks.spawn(consensus.clone().run_reclaim(pins.clone()));
        tasks.spawn(retention.enforce(raft.clone(), progress.clone(), pins, stored_bytes));
        tasks.spawn(consensus.clone().keep_verifying(verify_every).map(Ok));
        tasks.spawn(async move { progress.checkpoints.keep_clearing().map(Ok).await });
        tasks.spawn(async move { local.space.keep_measuring().await });
        tasks.spawn(watch_raft(raft));
        Ok(consensus)
    }

    /// An outcome means that a majority has synced the command. The wait for it grows with the
    /// size of the command, and with the `staged_bytes` that it commits. It counts from `since`.
    pub async fn propose(
        &self,
        mut command: Command,
        staged_bytes: usize,
        since: Instant,
    ) -> Result<Outcome, WriteFailure> {
        if let Some(exclusion) = self.exclusion() {
            return Err(WriteFailure::Excluded(exclusion));
        } else if !self.local.space.takes_writes() && !command.frees_space() {
            return Err(WriteFailure::DiskLow);
        }
        self.require_commands(command.version(), since).await?;
        clock::correct_time(&mut command, &self.clock);
        self.proposer.propose(command, staged_bytes, since).await
    }

    /// The set of commands that all members know.
    pub fn commands(&self) -> CommandVersion {
        self.local.progress.standing().commands
    }

    /// It waits a little, as a new cluster takes a moment to agree on its version.
    pub async fn require_commands(
        &self,
        version: CommandVersion,
        since: Instant,
    ) -> Result<(), WriteFailure> {
        if version <= self.commands() {
            return Ok(());
        }
        let agreed =
            timeout_at(since + proposer::SEND_TIMEOUT, self.local.progress.wait_for_commands(version));
        agreed.await.map_err(|_| WriteFailure::Upgrading)
    }

    /// Waits until this node has applied `least`, and returns the revision that it has reached.
    pub async fn reach(&self, least: Revision) -> Revision {
        self.local.progress.wait_until(|applied| applied.revision >= least).await.revision
    }

    /// See [`Standing`](crate::domain::Standing).
    pub fn validates(&self, namespace: &NamespaceId) -> bool {
        self.local.progress.standing().validated.contains(namespace)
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
        self.vigil.retire();
        let members = self.status().members;
        let is_fit = |id| members.iter().any(|member| member.id == id && !member.is_diverged);
        handover::hand_over(&self.raft, Duration::ZERO, is_fit).await;
    }

    pub async fn shut_down(&self) -> anyhow::Result<()> {
        Ok(self.raft.shutdown().await?)
    }
}

async fn open_storage(
    database: Database,
    sinks: Vec<Arc<dyn ChangeSink>>,
    local: &LocalNode,
) -> std::io::Result<(LogStore, StateMachine)> {
    let progress = local.progress.clone();
    blocking::disk(move || {
        let state_machine = StateMachine::open(database.clone(), sinks, progress)?;
        Ok((LogStore::open(database)?, state_machine))
    })
    .await
}

fn raft_config(may_campaign: bool) -> anyhow::Result<Arc<openraft::Config>> {
    let mut config = openraft::Config {
        heartbeat_interval: HEARTBEAT_MS,
        election_timeout_min: ELECTION_TIMEOUT_MIN_MS,
        election_timeout_max: ELECTION_TIMEOUT_MAX_MS,
        enable_elect: may_campaign,
        enable_pre_vote: Some(true),
        // A follower on an accepted copy has lost entries that it acknowledged, and needs them again.
        allow_log_reversion: Some(true),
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
            METRICS.leader_changes.inc_by(known.is_some().into());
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
