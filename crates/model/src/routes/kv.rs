//! The name server's KV settings, which are texts by namespace and key.

use std::collections::BTreeMap;

use imbl::OrdMap;

use crate::routes::broker::Name;
use crate::validation::{ValidationError, check_length};

const NAME_CHARS_MAX: usize = 1024;
const VALUE_CHARS_MAX: usize = 16_384;
/// What a namespace or an entry counts as, besides its text.
const ITEM_BYTES: usize = 32;
/// A producer builds an object for each queue that an order value names.
const ORDER_QUEUES_MAX: u16 = u16::MAX;

pub type KvTable = OrdMap<Name, Name>;
/// Entries by namespace, as `kvConfig.json` has them. A namespace may be empty.
pub type KvTables = BTreeMap<Name, BTreeMap<Name, Name>>;

/// A namespace begins with its first key and outlives its last, as brokers tell an empty table from none.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct KvConfig {
    namespaces: OrdMap<Name, KvTable>,
    bytes: usize,
}

impl KvConfig {
    /// It maps each ordered topic to its queues, as in `broker-a:4;broker-b:4`.
    pub const ORDER_NAMESPACE: &str = "ORDER_TOPIC_CONFIG";
    /// All of it fits in one log entry, so an import is atomic.
    pub const BYTES_MAX: usize = 8 << 20;

    pub fn namespaces(&self) -> &OrdMap<Name, KvTable> {
        &self.namespaces
    }

    pub fn get(&self, namespace: &str, key: &str) -> Option<&Name> {
        self.namespaces.get(namespace)?.get(key)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn add_namespace(&mut self, namespace: &Name) {
        if !self.namespaces.contains_key(namespace) {
            self.namespaces.insert(namespace.clone(), KvTable::new());
            self.bytes += ITEM_BYTES + namespace.len();
        }
    }

    pub fn put(&mut self, namespace: &Name, key: Name, value: Name) {
        self.add_namespace(namespace);
        self.delete(namespace, &key);
        self.bytes += entry_bytes(&key, &value);
        self.namespaces.entry(namespace.clone()).or_default().insert(key, value);
    }

    pub(crate) fn delete(&mut self, namespace: &str, key: &str) {
        let removed = self.namespaces.get_mut(namespace).and_then(|table| table.remove(key));
        self.bytes -= removed.map_or(0, |value| entry_bytes(key, &value));
    }

    pub fn check(tables: &KvTables) -> Result<(), ValidationError> {
        for (namespace, table) in tables {
            check_length("the namespace", namespace, NAME_CHARS_MAX)?;
            for (key, value) in table {
                check_length("the key", key, NAME_CHARS_MAX)?;
                check_value(namespace, value)
                    .map_err(|cause| cause.within(format_args!("{namespace}/{key}")))?;
            }
        }
        Ok(())
    }
}

fn entry_bytes(key: &str, value: &str) -> usize {
    ITEM_BYTES + key.len() + value.len()
}

/// A malformed order value makes Java producers throw, and Go producers panic.
fn check_value(namespace: &str, value: &str) -> Result<(), ValidationError> {
    check_length("the value", value, VALUE_CHARS_MAX)?;
    let names_queues = |part: &str| {
        part.split_once(':').is_some_and(|(group, count)| !group.is_empty() && count.parse::<u16>().is_ok())
    };
    let is_valid =
        namespace != KvConfig::ORDER_NAMESPACE || value.is_empty() || value.split(';').all(names_queues);
    is_valid.then_some(()).ok_or(ValidationError::OrderValue { queues_max: ORDER_QUEUES_MAX })
}
