//! Reads RocksDB as it is at one moment.

use std::io;
use std::ops::Range;

use base::engine::{Cursor, EngineSnapshot, KeyValue, Order, Records};
use itertools::{EitherOrBoth, Itertools};
use rocksdb::{ColumnFamily, DBRawIterator, IteratorMode};

use crate::engine::families;
use crate::engine::handle::Handle;

/// A seek costs about as much as this many steps over small records.
const STEPS_PER_SEEK: usize = 8;
const SMALL_RECORD_BYTES: usize = 4 << 10;

type BorrowedSnapshot<'a> = rocksdb::Snapshot<'a>;

self_cell::self_cell!(
    pub struct RocksSnapshot {
        owner: Handle,
        #[covariant]
        dependent: BorrowedSnapshot,
    }
);

impl RocksSnapshot {
    pub fn take(handle: Handle) -> Self {
        Self::new(handle, |handle| handle.rocks().snapshot())
    }

    fn scan_family(&self, family: &ColumnFamily, range: Range<Vec<u8>>, order: Order) -> Records<'_> {
        let (handle, mut options) = (self.borrow_owner(), self.borrow_owner().scan_options());
        options.set_iterate_range(range);
        let from = if order == Order::Ascending { IteratorMode::Start } else { IteratorMode::End };
        Box::new(self.borrow_dependent().iterator_cf_opt(family, options, from).map(|record| {
            let (key, value) = record.map_err(|error| handle.read_error(error))?;
            Ok(KeyValue { key: key.into(), value: value.into() })
        }))
    }
}

impl EngineSnapshot for RocksSnapshot {
    fn get(&self, key: &[u8]) -> io::Result<Option<Box<dyn AsRef<[u8]> + '_>>> {
        let handle = self.borrow_owner();
        for family in handle.history_of(key).into_iter().chain([handle.main_family()]) {
            let value = self.borrow_dependent().get_pinned_cf_opt(family, key, handle.read_options());
            if let Some(value) = value.map_err(|error| handle.read_error(error))? {
                return Ok(Some(Box::new(value)));
            }
        }
        Ok(None)
    }

    fn scan(&self, range: Range<Vec<u8>>, order: Order) -> Records<'_> {
        let (handle, scan) = (self.borrow_owner(), |family| self.scan_family(family, range.clone(), order));
        handle
            .history_in(&range)
            .map(scan)
            .fold(scan(handle.main_family()), |all, more| merge(all, more, order))
    }

    fn cursor(&self) -> Box<dyn Cursor + '_> {
        let handle = self.borrow_owner();
        let open = |family| self.borrow_dependent().raw_iterator_cf_opt(family, handle.scan_options());
        let history = families::HISTORY
            .iter()
            .filter_map(|&(name, _)| Some((name, open(handle.rocks().cf_handle(name)?))));
        Box::new(RocksCursor { handle, history: history.collect(), main: open(handle.main_family()) })
    }
}

/// Of two records with the same key, it keeps that of `history`, as a lookup does.
fn merge<'a>(main: Records<'a>, history: Records<'a>, order: Order) -> Records<'a> {
    let compare = move |left: &io::Result<KeyValue>, right: &io::Result<KeyValue>| match (left, right, order)
    {
        (Ok(left), Ok(right), Order::Ascending) => left.key.cmp(&right.key),
        (Ok(left), Ok(right), Order::Descending) => right.key.cmp(&left.key),
        // An error comes at once, as no later record may pass for the next.
        (Err(_), ..) => std::cmp::Ordering::Less,
        (_, Err(_), _) => std::cmp::Ordering::Greater,
    };
    Box::new(main.merge_join_by(history, compare).map(|pair| match pair {
        EitherOrBoth::Left(record) | EitherOrBoth::Right(record) | EitherOrBoth::Both(_, record) => record,
    }))
}

struct RocksCursor<'a> {
    handle: &'a Handle,
    main: DBRawIterator<'a>,
    history: Vec<(&'static str, DBRawIterator<'a>)>,
}

impl Cursor for RocksCursor<'_> {
    fn get(&mut self, wanted: &[u8]) -> io::Result<Option<&[u8]>> {
        let history = self.history.iter_mut().find(|(name, _)| Some(*name) == families::history_of(wanted));
        for raw in history.map(|(_, raw)| raw).into_iter().chain([&mut self.main]) {
            for _ in 0..STEPS_PER_SEEK {
                if raw.item().is_some_and(|(key, value)| key < wanted && value.len() <= SMALL_RECORD_BYTES) {
                    raw.next();
                }
            }
            if raw.key() != Some(wanted) {
                raw.seek(wanted);
            }
            raw.status().map_err(|error| self.handle.read_error(error))?;
            if raw.key() == Some(wanted) {
                return Ok(raw.value());
            }
        }
        Ok(None)
    }
}
