//! Nodes with their disks in memory, and a state that holds only its command version.

use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use base::clock::MajorityClock;
use base::engine::KeyValue;
use base::env::{Env, Executor, Parts};
use base::memory_directory::MemoryDirectory;
use base::memory_engine::MemoryEngine;
use bytes::Bytes;
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::runtime::{Handle, Runtime};
use tokio::task::JoinSet;
use tonic::Status;

use crate::types::StoredMembership;
use crate::*;

type Hook = Arc<dyn Fn() + Send + Sync>;

/// What outlives a node's process.
pub struct Machine {
    pub engine: Arc<MemoryEngine>,
    pub wal: MemoryDirectory,
    pub state: Arc<VersionState>,
    pub max_version: u32,
    /// This runs after each blocking job, and so sees each state in which a crash could leave the disk.
    pub after_each_job: Hook,
    /// The entries of `--peers`.
    pub peers: Vec<String>,
    name: String,
    /// The port stays bound between processes, so that no other test can take it.
    port: Option<Arc<TcpListener>>,
}

pub struct Node {
    pub raft: Raft,
    tasks: JoinSet<anyhow::Result<()>>,
    /// Its end closes the node's connections. A node with no port runs on the test's runtime, and by its clock.
    runtime: Option<Runtime>,
}

/// Returns machines that list each other as their peers.
pub fn machines<const N: usize>() -> [Machine; N] {
    let ports = [(); N].map(|()| Arc::new(TcpListener::bind("127.0.0.1:0").unwrap()));
    let peers = ports
        .iter()
        .enumerate()
        .map(|(index, port)| format!("n{index}={}", port.local_addr().unwrap()))
        .collect_vec();
    std::array::from_fn(|index| Machine {
        name: format!("n{index}"),
        peers: peers.clone(),
        port: Some(ports[index].clone()),
        ..Machine::alone()
    })
}

impl Machine {
    pub fn alone() -> Self {
        Self {
            engine: Arc::default(),
            wal: MemoryDirectory::default(),
            state: Arc::default(),
            max_version: 1,
            after_each_job: Arc::new(|| ()),
            name: "alone".into(),
            peers: Vec::new(),
            port: None,
        }
    }

    /// Returns this machine as a rollback to the present would leave it.
    pub fn copy(&self) -> Self {
        Self {
            state: Arc::new(VersionState(self.state.0.lock().clone().into())),
            engine: self.engine.after_crash(usize::MAX).into(),
            wal: self.wal.fork(),
            max_version: self.max_version,
            after_each_job: self.after_each_job.clone(),
            name: self.name.clone(),
            peers: self.peers.clone(),
            port: self.port.clone(),
        }
    }

    pub async fn start(&self) -> Node {
        let env =
            Env::new(Parts { executor: Box::new(Hooked(self.after_each_job.clone())), ..Parts::system() });
        let storage = testing::storage(self.wal.clone(), self.engine.clone()).unwrap();
        let runtime = self.port.as_ref().map(|_| Runtime::new().unwrap());
        let handle = runtime.as_ref().map_or_else(Handle::current, |runtime| runtime.handle().clone());
        let acceptor = self.port.as_ref().map(|port| {
            let _entered = handle.enter();
            port.set_nonblocking(true).unwrap();
            Box::new(tokio::net::TcpListener::from_std(port.try_clone().unwrap()).unwrap()) as _
        });
        let setup = RaftSetup {
            identity: storage.claim(&env, &self.name).unwrap(),
            storage,
            state: self.state.clone(),
            queries: Arc::new(NoQueries),
            settings: RaftSettings {
                peers: self.port.as_ref().map(|_| self.peers.join(",").parse().unwrap()).unwrap_or_default(),
                client_address: "127.0.0.1:1".parse().unwrap(),
                reserve_bytes: 0,
                max_version: self.max_version,
            },
            retention: LogRetention { entries: 1000, bytes: 1 << 20 },
            acceptor,
            tls: None,
            clock: MajorityClock::new(env.clone()).into(),
            metrics: testing::metrics(),
            env,
        };
        let (raft, tasks) = handle.spawn(Raft::start(setup)).await.unwrap().unwrap();
        Node { raft, tasks, runtime }
    }
}

impl Node {
    pub async fn stop(mut self) {
        self.tasks.shutdown().await;
        self.raft.shut_down().await.unwrap();
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

struct Hooked(Hook);

impl Executor for Hooked {
    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        let hook = self.0.clone();
        tokio::task::spawn_blocking(move || (job(), hook()));
    }
}

/// A command is the version to raise it to, or `None`.
#[derive(Default)]
pub struct VersionState(Mutex<Applied>);

#[derive(Clone, Default)]
struct Applied {
    last: Option<LogId>,
    members: StoredMembership,
    version: u32,
}

impl StateMachine for VersionState {
    fn apply(&self, entries: &[Entry]) -> io::Result<ApplyResult> {
        let (mut applied, mut responses) = (self.0.lock(), Vec::new());
        for entry in entries {
            applied.last = Some(entry.log_id);
            match &entry.payload {
                Payload::Blank => {}
                Payload::Membership(members) => {
                    applied.members = StoredMembership::new(applied.last, members.clone());
                }
                Payload::Normal(proposal) => {
                    let (id, version): (_, Option<u32>) = proposal.decode()?;
                    applied.version = version.unwrap_or(applied.version);
                    responses.push((id, Ok(0)));
                }
            }
        }
        Ok(ApplyResult { revision: 0, responses })
    }

    fn snapshot(&self) -> io::Result<Box<dyn SnapshotReader>> {
        Ok(Box::new(self.0.lock().clone()))
    }

    fn begin_staging(&self) -> io::Result<Arc<dyn StagedSnapshot>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn discard_staging(&self) -> io::Result<()> {
        Ok(())
    }

    fn cluster_state(&self) -> ClusterState {
        ClusterState { version: self.0.lock().version, ..ClusterState::default() }
    }

    fn check_supported(&self) -> io::Result<()> {
        Ok(())
    }

    fn check_proposal(&self, proposal: &Proposal) -> io::Result<()> {
        proposal.decode::<Option<u32>>().map(drop)
    }

    fn frees_space(&self, _: &Proposal) -> bool {
        false
    }

    fn version_proposal(&self, id: RequestId, version: u32) -> Result<Proposal, ProposalTooLarge> {
        Proposal::new(id, &Some(version))
    }
}

impl SnapshotReader for Applied {
    fn meta(&self) -> io::Result<SnapshotMeta> {
        Ok(SnapshotMeta { last_log_id: self.last, last_membership: self.members.clone() })
    }

    fn revision(&self) -> io::Result<u64> {
        Ok(0)
    }

    fn next_chunk(&mut self) -> io::Result<Vec<KeyValue>> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

struct NoQueries;

#[tonic::async_trait]
impl QueryHandler for NoQueries {
    fn clients(&self) -> ClientCounts {
        ClientCounts::default()
    }

    fn serves(&self, _: &str) -> bool {
        false
    }

    async fn answer(&self, method: &str, _: Bytes, _: &ApplyTracker) -> Result<Bytes, Status> {
        Err(Status::unimplemented(method))
    }
}
