//! Streams the whole state out, and back into a cluster that is empty.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tokio::sync::{Semaphore, mpsc};
use tokio::time::Instant;
use tokio_stream::wrappers::ReceiverStream;

use super::{Label, OperationError, Service, ServiceError};
use crate::access::Need;
use crate::clock::now_ms;
use crate::consensus::RELEASE;
use crate::domain::{
    Caller, Command, CommandVersion, Content, Parcel, Refusal, RequestHeader, Revision, StageId,
};
use crate::storage::{BackupReader, BackupWriter, Source, StateRecord};
use crate::{blocking, budget};

/// Each holds a view, which pins old data in RocksDB.
static BACKUPS: Semaphore = Semaphore::const_new(2);
static RESTORES: Semaphore = Semaphore::const_new(1);

/// For the caller to take the next MiB of a backup.
const TAKE_TIMEOUT: Duration = Duration::from_secs(60);

/// A backup or a restore holds a few copies of one record at a time.
const STREAM_MEMORY: usize = 6 * Content::BYTES_MAX;

/// Unless it is a single record.
const PARCEL_BYTES_MAX: usize = 1 << 20;

/// A restore is on disk in the log, staged and unpacked, and once more while RocksDB compacts.
const RESTORE_COPIES: u64 = 4;

pub struct Restored {
    pub label: Label,
    /// The first of the new epoch.
    pub revision: Revision,
}

impl Service {
    /// The bytes of the file. If they end early, its checksum is missing.
    ///
    /// With `stale` it is this node's copy as it stands, which is all that there is without a quorum.
    pub async fn backup(
        &self,
        caller: &Caller,
        stale: bool,
    ) -> Result<impl Stream<Item = io::Result<Vec<u8>>> + use<>, OperationError> {
        let action = "take a backup";
        let permit =
            if stale { self.admit_to_own_copy(caller).await? } else { self.admit_reader(caller).await? };
        permit.check(Need::Operate(action)).map_err(ServiceError::from)?;
        let turn = BACKUPS.try_acquire().map_err(|_| OperationError::Busy("other backups"))?;

        let memory = budget::borrow(STREAM_MEMORY).await.map_err(ServiceError::from)?;

        let (status, database) = (self.consensus.status(), self.database.clone());
        let source = Source {
            cluster: status.cluster.map(|id| id.to_string()).unwrap_or_default(),
            node: status.node,
            release: RELEASE.into(),
            time: format!("{:.0}", jiff::Timestamp::now()),
            stale,
            diverged: self.consensus.is_diverged(),
        };
        let begin =
            blocking::disk(move || BackupWriter::new(database.view()?, source).map_err(ServiceError::from));
        let writer = self.audited(&permit, action.into(), begin).await?;

        let mut pieces = Box::pin(stream::try_unfold(writer, |mut writer| {
            blocking::disk(move || Ok(writer.next_bytes()?.map(|bytes| (bytes, writer))))
        }));
        // A task of its own, so that a caller who stops reading cannot keep the view.
        let (out, taken) = mpsc::channel(1);
        tokio::spawn(async move {
            let _held = (turn, memory);
            while let Some(piece) = pieces.next().await
                && out.send_timeout(piece, TAKE_TIMEOUT).await.is_ok()
            {}
        });
        Ok(ReceiverStream::new(taken)
            .inspect_err(|error| tracing::error!("cannot read the state for a backup: {error}")))
    }

    /// Fails if the restore of any file of this size would.
    pub async fn check_restore(&self, caller: &Caller, bytes: u64) -> Result<(), OperationError> {
        self.admit_operator(caller, "restore a backup").await?;
        self.check_empty().await?;
        self.least_room().await.check(bytes)
    }

