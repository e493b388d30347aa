//! The calls of providers and consumers, as the history records them.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use itertools::Itertools;
use serde::Serialize;

use crate::operation::Time;
use crate::record::{CallRecord, Outcome};

/// The nodes must run with this grace period. It is short, so that leases expire within a run.
pub const GRACE: Duration = Duration::from_secs(12);
pub const SUBSCRIBERS: usize = 3;

#[derive(Default)]
pub struct NamingHistory {
    /// The calls are sorted by their end times.
    pub calls: Vec<NamingRecord>,
    pub last_instance: u16,
    /// From this time on there were no faults, and no provider ended.
    pub calm_since: Option<Time>,
}

pub type NamingRecord = CallRecord<NamingCall, Outcome<Reply>>;

/// An instance is known by its port.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct InstanceId(pub u16);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum NamingCall {
    Register(InstanceId),
    Deregister(InstanceId),
    Beat(InstanceId),
    /// A query on the connection that holds the instance. It shows that the provider is in touch with a quorum.
    Poll(InstanceId),
    Query,
    Subscribe,
    /// This is no call: the provider ends.
    Die(InstanceId),
    /// This is no call either. It starts when its subscription does, and ends when the list arrives.
    Push,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reply {
    Ok,
    UnknownInstance,
    List(List),
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct List {
    pub stamp: u64,
    /// The instances that are healthy.
    pub instances: BTreeSet<InstanceId>,
    pub is_stale: bool,
}

impl NamingCall {
    pub fn instance(self) -> Option<InstanceId> {
        match self {
            Self::Register(id) | Self::Deregister(id) | Self::Beat(id) | Self::Poll(id) | Self::Die(id) => {
                Some(id)
            }
            Self::Query | Self::Subscribe | Self::Push => None,
        }
    }
}

impl NamingHistory {
    pub fn lists(&self) -> impl DoubleEndedIterator<Item = (&NamingRecord, &List)> + Clone {
        self.calls.iter().filter_map(|record| match &record.answer {
            Outcome::Done(Reply::List(list)) => Some((record, list)),
            _ => None,
        })
    }
}

impl fmt::Display for InstanceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "instance {}", self.0)
    }
}

impl fmt::Display for NamingCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Register(id) => write!(f, "register {id}"),
            Self::Deregister(id) => write!(f, "deregister {id}"),
            Self::Beat(id) => write!(f, "beat for {id}"),
            Self::Die(id) => write!(f, "end the provider of {id}"),
            Self::Poll(_) | Self::Query => f.write_str("list the instances"),
            Self::Subscribe => f.write_str("subscribe"),
            Self::Push => f.write_str("get a push"),
        }
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ok => f.write_str("done"),
            Self::UnknownInstance => f.write_str("unknown instance"),
            Self::List(List { stamp, instances, is_stale }) => {
                let (ports, mark) =
                    (instances.iter().map(|id| id.0).format(", "), if *is_stale { ", stale" } else { "" });
                write!(f, "[{ports}] at {stamp}{mark}")
            }
        }
    }
}
