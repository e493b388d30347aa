//! Builds the parts of a node, starts them, and shuts them down.

use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;
use std::{env, io};

use anyhow::{Context, anyhow};
use futures::FutureExt;
use tokio::net::TcpListener;
use tokio::runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

pub use crate::access::Password;
use crate::budget::Budget;
use crate::clock::MajorityClock;
use crate::consensus::{self, Consensus, LocalNode, MustRebuild, NodeSettings, Seal};
pub use crate::consensus::{HostPort, LogRetention, Peers, parse_node_name};
use crate::domain::{Accounts, CommandVersion};
use crate::doors::{self, Doors};
use crate::dump::Dump;
pub use crate::http_server::ContextPath;
use crate::metrics::ChangeCounts;
use crate::ports::Addresses;
use crate::push::Registry;
pub use crate::security::Security;
use crate::service::{self, LocalListeners, Parts, Service};
pub use crate::service::{Founding, Rates, ReadMode};
use crate::storage::{DataDir, Database};
use crate::{blocking, http_server, nacos};

/// With the handover, these stay within the 10 s that Docker gives a container to stop.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(4);
const DUMP_TIMEOUT: Duration = Duration::from_secs(2);

/// They all wait for one disk. The bound also keeps a burst of reads from costing a thread each.
const BLOCKING_THREADS_MAX: usize = 32;

pub struct Settings {
    pub name: String,
    pub data_dir: PathBuf,
    pub listen: SocketAddr,
    pub advertise: Option<HostPort>,
    pub context_path: ContextPath,
    pub peers: Peers,
    pub peer_listen: Option<SocketAddr>,
    pub commands: CommandVersion,
    pub verify_every: Duration,
    pub rebalances: bool,
    pub retention: LogRetention,
    pub reserve_bytes: u64,
    pub listens_max: usize,
    pub memory_budget_bytes: usize,
    pub security: Security,
    pub service: service::Settings,
    pub doors: doors::Settings,
}

/// Runs until SIGTERM or SIGINT, or until a part fails.
pub fn run(settings: Settings) -> anyhow::Result<()> {
    let runtime = |name| {
        let mut builder = runtime::Builder::new_multi_thread();
        builder.thread_name(name).max_blocking_threads(BLOCKING_THREADS_MAX).enable_all().build()
    };
    // However much clients ask, a heartbeat never queues behind them.
    let (clients, consensus) = (runtime("clients")?, runtime("consensus")?);
    let data_dir = settings.data_dir.clone();
    let result = clients.block_on(serve(settings, consensus.handle()));
    // A name lookup or a failing disk may hold a thread for long.
    clients.shutdown_background();
    consensus.shutdown_background();
    match result {
        Err(cause) if cause.is::<MustRebuild>() => {
            tracing::warn!("{cause}, so this node sets its data aside and copies theirs");
            DataDir::open_existing(&data_dir)?.set_aside_at_next_start()?;
            Err(restart()).context("cannot restart to rebuild this node; start it again")
        }
        ended => ended,
    }
}

/// Runs this program again in this process, which closes the database and the ports. It returns only
/// if that fails.
fn restart() -> io::Error {
    match env::current_exe() {
        Ok(program) => Command::new(program).args(env::args_os().skip(1)).exec(),
        Err(error) => error,
    }
}

