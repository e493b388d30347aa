mod backup;
mod damage;
mod data_dir;
mod format;
mod format_sync_mark;
mod format_version_4;
mod log;
mod requests;
mod state;
mod upkeep;

use std::sync::Arc;

use openraft::storage::RaftStateMachine;
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::{EntryPayload, StorageError};
use parking_lot::Mutex;
use tempfile::TempDir;

use super::*;
use crate::domain::{
    Change, ChangeSink, CheckpointId, Command, Operation, Origin, Revision, Standing, Write,
};

#[derive(Default)]
struct Recorder(Mutex<Vec<Change>>);

impl ChangeSink for Recorder {
    fn accept(&self, changes: &[Change]) {
        self.0.lock().extend_from_slice(changes);
    }
}

impl ApplyObserver for Recorder {
    fn batch_applied(&self, _: &AppliedBatch) {}

    fn snapshot_installed(&self, _: Option<LogId>, _: Revision) {}

    fn standing_changed(&self, _: Standing) {}

    fn checkpoint_reached(&self, _: CheckpointId, _: View) {}
}

struct Store {
    database: Database,
    log: LogStore,
    machine: StateMachine,
    changes: Arc<Recorder>,
    dir: TempDir,
}

impl Store {
    fn new() -> Self {
        Self::open(TempDir::new().unwrap())
    }

    fn open(dir: TempDir) -> Self {
        let (database, changes) = (Database::open(dir.path()).unwrap(), Arc::<Recorder>::default());
        let machine = StateMachine::open(database.clone(), vec![changes.clone()], changes.clone()).unwrap();
        Self { log: LogStore::open(database.clone()).unwrap(), database, machine, changes, dir }
    }

    fn reopen(self) -> Self {
        let Self { database, log, machine, dir, .. } = self;
        drop((database, log, machine));
        Self::open(dir)
    }

    async fn apply(&mut self, entries: impl IntoIterator<Item = Entry>) {
        let entries: Vec<_> = entries.into_iter().map(|entry| Ok((entry, None))).collect();
        self.machine.apply(futures::stream::iter(entries)).await.unwrap();
    }

    fn records(&self) -> Vec<StateRecord> {
        self.database.view().unwrap().records_from(&[]).map(Result::unwrap).collect()
    }
}

fn log_id(term: u64, index: u64) -> LogId {
    LogId::new(LeaderId { term, node_id: NodeId(7) }, index)
}

fn entry(index: u64, operation: Operation) -> Entry {
    entry_of(index, Write { origin: Origin::default(), operations: vec![operation] })
}

fn entry_of(index: u64, write: Write) -> Entry {
    command(index, Command::Write(write))
}

fn command(index: u64, command: Command) -> Entry {
    let proposal = Proposal::new(Ticket { process: 9, sequence: index }, &command).unwrap();
    Entry { log_id: log_id(1, index), payload: EntryPayload::Normal(proposal) }
}

struct Builder;

impl StoreBuilder<Types, LogStore, StateMachine, TempDir> for Builder {
    async fn build(&self) -> Result<(TempDir, LogStore, StateMachine), StorageError<Types>> {
        let Store { dir, log, machine, .. } = Store::new();
        Ok((dir, log, machine))
    }
}

#[tokio::test]
async fn passes_openrafts_own_suite() {
    Suite::test_all(Builder).await.unwrap();
}
