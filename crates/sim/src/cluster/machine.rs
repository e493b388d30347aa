//! One machine: its disk and its clock, which outlast a process, and the process that runs now.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::time::Duration;

use base::engine::{Engine, Lineage};
use base::memory_engine::MemoryEngine;
use parking_lot::Mutex;
use promises::operation::{NodeIndex, Time};
use raft::{Member, NodeId};
use service::Services;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use crate::fault::Stop;
use crate::world::disk::{Contents, Disk};
use crate::world::files::Files;
use crate::world::os::now;
use crate::world::process::Process;

pub struct Machine {
    pub index: NodeIndex,
    pub disk: Arc<Disk>,
    pub files: Arc<Mutex<Files>>,
    pub clock_offset_ms: AtomicI64,
    pub schedule: watch::Sender<Schedule>,
    pub process: Mutex<Option<Arc<Process>>>,
    pub client_port: Mutex<Option<ClientPort>>,
    /// The epoch in which the disk was rolled back. The node leaves it once it has dealt with that.
    rolled_back_in: Mutex<Option<u64>>,
}

/// When a process is started on the machine, if none runs.
#[derive(Clone, Copy, Default)]
pub struct Schedule {
    pub is_in_service: bool,
    pub down_until: Time,
}

/// What a client reaches, in place of the gateway and the protocols.
#[derive(Clone)]
pub struct ClientPort {
    pub process: Arc<Process>,
    pub services: Arc<Services>,
    pub runtime: Handle,
    pub calls: TaskTracker,
}

/// A data directory, as it was at some time.
#[derive(Clone, Default)]
pub struct DirectoryImage {
    pub contents: Contents,
    files: Files,
}

impl Machine {
    pub fn new(index: NodeIndex) -> Self {
        Self {
            index,
            disk: Arc::default(),
            files: Arc::default(),
            clock_offset_ms: 0.into(),
            schedule: watch::Sender::default(),
            process: None.into(),
            client_port: None.into(),
            rolled_back_in: None.into(),
        }
    }

    pub fn member(&self) -> Member {
        Member { name: self.index.to_string(), address: format!("{}:7848", self.index) }
    }

    pub fn database(&self) -> Arc<MemoryEngine> {
        self.contents().database
    }

    pub fn contents(&self) -> Contents {
        self.disk.contents.lock().clone()
    }

    pub fn node_id(&self) -> Option<NodeId> {
        self.contents().node_id()
    }

    /// Returns the node's id, unless its directory is a copy or was rolled back.
    pub fn intact_id(&self) -> Option<NodeId> {
        self.node_id().filter(|_| !self.database().lineage().is_copy && !self.is_rolled_back())
    }

    pub fn is_rolled_back(&self) -> bool {
        *self.rolled_back_in.lock() == Some(self.database().lineage().epoch)
    }

    pub fn is_in_service(&self) -> bool {
        self.schedule.borrow().is_in_service
    }

    pub fn set_in_service(&self, is_in_service: bool) {
        self.schedule.send_modify(|schedule| schedule.is_in_service = is_in_service);
    }

    pub fn keep_down_until(&self, time: Time) {
        self.schedule.send_modify(|schedule| schedule.down_until = time);
    }

    pub fn running(&self) -> Option<Arc<Process>> {
        self.process.lock().clone().filter(|process| process.is_alive())
    }

    pub fn open_port(&self) -> Option<ClientPort> {
        self.client_port.lock().clone().filter(|port| port.process.is_alive() && !port.calls.is_closed())
    }

    /// Stops the process for `span`. Returns false if none runs.
    pub fn stop(&self, stop: Stop, span: Duration) -> bool {
        let has_stopped = self.running().is_some_and(|process| process.stop(stop));
        if has_stopped {
            self.keep_down_until(now() + span);
        }
        has_stopped
    }

    pub async fn wait_until_due(&self) {
        let mut changes = self.schedule.subscribe();
        loop {
            let Schedule { is_in_service, down_until } = *changes.borrow_and_update();
            match if is_in_service { down_until.saturating_sub(now()) } else { Duration::MAX } {
                Duration::ZERO => return,
                wait => _ = timeout(wait, changes.changed()).await,
            }
        }
    }

    pub fn image(&self) -> DirectoryImage {
        DirectoryImage { contents: self.contents().synced(), files: self.files.lock().clone() }
    }

    /// No process may run during this, or during the methods that use it.
    pub fn put_back(&self, image: &DirectoryImage) {
        *self.disk.contents.lock() = image.contents.synced();
        *self.files.lock() = image.files.clone();
        self.forget_rollback();
    }

    pub fn forget_rollback(&self) {
        *self.rolled_back_in.lock() = None;
    }

    pub fn wipe(&self) {
        self.put_back(&DirectoryImage::default());
    }

    /// Unlike a copy, the directory does not show that it is old.
    pub fn roll_back(&self, image: &DirectoryImage) {
        self.put_back(image);
        *self.rolled_back_in.lock() = Some(image.contents.database.lineage().epoch);
    }

    /// Does what the node's check of its files does with a directory that was copied.
    pub fn mark_as_copy(&self) {
        let database = self.database();
        database.set_lineage(Lineage { is_copy: true, ..database.lineage() }).ok();
    }
}
