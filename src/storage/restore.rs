//! Takes the records of a backup into the state.

use std::io;

use rocksdb::IteratorMode::Start;
use serde::de::DeserializeOwned;

use super::state_batch::StateBatch;
use super::{StateRecord, View, codec, keys};
use crate::domain::{
    Config, Content, Counters, Edition, Event, Grant, Intent, Logouts, Mark, Namespace, Owners, Parcel,
    Quota, Revision, StageId, User,
};

/// Fails unless a backup may hold this record. One that apply cannot read would stop every node.
pub(super) fn check_record(StateRecord { key, value }: &StateRecord) -> io::Result<()> {
    fn read<T: DeserializeOwned>(name: io::Result<impl Sized>, value: &[u8]) -> io::Result<()> {
        name.and(codec::decode::<T>(value)).map(drop)
    }
    match key.get(..1).unwrap_or_default() {
        keys::CONFIGS => read::<Config>(keys::parse_key(key), value),
        keys::VARIANTS => read::<Vec<Edition>>(keys::parse_key(key), value),
        keys::CONTENTS => read::<Content>(Ok(()), value),
        keys::EVENTS => read::<Event>(Ok(()), value),
        keys::INTENTS => read::<Intent>(Ok(()), value),
        keys::OWNERS => read::<Owners>(keys::parse_key(key), value),
        keys::TOMBSTONES => read::<()>(keys::parse_key(key), value),
        keys::MARKS => read::<Mark>(keys::parse_mark(key), value),
        keys::NAMESPACES => read::<Namespace>(keys::parse_text(key), value),
        keys::VALIDATED => read::<()>(keys::parse_text(key), value),
        keys::LAST_FORGOTTEN => read::<Revision>(Ok(()), value),
        keys::QUOTAS => read::<Quota>(keys::parse_text(key), value),
        keys::ROLES => read::<Vec<Grant>>(keys::parse_text(key), value),
        keys::USERS => read::<User>(keys::parse_text(key), value),
        keys::LOGOUTS => read::<Logouts>(keys::parse_text(key), value),
        keys::COUNTERS if codec::decode::<Counters>(value)?.highest() < Counters::MAX => Ok(()),
        _ => Err(codec::unreadable("no backup has such a record")),
    }
}

/// Builds a generation from the parcels of `stage`, and has `last` make it the live one. Until that
/// is written, a crash leaves nothing that is seen. Returns the counters of the backup.
pub(super) fn unpack(live: &View, stage: StageId, last: &mut StateBatch) -> io::Result<Counters> {
    let (database, generation) = (last.database, live.generation().next().next());
    database.discard(generation)?;
    for stored in live.records_under(&keys::parts_of(keys::PARCELS, stage), Start) {
        let mut batch = StateBatch::new(database, generation);
        let Parcel { records, .. } = codec::decode(&stored?.value)?;
        records.iter().for_each(|(key, value)| batch.put_encoded(key, value));
        batch.write()?;
    }

    let restored = database.view_of(generation);
    let mut kept = Vec::from(keys::OF_THE_CLUSTER);
    // A backup without accounts would otherwise turn auth off.
    if restored.count(keys::USERS)? == 0 {
        kept.extend(keys::OF_ACCOUNTS);
    }
    last.switch_to(generation);
    for record in kept.into_iter().flat_map(|kind| live.records_under(kind, Start)) {
        record.map(|StateRecord { key, value }| last.put_encoded(&key, &value))?;
    }
    restored.counters()
}
