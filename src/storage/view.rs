use std::io;

use rocksdb::{IterateBounds, IteratorMode, PrefixRange, ReadOptions};
use serde::de::DeserializeOwned;

use super::keys::{self, Generation};
use super::raft_types::SnapshotMeta;
use super::records::{LogIdRecord, StoredMembershipRecord};
use super::{Database, LogId, StateRecord, codec};
use crate::budget::Call;
use crate::domain::Counters;

/// A seek costs about as much as this many steps over small records.
const STEPS_PER_SEEK: usize = 8;
const SMALL_RECORD_BYTES: usize = 4 << 10;

type RocksSnapshot<'a> = rocksdb::Snapshot<'a>;

self_cell::self_cell!(
    struct Pinned {
        owner: Database,
        #[covariant]
        dependent: RocksSnapshot,
    }
);

/// The state at one moment, whatever is applied or installed afterwards.
pub struct View {
    pinned: Pinned,
    generation: Generation,
    /// The call that it is read for.
    call: Option<Call>,
}

impl Database {
    pub fn view(&self) -> io::Result<View> {
        let mut view = self.view_of(Generation::default());
        // Read through the view itself: an install may delete the generation at any time.
        view.generation = view.get(keys::LIVE_GENERATION)?.unwrap_or_default();
        Ok(view)
    }

    pub(super) fn view_of(&self, generation: Generation) -> View {
        View {
            pinned: Pinned::new(self.clone(), |database| database.rocks().snapshot()),
            generation,
            call: None,
        }
    }
}

impl View {
    /// Content that is read then counts as memory of the present call, and scans end when its caller has gone.
    pub fn for_call(self) -> Self {
        Self { call: Call::current(), ..self }
    }

    /// `bytes` is worked out only if there is a call to take them.
    pub(super) fn take_memory(&self, bytes: impl FnOnce() -> usize) -> io::Result<()> {
        self.call.as_ref().map_or(Ok(()), |call| call.take(bytes()).map_err(io::Error::other))
    }

    fn check_call(&self) -> io::Result<()> {
        self.call.as_ref().map_or(Ok(()), |call| call.check().map_err(io::Error::other))
    }

    pub fn counters(&self) -> io::Result<Counters> {
        Ok(self.record(keys::COUNTERS)?.unwrap_or_default())
    }

    pub fn applied(&self) -> io::Result<Option<LogId>> {
        Ok(self.record::<LogIdRecord>(keys::APPLIED)?.map(LogId::from))
    }

    pub(super) fn meta(&self) -> io::Result<SnapshotMeta> {
        let membership = self.record::<StoredMembershipRecord>(keys::MEMBERSHIP)?;
        Ok(SnapshotMeta {
            last_log_id: self.applied()?,
            last_membership: membership.map(TryInto::try_into).transpose()?.unwrap_or_default(),
        })
    }

    pub(super) fn generation(&self) -> Generation {
        self.generation
    }

    /// Records of every kind, in key order, from `start` on.
    pub(super) fn records_from(
        &self,
        start: &[u8],
    ) -> impl Iterator<Item = io::Result<StateRecord>> + use<'_> {
        self.scan(self.generation.key(start)..self.generation.bounds().1, IteratorMode::Start)
    }

    /// The records whose key begins with `prefix`, from the first or from the last.
    pub(super) fn records_under(
        &self,
        prefix: &[u8],
        from: IteratorMode<'static>,
    ) -> impl Iterator<Item = io::Result<StateRecord>> + use<'_> {
        self.scan(PrefixRange(self.generation.key(prefix)), from)
    }

    /// The records whose key begins with `prefix`, from `start` on.
    pub(super) fn records_onward(
        &self,
        prefix: &[u8],
        start: &[u8],
    ) -> impl Iterator<Item = io::Result<StateRecord>> + use<'_> {
        let (_, end) = PrefixRange(self.generation.key(prefix)).into_bounds();
        let end = end.unwrap_or_else(|| self.generation.bounds().1);
        self.scan(self.generation.key(start)..end, IteratorMode::Start)
    }

    /// The records under `keys`, which must ascend. Those that lie close together are read in one
    /// sweep, which on a cold disk is many times faster than looking each up.
    pub(super) fn records_at<T: DeserializeOwned>(
        &self,
        keys: impl Iterator<Item = Vec<u8>>,
    ) -> impl Iterator<Item = io::Result<Option<T>>> {
        let mut options = ReadOptions::default();
        options.fill_cache(false);
        let (database, snapshot) = (self.pinned.borrow_owner(), self.pinned.borrow_dependent());
        let mut cursor = snapshot.raw_iterator_cf_opt(database.state_family(), options);
        keys.map(move |record_key| {
            self.check_call()?;
            let wanted = &self.generation.key(&record_key)[..];
            for _ in 0..STEPS_PER_SEEK {
                if cursor.item().is_some_and(|(key, value)| key < wanted && value.len() <= SMALL_RECORD_BYTES)
                {
                    cursor.next();
                }
            }
            if cursor.key() != Some(wanted) {
                cursor.seek(wanted);
            }
            cursor.status().map_err(|error| database.read_error(error))?;
            cursor.item().filter(|(key, _)| *key == wanted).map(|(_, value)| codec::decode(value)).transpose()
        })
    }

    fn scan<B: IterateBounds>(
        &self,
        bounds: B,
        from: IteratorMode<'static>,
    ) -> impl Iterator<Item = io::Result<StateRecord>> + use<'_, B> {
        let mut options = ReadOptions::default();
        options.set_iterate_range(bounds);
        options.fill_cache(false);
        let (database, snapshot) = (self.pinned.borrow_owner(), self.pinned.borrow_dependent());
        snapshot.iterator_cf_opt(database.state_family(), options, from).map(|record| {
            self.check_call()?;
            let (key, value) = record.map_err(|error| database.read_error(error))?;
            Ok(StateRecord { key: key[Generation::PREFIX_BYTES..].to_vec(), value: value.into() })
        })
    }

    pub(super) fn record<T: DeserializeOwned>(&self, record_key: &[u8]) -> io::Result<Option<T>> {
        self.get(&self.generation.key(record_key))
    }

    fn get<T: DeserializeOwned>(&self, key: &[u8]) -> io::Result<Option<T>> {
        self.check_call()?;
        let (database, snapshot) = (self.pinned.borrow_owner(), self.pinned.borrow_dependent());
        let bytes = snapshot
            .get_pinned_cf(database.state_family(), key)
            .map_err(|error| database.read_error(error))?;
        bytes.map(|bytes| codec::decode(&bytes)).transpose()
    }
}
