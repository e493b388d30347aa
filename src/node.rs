//! Builds the parts of a node, starts them, and shuts them down.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use axum::http::StatusCode;
use axum::serve::ListenerExt;
use futures::FutureExt;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::consensus::{self, Consensus, LocalNode};
pub use crate::consensus::{HostPort, LogRetention, Peers, parse_node_name};
use crate::dump::{Cache, DumpFiles, DumpWriter};
use crate::ports::Addresses;
use crate::push::Registry;
pub use crate::service::ReadMode;
use crate::service::Service;
use crate::storage::{DataDir, Database};
use crate::{api, blocking, nacos};

/// With the handover, these stay within the 10 s that Docker gives a container to stop.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(4);
const DUMP_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Settings {
    pub name: String,
    pub data_dir: PathBuf,
    pub listen: SocketAddr,
    pub advertise: Option<HostPort>,
    pub peers: Peers,
    pub read_mode: ReadMode,
    pub history_life: Duration,
    pub retention: LogRetention,
    pub reserve_bytes: u64,
}

/// Runs until SIGTERM or SIGINT, or until a part fails.
pub async fn run(settings: Settings) -> anyhow::Result<()> {
    let Settings {
        name,
        data_dir,
        listen,
        advertise,
        peers,
        read_mode,
        history_life,
        retention,
        reserve_bytes,
    } = settings;
    let addresses = Addresses::new(listen, &name, &peers)?;
    let client_address = advertise.unwrap_or_else(|| addresses.for_clients(peers.get(&name)));
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);

    let (dir, database, local, cache) = blocking::disk(move || {
        open(&data_dir, name, peers, client_address, reserve_bytes)
            .with_context(|| format!("cannot use the data directory {}", data_dir.display()))
    })
    .await?;
    let ports = addresses.bind().await?;
    tracing::info!(id = %local.id, "{} listens on {} for HTTP and {} for gRPC", local.name, addresses.http, addresses.grpc);
    if let Some(ip) = addresses.beyond_loopback() {
        tracing::warn!(
            "anyone who can reach {ip} can read and change all configs; keep it on a trusted network"
        );
    }

    let cache = Arc::new(cache);
    let dump = DumpWriter::spawn(DumpFiles::new(&dir), database.clone())?;
    let registry = Arc::new(Registry::new(cache.clone()));
    let mut vital_tasks = JoinSet::new();
    let setup = consensus::Setup {
        local,
        database: database.clone(),
        listener: ports.peer,
        // The cache comes first, as a client that is told of a change compares with it.
        sinks: vec![cache.clone(), dump.clone(), registry.clone()],
        listeners: registry.clone(),
        retention,
    };
    let started = Consensus::start(setup, &mut vital_tasks).await;
    // Raft stops with the database, and says less clearly why.
    let consensus =
        Arc::new(started.map_err(|error| database.failure().now_or_never().map_or(error, Into::into))?);
    let service =
        Arc::new(Service::new(consensus.clone(), database.clone(), cache, registry, read_mode, history_life));

    let close_doors = CancellationToken::new();
    let mut doors = JoinSet::new();
    doors.spawn(serve_http(ports.http, service.clone(), close_doors.clone()));
    doors.spawn(nacos::grpc::serve(ports.grpc, service.clone(), close_doors.clone()));

    tokio::select! {
        biased;
        cause = database.failure() => return Err(cause.into()),
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        () = service.watch_quorum() => {}
        () = service.keep_up() => {}
        Some(ended) = vital_tasks.join_next() => return ended?.and(Err(anyhow!("a part of the node has stopped"))),
    }

    tracing::info!("shutting down");
    consensus.hand_over().await;
    service.begin_drain();
    close_doors.cancel();
    if tokio::time::timeout(DRAIN_TIMEOUT, doors.join_all()).await.is_err() {
        tracing::warn!("some clients were still connected after {DRAIN_TIMEOUT:?}");
    }
    consensus.shut_down().await?;
    blocking::disk(move || {
        dump.wait_until_idle(DUMP_TIMEOUT);
        database.sync().context("cannot sync the database")
    })
    .await
}

fn open(
    path: &Path,
    name: String,
    peers: Peers,
    client_address: HostPort,
    reserve_bytes: u64,
) -> anyhow::Result<(DataDir, Database, LocalNode, Cache)> {
    let dir = DataDir::open(path)?;
    let database = Database::open(&dir.database())?;
    let local = LocalNode::open(database.clone(), name, peers, client_address, reserve_bytes)?;
    let cache = Cache::load(&database.view()?)?;
    Ok((dir, database, local, cache))
}

async fn serve_http(listener: TcpListener, service: Arc<Service>, stop: CancellationToken) {
    let routes = nacos::http::routes().merge(api::routes());
    let routes =
        routes.fallback((StatusCode::NOT_FOUND, "this route is not served here\n")).with_state(service);
    let listener = listener.tap_io(|socket| _ = socket.set_nodelay(true));
    let server = axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>());
    // It outlasts failed accepts, and has no other error.
    server.with_graceful_shutdown(stop.cancelled_owned()).await.ok();
}
