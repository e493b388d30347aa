//! Reads and writes the records that mirror a map in memory.

use std::io;

use base::codec;
use base::engine::{KeyValue, Order};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::batch::StateBatch;
use crate::keys;
use crate::view::StateView;

pub fn store<T: PartialEq + Serialize>(
    batch: &mut StateBatch,
    kind: &[u8],
    key: &impl Serialize,
    [before, after]: [Option<T>; 2],
) {
    if before != after {
        batch.set(&keys::encoded(kind, key), after.as_ref());
    }
}

pub fn for_each<K: DeserializeOwned, T: DeserializeOwned>(
    view: &StateView,
    kind: &[u8],
    mut visit: impl FnMut(K, T),
) -> io::Result<()> {
    for record in view.records_under(kind, Order::Ascending) {
        let KeyValue { key, value } = record?;
        visit(keys::parse_encoded(&key)?, codec::decode(&value)?);
    }
    Ok(())
}
