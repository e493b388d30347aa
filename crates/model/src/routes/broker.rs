//! A broker, as it has registered.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::validation::{ValidationError, check_line};

const NAME_CHARS_MAX: usize = 255;

pub type Name = Arc<str>;

/// Names a broker. Its id does not, as a slave may become the master.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BrokerKey {
    /// RocketMQ calls this `brokerName`. It is unique across clusters.
    pub group: Name,
    pub address: Name,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BrokerId(pub i64);

impl BrokerId {
    pub const MASTER: Self = Self(0);
}

/// Numbers the changes of brokers, so that a removal can name the registration that it has judged.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stamp(pub u64);

/// The version of a broker's topics. The fields are in the order in which RocketMQ compares them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DataVersion {
    /// The epoch of a master that a controller has elected.
    pub state_version: i64,
    pub counter: i64,
    pub timestamp: i64,
}

/// What a broker says about itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BrokerInfo {
    pub key: BrokerKey,
    pub id: BrokerId,
    pub cluster: Name,
    /// The address from which slaves replicate. It may be empty.
    pub ha_address: Name,
    pub zone: Option<Name>,
    /// Whether a slave may stand in for the master. A broker older than 5.0 says nothing.
    pub acts_as_master: Option<bool>,
    /// The broker is removed when no node has heard it for this long.
    pub timeout: Duration,
    pub filter_servers: Vec<Name>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Broker {
    pub info: BrokerInfo,
    /// `None` until all topics of its first registration are stored.
    pub version: Option<DataVersion>,
    /// When the version was stored.
    pub version_ms: u64,
    pub joined_ms: u64,
    /// The stamps of its first registration, and of the latest that was logged.
    pub joined: Stamp,
    pub stamp: Stamp,
}

impl BrokerInfo {
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

    pub(crate) fn check(&self) -> Result<(), ValidationError> {
        if self.id < BrokerId::MASTER {
            return Err(ValidationError::BrokerId);
        }
        check_name("brokerName", &self.key.group)?;
        check_name("clusterName", &self.cluster)?;
        check_line("the zone", self.zone.as_deref().unwrap_or_default(), NAME_CHARS_MAX)?;
        check_line("haServerAddr", &self.ha_address, NAME_CHARS_MAX)?;
        self.filter_servers.iter().try_for_each(|address| check_address("a filter server", address))?;
        check_address("brokerAddr", &self.key.address)
    }
}

impl fmt::Display for BrokerKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the broker {} of {}", self.address, self.group)
    }
}

fn check_name(field: &'static str, name: &str) -> Result<(), ValidationError> {
    if name.is_empty() {
        Err(ValidationError::Missing { field })
    } else {
        check_line(field, name, NAME_CHARS_MAX)
    }
}

/// The Go client splits a list of addresses as text, so no address may need an escape or hold a separator.
fn check_address(field: &'static str, address: &str) -> Result<(), ValidationError> {
    check_name(field, address)?;
    let found = address.chars().find(|&c| !c.is_ascii_alphanumeric() && !".:-_[]%".contains(c));
    found.map_or(Ok(()), |found| Err(ValidationError::Character { field, found }))
}
