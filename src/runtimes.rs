//! The threads on which a node's tasks run.
//!
//! Each has a runtime of its own, and a task stays on the thread where it began. A runtime whose threads steal
//! each other's tasks wakes a second thread for most requests, which costs more than the request.

use std::num::NonZero;
use std::{io, thread};

use tokio::runtime::{Builder, Handle};
use tokio_util::sync::{CancellationToken, DropGuard};

/// Blocking threads all wait for one disk. The limit keeps a burst of reads from costing a thread each.
const BLOCKING_THREADS_MAX: usize = 32;

/// All tasks end when this is dropped.
pub struct Runtimes {
    /// Raft has a thread to itself, so that a heartbeat never queues behind client requests.
    pub raft: Handle,
    /// There is one for each core.
    pub clients: Vec<Handle>,
    _running: DropGuard,
}

impl Runtimes {
    pub fn start() -> io::Result<Self> {
        let (stopping, cores) =
            (CancellationToken::new(), thread::available_parallelism().map_or(1, NonZero::get));
        let raft = spawn("raft".into(), stopping.clone())?;
        let clients = (0..cores)
            .map(|core| spawn(format!("clients-{core}"), stopping.clone()))
            .collect::<io::Result<_>>()?;
        Ok(Self { raft, clients, _running: stopping.drop_guard() })
    }
}

fn spawn(name: String, stopping: CancellationToken) -> io::Result<Handle> {
    let mut builder = Builder::new_current_thread();
    let runtime =
        builder.thread_name("blocking").max_blocking_threads(BLOCKING_THREADS_MAX).enable_all().build()?;
    let handle = runtime.handle().clone();
    thread::Builder::new().name(name).spawn(move || {
        runtime.block_on(stopping.cancelled());
        // A name lookup or a failing disk may hold a blocking thread for a long time.
        runtime.shutdown_background();
    })?;
    Ok(handle)
}