async fn serve(settings: Settings, consensus_runtime: &runtime::Handle) -> anyhow::Result<()> {
    let Settings {
        name,
        data_dir,
        listen,
        advertise,
        context_path,
        peers,
        peer_listen,
        commands,
        verify_every,
        rebalances,
        retention,
        reserve_bytes,
        listens_max,
        memory_budget_bytes,
        mut security,
        service,
        doors,
    } = settings;
    let addresses = Addresses::new(listen, peer_listen, &name, &peers)?;
    let client_address = advertise.unwrap_or_else(|| addresses.for_clients(peers.get(&name)));
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);

    let (dir, database, local, accounts) = blocking::disk(move || {
        open(&data_dir, NodeSettings { name, peers, client_address, reserve_bytes, commands })
            .with_context(|| format!("cannot use the data directory {}", data_dir.display()))
    })
    .await?;
    security.check(&addresses, &accounts)?;
    let clock = Arc::<MajorityClock>::default();
    let access = Arc::new(security.open_access(local.name.clone(), accounts, clock.clone())?);
    let seal = Seal::new(security.cluster_secret.take(), security.peer_tls.take()).await?;
    let certificates = doors.load_certificates().await?;
    let ports = addresses.bind().await?;
    tracing::info!(id = %local.id, "{} listens on {} for HTTP and {} for gRPC", local.name, addresses.http, addresses.grpc);

    let state = database.clone();
    let (dump, _locked) = blocking::disk(move || (Dump::open(&dir, state), dir)).await;
    let (dump, change_counts) =
        (Arc::new(dump.context("cannot read the state")?), Arc::<ChangeCounts>::default());
    let budget = Budget::new(memory_budget_bytes);
    let registry = Arc::new(Registry::new(dump.cache.clone(), listens_max, budget.clone()));
    let setup = consensus::Setup {
        local,
        database: database.clone(),
        listener: ports.peer.map(TcpListener::into_std).transpose()?,
        seal,
        // The dump comes first, as a client that is told of a change compares with it.
        sinks: vec![dump.clone(), registry.clone(), access.clone(), change_counts.clone()],
        listeners: Arc::new(LocalListeners { registry: registry.clone(), access: access.clone() }),
        dump: dump.clone(),
        clock,
        retention,
        verify_every,
    };
    let start = async move {
        let mut vital_tasks = JoinSet::new();
        Consensus::start(setup, &mut vital_tasks).await.map(|consensus| (consensus, vital_tasks))
    };
    let started = consensus_runtime.spawn(start).await?;
    // Raft stops with the database, and says less clearly why.
    let (consensus, mut vital_tasks) =
        started.map_err(|error| database.failure().now_or_never().map_or(error, Into::into))?;
    let parts = Parts {
        budget,
        consensus: consensus.clone(),
        database: database.clone(),
        dump: dump.clone(),
        registry,
        access: access.clone(),
        change_counts,
    };
    let service = Arc::new(Service::new(parts, service));
    tokio::spawn(service.clone().set_up_accounts(security.founding));
    tokio::spawn(service.clone().replace_imported_hashes());

    let doors = Arc::new(Doors::new(service.clone(), doors, certificates));
    let mut servers = JoinSet::new();
    servers.spawn(http_server::serve(ports.http, doors.clone(), context_path));
    servers.spawn(nacos::grpc::serve(ports.grpc, doors.clone()));

    tokio::select! {
        biased;
        cause = database.failure() => return Err(cause.into()),
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        () = service.watch_quorum() => {}
        () = service.keep_up() => {}
        () = service.keep_balanced(), if rebalances => {}
        Some(ended) = vital_tasks.join_next() => return ended?.and(Err(anyhow!("a part of the node has stopped"))),
    }

    tracing::info!("shutting down");
    consensus.hand_over().await;
    service.begin_drain();
    doors.closing.cancel();
    if tokio::time::timeout(DRAIN_TIMEOUT, servers.join_all()).await.is_err() {
        tracing::warn!("some clients were still connected after {DRAIN_TIMEOUT:?}");
    }
    access.audit.flush().await;
    consensus.shut_down().await?;
    blocking::disk(move || {
        dump.files.finish(DUMP_TIMEOUT);
        database.sync().context("cannot sync the database")
    })
    .await
}

fn open(path: &Path, settings: NodeSettings) -> anyhow::Result<(DataDir, Database, LocalNode, Accounts)> {
    let dir = DataDir::open(path)?;
    let database = Database::open(&dir.database()?)?;
    let (local, accounts) = (LocalNode::open(database.clone(), settings)?, database.view()?.accounts()?);
    Ok((dir, database, local, accounts))
}
