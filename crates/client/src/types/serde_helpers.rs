//! The functions that `#[serde]` attributes name.

use model::{BulkLimits, OverBulkLimit, deserialize_bounded};
use serde::{Deserialize, Deserializer};

pub fn bounded<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    deserialize_bounded(deserializer, BulkLimits::CONFIGS_MAX, OverBulkLimit)
}

pub fn yes() -> bool {
    true
}