    /// All of `file` takes effect, or none of it.
    pub async fn restore(
        &self,
        caller: &Caller,
        file: impl Stream<Item = Bytes> + Unpin,
    ) -> Result<Restored, OperationError> {
        let (action, stage) = ("restore a backup", StageId(rand::random()));
        let permit = self.admit_operator(caller, action).await?;
        let _alone = RESTORES.try_acquire().map_err(|_| OperationError::Busy("another restore"))?;
        budget::wait_for(STREAM_MEMORY).await.map_err(ServiceError::from)?;
        let room = self.least_room().await;
        let mut upload = Upload {
            service: self,
            header: RequestHeader { principal: permit.principal(&Need::Operate(action)), attempt: None },
            room,
            stage,
            parcels: 0,
            bytes: 0,
            records: Vec::new(),
            records_bytes: 0,
        };
        let restored = self.audited(&permit, action.into(), upload.run(file)).await;
        let is_void = restored
            .as_ref()
            .is_err_and(|error| !matches!(error, OperationError::Service(ServiceError::UnknownOutcome)));
        if is_void && upload.parcels > 0 {
            // If this fails too, the stage expires.
            self.carry_out(Command::Unstage(stage)).await.ok();
        }
        restored
    }

    async fn check_empty(&self) -> Result<(), ServiceError> {
        self.look_up(|view| if view.holds_data()? { Err(Refusal::HoldsData.into()) } else { Ok(()) }).await
    }

    async fn least_room(&self) -> Room {
        let members = self.consensus.roll_call().await.members;
        let rooms = members
            .iter()
            .filter_map(|member| Some(Room { node: member.name.clone(), bytes: member.live()?.spare_bytes }));
        rooms.min_by_key(|room| room.bytes).unwrap_or_default()
    }
}

/// The disk space that a node has above its reserve.
#[derive(Default)]
struct Room {
    node: String,
    bytes: u64,
}

impl Room {
    fn check(&self, backup_bytes: u64) -> Result<(), OperationError> {
        let needed = backup_bytes.saturating_mul(RESTORE_COPIES);
        if needed <= self.bytes {
            return Ok(());
        }
        let (needed_mib, spare_mib) = (needed.div_ceil(1 << 20), self.bytes >> 20);
        Err(OperationError::NoRoom { node: self.node.clone(), needed_mib, spare_mib })
    }
}

struct Upload<'a> {
    service: &'a Service,
    header: RequestHeader,
    /// As it was before the first parcel.
    room: Room,
    stage: StageId,
    parcels: u32,
    bytes: usize,
    /// For the next parcel.
    records: Vec<(Bytes, Bytes)>,
    records_bytes: usize,
}

impl Upload<'_> {
    async fn run(&mut self, mut file: impl Stream<Item = Bytes> + Unpin) -> Result<Restored, OperationError> {
        self.service.check_empty().await?;
        let mut reader = BackupReader::default();
        while let Some(piece) = file.next().await {
            let records;
            (records, reader) = blocking::disk(move || (reader.feed(&piece), reader)).await;
            for record in records? {
                self.add(record).await?;
            }
        }
        let label = reader.finish()?;
        Ok(Restored { revision: self.commit(CommandVersion(label.command_version)).await?, label })
    }

    async fn add(&mut self, StateRecord { key, value }: StateRecord) -> Result<(), OperationError> {
        let bytes = key.len() + value.len();
        self.room.check((self.bytes + self.records_bytes + bytes) as u64)?;
        if self.records_bytes + bytes > PARCEL_BYTES_MAX {
            self.send().await?;
        }
        self.records.push((key.into(), value.into()));
        self.records_bytes += bytes;
        Ok(())
    }

    async fn send(&mut self) -> Result<(), ServiceError> {
        let (stage, index, parcel) = (
            self.stage,
            self.parcels,
            Parcel { time_ms: now_ms(), records: std::mem::take(&mut self.records) },
        );
        self.parcels += 1;
        self.bytes += std::mem::take(&mut self.records_bytes);
        self.service.stage_part(Command::StageBackup { stage, index, parcel }).await
    }

    async fn commit(&mut self, needs: CommandVersion) -> Result<Revision, ServiceError> {
        self.service.consensus.require_commands(needs, Instant::now()).await?;
        self.service.settle_token_secret_if_able().await?;
        self.send().await?;
        let restore = Command::Restore { stage: self.stage, parcels: self.parcels, time_ms: now_ms() };
        self.service.propose(self.header.clone(), restore, self.bytes, Instant::now()).await
    }
}
